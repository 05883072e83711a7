package contract

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"paddock/internal/executor/policy"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *Contract) toolsWith(verdict pb.Verdict) (names []string) {
	for _, t := range tool.All() {
		if c.tools[t.GetName()] == verdict {
			names = append(names, t.GetName())
		}
	}
	return names
}

func list(items []string, none string) string { return cmp.Or(strings.Join(items, ", "), none) }

func places(within, except []string) string {
	text := list(within, "nothing")
	if slices.Contains(within, ".") {
		text = "the whole workspace"
	}
	if len(within) > 0 && len(except) > 0 {
		text += ", but not " + list(except, "")
	}
	return text
}

func may(verdict pb.Verdict) string {
	switch verdict {
	case policy.Allow:
		return "allowed"
	case policy.Ask:
		return "each needs approval"
	default:
		return "not allowed"
	}
}

// budgets words some amounts of the four, leaving out the unlimited ones.
func (c *Contract) budgets(calls, seconds, files, output int64) (parts []string) {
	for _, b := range []struct {
		limit int64
		text  string
	}{
		{c.GetCalls(), fmt.Sprintf("%d calls", max(calls, 0))}, {c.GetSeconds(), (time.Duration(max(seconds, 0)) * time.Second).String()},
		{c.GetChangedFiles(), fmt.Sprintf("%d changed files", max(files, 0))}, {c.GetOutputBytes(), humanize.Bytes(uint64(max(output, 0))) + " of replies"},
	} {
		if b.limit != unlimited {
			parts = append(parts, b.text)
		}
	}
	return parts
}

// Terms says in plain words what it allows.
func (c *Contract) Terms() []string {
	terms := []string{"Task: " + cmp.Or(c.GetTask(), "none is given"), "May call: " + list(c.toolsWith(policy.Allow), "")}
	if asked := c.toolsWith(policy.Ask); len(asked) > 0 {
		terms = append(terms, "With approval of each call: "+list(asked, ""))
	}
	network, push := list(c.GetHosts(), "none"), may(c.GetPush())
	if c.anyHost() {
		network = "all that the workspace allows"
	} else if len(c.GetHosts()) > 0 {
		network += ", as far as the workspace allows"
	}
	if c.GetPush() != pb.Verdict_VERDICT_UNSPECIFIED {
		push += ", to " + list(c.GetBranches(), "no branch") + ", with a grant"
	}
	return append(terms,
		"May read: "+places(slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.GetRead(), c.GetWrite())))), c.GetDeny()),
		"May write: "+places(c.GetWrite(), slices.Concat(c.GetDeny(), c.GetReadOnly())),
		"Network: "+network, "Commits: "+may(c.GetCommit()), "Fetches: "+may(c.GetFetch()), "Pushes: "+push,
		"Budgets: "+list(c.budgets(c.GetCalls(), c.GetSeconds(), c.GetChangedFiles(), c.GetOutputBytes()), "unlimited"))
}

// Warnings names what was most likely left out by mistake.
func (c *Contract) Warnings() (warnings []string) {
	allowed := func(name string) bool { return c.tools[name] != policy.Deny }
	given := func(verdict pb.Verdict) bool { return verdict != pb.Verdict_VERDICT_UNSPECIFIED }
	for _, w := range []struct {
		holds bool
		text  string
	}{
		{len(c.GetAllowTools())+len(c.GetAskTools()) == 0, "tools.allow is empty, so only workspace_info can be called"},
		{len(c.GetRead())+len(c.GetWrite()) == 0, `paths.read is empty, so no file can be read; "." is the whole workspace`},
		{c.GetCalls() == 0, `budgets.calls is 0 or left out, so no call can be made; "unlimited" lifts a budget`},
		{c.GetSeconds() == 0, "budgets.time is left out, so no call can be made"},
		{c.GetOutputBytes() == 0, "budgets.output is 0 or left out, so no call can be made"},
		{c.GetChangedFiles() == 0 && len(c.GetWrite()) > 0, "budgets.changed_files is 0 or left out, so nothing in paths.write can be changed"},
		{given(c.GetCommit()) && !allowed("git_write"), "git.commit has no effect without git_write in tools.allow"},
		{given(c.GetFetch()) && !allowed("git_fetch"), "git.fetch has no effect without git_fetch in tools.allow"},
		{given(c.GetPush()) && (!allowed("git_push") || len(c.GetBranches()) == 0), "git.push has no effect without git_push in tools.allow, and git.branches"},
	} {
		if w.holds {
			warnings = append(warnings, w.text)
		}
	}
	return warnings
}
