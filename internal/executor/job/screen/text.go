package screen

import (
	"bytes"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"paddock/internal/executor/job/plain"
	"paddock/internal/executor/secret"
)

// knownPiece is the least of a secret that is recognised without the rest.
const knownPiece = 16

// Text is the view with no colours and no empty rows at the end, and with secrets masked. recent is the
// latest output, which tells of a secret whose start has scrolled off.
func (v View) Text(recent []byte) string {
	// A full row may go on in the next, so secrets are looked for with such rows joined.
	var joined []byte
	var breaks []int
	for _, row := range v.Rows {
		row = strings.TrimRight(ansi.Strip(row), " ")
		if joined = append(joined, row...); ansi.StringWidth(row) >= v.Cols {
			breaks = append(breaks, len(joined))
		} else {
			joined = append(joined, '\n')
		}
	}
	hidden := make([]bool, len(joined))
	hide := func(from, to int) { copy(hidden[from:], slices.Repeat([]bool{true}, to-from)) }
	for _, span := range secret.Find(joined) {
		hide(span.From, span.To)
	}
	printed := plain.Fold(recent, plain.Terminal, true).Bytes
	for _, span := range secret.Find(printed) {
		known, at := printed[span.From:span.To], 0
		for word := range bytes.FieldsSeq(joined) {
			if at += bytes.Index(joined[at:], word); len(word) >= knownPiece && bytes.Contains(known, word) {
				hide(at, at+len(word))
			}
			at += len(word)
		}
	}

	var text strings.Builder
	for at, inMask := 0, false; at < len(joined); at++ {
		if len(breaks) > 0 && breaks[0] == at {
			breaks, inMask = breaks[1:], false
			text.WriteByte('\n')
		}
		masked := hidden[at] && joined[at] != '\n'
		if !masked {
			text.WriteByte(joined[at])
		} else if !inMask {
			text.WriteString(secret.Masked)
		}
		inMask = masked
	}
	return strings.TrimRight(text.String(), "\n")
}
