package allow

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
)

func TestLinesAreWrittenAfresh(t *testing.T) {
	for line, want := range map[string]string{
		"git --no-pager status -sb -uno":  "status --short --branch --untracked-files=no",
		"log -3 -S -- --author Ann main":  "log --no-ext-diff --no-textconv -3 -S-- --author=Ann main",
		"log a --not b -- -p":             "log --no-ext-diff --no-textconv a --not b -- ./-p",
		"diff -wU1 --staged":              "diff --no-ext-diff --no-textconv --ignore-all-space --unified=1 --cached",
		"grep -ne --open-files-in-pager":  "grep --no-textconv --line-number -e--open-files-in-pager",
		"branch -vv --contains":           "branch --verbose --verbose --contains=HEAD",
		"shortlog -sn":                    "shortlog --summary --numbered HEAD",
		"reflog -2 main":                  "reflog show --no-ext-diff --no-textconv -2 main",
		"stash show":                      "stash show --no-ext-diff --no-textconv --stat",
		"W commit -am --amend":            "commit --all --message=--amend",
		"W commit -mfix -- --amend":       "commit --message=fix -- ./--amend",
		"W stash -um drop":                "stash push --include-untracked --message=drop",
		"W switch -c -f -":                "switch --no-guess --no-overwrite-ignore --create=-f -",
		"W cherry-pick -xm1 -Xtheirs a b": "cherry-pick -x --mainline=1 --strategy-option=theirs a b",
	} {
		c, err := parseLine(line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
		} else if got := strings.Join(c.Args(), " "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", line, got, want)
		}
	}
}

// parseLine takes a line that starts with W for a write.
func parseLine(line string) (*Command, error) {
	if rest, ok := strings.CutPrefix(line, "W "); ok {
		return Write(strings.Fields(rest))
	}
	return Read(strings.Fields(line))
}

func TestRefusalsNameTheWay(t *testing.T) {
	for way, lines := range map[string][]string{
		"never rewritten": {"W commit --amend", "W reset --hard", "W reset --soft HEAD~", "W reset --keep", "W rebase main"},
		"spelt in full": {
			"W commit --amen", "W commit --al", "W commit -aF x", "W add -p", "W add -e", "W merge -s ours a", "W merge --autostash a", "W stash -a",
			"W init --template=x", "W init --bare", "W mv -f a b", "W rm --cached -f a", "W branch -dD a", "W commit --trailer a:b",
			"diff --output=x", "diff --outp x", "diff --no-index a b", "diff --ext-diff", "log --textconv", "log --show-signature", "log --full-diff",
			"grep -O x", "grep -nOvi x", "grep -f x", "grep --untracked x", "blame --contents x y", "status -v", "cat-file --filters a", "branch -d a",
			"config --file x a.b", "config --unset a.b", "symbolic-ref -d HEAD", "ls-files -X x",
		},
		"nothing is forced": {"W branch -D a", "W branch -f a", "W branch -M a", "W switch -C a", "W tag -f a", "W tag -d a"},
		"stash push":        {"W switch --discard-changes a", "W switch -f a", "W checkout .", "W restore a", "W restore -SW a", "W clean -fd"},
		"stash pop":         {"W stash drop", "W stash clear"},
		"git_write":         {"add .", "stash", "branch new", "tag v1"},
		"git_read":          {"W status", "W stash list", "W branch", "W tag", "reflog expire", "-c a=b status", "--git-dir=x status"},
		"only the operator": {"W remote add a b", "config a.b c", "W branch -u a"},
		"git_push":          {"W push"},
		"file_manage":       {"W rm a"},
		"alone":             {"W merge --abort a", "W revert --continue --skip"},
		"ours, theirs":      {"W merge -Xsubtree=a b"},
		"submodules":        {"W submodule update"},
		"LFS":               {"lfs ls-files"},
		"--short":           {"symbolic-ref HEAD refs/heads/a"},
	} {
		for _, line := range lines {
			if _, err := parseLine(line); !fault.Is(err, fault.Denied) || !strings.Contains(fault.From(err).Hint, way) {
				t.Errorf("%s: want a refusal that names %q, got %#v", line, way, err)
			}
		}
	}
	for _, args := range [][]string{nil, {"log -3"}, {"log", "-n"}, {"log", "-S", ""}, {"log", "--oneline=x"}, {"log", "a\x00"}} {
		if _, err := Read(args); !fault.Is(err, fault.InvalidArgument) {
			t.Errorf("%q: %v", args, err)
		}
	}
}

// Whatever passes has only listed options, each in one word, and means the same when it is read again.
func TestAnyLine(t *testing.T) {
	hostile := []string{"--", "-", "", "--amend", "--hard", "--force", "--output=x", "--no-index", "-c", "-fD", "--end-of-options", "a", "HEAD", "drop", "-7"}
	for _, side := range []struct {
		table map[string]entry
		parse func([]string) (*Command, error)
	}{{reads, Read}, {writes, Write}} {
		rapid.Check(t, func(t *rapid.T) {
			name := rapid.SampledFrom(slices.Sorted(maps.Keys(side.table))).Draw(t, "name")
			e := side.table[name]
			listed := rapid.SampledFrom(append(strings.FieldsFunc(e.options.String(), func(r rune) bool { return r == ' ' || r == '|' }), "a"))
			word := rapid.OneOf(listed, listed, rapid.SampledFrom(hostile), rapid.Custom(func(t *rapid.T) string {
				first := listed.Draw(t, "first")
				return first[:len(first)-rapid.IntRange(0, 1).Draw(t, "cut")] +
					rapid.SampledFrom([]string{"", "=--amend", "f", strings.TrimPrefix(listed.Draw(t, "second"), "-")}).Draw(t, "tail")
			}))
			c, err := side.parse(append(strings.Fields(name), rapid.SliceOfN(word, 0, 4).Draw(t, "words")...))
			if err != nil {
				if code := fault.From(err).Code; code != fault.Denied && code != fault.InvalidArgument {
					t.Fatal(err)
				}
				return
			}
			e = side.table[c.Name]
			for _, w := range c.Words {
				if o := e.options.find(w.Option); w.Option == "" && len(w.Value) > 1 && w.Value[0] == '-' ||
					len(w.Option) > 1 && (o == nil || o.kind == required && w.String() == w.Option) {
					t.Fatalf("%q reaches git in %q", w, c.Args())
				}
			}
			if slices.ContainsFunc(c.Paths, func(path string) bool { return strings.HasPrefix(path, "-") }) {
				t.Fatalf("a path of %q looks like an option", c.Args())
			}
			c.fixed = nil
			again, err := side.parse(c.Args())
			if err != nil || !slices.Equal(again.Words, c.Words) || !slices.Equal(again.Paths, c.Paths) {
				t.Fatalf("%q is read again as %+v, %v", c.Args(), again, err)
			}
		})
	}
}
