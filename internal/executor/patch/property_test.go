package patch

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"pgregory.net/rapid"

	"paddock/internal/executor/charset"
	"paddock/internal/executor/edit"
	"paddock/internal/fault"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

// drawTexts returns two related texts, whose lines look like a patch's own as often as not.
func drawTexts(t *rapid.T, endings ...string) (before, after string) {
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.OneOf(
			rapid.SampledFrom([]string{"", "}", " ", "- item", "-- old", "++ new", "--", "- ", "@@", "```", `\ x`, "*** End Patch", "é"}),
			rapid.StringMatching(`[a-c]{1,3}`),
		).Draw(t, "text") + rapid.SampledFrom(endings).Draw(t, "ending")
	})
	lines := rapid.SliceOfN(line, 0, 60).Draw(t, "lines")
	join := func() string {
		text := strings.Join(lines, "")
		if rapid.IntRange(0, 4).Draw(t, "unended") == 0 {
			return strings.TrimRight(text, "\r\n")
		}
		return text
	}
	before = join()
	for range rapid.IntRange(1, 4).Draw(t, "changes") {
		from := rapid.IntRange(0, len(lines)).Draw(t, "from")
		lines = slices.Replace(lines, from, min(from+rapid.IntRange(0, 3).Draw(t, "removed"), len(lines)), rapid.SliceOfN(line, 0, 3).Draw(t, "added")...)
	}
	return before, join()
}

func TestGitsDiffsApply(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		before, after := drawTexts(t, rapid.SampledFrom([][]string{{"\n"}, {"\r\n"}, {"\n", "\r\n"}}).Draw(t, "endings")...)
		if before == after {
			return
		}
		for name, text := range map[string]string{"f.orig": before, "f": after} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		git := exec.Command("git", "diff", "--no-index", fmt.Sprint("-U", rapid.IntRange(1, 3).Draw(t, "context")), "f.orig", "f")
		git.Dir, git.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1"}
		diff, err := git.Output()
		if len(diff) == 0 {
			t.Fatal(err)
		}
		if got, err := patched(before, string(diff)); got != after {
			t.Fatalf("got %q, %v; want %q, from:\n%s", got, err, after, diff)
		}
	})
}

func TestScrambledNumbersNeverGiveAWrongResult(t *testing.T) {
	numbered := regexp.MustCompile(`(?m)^@@ .*`)
	rapid.Check(t, func(t *rapid.T) {
		before, after := drawTexts(t, "\n")
		if before == after {
			return
		}
		diff := udiff.Unified("a/f", "b/f", before, after)
		files, err := Parse(diff)
		if err != nil {
			t.Fatal(err)
		}
		// A hunk that fits only one place gets any numbers at all. One that fits more loses them.
		file, hunks, ambiguous := newText([]byte(before)), files[0].Hunks, false
		scrambled := numbered.ReplaceAllStringFunc(diff, func(string) string {
			places := 0
			for start := range file.count() + 1 {
				if held, _ := file.holds(hunks[0].side('-'), start); held {
					places++
				}
			}
			if hunks, ambiguous = hunks[1:], ambiguous || places > 1; places > 1 || rapid.Bool().Draw(t, "bare") {
				return "@@"
			}
			n := rapid.IntRange(0, 12)
			return fmt.Sprintf("@@ -%d,%d +%d,%d @@", n.Draw(t, "start"), n.Draw(t, "count"), n.Draw(t, "start"), n.Draw(t, "count"))
		})
		if got, err := patched(before, scrambled); (err != nil || got != after) && (!ambiguous || !fault.Is(err, fault.Conflict)) {
			t.Fatalf("got %q, %v; want %q, from:\n%s", got, err, after, scrambled)
		}
	})
}

func TestGitAppliesOurDiffs(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		before, _ := drawTexts(t, "\n", "\r\n")
		named, _ := charset.Lookup("utf-8")
		doc, _ := edit.Open("f", []byte(before), named)
		for range rapid.IntRange(1, 5).Draw(t, "edits") {
			old := rapid.SampledFrom([]string{"a", "b\n", "\n}", "cc", "\n\n", "é", "item"}).Draw(t, "old")
			if err := doc.Replace(old, rapid.StringMatching("[ab\n]{0,4}").Draw(t, "new"), true); err != nil && !fault.Is(err, fault.Conflict) {
				t.Fatal(err)
			}
		}
		hunks, whole := doc.Diff(1 << 20)
		if !whole || doc.Changed() == (len(hunks) == 0) {
			t.Fatalf("whole = %v, changed = %v, diff:\n%s", whole, doc.Changed(), hunks)
		}
		if !doc.Changed() {
			return
		}
		if err := os.WriteFile(filepath.Join(dir, "f"), []byte(before), 0o644); err != nil {
			t.Fatal(err)
		}
		git := exec.Command("git", "apply", "--verbose", "--whitespace=nowarn")
		git.Dir, git.Env, git.Stdin = dir, []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}, strings.NewReader(header+string(hunks))
		said, err := git.CombinedOutput()
		got, _ := os.ReadFile(filepath.Join(dir, "f"))
		if err != nil || strings.Contains(string(said), "offset") || string(got) != string(doc.Text()) {
			t.Fatalf("git made %q, not %q: %v, %s\n%s", got, doc.Text(), err, said, hunks)
		}
	})
}
