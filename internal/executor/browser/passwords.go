package browser

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	// A shorter password is masked only in its field: hiding it everywhere would garble the page, and give it away.
	minPasswordBytes = 4
	maxPasswordBytes = 1024
	maxPasswords     = 256
	hiddenPassword   = "[password]"
	// ellipsis marks where Paddock or the browser has cut a long text, perhaps through a password.
	ellipsis = "…"
)

var refMark = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\[ref=[a-z]+[0-9]+\]`) })

// passwords are the values that password fields have held. Pages copy them into
// attributes, logs and URLs, so they are taken out of all text that leaves a browser.
type passwords struct {
	mu sync.Mutex
	// known is replaced, never changed.
	known []password
}

// password has, for each character, the ways to write it. One text can mix them, as a URL that is partly decoded does.
type password struct {
	value     string
	spellings [][]string
}

func (p *passwords) add(values ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, value := range values[:min(len(values), maxPasswords)] {
		if len(value) < minPasswordBytes || len(value) > maxPasswordBytes || slices.ContainsFunc(p.known, func(k password) bool { return k.value == value }) {
			continue
		}
		next := password{value: value}
		for _, r := range value {
			next.spellings = append(next.spellings, spellings(r))
		}
		p.known = slices.Concat(p.known[max(len(p.known)+1-maxPasswords, 0):], []password{next})
	}
}

// spellings are a character as text, a URL, a form, JSON and HTML write it.
func spellings(r rune) []string {
	all := []string{string(r)}
	if r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
		return all
	}
	escaped := "%" + strings.ReplaceAll(fmt.Sprintf("% X", string(r)), " ", "%")
	return slices.Concat(all, []string{escaped}, map[rune][]string{
		' ': {"+", ""}, '"': {`\"`, `\\\"`, "&quot;"}, '\\': {`\\`, `\\\\`}, '&': {"&amp;"}, '<': {"&lt;"}, '>': {"&gt;"},
	}[r])
}

// length is that of the longest spelling of the password that text starts with, whole or cut short, or zero. It uses up effort.
func (k password) length(text string, effort *int) int {
	var now, next [8]int
	ends := append(now[:0], 0)
	for matched, ways := range k.spellings {
		reached := next[:0]
		if *effort -= len(ends) * len(ends); *effort < 0 {
			return 0
		}
		for _, end := range ends {
			for _, way := range ways {
				if strings.HasPrefix(text[end:], way) && !slices.Contains(reached, end+len(way)) {
					reached = append(reached, end+len(way))
				}
			}
		}
		if len(reached) == 0 {
			if end := slices.Max(ends); matched >= minPasswordBytes && strings.HasPrefix(text[end:], ellipsis) {
				return end
			}
			return 0
		}
		ends = append(ends[:0], reached...)
	}
	return slices.Max(ends)
}

// tail is the length of the longest end of the password that text starts with, or zero. It uses up effort.
func (k password) tail(text string, effort *int) int {
	*effort -= len(k.value)
	for from := 1; from <= len(k.value)-minPasswordBytes; from++ {
		if strings.HasPrefix(text, k.value[from:]) {
			return len(k.value) - from
		}
	}
	return 0
}

// hide leaves refs whole, since a PIN can be part of one.
func (p *passwords) hide(text string) string {
	p.mu.Lock()
	known := p.known
	p.mu.Unlock()
	if len(known) == 0 {
		return text
	}
	var byStart [256][]password
	for _, k := range known {
		// The page shows a password without the spaces before it.
		first := slices.IndexFunc(k.spellings, func(ways []string) bool { return ways[0] != " " })
		if k.spellings = k.spellings[max(first, 0):]; first >= 0 {
			for _, way := range k.spellings[0] {
				byStart[way[0]] = append(byStart[way[0]], k)
			}
		}
	}
	var out strings.Builder
	// A page can choose passwords and text that nearly match everywhere.
	effort := 8*len(text) + 1<<20
	for i := 0; i < len(text); {
		longest := 0
		for _, k := range byStart[text[i]] {
			longest = max(longest, k.length(text[i:], &effort))
		}
		if strings.HasSuffix(text[:i], ellipsis) {
			for _, k := range known {
				longest = max(longest, k.tail(text[i:], &effort))
			}
		}
		if effort < 0 {
			return out.String() + "… (the rest is left out, since it could not be checked for passwords)"
		}
		if longest > 0 {
			out.WriteString(hiddenPassword)
		} else {
			if longest = 1; strings.HasPrefix(text[i:], "[ref=") {
				longest = max(len(refMark().FindString(text[i:])), 1)
			}
			out.WriteString(text[i : i+longest])
		}
		i += longest
	}
	return out.String()
}

func (p *passwords) hideLines(lines []string) []string {
	return splitLines(p.hide(strings.Join(lines, "\n")))
}
