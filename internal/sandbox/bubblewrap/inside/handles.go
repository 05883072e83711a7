//go:build linux

package inside

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox/bubblewrap/proc"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// handle is a job's hold on a file: a descriptor, a working directory or a
// shared mapping. A mount does not affect one that was there first.
type handle struct {
	cell uint64
	path string
	// opaque stands for all the handles of a process that cannot be looked into.
	opaque              bool
	directory, readOnly bool
	// masked says that it is on a mask's stand-in, not on the real file.
	masked bool
}

// bypassing lists the cells with a handle that a newly added mask does not govern.
func bypassing(held []handle, added map[string]kind) (cells []uint64) {
	var strongest kind
	for _, k := range added {
		strongest = max(strongest, k)
	}
	for _, h := range held {
		over := added[h.path]
		for dir := range ancestors(h.path) {
			over = max(over, added[dir])
		}
		if h.opaque {
			over = strongest
		}
		if (over > readOnly && !h.masked || over == readOnly && !h.readOnly) && !slices.Contains(cells, h.cell) {
			cells = append(cells, h.cell)
		}
	}
	return cells
}

func openHandles() ([]handle, error) {
	var store unix.Stat_t
	if err := unix.Stat(wire.Store, &store); err != nil {
		return nil, err
	}
	processes, err := proc.Others()
	var held []handle
	// A process is also closed to view for a moment while it starts.
	patience := time.Now().Add(200 * time.Millisecond)
	for _, process := range processes {
		handles, opaque := handlesOf(process, store.Dev)
		for opaque && time.Now().Before(patience) {
			time.Sleep(5 * time.Millisecond)
			handles, opaque = handlesOf(process, store.Dev)
		}
		held = append(held, handles...)
	}
	return held, err
}

func handlesOf(process proc.Dir, storeDevice uint64) (held []handle, opaque bool) {
	stat, statErr := process.Stat()
	cell, err := process.Namespace()
	if statErr != nil || err != nil || stat.Parent == 1 || stat.Exited && stat.Threads <= 1 {
		return nil, false // It is gone, or it is the cell itself.
	}
	names, err := proc.Names(process.Path("fd"))
	if stat.Exited || errors.Is(err, fs.ErrPermission) {
		return []handle{{cell: cell, opaque: true}}, true
	}
	links := []string{process.Path("cwd")}
	for _, name := range names {
		links = append(links, process.Path("fd/"+name))
	}
	for _, link := range links {
		var st unix.Stat_t
		var mounted unix.Statfs_t
		path, err := os.Readlink(link)
		if err == nil && strings.HasPrefix(path, "/") && unix.Stat(link, &st) == nil && unix.Statfs(link, &mounted) == nil {
			held = append(held, handle{
				cell: cell, path: path, directory: st.Mode&unix.S_IFMT == unix.S_IFDIR,
				readOnly: mounted.Flags&unix.ST_RDONLY != 0, masked: st.Dev == storeDevice,
			})
		}
	}
	mappings, _ := os.ReadFile(process.Path("maps")) // A process that has just gone has none.
	for line := range strings.Lines(string(mappings)) {
		head, path, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if fields := strings.Fields(head); ok && len(fields) > 1 && strings.HasSuffix(fields[1], "s") {
			held = append(held, handle{cell: cell, path: "/" + path, readOnly: !strings.Contains(fields[1], "w")})
		}
	}
	return held, false
}
