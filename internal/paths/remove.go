package paths

import (
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveTree also removes directories that deny writing, as a Go module cache's do.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	_ = fs.WalkDir(parent.FS(), filepath.Base(dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = parent.Chmod(path, 0o700) // The removal reports what still resists.
		}
		return nil
	})
	return os.RemoveAll(dir)
}
