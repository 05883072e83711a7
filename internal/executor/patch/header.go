package patch

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

const (
	devNull   = "/dev/null"
	gitHeader = "diff --git "
	endOfFile = "*** End of File"
)

// timestamp matches the date after a name whose tab has become spaces.
var timestamp = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(` +(\d{4}-\d\d-\d\d[ T]\d\d:.*)$`) })

type parser struct {
	lines []string
	at    int
	files []*File
	// file is the section being read. For a git one, git is set, and unprefixed if it was made with --no-prefix.
	file            *File
	git, unprefixed bool
	// anchors wait for the hunk that they lead to.
	anchors []string
}

// line returns a line of the patch, or nothing past its end.
func (p *parser) line(i int) string {
	if i < len(p.lines) {
		return p.lines[i]
	}
	return ""
}

func (p *parser) malformed(format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidArgument, "line %d of the patch %s", p.at+1, fmt.Sprintf(format, args...)).WithHint(formHint)
}

// startsSection reports whether a line is, by itself, one of the headers that no hunk runs past.
func startsSection(text string) bool {
	for _, header := range []string{gitHeader, "*** Begin Patch", "*** End Patch", "*** Update File:", "*** Add File:", "*** Delete File:"} {
		if strings.HasPrefix(text, header) {
			return true
		}
	}
	return false
}

func isBinaryNotice(text string) bool {
	return text == "GIT binary patch" || strings.HasPrefix(text, "Binary files ") && strings.HasSuffix(text, " differ")
}

func (p *parser) isPair(i int) bool {
	return strings.HasPrefix(p.line(i), "--- ") && strings.HasPrefix(p.line(i+1), "+++ ")
}

// step reads one header, one hunk or one line of other text.
func (p *parser) step() (err error) {
	text := strings.TrimRight(p.lines[p.at], " \r")
	fresh := p.file != nil && len(p.file.Hunks) == 0
	switch {
	case isBinaryNotice(text):
		return p.malformed("is part of a binary patch, which is not supported").WithHint("write the file with file_write and encoding base64")
	case strings.HasPrefix(text, "@@@"):
		return p.malformed("is part of a combined diff, which is not supported")
	case strings.HasPrefix(text, "@@"):
		return p.hunk()
	case p.isPair(p.at):
		p.pair()
		return nil
	case strings.HasPrefix(text, gitHeader):
		p.gitSection(text[len(gitHeader):])
	case strings.HasPrefix(text, "*** "):
		err = p.envelope(text)
	case fresh && (isChange(text) || strings.HasPrefix(text, " ")) && !p.git:
		return p.hunk()
	case fresh && p.git:
		err = p.gitDetail(text)
	case len(p.files) > 0:
		err = p.strayChange(text)
	}
	p.at++
	return err
}

func (p *parser) begin(file *File) {
	p.file, p.git, p.unprefixed, p.anchors = file, false, false, nil
	p.files = append(p.files, file)
}

func (p *parser) envelope(text string) error {
	verb, rest, _ := strings.Cut(text[len("*** "):], ":")
	path := unquote(strings.TrimSpace(rest))
	switch verb = strings.TrimSuffix(verb, " ***"); {
	case verb == "Update File":
		p.begin(&File{Action: Modify, Path: path})
	case verb == "Add File":
		p.begin(&File{Action: Create, Path: path})
	case verb == "Delete File":
		p.begin(&File{Action: Delete, Path: path})
	case verb == "Move to" && p.file != nil && p.file.Action == Modify:
		p.file.Action, p.file.From, p.file.Path = Rename, p.file.Path, path
	case verb == "Begin Patch" || verb == "End Patch":
		p.file = nil
	case path != "" && (verb == "Move to" || strings.HasSuffix(verb, " File")):
		return p.malformed("has the unknown or misplaced command %q", tool.Clip(verb, 40)).
			WithHint("the commands are Add File, Delete File, and Update File, which Move to may follow")
	}
	return nil
}

// gitSection begins a section at a "diff --git" line. Names with spaces are not
// quoted there, but unless later headers give them they are the same, so the middle divides them.
func (p *parser) gitSection(names string) {
	from, to := names[:len(names)/2], names[min(len(names)/2+1, len(names)):]
	p.begin(&File{})
	p.git, p.unprefixed = true, from == to
	if from, to = stripPrefixes(unquote(from), unquote(to)); from == to {
		p.file.Path = to
	}
}

