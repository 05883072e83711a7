package edit

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/executor/charset"
	"paddock/internal/tool"
)

// maxRetryBytes keeps a hint within a reply even once JSON has escaped it.
const maxRetryBytes = 3000

// Miss says why some text is not in a document.
type Miss struct {
	// Cause quotes no line, since the audit log keeps it.
	Cause string
	// Line is where the nearest text starts, or 0.
	Line int
	// Text is that nearest text, exactly as an edit must give it, or empty.
	Text string
	// advice replaces the usual hint.
	advice string
	// contrast quotes the line that differs, to start the hint with.
	contrast string
}

// Hint says how to try again, given what the caller calls the text that it looked for.
func (m Miss) Hint(subject string) string { return m.contrast + m.remedy(subject) }

func (m Miss) remedy(subject string) string {
	switch {
	case m.advice != "":
		return m.advice
	case m.Text == "":
		return "read the file again, and copy " + subject + " from it"
	case len(m.Text) > maxRetryBytes:
		return fmt.Sprintf("read the file again with start_line %d, and copy %s from it", m.Line, subject)
	}
	return fmt.Sprintf("retry with this exact text, from line %d, as %s:\n%s", m.Line, subject, m.Text)
}

// DiagnoseLines explains why the whole lines of old are not in the document. Each of them, and of replacement, ends in LF.
func (d *Document) DiagnoseLines(old, replacement []byte) Miss {
	return d.diagnose(old, replacement, true)
}

// diagnose explains, in linear time, why old is not in the document. Both it and its replacement have LF endings.
func (d *Document) diagnose(old, replacement []byte, wholeLines bool) Miss {
	text := plain(bytes.TrimPrefix(d.text, []byte(charset.BOM)))
	if len(text) == 0 {
		return Miss{Cause: "the file is empty", advice: "use file_write with mode append"}
	}
	if miss, ok := d.undecoded(text, old); ok {
		return miss
	}
	if wholeLines && !bytes.HasSuffix(text, lf) {
		text = slices.Concat(text, lf)
	}
	applied := appliedAt(text, old, replacement)
	start, end, near := nearMatch(text, old)
	if applied >= 0 && (!near || bytes.Contains(replacement, bytes.TrimSpace(text[start:end]))) {
		return Miss{
			Cause:  fmt.Sprintf("the change seems to be already applied, since the new text is at line %d", lineNumber(text, applied)),
			advice: "read the file to check; if it is as you want it, nothing is left to do",
		}
	}
	if near && wholeLines {
		start, end = lineStart(text, start), lineEnd(text, end-1)
		if !bytes.Equal(foldAll(text[start:end]), foldAll(old)) {
			return differingLine(text, start, end, old)
		}
	}
	if !near {
		if start, end, near = closestLines(text, old); !near {
			return Miss{Cause: "nothing like it is there"}
		}
		return differingLine(text, start, end, old)
	}
	found := text[start:end]
	same, _ := shared(found, old)
	return Miss{
		Cause: fmt.Sprintf("line %d differs in %s", lineNumber(text, start+min(same, len(found)-1)), difference(found, old)),
		Line:  lineNumber(text, start), Text: string(found),
	}
}

// appliedAt is where replacement is in text, or -1 if it is not there or may be there by chance.
func appliedAt(text, old, replacement []byte) int {
	const distinctBytes = 16
	// What is left of old after a removal at one end is in the file whether or not the removal was made.
	if len(bytes.TrimSpace(replacement)) == 0 || bytes.HasPrefix(old, replacement) || bytes.HasSuffix(old, replacement) {
		return -1
	}
	if at := occurrences(text, replacement, 1, 2); len(at) == 1 || len(at) > 1 && len(replacement) >= distinctBytes {
		return at[0]
	}
	return -1
}

// undecoded recognises a miss that comes from reading the file in the wrong charset.
func (d *Document) undecoded(text, old []byte) (Miss, bool) {
	const advice = "use file_edit with `encoding` set to the file's charset, such as windows-1252, shift_jis or utf-16le"
	if !d.charset.IsUTF8() {
		return Miss{}, false
	}
	if d.charset.Assumed && bytes.IndexByte(text, 0) >= 0 {
		return Miss{Cause: "the file is binary, or not UTF-8", advice: advice}, true
	}
	if bad := charset.FirstInvalid(text); bad >= 0 && !charset.IsASCII(old) {
		return Miss{Cause: fmt.Sprintf("the file is not UTF-8 (byte 0x%02X on line %d)", text[bad], lineNumber(text, bad)), advice: advice}, true
	}
	return Miss{}, false
}

