package watch

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// mirror rebuilds the tree's names from what it is told.
type mirror struct {
	dirs     map[string]map[string]bool
	blind    map[string]error
	listings int
}

func (m *mirror) Skip(dir string) bool { return path.Base(dir) == "skipped" }

func (m *mirror) Listed(dir string, entries []fs.DirEntry) {
	m.listings++
	m.dirs[dir] = map[string]bool{}
	for _, entry := range entries {
		m.dirs[dir][entry.Name()] = true
	}
}

func (m *mirror) Touched(dir, name string, op Op) {
	switch op {
	case Added:
		m.dirs[dir][name] = true
	case Removed:
		delete(m.dirs[dir], name)
	}
}

func (m *mirror) Blind(dir string, err error) { m.blind[dir] = err }
func (m *mirror) Gone(dir string)             { delete(m.dirs, dir) }

type fataler interface{ Fatal(...any) }

func must(t fataler, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func follow(root string, scan bool) (*Tree, *mirror) {
	m := &mirror{dirs: map[string]map[string]bool{}, blind: map[string]error{}}
	return New(Config{Root: root, Observer: m, Scan: scan}), m
}

func agree(t fataler, tree *Tree, m *mirror) {
	_, err := tree.Refresh()
	must(t, err)
	want := map[string]map[string]bool{"": {}}
	must(t, fs.WalkDir(os.DirFS(tree.config.Root), ".", func(rel string, entry fs.DirEntry, err error) error {
		if rel == "." {
			return err
		}
		dir, name := path.Split(rel)
		want[strings.TrimSuffix(dir, "/")][name] = true
		if entry.IsDir() && m.Skip(rel) {
			return fs.SkipDir
		} else if entry.IsDir() {
			want[rel] = map[string]bool{}
		}
		return err
	}))
	if !maps.EqualFunc(want, m.dirs, maps.Equal) || tree.Size() != len(want) {
		t.Fatal(tree.Size(), cmp.Diff(want, m.dirs))
	}
}

func TestFollowsAnyChanges(t *testing.T) {
	tempDir := t.TempDir
	rel := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a", "b", "skipped"}), 1, 3), func(names []string) string {
		return path.Join(names...)
	})
	rapid.Check(t, func(t *rapid.T) {
		dir := tempDir()
		root, err := os.OpenRoot(dir)
		must(t, err)
		defer root.Close()
		tree, m := follow(dir, rapid.Bool().Draw(t, "scan"))
		defer tree.Close()
		// Many of these acts fail, which leaves the tree as it was.
		t.Repeat(map[string]func(*rapid.T){
			"mkdir":   func(t *rapid.T) { _ = root.MkdirAll(rel.Draw(t, "dir"), 0o755) },
			"write":   func(t *rapid.T) { _ = root.WriteFile(rel.Draw(t, "file"), nil, 0o644) },
			"link":    func(t *rapid.T) { _ = root.Symlink("..", rel.Draw(t, "link")) },
			"rename":  func(t *rapid.T) { _ = root.Rename(rel.Draw(t, "from"), rel.Draw(t, "to")) },
			"remove":  func(t *rapid.T) { _ = root.RemoveAll(rel.Draw(t, "path")) },
			"refresh": func(t *rapid.T) { agree(t, tree, m) },
		})
		agree(t, tree, m)
	})
}

func TestSurvivesAFloodAndANewRoot(t *testing.T) {
	root := filepath.Join(t.TempDir(), "root")
	must(t, os.MkdirAll(root+"/a", 0o755))
	must(t, os.WriteFile(root+"/0", nil, 0o644))
	tree, m := follow(root, false)
	defer tree.Close()
	agree(t, tree, m)
	for i := range 10_000 {
		must(t, os.Rename(root+"/"+strconv.Itoa(i), root+"/"+strconv.Itoa(i+1)))
	}
	must(t, os.MkdirAll(root+"/a/late", 0o755))
	agree(t, tree, m)

	must(t, os.RemoveAll(root))
	if _, err := tree.Refresh(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no root: %v", err)
	}
	must(t, os.MkdirAll(root+"/a/other", 0o755))
	agree(t, tree, m)

	// As when the limit on watches is reached.
	tree.Close()
	must(t, os.MkdirAll(root+"/a/other/more", 0o755))
	agree(t, tree, m)
}

func TestScanSkipsUnchangedDirectories(t *testing.T) {
	root := t.TempDir()
	must(t, os.MkdirAll(root+"/a/b/c", 0o755))
	tree, m := follow(root, true)
	for before, deadline := -1, time.Now().Add(10*time.Second); before != m.listings; agree(t, tree, m) {
		if before = m.listings; time.Now().After(deadline) {
			t.Fatal("unchanged directories are listed every time")
		}
	}
	before := m.listings
	must(t, os.WriteFile(root+"/a/b/new", nil, 0o644))
	if agree(t, tree, m); m.listings != before+1 {
		t.Errorf("one change took %d listings", m.listings-before)
	}
}

func TestReportsWhatIsTooDeep(t *testing.T) {
	root := t.TempDir()
	deepest := "d" + strings.Repeat("/d", MaxDepth-1)
	must(t, os.MkdirAll(filepath.Join(root, deepest, "d/d"), 0o755))
	tree, m := follow(root, false)
	defer tree.Close()
	_, err := tree.Refresh()
	if err != nil || m.dirs[deepest] == nil || len(m.blind) != 1 || !errors.Is(m.blind[deepest+"/d"], ErrTooDeep) {
		t.Errorf("%v, %v", err, m.blind)
	}
}
