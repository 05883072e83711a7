package outline

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"paddock/internal/fault"
)

func TestPagesJoinToTheWholeText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		content := rapid.StringOfN(rapid.SampledFrom([]rune("ab \né世😀")), 0, 300, -1).Draw(t, "content")
		limits := rapid.IntRange(utf8.UTFMax, 60)
		var shelf Shelf
		limit := limits.Draw(t, "limit")
		page, cursor := shelf.First(content, limit)
		var whole strings.Builder
		for {
			if whole.WriteString(page); len(page) > limit || !utf8.ValidString(page) || page == "" && content != "" {
				t.Fatalf("the page %q breaks the limit of %d", page, limit)
			}
			if cursor == "" {
				break
			}
			var err error
			limit = limits.Draw(t, "limit")
			if page, cursor, err = shelf.Next(cursor, limit); err != nil {
				t.Fatal(err)
			}
		}
		if whole.String() != content {
			t.Fatalf("the pages make %q", &whole)
		}
	})
}

func TestOnlyARecentCursorIsTaken(t *testing.T) {
	var shelf Shelf
	_, cursor := shelf.First(strings.Repeat("é", 20), 10)
	id, _, _ := strings.Cut(cursor, ".")
	for _, bad := range []string{"nonsense", id + ".", id + ".-2", id + ".3", id + ".40"} {
		if _, _, err := shelf.Next(bad, 10); !fault.Is(err, fault.InvalidArgument) {
			t.Errorf("%q: %v", bad, err)
		}
	}
	for range shelved {
		if page, _, err := shelf.Next(cursor, 10); page != "ééééé" {
			t.Fatalf("got %q, %v", page, err)
		}
		shelf.First(strings.Repeat("x", 20), 10)
	}
	if _, _, err := shelf.Next(cursor, 10); !fault.Is(err, fault.Stale) {
		t.Errorf("an old cursor: %v", err)
	}
}

func TestChangesAccountForEveryDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(rapid.StringMatching(`[a-d]`), 0, 400)
		before, after := lines.Draw(t, "before"), lines.Draw(t, "after")
		changes, got := Changes(before, after, 1<<20), slices.Clone(before)
		if (changes == "") != slices.Equal(before, after) {
			t.Fatalf("the changes are %q", changes)
		}
		for line := range strings.Lines(changes) {
			if text := line[2:3]; line[0] == '+' {
				got = append(got, text)
			} else {
				at := slices.Index(got, text)
				got = slices.Delete(got, at, at+1)
			}
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(after))) {
			t.Fatalf("%q leads to %q", changes, got)
		}
	})
}

func TestChangesThatDoNotFitShowWhatCame(t *testing.T) {
	var before []string
	for i := range 1000 {
		before = append(before, fmt.Sprint("row ", i))
	}
	got := Changes(before, []string{" no results"}, 200)
	if len(got) > 260 || !strings.Contains(got, "\n+ no results\n") || !strings.Contains(got, "more changed lines") {
		t.Errorf("got %q", got)
	}
}

func TestFindKeepsWhatAMatchIsUnder(t *testing.T) {
	lines := []string{"main", " list", `  "say \"Hi\""`, "  other", `  "hi"`, " form", "footer", " hi"}
	if got := strings.Join(Find(lines, `"HI"`), "|"); got != `main| list|  "say \"Hi\""|  "hi"` {
		t.Errorf("got %s", got)
	}
}
