package guard

import (
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// fold gives one spelling to all the paths that some file system takes for the same.
func fold(path string) string { return foldInto(nil, path) }

// foldInto is fold with no allocation for an ASCII path that fits buf. The result may share buf.
func foldInto(buf []byte, path string) string {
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

// split is path.Split for a relative path whose top directory is "".
func split(rel string) (dir, name string) {
	if i := strings.LastIndexByte(rel, '/'); i >= 0 {
		return rel[:i], rel[i+1:]
	}
	return "", rel
}

// join is the inverse of split.
func join(dir, name string) string {
	if dir == "" || name == "" {
		return dir + name
	}
	return dir + "/" + name
}

// beneath reports whether rel is dir or lies in it.
func beneath(rel, dir string) bool {
	rest, ok := strings.CutPrefix(rel, dir)
	return ok && (dir == "" || rest == "" || rest[0] == '/')
}
