package workspace

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/agext/levenshtein"
	"golang.org/x/text/unicode/norm"

	"paddock/internal/fault"
)

// maxNearEntries bounds the search for a near match, over all levels of a path.
const maxNearEntries = 20_000

// notFound is the error for a place where nothing is. It names what was probably meant.
func (s *scope) notFound(p *place) error {
	missing := fault.New(fault.NotFound, "%s does not exist", p.rel)
	if s.probing {
		return missing
	}
	if near, ok := s.nearPath(p); ok && !s.asksAbout(false, path.Dir(near)) {
		if escaped := escapeJSON(near); escaped != near {
			// A model that cannot type the character can type its escape.
			return missing.WithHint(`did you mean "%s"? As a JSON string, that is "%s"`, near, escaped)
		}
		return missing.WithHint(`did you mean "%s"?`, near)
	}
	return missing.WithHint("file_list shows what %s holds", describeDir(p.dirRel))
}

func describeDir(rel string) string {
	if rel == "." {
		return "the workspace"
	}
	return rel
}

// nearPath corrects one name after another until the whole path exists.
func (s *scope) nearPath(p *place) (string, bool) {
	budget := maxNearEntries
	for attempt := 0; attempt < 4 && budget > 0; attempt++ {
		entries, err := readDir(p.dir, budget)
		if err != nil {
			break
		}
		budget -= len(entries)
		names := make([]string, len(entries))
		for i, entry := range entries {
			names[i] = entry.Name()
		}
		// A path written for Windows arrives as one name.
		wanted := split(strings.ReplaceAll(path.Join(path.Join(p.missing...), p.name), `\`, "/"))
		if len(wanted) == 0 {
			break
		}
		if wanted[0] = nearest(wanted[0], names); wanted[0] == "" {
			break
		}
		guess := join(p.dirRel, strings.Join(wanted, "/"))
		if p, err = s.resolve(guess, followLast); err != nil {
			break
		}
		defer p.close()
		if p.exists {
			return guess, utf8.ValidString(guess)
		}
	}
	return "", false
}

// nearest returns the name most like wanted, or "" if none is close.
func nearest(wanted string, names []string) string {
	if slices.Contains(names, wanted) {
		return wanted
	}
	wanted = looseForm(wanted)
	length := utf8.RuneCountInString(wanted)
	allowed := min(length/3, 2)
	params := levenshtein.NewParams().MaxCost(allowed + 1)
	best, bestCost := "", allowed+1
	for _, name := range names {
		loose := looseForm(name)
		cost := allowed + 1
		if stem(loose) == wanted {
			cost = allowed
		} else if gap := utf8.RuneCountInString(loose) - length; max(gap, -gap) <= allowed {
			cost = levenshtein.Distance(wanted, loose, params)
		}
		if cost < bestCost || cost == bestCost && name < best {
			best, bestCost = name, cost
		}
	}
	return best
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// looseForm drops the differences that a reader does not see or mean: letter
// case, accents, invisible characters, and the kind of space, dash or quote.
func looseForm(name string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case r < utf8.RuneSelf:
		case unicode.In(r, unicode.Mn, unicode.Cf):
			return -1
		case unicode.Is(unicode.Pd, r):
			return '-'
		case r == '‘' || r == '’':
			return '\''
		case r == '“' || r == '”':
			return '"'
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(name)))
}

// escapeJSON writes text as the inside of a JSON string, in printable ASCII.
func escapeJSON(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < ' ' || unit > '~' || unit == '"' || unit == '\\' {
			fmt.Fprintf(&out, `\u%04x`, unit)
		} else {
			out.WriteRune(rune(unit))
		}
	}
	return out.String()
}
