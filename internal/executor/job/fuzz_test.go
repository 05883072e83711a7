package job

import (
	"regexp"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A command reaches the shell's eval as one word, on one line of ASCII.
func FuzzQuote(f *testing.F) {
	f.Add("echo 'a' \\ !! $(b)\n\xff7é")
	f.Fuzz(func(t *testing.T, command string) {
		quoted := quote(command)
		var back string
		word, err := syntax.NewParser().Parse(strings.NewReader(quoted), "")
		if err == nil {
			back, err = expand.Literal(nil, word.Stmts[0].Cmd.(*syntax.CallExpr).Args[0])
		}
		if want, _, _ := strings.Cut(command, "\x00"); err != nil || back != want || strings.ContainsFunc(quoted, func(r rune) bool { return r < ' ' || r > '~' || r == '!' }) {
			t.Errorf("%s is read as %q: %v", quoted, back, err)
		}
	})
}

// A job can write to the shell's socket. Only a whole report with the command's number ends it, and only once.
func FuzzReports(f *testing.F) {
	f.Add("7\x007 1 /a b\x007 2 /c\x00", uint(5))
	f.Add("6 0 /\x007 0 /unfinished", uint(0))
	ends := regexp.MustCompile(`(^|\x00)7 [^\x00]* [^\x00]*\x00`)
	f.Fuzz(func(t *testing.T, reports string, split uint) {
		reports = reports[:min(len(reports), maxReportBytes)]
		split %= uint(len(reports) + 1)
		s := &shell{commands: 6}
		s.current = s.newCommand("")
		s.listen([]byte(reports[:split]))
		if s.listen([]byte(reports[split:])); s.current.reported != ends.MatchString(reports) {
			t.Errorf("%q, split at %d: reported is %v", reports, split, s.current.reported)
		}
	})
}
