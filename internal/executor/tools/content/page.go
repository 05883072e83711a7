package content

import (
	"bytes"

	"paddock/internal/tool"
)

var lf = []byte("\n")

// page watches all of a file's text go by, and keeps the part that a read asked for.
type page struct {
	// It starts at the later of start and startLine, and ends with endLine unless that is zero.
	start              int64
	startLine, endLine uint32
	// limit is the most bytes that it keeps. One more than a reply holds shows that there are more.
	limit int

	text      []byte
	firstLine uint32
	// seen and breaks count the bytes and the line breaks so far.
	seen    int64
	breaks  uint32
	unended bool
}

func (p *page) add(piece []byte) {
	if len(piece) == 0 {
		return
	}
	breaks := uint32(bytes.Count(piece, lf))
	if len(p.text) < p.limit && p.seen+int64(len(piece)) > p.start && p.breaks+breaks+1 >= p.startLine {
		p.keep(piece)
	}
	p.seen, p.breaks, p.unended = p.seen+int64(len(piece)), p.breaks+breaks, piece[len(piece)-1] != '\n'
}

func (p *page) keep(piece []byte) {
	from := int(max(p.start-p.seen, 0))
	line := p.breaks + 1 + uint32(bytes.Count(piece[:from], lf))
	for ; line < p.startLine; line++ {
		from += bytes.IndexByte(piece[from:], '\n') + 1
	}
	if len(p.text) == 0 {
		p.start, p.firstLine = p.seen+int64(from), line
	}
	wanted := piece[from:min(from+p.limit-len(p.text), len(piece))]
	if p.endLine != 0 {
		end := 0
		for text := range bytes.Lines(wanted) {
			if line > p.endLine {
				break
			}
			end, line = end+len(text), line+1
		}
		wanted = wanted[:end]
	}
	p.text = append(p.text, wanted...)
}

func (p *page) totalLines() uint32 {
	if p.unended {
		return p.breaks + 1
	}
	return p.breaks
}

// cut returns what fits budget, and whether there is more. It ends with a
// whole line, unless that would waste half of the budget.
func (p *page) cut(budget int) (text []byte, more bool) {
	if len(p.text) <= budget {
		return p.text, false
	}
	text = tool.Prefix(p.text, budget)
	if end := bytes.LastIndexByte(text, '\n') + 1; end > budget/2 {
		return text[:end], true
	}
	return bytes.TrimSuffix(text, []byte("\r")), true
}
