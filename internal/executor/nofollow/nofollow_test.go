package nofollow_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
)

// tree opens a directory with a file, a subdirectory, a link to each, and a pipe.
func tree(t *testing.T) (dir int) {
	t.Helper()
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	dir, err := nofollow.OpenDir(root, "")
	if err := errors.Join(err, os.MkdirAll(at("dir/inner"), 0o700), os.WriteFile(at("file"), nil, 0o600),
		os.Symlink("dir", at("to-dir")), os.Symlink("file", at("to-file")), unix.Mkfifo(at("pipe"), 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(dir) })
	return dir
}

func TestOpeningFollowsNoLinkAndWaitsForNoPipe(t *testing.T) {
	dir := tree(t)
	for rel, opens := range map[string]bool{".": true, "dir/inner": true, "to-dir": false, "to-dir/inner": false, "file": false} {
		fd, err := nofollow.OpenDirFrom(dir, rel)
		if unix.Close(fd); (err == nil) != opens {
			t.Errorf("the directory %s: %v", rel, err)
		}
	}
	for name, opens := range map[string]bool{"file": true, "to-file": false, "pipe": false, "dir": false} {
		file, _, err := nofollow.OpenFileAt(dir, name)
		if file.Close(); (err == nil) != opens {
			t.Errorf("the file %s: %v", name, err)
		}
	}
}

func TestChmodChangesOnlyTheFileThatWasSeen(t *testing.T) {
	dir := tree(t)
	chmod := func(name, seen string, mode uint32) (result uint32) {
		stamp, _ := nofollow.LstatAt(dir, seen)
		_ = nofollow.ChmodAt(dir, name, stamp.ID, mode)
		stamp, _ = nofollow.LstatAt(dir, "file")
		return stamp.Mode & 0o777
	}
	if chmod("file", "file", 0) != 0 || chmod("file", "file", 0o400) != 0o400 {
		t.Error("the mode was not set")
	}
	if chmod("to-file", "to-file", 0o600) != 0o400 || chmod("to-file", "file", 0o600) != 0o400 {
		t.Error("a link was followed")
	}
	if runtime.GOOS == "linux" && chmod("file", "pipe", 0o600) != 0o400 {
		t.Error("another file than was seen was changed")
	}
}

func TestRenameNewReplacesNothing(t *testing.T) {
	dir := tree(t)
	if err := nofollow.RenameNew(dir, "file", dir, "pipe"); !errors.Is(err, unix.EEXIST) {
		t.Errorf("over another: %v", err)
	}
	if err := nofollow.RenameNew(dir, "file", dir, "new"); err != nil {
		t.Errorf("to a new name: %v", err)
	}
}
