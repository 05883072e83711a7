package content

import (
	"fmt"
	"io/fs"
	"strings"
	"unicode"
	"unicode/utf8"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

// maxListBytes is how much of a reply the list of files may take.
const maxListBytes = 8000

// report is what the reply to an edit or a patch says, within the reply budget.
type report struct {
	files []*pb.ChangedFile
	// otherFiles did not fit the reply, and go only to the audit log.
	otherFiles []*pb.ChangedFile
	listBytes  int
	note       string
	diff       []byte
	truncated  bool
}

// list adds a file. One with no hash was deleted.
func (r *report) list(path, sha256 string) {
	entry := &pb.ChangedFile{Path: strings.ToValidUTF8(path, "\uFFFD"), Sha256: sha256, Deleted: sha256 == ""}
	if len(r.otherFiles) == 0 {
		if size := r.listBytes + len(tool.JSON(entry)) + len(","); size <= maxListBytes {
			r.files, r.listBytes = append(r.files, entry), size
			return
		}
	}
	r.otherFiles = append(r.otherFiles, entry)
}

// diffs writes the diff of each file until the budget is spent.
func (r *report) diffs(files []*file, gitHeaders bool) {
	budget := tool.BodyBudget(0, r.listBytes+len(r.note))
	for _, f := range files {
		edited := f.doc.Changed()
		if f.origin == f.destination() && !edited && f.mode == f.oldMode || f.origin == "" && !f.present {
			continue
		}
		header := f.header(gitHeaders, edited)
		if len(r.diff)+len(header) > budget {
			r.truncated = true
			return
		}
		if r.diff = append(r.diff, header...); edited && !f.binary {
			hunks, whole := f.doc.Diff(budget - len(r.diff))
			r.diff, r.truncated = append(r.diff, hunks...), r.truncated || !whole
		}
	}
}

// destination is the file's path after the change, or empty if it is gone.
func (f *file) destination() string {
	if f.present {
		return f.target.Path
	}
	return ""
}

func (f *file) header(git, edited bool) string {
	var out strings.Builder
	from, to := f.origin, f.destination()
	if git {
		f.gitHeader(&out, from, to)
	}
	switch {
	case edited && f.binary:
		fmt.Fprintf(&out, "Binary files %s and %s differ\n", diffName("a/", from), diffName("b/", to))
	case edited:
		fmt.Fprintf(&out, "--- %s\n+++ %s\n", diffName("a/", from), diffName("b/", to))
	}
	return out.String()
}

func (f *file) gitHeader(out *strings.Builder, from, to string) {
	switch {
	case from == "":
		fmt.Fprintf(out, "diff --git %s %s\nnew file mode %s\n", diffName("a/", to), diffName("b/", to), gitMode(f.mode))
		return
	case to == "":
		fmt.Fprintf(out, "diff --git %s %s\ndeleted file mode %s\n", diffName("a/", from), diffName("b/", from), gitMode(f.oldMode))
		return
	}
	fmt.Fprintf(out, "diff --git %s %s\n", diffName("a/", from), diffName("b/", to))
	if f.mode != f.oldMode {
		fmt.Fprintf(out, "old mode %s\nnew mode %s\n", gitMode(f.oldMode), gitMode(f.mode))
	}
	if verb := "rename"; from != to {
		if f.copied {
			verb = "copy"
		}
		fmt.Fprintf(out, "%s from %s\n%[1]s to %[3]s\n", verb, diffName("", from), diffName("", to))
	}
}

func gitMode(mode fs.FileMode) string {
	if mode&0o100 != 0 {
		return "100755"
	}
	return "100644"
}

// diffName writes a path as git does, quoted if it could be taken for anything else.
func diffName(prefix, path string) string {
	if path == "" {
		return "/dev/null"
	}
	special := func(r rune) bool { return r == '"' || r == '\\' || r == utf8.RuneError || unicode.IsControl(r) }
	if !strings.ContainsFunc(path, special) && strings.TrimSpace(path) == path {
		return prefix + path
	}
	quoted := []byte(`"` + prefix)
	for _, c := range []byte(path) {
		if c >= utf8.RuneSelf || special(rune(c)) {
			quoted = fmt.Appendf(quoted, `\%03o`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return string(quoted) + `"`
}
