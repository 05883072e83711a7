package charset

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"paddock/internal/fault"
)

// Pieces passes all of r to visit, in pieces of about size bytes that split no UTF-8 character.
func Pieces(r io.Reader, size int, visit func(piece []byte) error) error {
	buffer := make([]byte, size+utf8.UTFMax)
	for held := 0; ; {
		n, err := r.Read(buffer[held:])
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		filled := buffer[:held+n]
		if err != nil {
			return visit(filled)
		}
		whole := wholeCharacters(filled)
		if err := visit(filled[:whole]); err != nil {
			return err
		}
		held = copy(buffer, filled[whole:])
	}
}

func wholeCharacters(text []byte) int {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return i
		}
	}
	return len(text)
}

// FirstInvalid is the offset of the first byte of text that is not UTF-8, or -1.
func FirstInvalid(text []byte) int {
	if utf8.Valid(text) {
		return -1
	}
	for at := 0; ; {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return at
		}
		at += size
	}
}

// IsASCII reports whether text is the same in UTF-8 and in the common legacy charsets.
func IsASCII(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// Mixed is the refusal to put UTF-8 text in a file that holds some other charset.
func Mixed(path string) error {
	return fault.New(fault.InvalidArgument, "%s is not UTF-8, and the new text is not plain ASCII", path).
		WithHint("set `encoding` in file_edit or file_write to the file's charset, such as windows-1252, or to utf-8 to write UTF-8 regardless")
}
