package patch

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

var numbers = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*-(\d{1,9})(?:,(\d{1,9}))?\s+\+\d+(?:,(\d{1,9}))?`)
})

// counts is how many old and new lines a hunk's header claims.
type counts struct{ old, new int }

func isChange(text string) bool { return strings.HasPrefix(text, "+") || strings.HasPrefix(text, "-") }

func isBlank(text string) bool { return text == "" || text == "\r" }

func isSigned(text string) bool { return isBlank(text) || strings.ContainsAny(text[:1], ` +-\`) }

// isProse reports whether a line that starts with a minus reads as a list item or a rule.
func isProse(text string) bool {
	item, listed := strings.CutPrefix(text, "- ")
	// Only an item that starts with a word counts, since "- * x" removes a line of a block comment.
	first, _ := utf8.DecodeRuneInString(strings.TrimLeft(item, "*`"))
	return listed && unicode.IsLetter(first) || strings.TrimSuffix(text, "\r") == "---"
}

// hunk reads a hunk, whose "@@" line may be missing straight after a file's header.
func (p *parser) hunk() error {
	if p.file == nil {
		return p.malformed("starts a hunk, but no header says which file it is for")
	}
	hunk, claimed := Hunk{start: unnumbered, source: p.at + 1}, counts{}
	if header, ok := strings.CutPrefix(p.lines[p.at], "@@"); ok {
		p.at++
		if match := numbers().FindStringSubmatch(header); match != nil {
			header, claimed = header[len(match[0]):], counts{count(match[2]), count(match[3])}
			// An empty range names the line before it.
			if hunk.start = count(match[1]); claimed.old > 0 {
				hunk.start = max(hunk.start-1, 0)
			}
		}
		if _, after, closed := strings.Cut(header, "@@"); closed && strings.TrimSpace(after) != "" {
			header = after
		}
		if anchor := strings.Trim(header, " \t\r@"); strings.Trim(anchor, ".…") != "" {
			p.anchors = append(p.anchors, anchor)
		}
	}
	counted := p.counted(claimed)
	end := p.boundary(max(counted, p.at))
	hunk.lines = readLines(p.lines[p.at:p.withoutProse(end, counted)], counted-p.at)
	hunk.atEnd, p.at = strings.HasPrefix(p.line(end), endOfFile), end
	if len(hunk.lines) == 0 {
		return nil
	}
	if claimed.old > 0 && hunk.start > 0 && len(hunk.side('-')) == 0 {
		hunk.start = unnumbered // It could mean before that line, or after it.
	}
	hunk.anchors, p.anchors = p.anchors, nil
	p.file.Hunks = append(p.file.Hunks, hunk)
	return nil
}

// count reads a number that the pattern has checked. One that is left out is 1.
func count(digits string) int {
	n, err := strconv.Atoi(digits)
	if err != nil {
		return 1
	}
	return n
}

// counted is where the hunk ends if the header's counts fit its lines, and otherwise -1.
func (p *parser) counted(left counts) int {
	if left == (counts{}) {
		return -1
	}
	at := p.at
	for ; left != (counts{}) || strings.HasPrefix(p.line(at), `\`); at++ {
		text := p.line(at)
		if at == len(p.lines) || !isSigned(text) || p.isPair(at) && p.namesAgree(at) && strings.HasPrefix(p.line(at+2), "@@") {
			return -1
		}
		if isBlank(text) || text[0] == ' ' || text[0] == '-' {
			left.old--
		}
		if isBlank(text) || text[0] == ' ' || text[0] == '+' {
			left.new--
		}
		if left.old < 0 || left.new < 0 {
			return -1
		}
	}
	if p.isPair(at-1) && p.namesAgree(at-1) {
		return -1
	}
	return at
}

// namesAgree tells a file's header from a removed line that starts with "--" before an added one that starts with "++".
func (p *parser) namesAgree(pair int) bool {
	from, _ := fileName(p.lines[pair])
	to, _ := fileName(p.lines[pair+1])
	bareFrom, bareTo := stripPrefixes(from, to)
	return bareFrom == bareTo || from == devNull || to == devNull || bareFrom != from && bareTo != to
}

// boundary is the first line from at on that starts something else.
func (p *parser) boundary(at int) int {
	for ; at < len(p.lines); at++ {
		text := strings.TrimSuffix(p.lines[at], "\r")
		if strings.HasPrefix(text, "@@") || strings.HasPrefix(text, "*** ") || startsSection(text) || isBinaryNotice(text) ||
			p.isPair(at) && (p.namesAgree(at) || strings.HasPrefix(p.line(at+2), "@@")) {
			break
		}
	}
	return at
}

// withoutProse is where the hunk's own lines stop, at end or before. A line with
// no sign is prose if no change follows it, and otherwise context that lost its space.
func (p *parser) withoutProse(end, counted int) int {
	if counted >= 0 && counted+1 < end && p.lines[counted] == "-- " && !isSigned(p.lines[counted+1]) {
		return counted // The signature of a patch sent as mail.
	}
	stop, listed := end, false
	for at := end - 1; at >= p.at; at-- {
		text := p.lines[at]
		switch {
		case isChange(text) && (!isProse(text) || at < counted):
			return stop
		case isChange(text):
			listed = true
		case at == counted && isBlank(text):
			stop = at
		case isSigned(text):
		case !listed || strings.HasPrefix(text, "```") || at > p.at && isBlank(p.lines[at-1]):
			stop = at
		}
	}
	return stop
}

// readLines reads a hunk's body. Empty lines at its end only set it off from what
// follows, unless the hunk has no other old line and its first counted lines include them.
func readLines(body []string, counted int) []line {
	end := len(body)
	for end > 0 && isBlank(body[end-1]) {
		end--
	}
	if !slices.ContainsFunc(body[:end], func(text string) bool { return !strings.HasPrefix(text, "+") }) {
		end = max(end, min(counted, len(body)))
	}
	lines := make([]line, 0, end)
	for _, text := range body[:end] {
		l := line{sign: ' ', text: text}
		switch {
		case strings.HasPrefix(text, `\ `) && len(lines) > 0:
			last := &lines[len(lines)-1]
			if last.unended = true; last.crlf {
				last.text, last.crlf = last.text+"\r", false
			}
			continue
		case isChange(text) || strings.HasPrefix(text, " "):
			l.sign, l.text = text[0], text[1:]
		}
		l.text, l.crlf = strings.CutSuffix(l.text, "\r")
		lines = append(lines, l)
	}
	return lines
}
