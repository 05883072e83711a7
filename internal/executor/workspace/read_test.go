package workspace_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
)

type files = map[string]string

const marker = "CANARY-7f3a"

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantTree(t *testing.T, f *tooltest.Fixture, want files) {
	t.Helper()
	if diff := cmp.Diff(want, f.Tree()); diff != "" {
		t.Fatalf("the workspace differs (-want +got):\n%s", diff)
	}
}

func read(f *tooltest.Fixture, path string) (string, error) {
	file, err := f.Dir.Open(f.Ctx, path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(file)
	return string(content), err
}

func wantRead(t *testing.T, f *tooltest.Fixture, path, want string) {
	t.Helper()
	if got, err := read(f, path); err != nil || got != want {
		t.Fatalf("reading %s gave %q, %v; want %q", path, got, err, want)
	}
}

func readErr(f *tooltest.Fixture, path string) error {
	_, err := read(f, path)
	return err
}

func TestOpenFollowsWhatStaysInside(t *testing.T) {
	f := tooltest.New(t, files{"a/b/c.txt": "c", "rel": "-> a/b", "a/up": "-> ../rel/c.txt", "~/x": "tilde"})
	f.Write("abs", "-> "+f.Path("a/b/c.txt"))
	f.Write("../alias", "-> "+filepath.Dir(f.Root))
	f.Write("../shortcut", "-> project")
	for _, path := range []string{
		"a/b/c.txt", "./a//b/./c.txt", "rel/c.txt", "a/up", "abs", "rel/../b/c.txt",
		f.Path("rel/c.txt"), f.Path("../alias/project/abs"), f.Path("../shortcut/a/up"), "/" + f.Path("abs"),
	} {
		wantRead(t, f, path, "c")
		file, err := f.Dir.Open(f.Ctx, path)
		must(t, err)
		if file.Path != "a/b/c.txt" || file.Size != 1 {
			t.Errorf("%s opened as %s, of size %d", path, file.Path, file.Size)
		}
		must(t, file.Close())
	}
	wantRead(t, f, "./~/x", "tilde")
}

func TestOutsideIsDeniedAlikeWhetherOrNotItExists(t *testing.T) {
	f := tooltest.New(t, files{"in.txt": "in", "../there/x": marker, "../project2/x": marker})
	base := filepath.Dir(f.Root)
	for i, pattern := range []string{
		"../%s/x", base + "/%s/x", base + "/%s/../project/in.txt", "../%s/../project/in.txt", "nothing/../../%s/x",
	} {
		var said [2]string
		for j, name := range []string{"there", "never"} {
			path, link := fmt.Sprintf(pattern, name), fmt.Sprint("link", i, name)
			f.Write(link, "-> "+path)
			f.Refused(readErr(f, link), fault.Denied, "through a link")
			err := readErr(f, path)
			f.Refused(err, fault.Denied, "outside the workspace", "adminctl workspace add")
			said[j] = strings.ReplaceAll(err.Error(), name, "")
		}
		if said[0] != said[1] {
			t.Errorf("the errors tell the two apart: %q", said)
		}
	}
	f.Refused(readErr(f, f.Root+"2/x"), fault.Denied)
	f.Refused(readErr(f, "/proc/self/root"+f.Path("in.txt")), fault.Denied)
	wantRead(t, f, "in.txt", "in")
}

func TestOpenRefuses(t *testing.T) {
	f := tooltest.New(t, files{
		"file": "x", "dir/": "", "loop": "-> loop", ".env": marker, "innocent": "-> .env",
		"sub/.env.local": "-> ../values", "values": marker,
	})
	must(t, unix.Mkfifo(f.Path("pipe"), 0o600))
	for path, code := range map[string]fault.Code{
		"pipe": fault.InvalidArgument, "pipe/x": fault.InvalidArgument, "dir": fault.InvalidArgument, "": fault.InvalidArgument,
		"file/": fault.InvalidArgument, "file/x": fault.InvalidArgument, "loop": fault.InvalidArgument, "a\x00b": fault.InvalidArgument,
		strings.Repeat("n", 300): fault.InvalidArgument, "no/" + strings.Repeat("n", 900): fault.InvalidArgument,
		strings.Repeat("d/", 200): fault.InvalidArgument, strings.Repeat("./", 3000): fault.InvalidArgument,
		".env": fault.Denied, ".ENV": fault.Denied, "innocent": fault.Denied, "dir/../.env": fault.Denied, "sub/.env.local": fault.Denied,
		"~/.ssh/config": fault.Denied, "none": fault.NotFound, "none/../file": fault.NotFound,
	} {
		if err := readErr(f, path); !fault.Is(err, code) {
			t.Errorf("%.40q gave %v, want %v", path, err, code)
		}
	}
	if err := readErr(f, "dir"); !errors.Is(err, workspace.ErrIsDirectory) {
		t.Errorf("a directory gave %v", err)
	}
	wantRead(t, f, "file", "x")
}

func TestHiddenFileUnderAnotherHardLink(t *testing.T) {
	f := tooltest.New(t, files{".env": marker, "plain": "plain"})
	must(t, os.Link(f.Path(".env"), f.Path("notes.txt")))
	must(t, os.Link(f.Path("plain"), f.Path("twin")))
	f.Refused(readErr(f, "notes.txt"), fault.Denied, "hidden")
	root, err := f.Dir.Folder(f.Ctx, "")
	must(t, err)
	defer func() { _ = root.Close() }()
	_, err = root.Open("notes.txt")
	f.Refused(err, fault.Denied, "hidden")
	wantRead(t, f, "twin", "plain")
}

func TestNotFoundNamesANearMatchThatWorks(t *testing.T) {
	f := tooltest.New(t, files{
		"shots/cap 9.01\u202fPM.png": "shot", "docs/re\u0301sume\u0301.md": "cv", "README.md": "readme",
		"internal/server/handler.go": "go", "it\u2019s.txt": "quote", ".env.local": marker,
	})
	for asked, want := range map[string]string{
		"shots/cap 9.01 PM.png": "shot", "docs/r\u00e9sum\u00e9.md": "cv", "docs/resume.md": "cv", "readme.md": "readme", "README": "readme",
		"internl/Server/handlre.go": "go", `internal\server\handler.go`: "go", "it's.txt": "quote", "README.md ": "readme",
	} {
		got, err := read(f, asked)
		if err == nil && got == want {
			continue // The file system itself ignores this difference.
		}
		f.Refused(err, fault.NotFound, "did you mean")
		quoted := strings.Split(fault.From(err).Hint, `"`)
		var fromJSON string
		must(t, json.Unmarshal([]byte(`"`+quoted[len(quoted)-2]+`"`), &fromJSON))
		wantRead(t, f, quoted[1], want)
		wantRead(t, f, fromJSON, want)
	}
	f.Refused(readErr(f, "shots/cap 9.01 PM.png"), fault.NotFound, `\u202f`)
	for _, asked := range []string{"unrelated.txt", "env.local", "docs/x/y"} {
		f.Refused(readErr(f, asked), fault.NotFound, "file_list")
	}
}

func TestWorkspaceThatGoesAndComesBack(t *testing.T) {
	f := tooltest.New(t, files{"a": "first"})
	must(t, os.Rename(f.Root, f.Root+".away"))
	f.Refused(readErr(f, "a"), fault.Unavailable, "is gone")
	f.Write("a", "second")
	f.Refused(readErr(f, "a"), fault.Unavailable, "replaced")
	must(t, os.RemoveAll(f.Root))
	must(t, os.Rename(f.Root+".away", f.Root))
	wantRead(t, f, "a", "first")
	must(t, f.Dir.Close())
	f.Refused(readErr(f, "a"), fault.Unavailable, "closed")
}

func TestFolder(t *testing.T) {
	f := tooltest.New(t, files{"d/b": "b", "d/a/x": "x", "d/.env": marker, "d/link": "-> a", "d/flink": "-> b"})
	must(t, unix.Mkfifo(f.Path("d/pipe"), 0o600))
	d, err := f.Dir.Folder(f.Ctx, "d/")
	must(t, err)
	defer func() { _ = d.Close() }()
	want := []workspace.Entry{
		{Name: ".env", Hidden: true}, {Name: "a", Type: os.ModeDir}, {Name: "b"},
		{Name: "flink", Type: os.ModeSymlink}, {Name: "link", Type: os.ModeSymlink}, {Name: "pipe", Type: os.ModeNamedPipe},
	}
	for range 2 {
		entries, err := d.Entries()
		must(t, err)
		if diff := cmp.Diff(want, entries); diff != "" {
			t.Fatal(diff)
		}
	}
	for _, name := range []string{".env", "flink", "pipe", "a", "a/x", "..", "none"} {
		if _, err := d.Open(name); err == nil {
			t.Errorf("%s was opened as a file", name)
		}
	}
	for _, name := range []string{"link", "..", "b", "pipe", ""} {
		if _, err := d.Sub(name); err == nil {
			t.Errorf("%s was opened as a directory", name)
		}
	}
	sub, err := d.Sub("a")
	must(t, err)
	file, err := sub.Open("x")
	must(t, err)
	must(t, sub.Close())
	defer func() { _ = file.Close() }()
	if content, err := io.ReadAll(file); err != nil || string(content) != "x" || file.Path != "d/a/x" {
		t.Errorf("%s holds %q, %v", file.Path, content, err)
	}
	if target, err := d.Readlink("link"); target != "a" {
		t.Errorf("the link leads to %q, %v", target, err)
	}

	// A name that was listed as a file has become a pipe with no writer.
	must(t, os.Rename(f.Path("d/pipe"), f.Path("d/b")))
	_, err = d.Open("b")
	f.Refused(err, fault.Conflict)
	if _, err := f.Dir.Folder(f.Ctx, "d/a/x"); !errors.Is(err, workspace.ErrNotDirectory) || !fault.Is(err, fault.InvalidArgument) {
		t.Errorf("a file gave %v", err)
	}
}

func TestExplain(t *testing.T) {
	f := tooltest.New(t, files{"a": "", "link": "-> a", ".env": marker, ".vscode/tasks.json": "{}", "out": "-> ..", "locked": "", "app/sub/.env": ""})
	must(t, os.Chmod(f.Path("locked"), 0o444))
	for _, c := range []struct {
		path               string
		readable, writable bool
		says               string
	}{
		{"link", true, true, "a: it is an ordinary file"},
		{"new/file", true, true, "nothing is there yet"},
		{".vscode", true, true, "cannot be moved or deleted, since .vscode/tasks.json is protected"},
		{"app/", true, true, "cannot be moved or deleted, since app/sub/.env is hidden"},
		{".claude", true, true, "would hold guarded paths"},
		{"new.pem", true, true, "takes certificates"},
		{".vscode/tasks.json", true, false, "protected"},
		{".mcp.json", true, false, "protected"},
		{"locked", true, false, "chmod"},
		{".env", false, false, "--unhide"},
		{"out/x", false, false, "through a link"},
		{filepath.Dir(f.Root), false, false, "outside"},
	} {
		got, err := f.Dir.Explain(f.Ctx, c.path)
		must(t, err)
		said := got.GetPath() + ": " + got.GetReason() + got.GetHint()
		if got.GetReadable() != c.readable || got.GetWritable() != c.writable || !strings.Contains(said, c.says) {
			t.Errorf("%s: %v", c.path, got)
		}
	}
}

func BenchmarkOpen(b *testing.B) {
	f := tooltest.New(b, files{"src/main.go": strings.Repeat("x", 4096)})
	for b.Loop() {
		file, err := f.Dir.Open(f.Ctx, "src/main.go")
		must(b, err)
		_ = file.Close()
	}
}

func TestGitCredentialsAreScrubbedEverywhere(t *testing.T) {
	f := tooltest.New(t, files{
		"lib/.git/HEAD": "ref: refs/heads/main\n", "lib/.git/objects/": "", "lib/.git/refs/": "", "alias": "-> lib/.git/config",
		"lib/.git/config": "[remote \"origin\"]\n\turl = https://me:" + marker + "@example.test/lib.git\n",
	})
	_, err := f.Dir.Copy(f.Ctx, request, "lib/.git/config", "copy")
	must(t, err)
	_, err = f.Dir.Pack(f.Ctx, request, "lib", "lib.tar")
	must(t, err)
	for _, path := range []string{"lib/.git/config", "alias", "copy", "lib.tar"} {
		if got, err := read(f, path); strings.Contains(got, marker) || !strings.Contains(got, "example.test") {
			t.Errorf("%s gave %.200q, %v", path, got, err)
		}
	}
}

func TestProbingForAFileListsNoDirectory(t *testing.T) {
	const entries = 1000
	tree := files{".env": marker}
	for i := range entries {
		tree[fmt.Sprint("file", i)] = "text"
	}
	f := tooltest.New(t, tree)
	for name, want := range map[string]bool{"file1": true, "fil1": false, ".env": false, ".": false} {
		var got bool
		if allocations := testing.AllocsPerRun(5, func() { got = f.Dir.CanOpen(f.Ctx, name) }); got != want || allocations >= entries {
			t.Errorf("%s: got %v, with %.0f allocations", name, got, allocations)
		}
	}
}
