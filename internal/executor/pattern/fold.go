package pattern

import (
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Fold gives one spelling to all the paths that some file system takes for the same.
func Fold(path string) string { return FoldInto(nil, path) }

// FoldInto is Fold with no allocation for an ASCII path that fits buf. The result may share buf.
func FoldInto(buf []byte, path string) string {
	upper := false
	for i := range len(path) {
		c := path[i]
		if c >= utf8.RuneSelf {
			return foldUnicode(path)
		}
		upper = upper || 'A' <= c && c <= 'Z'
	}
	if !upper {
		return path
	}
	buf = append(buf[:0], path...)
	for i, c := range buf {
		if 'A' <= c && c <= 'Z' {
			buf[i] = c + 'a' - 'A'
		}
	}
	return unsafe.String(&buf[0], len(buf)) //nolint:gosec // Nothing writes to buf while the result is in use.
}

func foldUnicode(path string) string {
	// HFS+ ignores format characters, such as the zero-width joiner, in names.
	visible := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, path)
	return norm.NFD.String(cases.Fold().String(norm.NFD.String(visible)))
}
