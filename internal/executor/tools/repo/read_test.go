package repo

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"paddock/internal/pb"
)

// Whatever git prints, and in whatever pieces, the pages are valid text within the budget and add up to it.
func TestPagesAddUp(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "line\n", "\n", "é", "日本語", "😀", "\xe9", "\xf0\x9f", "\uFFFD", strings.Repeat("x", 70)})
	rapid.Check(t, func(t *rapid.T) {
		output := strings.Join(rapid.SliceOfN(piece, 0, 200).Draw(t, "output"), "")
		stderr := rapid.SampledFrom([]string{"", "warning"}).Draw(t, "stderr")
		var got strings.Builder
		for cursor, more := "", true; more; more = cursor != "" {
			budget := rapid.IntRange(100, 200).Draw(t, "budget")
			page, err := newPage("log", cursor, budget)
			if err != nil {
				t.Fatal(err)
			}
			for chunk := range slices.Chunk([]byte(output), rapid.IntRange(1, 300).Draw(t, "chunk")) {
				_, _ = page.Write(chunk) // It never fails.
			}
			reply := &pb.ReadGitResponse{}
			if err := page.fill(reply, stderr); err != nil || len(reply.GetOutput()) > budget || !utf8.ValidString(reply.GetOutput()) {
				t.Fatalf("%v, %v", reply, err)
			}
			got.WriteString(reply.GetOutput())
			cursor = reply.GetNextCursor()
		}
		rest, ok := strings.CutPrefix(got.String(), string([]rune(output)))
		if !ok || strings.TrimSpace(rest) != stderr {
			t.Fatalf("got %q", got.String())
		}
	})
}
