package find

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"paddock/internal/executor/search/walk"
	"paddock/internal/fault"
	"paddock/internal/tool"
)

// page gathers one reply.
type page struct {
	maxBytes uint32
	query    uint32
	// start is where the page begins, and end is where the next would.
	start, end cursor
	body       []byte
	// count is the entries or the matches in the body.
	count uint32
	// full is set once a line did not fit, and complete when none is left.
	full, complete bool

	// What was met and left out, for the note.
	met, ignored, unreadable int
	firstUnreadable          string
}

// add appends the text that ends at a place, if it fits. The first always
// does, so that every page gets further.
func (p *page) add(text []byte, end cursor) bool {
	if len(p.body) > 0 && !p.fits(len(text), &end) {
		p.full = true
		return false
	}
	end.shown, end.adjacent = true, true
	p.body, p.end = append(p.body, text...), end
	return true
}

// pass moves the end over a stretch with nothing to show, so that the next page
// need not cover it again.
func (p *page) pass(end cursor) {
	if end.sameFile(&p.end) && end.inside && end.at.Line == p.end.at.Line {
		return
	}
	if len(p.body) == 0 || p.fits(0, &end) {
		end.shown = p.end.shown
		p.end = end
	}
}

// fits does not count the note. Beside a body the note is short, and takes the
// room that a first line keeps for hashes, which these replies lack.
func (p *page) fits(more int, end *cursor) bool {
	return len(p.body)+more <= tool.BodyBudget(p.maxBytes, end.size())
}

// meet counts an entry.
func (p *page) meet(entry *walk.Entry) {
	p.met++
	if entry.Ignored {
		p.ignored++
	}
	if entry.Unreadable {
		if p.unreadable++; p.unreadable == 1 {
			p.firstUnreadable = entry.Path()
		}
	}
}

// finish returns the reply's cursor and note. whyEmpty is said only of a whole result that is empty.
func (p *page) finish(ctx context.Context, walker *walk.Walker, whyEmpty ...string) (next, note string, err error) {
	if err := ctx.Err(); err != nil {
		return "", "", fault.From(err)
	}
	var notes []string
	switch {
	case p.complete && len(p.body) == 0 && p.start.name == "":
		notes = whyEmpty
		if p.ignored > 0 {
			notes = append(notes, "ignore files left out "+several(p.ignored, "path")+", which include_ignored takes in")
		}
	case p.complete:
	case p.end == p.start:
		return "", "", fault.New(fault.Timeout, "no progress in %v: a line is very long, the pattern very costly or the disk very slow", tool.DefaultWait).
			WithHint("narrow `path` or `glob`, or simplify the pattern")
	default:
		next = p.end.encode(p.query)
		if !p.full {
			notes = append(notes, fmt.Sprintf("stopped after %v", tool.DefaultWait))
		}
	}
	if p.unreadable > 0 {
		notes = append(notes, fmt.Sprintf("could not read %s, first %s", several(p.unreadable, "path"), tool.Clip(quote(p.firstUnreadable), 60)))
	}
	if walker.UnusedIgnoreFiles > 0 {
		notes = append(notes, several(walker.UnusedIgnoreFiles, "ignore file")+" not applied (unreadable, a link or too large)")
	}
	return next, strings.Join(notes, "; "), nil
}

func several(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// The marks that follow a path in a listing.
const (
	linkMark       = " -> "
	hiddenMark     = " (hidden)"
	unreadableMark = " (unreadable)"
	specialMark    = " (special)"
)

// quote writes a path in Go's string syntax if it could pass for another line or for a mark.
func quote(path string) string {
	if isPlain(path) {
		return path
	}
	return strconv.Quote(path)
}

func isPlain(path string) bool {
	for i := range len(path) {
		if b := path[i]; b <= '"' || b > '~' {
			return isPlainUnusual(path)
		}
	}
	return true
}

func isPlainUnusual(path string) bool {
	for _, mark := range [...]string{hiddenMark, unreadableMark, specialMark, " "} {
		if strings.HasSuffix(path, mark) {
			return false
		}
	}
	return utf8.ValidString(path) && path[0] != '"' && !strings.Contains(path+" ", linkMark) &&
		!strings.ContainsFunc(path, func(char rune) bool {
			return unicode.In(char, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
		})
}
