// Package walk visits a part of a workspace in one fixed order: the entries of
// a directory by the bytes of their names, each directory just before what it
// holds. A path is therefore a place in the order, whether or not it still exists.
//
// It never follows a link, and holds one directory open for each level.
package walk

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/executor/ignore"
	"paddock/internal/executor/search/glob"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
)

// maxPath is the longest path that a tool takes.
const maxPath = 4096

// Options chooses what to visit.
type Options struct {
	// Path is a directory or a file, as the caller gave it. It is visited even if it is ignored.
	Path string
	// Glob is relative to Path. The empty one chooses everything.
	Glob string
	// Depth is how many levels to visit. Zero is no limit.
	Depth          int
	IncludeIgnored bool
}

// Walker is a walk in progress. It is not safe for concurrent use.
type Walker struct {
	// Path is where the walk starts: clean, link-free and relative to the workspace.
	Path string
	// UnusedIgnoreFiles counts those met so far that were unreadable or too large.
	UnusedIgnoreFiles int

	options Options
	glob    *glob.Glob
	levels  []level
	// names leads from the workspace's root to the latest entry, in Unicode's
	// composed form. The first base of them lead to Path.
	names []string
	base  int
	// resume holds the names, not yet reached, of the path given to Resume.
	resume []string
}

// level is a directory that the walk is inside.
type level struct {
	dir   *directory
	rest  []workspace.Entry
	rules ignore.Rules
}

// Open starts a walk. Its errors are faults.
func Open(ctx context.Context, root *workspace.Dir, options Options) (*Walker, error) {
	folder, err := root.Folder(ctx, options.Path)
	if errors.Is(err, workspace.ErrNotDirectory) {
		return openFile(ctx, root, options.Path)
	}
	if err != nil {
		return nil, err
	}
	w := &Walker{Path: folder.Path, options: options, names: split(norm.NFC.String(folder.Path))}
	w.base = len(w.names)
	if slices.Contains(w.names, gitDir) {
		w.options.IncludeIgnored = true
	}
	if options.Glob != "" {
		if w.glob, err = glob.Compile(options.Glob, w.Path, path.Join(root.Root(), w.Path)); err != nil {
			_ = folder.Close()
			return nil, err
		}
	}
	if err := w.push(folder, w.inheritedRules(ctx, root)); err != nil {
		return nil, err
	}
	return w, nil
}

func openFile(ctx context.Context, root *workspace.Dir, name string) (*Walker, error) {
	file, err := root.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	only := level{dir: &directory{path: path.Dir(file.Path), only: file}, rest: []workspace.Entry{{Name: path.Base(file.Path)}}}
	only.dir.users.Add(1)
	return &Walker{Path: file.Path, levels: []level{only}, base: len(split(only.dir.path)), names: split(only.dir.path)}, nil
}

// Resume makes a new walk skip what comes before a path that an earlier one gave.
// The path and the directories above it are visited again, as Seen.
func (w *Walker) Resume(from string) {
	if names := split(from); len(names) > w.base {
		w.resume = names[w.base:]
	}
}

// Next returns the next entry, or false at the end. It also returns the entries
// that are left out, so that no call takes long.
func (w *Walker) Next() (Entry, bool) {
	for len(w.levels) > 0 {
		top := &w.levels[len(w.levels)-1]
		seen := w.seek(top)
		if len(top.rest) == 0 {
			w.pop()
			continue
		}
		entry := Entry{Entry: top.rest[0], Seen: seen, dir: top.dir}
		top.rest = top.rest[1:]
		w.names = append(w.names[:w.base+len(w.levels)-1], norm.NFC.String(entry.Name))
		depth := len(w.levels)
		w.visit(&entry, top.rules)
		if len(w.levels) == depth {
			w.resume = nil
		}
		return entry, true
	}
	return Entry{}, false
}

// seek moves a level just entered to the next name of the resumed path, and reports whether that is there.
func (w *Walker) seek(top *level) bool {
	if len(w.resume) == 0 {
		return false
	}
	at, found := find(top.rest, w.resume[0])
	top.rest, w.resume = top.rest[at:], w.resume[1:]
	if !found {
		w.resume = nil
	}
	return found
}

// visit judges an entry, and enters it if it is a directory that the walk wants.
func (w *Walker) visit(entry *Entry, rules ignore.Rules) {
	isDir, below := entry.Type.IsDir(), w.names[w.base:]
	chosen := w.glob.Match(below, isDir)
	enter := isDir && entry.Name != gitDir && len(below) != w.options.Depth && w.glob.Enters(below)
	if !chosen && !enter {
		return
	}
	if entry.Ignored = rules.Ignores(w.names, isDir); entry.Ignored {
		return
	}
	entry.Chosen = chosen
	if !enter {
		return
	}
	folder, err := entry.dir.folder.Sub(entry.Name)
	if err == nil {
		err = w.push(folder, rules)
	}
	entry.Unreadable = err != nil && !Vanished(err)
}

// push enters a directory, and takes over closing it.
func (w *Walker) push(folder *workspace.Folder, inherited ignore.Rules) error {
	dir := &directory{path: folder.Path, folder: folder}
	dir.users.Add(1)
	if len(folder.Path) > maxPath {
		dir.release()
		return fault.New(fault.TooLarge, "the directory's path is longer than %d bytes", maxPath)
	}
	entries, err := folder.Entries()
	if err != nil {
		dir.release()
		return err
	}
	rules := w.addRules(inherited, folder, len(w.names), func(name string) bool {
		_, found := find(entries, name)
		return found
	})
	w.levels = append(w.levels, level{dir, entries, rules})
	return nil
}

func (w *Walker) pop() {
	last := len(w.levels) - 1
	w.levels[last].dir.release()
	w.levels = slices.Delete(w.levels, last, last+1)
}

// Close ends the walk. Entries that are held stay usable.
func (w *Walker) Close() {
	for len(w.levels) > 0 {
		w.pop()
	}
}

// Vanished reports whether an entry failed to open because it is no longer there.
func Vanished(err error) bool { return fault.Is(err, fault.NotFound) || fault.Is(err, fault.Conflict) }

func find(entries []workspace.Entry, name string) (int, bool) {
	return slices.BinarySearchFunc(entries, name, func(e workspace.Entry, name string) int { return strings.Compare(e.Name, name) })
}

func split(rel string) []string {
	if rel == "." || rel == "" {
		return nil
	}
	return strings.Split(rel, "/")
}
