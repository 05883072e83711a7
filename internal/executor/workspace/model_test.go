package workspace_test

import (
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/fault"
)

// model is a workspace as a map, in the notation of tooltest, and the rules of resolution over it.
type model struct {
	root    string
	entries files
}

// open returns the link-free path of the file that names leads to, or the code of the failure.
func (m model) open(names []string) (string, fault.Code) {
	at, links := ".", 0
	for len(names) > 0 {
		name := names[0]
		names = names[1:]
		next := path.Join(at, name)
		content, isFile := m.entries[next]
		_, isDir := m.entries[next+"/"]
		target, isLink := strings.CutPrefix(content, "-> ")
		switch {
		case next == "..", name == ".env" && !isDir:
			return "", fault.Denied
		case name == "..", isDir:
			at = next
		case isLink:
			if links++; links > 40 {
				return "", fault.InvalidArgument
			}
			if rest, ok := strings.CutPrefix(target, m.root+"/"); ok {
				at, target = ".", rest
			}
			names = append(strings.Split(target, "/"), names...)
		case isFile && len(names) == 0:
			return next, 0
		case isFile:
			return "", fault.InvalidArgument
		default:
			return "", fault.NotFound
		}
	}
	return "", fault.InvalidArgument
}

func TestResolutionAgreesWithAModelAndWithTheKernel(t *testing.T) {
	f := tooltest.New(t, files{"../a": marker, "../b/a": marker})
	name := rapid.SampledFrom([]string{"a", "b", "c", "a", "b", "c", ".env"})
	paths := rapid.SliceOfN(rapid.OneOf(name, name, rapid.Just("..")), 1, 3)
	opened := 0
	rapid.Check(t, func(rt *rapid.T) {
		m := model{f.Root, files{}}
		old, err := os.ReadDir(f.Root)
		must(t, err)
		for _, entry := range old {
			must(t, os.RemoveAll(f.Path(entry.Name())))
		}
		dirs := []string{"."}
		for i := range rapid.IntRange(4, 14).Draw(rt, "entries") {
			rel := path.Join(rapid.SampledFrom(dirs).Draw(rt, "dir"), name.Draw(rt, "name"))
			if _, err := os.Lstat(f.Path(rel)); err == nil {
				continue
			}
			content := fmt.Sprint("file ", i)
			switch kind := rapid.SampledFrom([]string{"file", "dir", "link", "absolute"}).Draw(rt, "kind"); {
			case kind == "file" || path.Base(rel) == ".env":
			case kind == "dir":
				dirs, rel, content = append(dirs, rel), rel+"/", ""
			default:
				// A link to .env would guard what lies on its way, which is the guard's own subject.
				content = strings.ReplaceAll(strings.Join(paths.Draw(rt, "target"), "/"), ".env", "c")
				if kind == "absolute" {
					content = f.Root + "/" + content
				}
				content = "-> " + content
			}
			m.entries[rel] = content
			f.Write(rel, content)
		}
		_, err = f.Guard.Sync(f.Ctx)
		must(t, err)
		for range 30 {
			names := paths.Draw(rt, "path")
			given := strings.Join(names, "/")
			rel, code := m.open(names)
			got, err := read(f, given)
			if code == 0 {
				opened++
				if byKernel, _ := os.ReadFile(f.Root + "/" + given); err != nil || got != m.entries[rel] || got != string(byKernel) {
					rt.Fatalf("%s in %v gave %q, %v; want %s", given, m.entries, got, err, rel)
				}
				continue
			}
			// What follows a missing name or a link may be denied for what it says.
			deniedEarly := fault.Is(err, fault.Denied) && (code == fault.NotFound || strings.Contains(given, ".env"))
			if !fault.Is(err, code) && !deniedEarly {
				rt.Fatalf("%s in %v gave %q, %v; want %v", given, m.entries, got, err, code)
			}
		}
	})
	if opened == 0 {
		t.Error("no path led to a file")
	}
}
