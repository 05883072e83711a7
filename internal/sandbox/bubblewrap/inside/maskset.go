//go:build linux

package inside

import (
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// shadows holds a second view of each writable root. The kernel will not rename or
// remove a directory that is a mount point anywhere in the caller's namespace, so
// a mount here holds it in place. One in the root itself would also make rename
// and link fail across it.
const shadows = wire.Store + "/roots"

func shadow(root int) string { return shadows + "/" + strconv.Itoa(root) }

// rootOf returns the index of the innermost root that holds path, or -1.
func rootOf(path string, roots []wire.Root) int {
	found := -1
	for i, root := range roots {
		if paths.Within(path, root.Path) && (found < 0 || len(root.Path) >= len(roots[found].Path)) {
			found = i
		}
	}
	return found
}

// kind is what a mask does. A later one includes those before it.
type kind int

const (
	pinned kind = iota + 1
	readOnly
	scrubbed
	standIn
	hidden
)

// mask is one mount to keep.
type mask struct {
	path    string
	kind    kind
	content string
}

// arrange turns a set into the fewest mounts that enforce it, in the order to
// mount them: pins first, so that the rest stay put, and parents before children.
func arrange(set sandbox.Masks, setup *wire.Setup) []mask {
	overlapsWritable := func(path string) bool {
		return slices.ContainsFunc(setup.Roots, func(root wire.Root) bool {
			return root.Writable && (paths.Within(path, root.Path) || paths.Within(root.Path, path))
		})
	}
	byPath := map[string]mask{}
	for _, path := range set.ReadOnly {
		if overlapsWritable(path) {
			byPath[path] = mask{path: path, kind: readOnly}
		}
	}
	for _, file := range set.Scrubbed {
		byPath[file.Path] = mask{path: file.Path, kind: scrubbed, content: string(file.Content)}
	}
	for _, path := range setup.DenyPrograms {
		byPath[path] = mask{path: path, kind: standIn, content: setup.StandIn}
	}
	for _, path := range slices.Concat(set.Hidden, setup.Deny) {
		byPath[path] = mask{path: path, kind: hidden}
	}

	var masks []mask
	pins := map[string]bool{}
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		var above kind
		for dir := range ancestors(path) {
			above = max(above, byPath[dir].kind)
		}
		if above >= byPath[path].kind || above >= scrubbed {
			continue
		}
		masks = append(masks, byPath[path])
		if above != 0 {
			continue
		}
		for dir := range ancestors(path) {
			if i := rootOf(dir, setup.Roots); i >= 0 && setup.Roots[i].Writable && dir != setup.Roots[i].Path {
				pins[shadow(i)+strings.TrimPrefix(dir, setup.Roots[i].Path)] = true
			}
		}
	}
	all := make([]mask, 0, len(pins)+len(masks))
	for _, path := range slices.Sorted(maps.Keys(pins)) {
		all = append(all, mask{path: path, kind: pinned})
	}
	return append(all, masks...)
}

// ancestors yields the directories above an absolute path, nearest first, without the root.
func ancestors(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for dir := filepath.Dir(path); len(dir) > 1 && yield(dir); {
			dir = filepath.Dir(dir)
		}
	}
}
