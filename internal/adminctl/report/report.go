// Package report shows a verified proof as one page that loads nothing and runs nothing.
//
// Names, commands and diffs come from a model. All of it is text on the page, with whatever is invisible or reorders a line spelled out.
package report

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"paddock/internal/pb"
	"paddock/internal/proof"
	"paddock/internal/tool"
)

//go:embed report.html
var page string

// row is one line of the timeline.
type row struct {
	Time                       time.Time
	Who, What, Detail, Outcome string
	Verdict                    proof.Verdict
	Change                     string
}

type diffLine struct{ Class, Text string }

var lineClasses = map[byte]string{'+': "added", '-': "removed", '@': "hunk"}

// Write renders the page.
func Write(to io.Writer, verified *proof.Verified) error {
	t, err := template.New("").Funcs(template.FuncMap{
		"text":  func(text string) string { return tool.Escape(text, "\t\n") },
		"name":  func(text string) string { return tool.Escape(text, "") },
		"when":  func(at time.Time) string { return at.UTC().Format(time.DateTime) },
		"lines": lines,
	}).Parse(page)
	if err != nil {
		return err
	}
	return t.Execute(to, struct {
		*proof.Verified
		Timeline []row
	}{verified, timeline(verified)})
}

func lines(diff string) (all []diffLine) {
	for line := range strings.Lines(diff) {
		all = append(all, diffLine{lineClasses[line[0]], tool.Escape(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), "\t")})
	}
	return all
}

func timeline(v *proof.Verified) (rows []row) {
	connected, commands := map[string]bool{}, map[string]proof.Command{}
	for _, command := range v.Commands {
		commands[command.RequestID] = command
	}
	digest := regexp.MustCompile(`"sha256:[0-9a-f]{64} (\(\d+ bytes\))"`)
	for _, e := range v.Events {
		result := proof.ResultOf(e.Outcome)
		// A command's own row has how it ended, and a client may connect anew for each call.
		again := e.GetAction() == "open_session" && e.GetError() == pb.ErrorCode_ERROR_CODE_UNSPECIFIED && connected[e.GetCaller()]
		if connected[e.GetCaller()] = true; again || e.GetAction() == "job_ended" {
			continue
		}
		r := row{Time: e.GetTime().AsTime(), Who: e.GetCaller(), What: e.GetAction(), Verdict: e.Verdict, Change: result.ChangeID, Outcome: e.Outcome.GetMessage()}
		r.Detail = tool.Clip(cmp.Or(e.Command(), digest.ReplaceAllString(strings.TrimPrefix(e.GetArguments(), "{}"), "$1")), 2000)
		if e.Outcome.GetError() != pb.ErrorCode_ERROR_CODE_UNSPECIFIED && e.Verdict == proof.Allowed {
			r.Outcome = "failed: " + r.Outcome
		}
		if command, ran := commands[e.GetRequestId()]; ran && e.Verdict != "" {
			if r.Outcome = strings.TrimSpace(command.Where + " " + command.State); command.ExitCode != nil {
				r.Outcome += " with " + strconv.Itoa(*command.ExitCode)
			}
		}
		rows = append(rows, r)
	}
	return rows
}
