// Package patch reads a unified diff as models write it, and applies it to text in memory.
//
// It is lenient about a patch's form and strict about its effect: every line of
// context must be in the file, a change outside any hunk is an error, and a hunk
// that could go in several places goes in none. Patches are untrusted, and the
// paths in them mean nothing until a workspace has resolved them.
package patch

import (
	"strings"

	"paddock/internal/executor/charset"
	"paddock/internal/fault"
)

const (
	// MaxFiles is the most file sections in one patch.
	MaxFiles = 1000
	// MaxLines is the most lines in a patch, and in a file that it changes.
	MaxLines = 2_000_000
)

// Action is what a patch does with a file, besides changing its lines.
type Action int

// The actions.
const (
	Modify Action = iota
	Create
	Delete
	Rename
	Copy
)

// Mode is what a patch says of a file's permissions. Git records only whether it can be run.
type Mode int

// The modes.
const (
	SameMode Mode = iota
	Executable
	NotExecutable
)

// File is one section of a patch. Sections apply in order, and may name a file again.
type File struct {
	Action Action
	Path   string
	// From is the source of a Rename or a Copy.
	From  string
	Mode  Mode
	Hunks []Hunk
}

// Hunk is one run of lines, with what its header says of their place.
type Hunk struct {
	lines []line
	// start is the index in the file that the header gives for the first old line, or unnumbered.
	start int
	// anchors are lines that come before the hunk, outermost first.
	anchors []string
	atEnd   bool
	// source is the hunk's line number in the patch.
	source int
}

const unnumbered = -1

// line is one line of a hunk. Its sign is a space, a minus or a plus.
type line struct {
	text string
	sign byte
	// crlf is set if the patch spells a CR at its end, and unended if it says that no line break follows.
	crlf, unended bool
}

// StartsFile reports whether the section only adds lines to nothing, as `diff -N` writes a new file.
func (f *File) StartsFile() bool {
	return len(f.Hunks) == 1 && f.Hunks[0].start == 0 && len(f.Hunks[0].side('-')) == 0
}

// side returns the hunk's context and its lines of one sign: the old text for a minus, and the new for a plus.
func (h *Hunk) side(sign byte) []line {
	var lines []line
	for _, l := range h.lines {
		if l.sign == ' ' || l.sign == sign {
			lines = append(lines, l)
		}
	}
	return lines
}

// Parse reads a unified diff, or a "*** Begin Patch" envelope. It skips any text around them.
func Parse(text string) ([]*File, error) {
	if strings.Count(text, "\n") > MaxLines {
		return nil, fault.New(fault.TooLarge, "the patch has more than %d lines", MaxLines).WithHint("send it in parts")
	}
	p := parser{lines: unwrap(strings.TrimPrefix(text, charset.BOM))}
	for p.at < len(p.lines) {
		if err := p.step(); err != nil {
			return nil, err
		}
		if len(p.files) > MaxFiles {
			return nil, fault.New(fault.TooLarge, "the patch has more than %d files", MaxFiles).WithHint("send it in parts")
		}
	}
	if len(p.files) == 0 {
		return nil, fault.New(fault.InvalidArgument, "the patch names no file").WithHint(formHint)
	}
	for _, file := range p.files {
		if err := file.settle(); err != nil {
			return nil, err
		}
	}
	return p.files, nil
}

const formHint = "a patch is `--- a/PATH`, `+++ b/PATH`, then hunks: `@@`, and lines that start with a space, - or +"

// unwrap splits a patch into lines, without the indentation and the CRs that all
// of it gained on its way here. The first header shows what those are.
func unwrap(text string) []string {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	for i, first := range lines {
		header := strings.TrimLeft(first, " \t")
		paired := strings.HasPrefix(header, "--- ") && i+1 < len(lines) && strings.HasPrefix(strings.TrimLeft(lines[i+1], " \t"), "+++ ")
		if !paired && !startsSection(header) {
			continue
		}
		for j := range lines {
			lines[j] = strings.TrimPrefix(lines[j], first[:len(first)-len(header)])
			if strings.HasSuffix(first, "\r") {
				lines[j] = strings.TrimSuffix(lines[j], "\r")
			}
		}
		break
	}
	return lines
}

// settle checks a section once all of it is read.
func (f *File) settle() error {
	switch {
	case f.Path == "" || f.From == "" && (f.Action == Rename || f.Action == Copy):
		return fault.New(fault.InvalidArgument, "a file header in the patch has no path").WithHint(formHint)
	case f.Action == Modify && f.Mode == SameMode && len(f.Hunks) == 0:
		return fault.New(fault.InvalidArgument, "the patch has no hunk for %s", f.Path).WithHint(formHint)
	case f.Action != Create || len(f.Hunks) == 0:
		return nil
	}
	whole := Hunk{source: f.Hunks[0].source}
	for _, hunk := range f.Hunks {
		for _, l := range hunk.lines {
			if l.sign != '+' && l.text != "" {
				return fault.New(fault.InvalidArgument, "%s is a new file, but its hunk at line %d of the patch has a line that does not start with +", f.Path, hunk.source).
					WithHint("start every line of a new file with +, or create it with file_write")
			}
			l.sign = '+'
			whole.lines = append(whole.lines, l)
		}
	}
	f.Hunks = []Hunk{whole}
	return nil
}
