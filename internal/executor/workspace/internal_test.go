package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

// These tests reach the steps that only another kind of file system, or an exact moment, would.

type rig struct {
	*claim
	t *testing.T
}

func newRig(t *testing.T, path string, files ...string) rig {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	b := rig{t: t}
	b.must(err)
	for _, name := range files {
		b.must(os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		b.must(os.WriteFile(filepath.Join(root, name), []byte(name), 0o640))
	}
	g, err := guard.Open(guard.Config{Root: root})
	b.must(err)
	t.Cleanup(func() { b.must(g.Close()) })
	d, err := Open(Config{Root: root, Guard: g, Trash: t.TempDir()})
	b.must(err)
	t.Cleanup(func() { b.must(d.Close()) })
	b.claim, err = d.claim(context.Background(), "r_1", want{path, keepLast})
	b.must(err)
	t.Cleanup(b.close)
	return b
}

func (b rig) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// holds checks a file's contents. The empty string is no file.
func (b rig) holds(dir, name, want string) {
	b.t.Helper()
	if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
		b.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func TestRenamesWithoutTheKernelsHelp(t *testing.T) {
	b := newRig(t, ".", "a", "b", "d/x", "e/y")
	for _, pair := range [][2]string{{"a", "b"}, {"d", "e"}} {
		if err := renameByLink(b.fd, pair[0], b.fd, pair[1]); !errors.Is(err, fs.ErrExist) {
			t.Errorf("%v gave %v", pair, err)
		}
	}
	b.must(exchangeBySpare(b.fd, "a", "b"))
	b.must(renameByLink(b.fd, "a", b.fd, "c"))
	b.must(renameByLink(b.fd, "d", b.fd, "f"))
	if exchangeBySpare(b.fd, "c", "none") == nil {
		t.Error("a file was exchanged with nothing")
	}
	for name, want := range map[string]string{"a": "", "b": "a", "c": "b", "b~": "", "none~": "", "f/x": "d/x"} {
		b.holds(b.root, name, want)
	}
}

func TestSaveAfterTheLastCheckIsNotOverwritten(t *testing.T) {
	b := newRig(t, "a", "a", "ours", "theirs")
	ours, err := statAt(b.fd, "ours")
	b.must(err)
	p := b.places[0]
	b.must(unix.Renameat(b.fd, "theirs", b.fd, "a"))
	for _, s := range []swap{{p, "ours", &p.status, &ours}, {p, "aside", &p.status, nil}} {
		if err := s.apply(); !fault.Is(err, fault.Conflict) {
			t.Errorf("got %v", err)
		}
		b.holds(b.root, "a", "theirs")
	}
}

func TestDeleteToAnotherFileSystem(t *testing.T) {
	b := newRig(t, "top/d", "top/d/a", "top/d/sub/b")
	b.must(os.Symlink("../../nowhere", filepath.Join(b.root, "top/d/link")))
	b.must(unix.Mkfifo(filepath.Join(b.root, "top/d/pipe"), 0o600))
	b.must(os.Chmod(filepath.Join(b.root, "top/d/sub"), 0o550))
	discard := func() (*bin, bool, error) {
		to, err := b.trash.newBin(b.requestID)
		b.must(err)
		t.Cleanup(to.discard)
		moved, err := b.discardByCopy(to, b.places[0].node())
		return to, moved, err
	}

	// The directory has changed since it was looked at, as if during the copy.
	if _, moved, err := discard(); moved || !fault.Is(err, fault.Conflict) {
		t.Fatal(moved, err)
	}
	b.holds(b.root, "top/d/a", "top/d/a")

	var err error
	b.places[0].status, err = statAt(b.places[0].dir, "d")
	b.must(err)
	to, _, err := discard()
	b.must(err)
	b.holds(to.dir, "top/d/sub/b", "top/d/sub/b")
	target, _ := os.Readlink(filepath.Join(to.dir, "top/d/link"))
	sub, _ := statAt(unix.AT_FDCWD, filepath.Join(to.dir, "top/d/sub"))
	if left, _ := os.ReadDir(filepath.Join(b.root, "top")); len(left) > 0 || target != "../../nowhere" || sub.perm() != 0o550 {
		t.Errorf("left %v; the copy has a link to %q and a directory of mode %v", left, target, sub.perm())
	}
}

func TestAFullTrashIsNamed(t *testing.T) {
	for inTrash, want := range map[bool]string{true: "the trash cannot be written", false: "cannot make a"} {
		tree := builder{parent: newRig(t, ".").fd, top: "copy", rel: "a", inTrash: inTrash}
		err := tree.add(archive.Entry{Name: ".", Kind: archive.File, Mode: 0o600}, iotest.ErrReader(unix.ENOSPC))
		if !fault.Is(err, fault.Unavailable) || !strings.HasPrefix(fault.From(err).Message, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRespelling(t *testing.T) {
	b := newRig(t, "readme", "readme")
	source := b.places[0]
	// This is what a file system that ignores letter case answers for README.
	dest := *source
	dest.name, dest.rel = "README", "README"
	if yes, err := isRespelling(source, &dest); !yes {
		t.Error("another spelling was taken for another file", err)
	}
	if yes, _ := isRespelling(source, source); yes {
		t.Error("a name was taken for a respelling of itself")
	}
	if lockKey("Caf\u00e9/A") != lockKey("cafe\u0301/a") {
		t.Error("two spellings have different locks")
	}
}
