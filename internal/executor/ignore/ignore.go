// Package ignore decides which paths ignore files leave out, as git does.
//
// Ignore files are workspace content, so they are untrusted. They only tidy
// results: nothing is kept secret by being ignored.
package ignore

import (
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"paddock/internal/executor/search/glob"
)

// MaxBytes is the most text that may be in force in one directory.
const MaxBytes = 1 << 20

// ErrTooLarge is the answer to a file that would pass MaxBytes.
var ErrTooLarge = errors.New("the ignore files are too large")

// Rules is what is in force in one directory. The zero value ignores nothing,
// and a value never changes, so directories share what they inherit.
type Rules struct {
	// Any .ignore file that has a say outranks all of git's files, as in ripgrep.
	plain, git *file
}

// file is one ignore file, linked to the files that it outranks.
type file struct {
	outer *file
	// depth is how many names lead to the directory that the file rules.
	depth int
	// bytes counts the outer files too.
	bytes int
	rules []rule
	// endingIn and endingInAny index rules by the last byte of what they match.
	endingIn    map[byte][]int
	endingInAny []int
}

type rule struct {
	pattern glob.Pattern
	negated bool
}

// WithGit adds a .gitignore or an exclude file, whose directory is depth names
// below the root. It outranks those added before. On an error nothing is added.
func (r Rules) WithGit(depth int, content io.Reader) (_ Rules, err error) {
	r.git, err = r.git.push(depth, content, r.room())
	return r, err
}

// WithPlain is WithGit for an .ignore file.
func (r Rules) WithPlain(depth int, content io.Reader) (_ Rules, err error) {
	r.plain, err = r.plain.push(depth, content, r.room())
	return r, err
}

// InRepository drops git's files, which have no say in a repository below them.
func (r Rules) InRepository() Rules { return Rules{plain: r.plain} }

// Ignores reports whether the rules leave out a path, given as its names from
// the root in Unicode's composed form. It does not ask about the directories
// above: a walk never enters an ignored one.
func (r Rules) Ignores(path []string, isDir bool) bool {
	for _, f := range [...]*file{r.plain, r.git} {
		for ; f != nil; f = f.outer {
			below := path[f.depth:]
			name := below[len(below)-1]
			last := f.lastMatch(f.endingIn[name[len(name)-1]], -1, below, isDir)
			if last = f.lastMatch(f.endingInAny, last, below, isDir); last >= 0 {
				return !f.rules[last].negated
			}
		}
	}
	return false
}

func (r Rules) room() int { return MaxBytes - r.plain.size() - r.git.size() }

func (f *file) size() int {
	if f == nil {
		return 0
	}
	return f.bytes
}

// lastMatch returns the latest of the candidates that matches, or best if that is later.
func (f *file) lastMatch(candidates []int, best int, path []string, isDir bool) int {
	for i := len(candidates) - 1; i >= 0 && candidates[i] > best; i-- {
		if f.rules[candidates[i]].pattern.Match(path, isDir) {
			return candidates[i]
		}
	}
	return best
}

func (f *file) push(depth int, content io.Reader, room int) (*file, error) {
	decoded := transform.NewReader(content, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, int64(room)+1))
	if err != nil {
		return f, err
	}
	if len(text) > room {
		return f, ErrTooLarge
	}
	inner := &file{outer: f, depth: depth, bytes: f.size() + len(text), endingIn: map[byte][]int{}}
	for line := range strings.SplitSeq(norm.NFC.String(string(text)), "\n") {
		inner.add(strings.TrimSuffix(line, "\r"))
	}
	return inner, nil
}

func (f *file) add(line string) {
	if line == "" || line[0] == '#' {
		return
	}
	line, negated := strings.CutPrefix(trimSpaces(line), "!")
	pattern, ok := glob.Git(line)
	if !ok {
		return
	}
	if last, ok := pattern.LastByte(); ok {
		f.endingIn[last] = append(f.endingIn[last], len(f.rules))
	} else {
		f.endingInAny = append(f.endingInAny, len(f.rules))
	}
	f.rules = append(f.rules, rule{pattern, negated})
}

// trimSpaces drops the trailing spaces that no backslash protects.
func trimSpaces(line string) string {
	end := len(strings.TrimRight(line, " "))
	backslashes := end - len(strings.TrimRight(line[:end], `\`))
	return line[:min(end+backslashes%2, len(line))]
}
