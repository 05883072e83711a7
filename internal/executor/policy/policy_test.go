package policy

import (
	"flag"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/executor/pattern"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

// rule is the inverse of Format.
func rule(text string) *pb.Rule {
	name, target, _ := strings.Cut(text, " ")
	verdict, _ := tool.ParseName[pb.Verdict](name)
	toolName, glob, _ := strings.Cut(target, ":")
	return &pb.Rule{Verdict: verdict, Tool: toolName, Path: glob}
}

func rules(texts ...string) (list []*pb.Rule) {
	for _, text := range texts {
		list = append(list, rule(text))
	}
	return list
}

func TestCanonical(t *testing.T) {
	for text, want := range map[string]string{"deny  File_Write: Dist/** ": "deny file_write:Dist/**", "ask *": "ask *", "allow *:a:b": "allow *:a:b"} {
		if got, err := Canonical(rule(text)); err != nil || Format(got) != want {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for text, says := range map[string]string{
		"deny file_wirte": "file_write", "deny ": "names no tool", "deny file_[": "names no tool", "maybe file_read": "neither",
		"deny job_run:dist/**": "file_write:dist/**", "ask git_*:a": "cannot have a path", "deny file_read: ": "blank",
		"deny file_read:../a": "not a pattern", "deny file_read:[": "not a pattern", "deny file_read:!a": "--allow",
		"deny file_read:a/.GIT/**": "lies in .git", "deny file_read:a\nb": "control",
	} {
		if _, err := Canonical(rule(text)); !fault.Is(err, fault.InvalidArgument) || !strings.Contains(fault.From(err).Line(), says) {
			t.Errorf("%q gave %v, want %q", text, err, says)
		}
	}
}

func TestARuleThatCannotBeEvaluatedDeniesEveryTool(t *testing.T) {
	for _, broken := range []string{"maybe file_read", "allow file_read:[", "allow no_such_tool", "ask job_run:a"} {
		set := Compile(rules(broken, "allow *"))
		for _, each := range tool.All() {
			if d := set.Tool(each.GetName()); d.Verdict != Deny || !d.Broken {
				t.Errorf("%q leaves %s with %v", broken, each.GetName(), d)
			}
		}
	}
}

func TestUnreadable(t *testing.T) {
	got := Unreadable(rules("deny file_search:a", "ask *:b", "allow file_read:c", "deny file_edit:d", "deny file_read"))
	if !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q", got)
	}
}

var (
	ruleTexts = rapid.Custom(func(t *rapid.T) string {
		pick := func(list string) string { return rapid.SampledFrom(strings.Fields(list)).Draw(t, "") }
		return pick("allow allow ask ask deny") + " " + pick("* file_* file_read file_list file_write file_edit") + pick(": : :a :a/** :/b :a/B :*.c :*/b/*")
	})
	someRules = rapid.Map(rapid.SliceOfN(ruleTexts, 0, 6), func(texts []string) []*pb.Rule { return rules(texts...) })
)

// verdicts decides each of a fixed list of calls, with decide.
func verdicts(decide func(t *tool.Tool, access Access, key string) pb.Verdict) (all []pb.Verdict) {
	for _, t := range tool.All() {
		if access, ok := AccessOf(t); ok {
			for key := range strings.FieldsSeq("a b c a/b a/b/d.c c/a c/b/e .git/a") {
				all = append(all, max(decide(t, access, key), Allow))
			}
		}
	}
	return all
}

func decided(list []*pb.Rule) []pb.Verdict {
	set := Compile(list)
	return verdicts(func(t *tool.Tool, access Access, key string) pb.Verdict {
		return set.Tool(t.GetName()).Or(set.Path(access, key)).Verdict
	})
}

func TestDenyWinsAndThenTheLaterRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := someRules.Draw(t, "rules")
		want := verdicts(func(called *tool.Tool, access Access, key string) (verdict pb.Verdict) {
			for _, r := range list {
				applies, _ := path.Match(r.GetTool(), called.GetName())
				if r.GetPath() != "" {
					p, _ := pattern.Parse(r.GetPath())
					reads, writes := r.GetTool() == "file_read" || r.GetTool() == "file_list", r.GetTool() == "file_write" || r.GetTool() == "file_edit"
					applies = p.Covers(key) && key != ".git/a" && (access == Read && !writes || access == Write && !reads)
				}
				if applies && verdict != Deny {
					verdict = r.GetVerdict()
				}
			}
			return verdict
		})
		if got := decided(list); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestWhatDoesNotWidenLetsNothingMoreThrough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := someRules.Draw(t, "before")
		was := decided(before)
		for range 10 {
			after := rapid.Permutation(append(rules(ruleTexts.Draw(t, "added")), before...)).Draw(t, "after")[rapid.IntRange(0, 1).Draw(t, "dropped"):]
			for i, now := range decided(after) {
				if now < was[i] && !Widens(before, after) {
					t.Fatalf("call %d went from %v to %v", i, was[i], now)
				}
			}
		}
	})
}

func TestNarrowingDoesNotWiden(t *testing.T) {
	before := rules("ask file_*", "allow file_read", "deny job_run")
	for _, after := range [][]*pb.Rule{
		before, rules("ask file_*", "deny job_run"), rules("deny file_*", "allow file_read", "deny job_run"),
		rules("allow file_read", "deny job_run", "ask file_*"), append(rules("ask git_*", "deny *:a"), before...),
	} {
		if Widens(before, after) {
			t.Errorf("%v widens", after)
		}
	}
}

func BenchmarkDecision(b *testing.B) {
	var list []*pb.Rule
	shapes := []string{"deny file_write:src/p%d/**", "ask file_*:*.e%d", "allow file_write:src/*/gen%d/*.go", "deny *:name%d", "ask file_edit:**/tmp%d*"}
	for i := range 1000 {
		list = append(list, rule(fmt.Sprintf(shapes[i%len(shapes)], i)))
	}
	set := Compile(list)
	for b.Loop() {
		if set.Tool("file_write").Or(set.Path(Write, pattern.Fold("src/p500/gen502/main.go"))).Verdict != Deny {
			b.Fatal("not denied")
		}
	}
}
