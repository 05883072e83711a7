package guard

import (
	"strings"

	"paddock/internal/executor/pattern"
)

func fold(path string) string { return pattern.Fold(path) }

func foldInto(buf []byte, path string) string { return pattern.FoldInto(buf, path) }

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
