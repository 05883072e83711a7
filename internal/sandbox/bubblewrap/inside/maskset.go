//go:build linux

package inside

import (
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// shadow is a second view of the workspace. The kernel will not rename or remove
// a directory that is a mount point anywhere in the caller's namespace, so a
// mount here holds it in place. One in the workspace itself would also make
// rename and link fail across it.
const shadow = wire.Store + "/workspace"

// kind is what a mask does. A later one includes those before it.
type kind int

const (
	pinned kind = iota + 1
	readOnly
	scrubbed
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
	writable := func(path string) bool { return setup.Writable && paths.Within(path, setup.Workspace) }
	byPath := map[string]mask{}
	for _, path := range set.ReadOnly {
		if writable(path) {
			byPath[path] = mask{path: path, kind: readOnly}
		}
	}
	for _, file := range set.Scrubbed {
		byPath[file.Path] = mask{path: file.Path, kind: scrubbed, content: string(file.Content)}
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
		if above >= byPath[path].kind || above == scrubbed {
			continue
		}
		masks = append(masks, byPath[path])
		if above != 0 {
			continue
		}
		for dir := range ancestors(path) {
			if dir == setup.Workspace || !writable(dir) {
				break
			}
			pins[shadow+strings.TrimPrefix(dir, setup.Workspace)] = true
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
