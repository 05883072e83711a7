package history

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/watch"
)

// leads are the entries that may have changed, by their directory.
type leads map[*directory][]string

// watches has the kernel report on the index's directories, where it can.
type watches struct {
	// source is nil where the tree must be scanned.
	source *watch.Source
	dirs   map[int]*directory
}

func (w *watches) add(fd int, d *directory) {
	if w.source == nil {
		return
	}
	id, err := w.source.Add(fd)
	switch {
	case errors.Is(err, unix.EACCES):
	case err != nil:
		// Most likely the user's limit. Giving all of them back leaves some for the guard, and for other programs.
		w.close()
	default:
		if id != d.watch {
			w.remove(d)
		}
		// A directory that moved keeps its watch, which now belongs to its new place.
		d.watch, w.dirs[id] = id, d
	}
}

func (w *watches) remove(d *directory) {
	if w.source != nil && w.dirs[d.watch] == d {
		delete(w.dirs, d.watch)
		w.source.Remove(d.watch)
	}
}

func (w *watches) close() {
	if w.source != nil {
		w.source.Close()
		w.source, w.dirs = nil, nil
	}
}

// drain returns what the kernel has reported since the last time. Unless that is complete, some reports were lost.
func (w *watches) drain() (found leads, complete bool) {
	events, complete := w.source.Drain()
	found, seen := leads{}, map[watch.Event]bool{}
	for _, e := range events {
		key := watch.Event{Watch: e.Watch, Name: e.Name}
		if d := w.dirs[e.Watch]; d != nil && e.Name != "" && !seen[key] {
			found[d], seen[key] = append(found[d], e.Name), true
		}
	}
	return found, complete
}

// scan stamps every entry of the index. It is the whole cost of a look at a tree in which nothing has changed.
func (x *index) scan(root string) leads {
	found := leads{}
	top, err := nofollow.OpenDir(root, "")
	if err != nil {
		return found
	}
	defer unix.Close(top)
	dirs := []*directory{x.top.dir}
	for i := 0; i < len(dirs); i++ {
		for _, child := range dirs[i].children {
			if child.dir != nil {
				dirs = append(dirs, child.dir)
			}
		}
	}
	var next atomic.Int64
	var mu sync.Mutex
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), 8, len(dirs)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(dirs); i = int(next.Add(1)) - 1 {
				if names := dirs[i].stale(top); len(names) > 0 {
					mu.Lock()
					found[dirs[i]] = names
					mu.Unlock()
				}
			}
		})
	}
	workers.Wait()
	return found
}

// addLinked adds the files that have changed under another name.
func (x *index) addLinked(root string, found leads) {
	if len(x.linked) == 0 {
		return
	}
	if top, err := nofollow.OpenDir(root, ""); err == nil {
		defer unix.Close(top)
		for d := range x.linked {
			// A directory's own stamp says nothing here, and would have all of it looked at.
			if names := slices.DeleteFunc(d.stale(top), func(name string) bool { return d.children[name].Kind != File }); len(names) > 0 {
				found[d] = append(found[d], names...)
			}
		}
	}
}

func (d *directory) stale(top int) (names []string) {
	// This path may cross a link that was just swapped in. It only decides whether to look properly.
	fd, err := nofollow.OpenDirAt(top, cmp.Or(d.rel, "."))
	if errors.Is(err, unix.ENAMETOOLONG) {
		fd, err = nofollow.OpenDirFrom(top, d.rel)
	}
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	for name, child := range d.children {
		if stamp, err := nofollow.LstatAt(fd, name); err != nil || !child.matches(stamp) {
			names = append(names, name)
		}
	}
	return names
}
