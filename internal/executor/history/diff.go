package history

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"paddock/internal/executor/guard"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// maxDiffFile is the largest file whose lines are compared.
const maxDiffFile = 2 << 20

// Describe says what became of a path, with up to limit bytes of hunks. It shows nothing of a path that the view
// hides, and with no view no contents. mask, if set, is given each file's whole text, where it can see what a hunk would cut off.
func (s *Store) Describe(e Entry, view *guard.View, limit int, mask func(string) string) *pb.PathDiff {
	diff := &pb.PathDiff{Path: tool.Escape(Visible(view, e.Path), ""), What: what(e)}
	if view != nil && view.Classify(e.Path).Class == guard.Hidden {
		diff.What, diff.Note = "changed", "it is hidden now"
		return diff
	}
	diff.Sha256Before, diff.Sha256After = e.Before.digest(), e.After.digest()
	if e.Before.SameContent(e.After) || e.Before.Kind != File && e.After.Kind != File || limit == 0 || view == nil {
		return diff
	}
	var texts [2]string
	for i, state := range []State{e.Before, e.After} {
		if texts[i], diff.Note = s.text(state); diff.GetNote() != "" {
			return diff
		} else if mask != nil {
			texts[i] = mask(texts[i])
		}
	}
	// The first two lines name the files.
	if lines := strings.SplitN(udiff.Unified("", "", texts[0], texts[1]), "\n", 3); len(lines) == 3 {
		diff.Hunks = lines[2]
	}
	if len(diff.GetHunks()) > limit {
		cut := tool.Prefix(diff.GetHunks(), limit)
		diff.Hunks, diff.Note = cut[:strings.LastIndexByte(cut, '\n')+1], "the rest of its diff is too long to show"
	}
	return diff
}

func (s State) digest() string {
	if s.Sum == (Sum{}) {
		return ""
	}
	return hex.EncodeToString(s.Sum[:])
}

// text is a file's contents, or says why they cannot be shown.
func (s *Store) text(state State) (text, why string) {
	var content bytes.Buffer
	switch {
	case state.Kind != File:
		return "", ""
	case !state.Kept():
		return "", "its contents were not kept"
	case state.Size > maxDiffFile:
		return "", "it is too large to compare"
	}
	if err := s.Copy(&content, state); err != nil {
		return "", fault.From(err).Message
	}
	if bytes.IndexByte(content.Bytes(), 0) >= 0 || !utf8.Valid(content.Bytes()) {
		return "", "it is not UTF-8 text"
	}
	return content.String(), ""
}

func what(e Entry) string {
	switch before, after := e.Before, e.After; {
	case before.Kind == Absent:
		return "new " + after.noun()
	case after.Kind == Absent:
		return "deleted " + before.noun()
	case before.Kind != after.Kind || before.Kind == Link:
		return before.noun() + " became " + after.noun()
	case before.Mode == after.Mode:
		return "modified"
	case before.SameContent(after):
		return fmt.Sprintf("mode %03o became %03o", before.Mode, after.Mode)
	default:
		return fmt.Sprintf("modified, and mode %03o became %03o", before.Mode, after.Mode)
	}
}

func (s State) noun() string {
	if s.Kind == Link {
		return "link to " + Shown(s.Target)
	}
	return tool.Name(s.Kind)
}
