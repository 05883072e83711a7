// Package policy decides what a workspace's rules say about a tool or a path. It is pure.
//
// Deny wins; between allow and ask the later rule wins; a rule that cannot be
// evaluated denies every call. Allow only lifts an ask: nothing here knows of
// scopes, grants or the built-in protections, so it cannot lift those.
//
// A rule with a path is about reading or writing that path by any means, since
// one tool can do what another is kept from. Its tool only says which of the two.
package policy

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"paddock/internal/executor/pattern"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// The verdicts.
const (
	Allow = pb.Verdict_VERDICT_ALLOW
	Ask   = pb.Verdict_VERDICT_ASK
	Deny  = pb.Verdict_VERDICT_DENY
)

const maxPattern = 1024

// Access is what is done to a path.
type Access int

// The accesses.
const (
	Read Access = iota
	Write
)

// AccessOf says what a file tool does to its paths. ok is false for any other tool.
func AccessOf(t *tool.Tool) (access Access, ok bool) {
	inWorkspace := t.GetReach() == pb.Reach_REACH_WORKSPACE
	if t.GetScope() == pb.Scope_SCOPE_WRITE {
		return Write, inWorkspace
	}
	return Read, inWorkspace && t.GetScope() == pb.Scope_SCOPE_READ
}

// parsed is a rule that can be evaluated.
type parsed struct {
	tools []*tool.Tool
	// These two are for a rule with a path.
	pattern pattern.Pattern
	governs [Write + 1]bool
}

func parse(rule *pb.Rule) (p parsed, err error) {
	if v := rule.GetVerdict(); v != Allow && v != Ask && v != Deny {
		return p, fault.New(fault.InvalidArgument, "the rule %q is neither allow, ask nor deny", Target(rule))
	}
	var names []string
	for _, t := range tool.All() {
		names = append(names, t.GetName())
		// A malformed pattern matches nothing.
		if matches, _ := path.Match(rule.GetTool(), t.GetName()); matches {
			p.tools = append(p.tools, t)
			if access, ok := AccessOf(t); ok {
				p.governs[access] = true
			}
		}
	}
	text := rule.GetPath()
	switch {
	case len(p.tools) == 0:
		return p, fault.New(fault.InvalidArgument, "%q names no tool", tool.Clip(rule.GetTool(), 100)).
			WithHint("use a pattern such as file_*, or one of %s", strings.Join(names, ", "))
	case text == "":
		return p, nil
	case !p.governs[Read] && !p.governs[Write]:
		return p, fault.New(fault.InvalidArgument, "a rule for %s cannot have a path, since the paths that it touches are not in its arguments", rule.GetTool()).
			WithHint("use %s or %s, which bind jobs and git too", fault.Command("file_read:"+text), fault.Command("file_write:"+text))
	case len(text) > maxPattern || strings.ContainsFunc(text, unicode.IsControl):
		return p, fault.New(fault.InvalidArgument, "a rule's pattern has at most %d bytes, and no control character", maxPattern)
	case InGit(pattern.Fold(text)):
		return p, fault.New(fault.InvalidArgument, "%q lies in .git, where rules do not apply, since git and jobs that run it must read all of it", text).
			WithHint("it is read-only already, and its credentials are hidden")
	}
	p.pattern, err = pattern.Parse(text)
	return p, err
}

// InGit reports whether a folded path is a .git or lies in one.
func InGit(key string) bool {
	for name := range strings.SplitSeq(key, "/") {
		if name == ".git" {
			return true
		}
	}
	return false
}

// Canonical returns a rule as it is stored, or says why it could not be enforced.
func Canonical(rule *pb.Rule) (*pb.Rule, error) {
	canonical := &pb.Rule{Verdict: rule.GetVerdict(), Tool: strings.ToLower(strings.TrimSpace(rule.GetTool())), Path: strings.TrimSpace(rule.GetPath())}
	if canonical.GetPath() == "" && rule.GetPath() != "" {
		return nil, fault.New(fault.InvalidArgument, "the pattern of the rule for %q is blank", canonical.GetTool()).WithHint("for every call of the tool, leave the colon out")
	}
	if _, err := parse(canonical); err != nil {
		return nil, err
	}
	return canonical, nil
}

// Target is a rule's TOOL[:PATTERN].
func Target(rule *pb.Rule) string {
	if rule.GetPath() == "" {
		return rule.GetTool()
	}
	return rule.GetTool() + ":" + rule.GetPath()
}

// Format writes a rule as in "deny file_write:dist/**".
func Format(rule *pb.Rule) string { return tool.Name(rule.GetVerdict()) + " " + Target(rule) }

// DropHint says how the operator lifts a rule of the workspace at dir.
func DropHint(dir string, rule *pb.Rule) string {
	return "the operator can lift it with " + fault.Command("adminctl", "workspace", "set", dir, "--drop-rule", Target(rule))
}

// Unreadable lists the patterns that rules keep from being read. As with a hidden
// path, one must not match a tracked file, which history would still show.
func Unreadable(rules []*pb.Rule) (patterns []string) {
	for _, rule := range rules {
		if rule, err := Canonical(rule); err == nil && rule.GetPath() != "" && rule.GetVerdict() != Allow {
			if p, _ := parse(rule); p.governs[Read] {
				patterns = append(patterns, rule.GetPath())
			}
		}
	}
	return patterns
}

// SamePaths reports whether two lists say the same about paths.
func SamePaths(a, b []*pb.Rule) bool {
	withPaths := func(rules []*pb.Rule) (texts []string) {
		for _, rule := range rules {
			if rule.GetPath() != "" {
				texts = append(texts, Format(rule))
			}
		}
		return texts
	}
	return slices.Equal(withPaths(a), withPaths(b))
}

// Widens reports whether after may let through something that before does not.
// It compares rules as they are written, so it errs towards yes.
func Widens(before, after []*pb.Rule) bool {
	type key struct {
		verdict pb.Verdict
		target  string
	}
	// Places count from one, and a repeated rule has its last.
	places := func(rules []*pb.Rule) map[key]int {
		at := map[key]int{}
		for i, rule := range rules {
			at[key{rule.GetVerdict(), Target(rule)}] = i + 1
		}
		return at
	}
	was, now := places(before), places(after)
	var allows, asks []key
	for k := range now {
		if k.verdict == Allow {
			allows = append(allows, k)
		}
	}
	for k := range was {
		switch {
		case k.verdict == Allow, k.verdict == Ask && now[key{Deny, k.target}] > 0:
		case now[k] == 0:
			return true
		case k.verdict == Ask:
			asks = append(asks, k)
		}
	}
	return slices.ContainsFunc(allows, func(allow key) bool {
		return was[allow] == 0 || slices.ContainsFunc(asks, func(ask key) bool { return was[ask] > was[allow] && now[ask] < now[allow] })
	})
}
