package policy

import (
	"io/fs"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/pattern"
	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

// A denial that is accepted holds against any allow, is within what Reaches says, and cannot be dropped unnoticed.
func FuzzRule(f *testing.F) {
	f.Add(" File_* ", "dist/** ", "dist/a")
	f.Add("job_run", "", "a")
	f.Add("[", "a/.GIT", "a")
	f.Fuzz(func(t *testing.T, tools, text, rel string) {
		rule, err := Canonical(&pb.Rule{Verdict: Deny, Tool: tools, Path: text})
		if faulttest.Refused(t, err) || strings.Count(text, "*")+strings.Count(text, "{") > 8 {
			return
		}
		if again, err := Canonical(rule); err != nil || !proto.Equal(again, rule) {
			t.Fatalf("%v became %v: %v", rule, again, err)
		}
		rules := []*pb.Rule{rule, {Verdict: Allow, Tool: "*"}, {Verdict: Allow, Tool: "*", Path: "**"}}
		set, key := Compile(rules), pattern.Fold(rel)
		p, _ := parse(rule)
		if !Widens(rules, rules[1:]) || Widens(rules, rules) || rule.GetPath() == "" && set.Tool(p.tools[0].GetName()).Verdict != Deny {
			t.Errorf("%v does not hold", rule)
		}
		for access, governed := range p.governs {
			if rule.GetPath() == "" || !fs.ValidPath(key) || key == "." || InGit(key) {
				return
			}
			if denied := set.Path(Access(access), key).Verdict == Deny; denied != (governed && p.pattern.Covers(key)) || denied && !set.Reaches(key) {
				t.Errorf("%v on %q: denied is %v", rule, key, denied)
			}
		}
	})
}