// differingLine describes the first line of text[start:end] that is not as in old.
func differingLine(text []byte, start, end int, old []byte) Miss {
	const quoted = 160
	found := text[start:end]
	miss := Miss{Line: lineNumber(text, start), Text: string(found)}
	same, _ := shared(found, old)
	from := lineStart(found, same)
	if from == len(found) && end == len(text) {
		miss.Cause = fmt.Sprintf("the closest text is at line %d, but the file ends before the rest", miss.Line)
		return miss
	}
	line := func(in []byte) string {
		return tool.Clip(strings.TrimSuffix(string(in[from:lineEnd(in, from)]), "\n"), quoted)
	}
	number := lineNumber(text, start+from)
	miss.Cause = fmt.Sprintf("the closest line is %d, and its text differs", number)
	miss.contrast = fmt.Sprintf("line %d reads `%s` instead of `%s`; ", number, line(found), line(old))
	return miss
}

// difference names how two texts differ that are the same once folded.
func difference(found, old []byte) string {
	a, b := string(found), string(old)
	solidA, solidB := withoutBlanks(a), withoutBlanks(b)
	var causes []string
	if solidA != solidB {
		causes = append(causes, characterDifference(solidA, solidB))
	}
	// Masking the characters leaves only the layout to compare.
	if a, b = layout(a), layout(b); a != b && (solidA == solidB || utf8.RuneCountInString(solidA) == utf8.RuneCountInString(solidB)) {
		causes = append(causes, layoutDifference(a, b))
	}
	if len(causes) == 0 {
		return "spacing"
	}
	return strings.Join(causes, " and in ")
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' || r == '\n' || r == '\r' }

func withoutBlanks(text string) string { return strings.Join(strings.FieldsFunc(text, isBlank), "") }

func layout(text string) string {
	return strings.Map(func(r rune) rune {
		if isBlank(r) {
			return r
		}
		return 'x'
	}, text)
}

func characterDifference(found, old string) string {
	switch {
	case norm.NFC.String(found) == norm.NFC.String(old):
		return "Unicode form (accents are composed in one text and separate in the other)"
	case strings.EqualFold(found, old):
		return "letter case"
	}
	same, _ := shared([]byte(found), []byte(old))
	has, _ := utf8.DecodeRuneInString(found[same:])
	wanted, _ := utf8.DecodeRuneInString(old[same:])
	switch {
	case same < len(found) && isUnseen(has):
		return fmt.Sprintf("an invisible character or unusual space (the file has %U)", has)
	case same < len(old) && isUnseen(wanted):
		return fmt.Sprintf("an invisible character or unusual space (the file lacks %U)", wanted)
	}
	return fmt.Sprintf("look-alike characters (the file has %#U, not %#U)", has, wanted)
}

func isUnseen(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

func layoutDifference(found, old string) string {
	if strings.Count(found, "\r") != strings.Count(old, "\r") {
		return "line endings (a CR with no LF after it)"
	}
	foundLines, oldLines := strings.Split(found, "\n"), strings.Split(old, "\n")
	if len(foundLines) != len(oldLines) {
		if found+"\n" == old {
			return "its ending (the file has no line break there)"
		}
		return "blank lines or line breaks"
	}
	i := 0
	for foundLines[i] == oldLines[i] {
		i++
	}
	has, wanted := foundLines[i], oldLines[i]
	switch tabs := strings.Count(has, "\t") - strings.Count(wanted, "\t"); {
	case strings.TrimRight(has, " \t") == strings.TrimRight(wanted, " \t"):
		return "trailing space"
	case tabs > 0 && strings.Count(has, " ") < strings.Count(wanted, " "):
		return "tabs versus spaces (the file has tabs)"
	case tabs < 0 && strings.Count(has, " ") > strings.Count(wanted, " "):
		return "tabs versus spaces (the file has spaces)"
	case strings.TrimSpace(has) == strings.TrimSpace(wanted):
		return "indentation"
	}
	return "spacing"
}