func (p *parser) gitDetail(text string) error {
	words := strings.Fields(text)
	if len(words) < 3 {
		return p.strayChange(text)
	}
	_, name, _ := strings.Cut(text, " "+words[1]+" ")
	mode := words[len(words)-1]
	switch words[0] + " " + words[1] {
	case "rename from":
		p.file.Action, p.file.From = Rename, unquote(name)
		return nil
	case "copy from":
		p.file.Action, p.file.From = Copy, unquote(name)
		return nil
	case "rename to", "copy to":
		p.file.Path = unquote(name)
		return nil
	case "deleted file":
		p.file.Action = Delete
	case "new file":
		p.file.Action = Create
		fallthrough
	case "new mode":
		p.file.Mode = NotExecutable
		if bits, err := strconv.ParseUint(mode, 8, 32); err == nil && bits&0o100 != 0 {
			p.file.Mode = Executable
		}
	case "old mode":
	default:
		if words[0] != "index" {
			return p.strayChange(text)
		}
	}
	switch mode {
	case "120000":
		return p.malformed("is about a symbolic link (mode 120000), which is not supported").WithHint("change links with job_run")
	case "160000":
		return p.malformed("is about a submodule (mode 160000), which is not supported").WithHint("leave that file out of the patch")
	}
	return nil
}

func (p *parser) strayChange(text string) error {
	if isChange(text) && !isProse(text) {
		return p.malformed("changes a line outside any hunk")
	}
	return nil
}

// pair reads a "---" line and a "+++" line.
func (p *parser) pair() {
	from, _ := fileName(p.lines[p.at])
	to, date := fileName(p.lines[p.at+1])
	p.at += 2
	// `diff -N` gives a removed file the date of the epoch, in the local zone.
	removed := (strings.HasPrefix(date, "1970-01-01") || strings.HasPrefix(date, "1969-12-31")) && strings.Contains(p.line(p.at), " +0,0 ")
	if !p.unprefixed || !p.continues(from, to) {
		from, to = stripPrefixes(from, to)
	}
	if !p.continues(from, to) {
		p.begin(&File{})
	}
	file := p.file
	p.git = false
	switch {
	case file.Action == Rename || file.Action == Copy:
	case from == devNull:
		file.Action, file.Path = Create, to
	case to == devNull || removed:
		file.Action, file.Path = Delete, from
	case from == to || isVariant(from, to):
		file.Path = to
	case isVariant(to, from):
		file.Path = from
	default:
		file.Action, file.From, file.Path = Rename, from, to
	}
}

// continues reports whether a pair of names belongs to the section that other headers began.
func (p *parser) continues(from, to string) bool {
	if p.file == nil || len(p.file.Hunks) > 0 {
		return false
	}
	return p.file.Path == "" || p.file.Path == to || p.file.Path == from
}

// isVariant reports whether name is that of a copy that was made only to compare path with.
func isVariant(name, path string) bool {
	suffix, ok := strings.CutPrefix(name, path)
	return ok && (suffix == ".orig" || suffix == ".bak" || suffix == ".old" || suffix == ".new" || suffix == "~")
}

// fileName reads a "---" or "+++" line.
func fileName(header string) (name, date string) {
	name, date, tabbed := strings.Cut(strings.TrimSpace(header[len("--- "):]), "\t")
	if !tabbed && strings.Contains(name, ":") {
		if match := timestamp().FindStringSubmatch(name); match != nil {
			name, date = strings.TrimSuffix(name, match[0]), match[1]
		}
	}
	if name = unquote(name); name == "a"+devNull || name == "b"+devNull || name == devNull[1:] {
		name = devNull
	}
	return name, date
}

// unquote reads git's quoting of unusual names, which is Go's too.
func unquote(name string) string {
	if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return unquoted
	}
	return name
}

// stripPrefixes removes a/ and b/, or any other first directories that are all that the names differ in.
func stripPrefixes(from, to string) (string, string) {
	fromTop, fromRest, fromNested := strings.Cut(from, "/")
	toTop, toRest, toNested := strings.Cut(to, "/")
	switch {
	case from == to:
		return from, to
	case fromNested && toNested && fromRest == toRest && fromTop != "" && toTop != "":
		return fromRest, toRest
	case fromTop == toTop:
		return from, to
	}
	return strings.TrimPrefix(from, "a/"), strings.TrimPrefix(to, "b/")
}
