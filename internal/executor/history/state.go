// Package history remembers what tools and commands did to a workspace's files, so that it can be undone.
//
// A Store holds the changes, and contents by their hash, outside the workspace. A Tracker fills it: a
// file tool says which paths it is about to change, and a command's work is the difference between
// two looks at the tree. The tree is untrusted and may change at any moment, so no link is followed,
// and nothing hidden is stored. Nothing here writes to the workspace.
package history

import (
	"crypto/sha256"
	"maps"
	"slices"

	"paddock/internal/pb"
)

// The kinds of State.
const (
	Absent = pb.FileKind_FILE_KIND_UNSPECIFIED
	File   = pb.FileKind_FILE_KIND_FILE
	Dir    = pb.FileKind_FILE_KIND_DIRECTORY
	Link   = pb.FileKind_FILE_KIND_LINK
)

// Sum names contents.
type Sum [sha256.Size]byte

// State is what is at a path. The zero value is nothing.
type State struct {
	Kind pb.FileKind
	// Mode has the permission bits and the three above them. A link has none.
	Mode uint32
	// Size, Modified and Sum are a file's. Sum is zero unless the contents were kept.
	Size, Modified int64
	Sum            Sum
	Target         string
}

// Kept reports whether the state could be made again.
func (s State) Kept() bool { return s.Kind != File || s.Sum != Sum{} }

// SameContent leaves out the mode. Without both contents to compare, it goes by the size and the time.
func (s State) SameContent(other State) bool {
	if s.Kind != other.Kind || s.Size != other.Size || s.Target != other.Target {
		return false
	}
	if s.Kept() && other.Kept() {
		return s.Sum == other.Sum
	}
	return s.Modified == other.Modified
}

// Same reports whether there is nothing to undo between two states.
func (s State) Same(other State) bool { return s.SameContent(other) && s.Mode == other.Mode }

func (s State) proto() *pb.FileState {
	if s.Kind == Absent {
		return nil
	}
	encoded := &pb.FileState{Kind: s.Kind, Mode: s.Mode, Size: s.Size, Modified: s.Modified, Target: []byte(s.Target)}
	if s.Sum != (Sum{}) {
		encoded.Sha256 = s.Sum[:]
	}
	return encoded
}

func stateOf(encoded *pb.FileState) State {
	s := State{Kind: encoded.GetKind(), Mode: encoded.GetMode(), Size: encoded.GetSize(), Modified: encoded.GetModified(), Target: string(encoded.GetTarget())}
	copy(s.Sum[:], encoded.GetSha256())
	return s
}

// Entry is what became of one path.
type Entry struct {
	Path          string
	Before, After State
	// Disturbed says that something else changed the path in between.
	Disturbed bool
	// Stranded marks a file that was moved here from where history does not look.
	Stranded bool
}

// delta gathers entries by their path.
type delta map[string]Entry

// add keeps a path's first state and its last.
func (d delta) add(e Entry) {
	if earlier, ok := d[e.Path]; ok {
		e.Disturbed = e.Disturbed || earlier.Disturbed || !earlier.After.Same(e.Before)
		e.Before, e.Stranded = earlier.Before, e.Stranded || earlier.Stranded
	}
	d[e.Path] = e
}

// entries are those that differ, each directory before what is in it.
func (d delta) entries() []Entry {
	entries := make([]Entry, 0, len(d))
	for _, path := range slices.Sorted(maps.Keys(d)) {
		if e := d[path]; !e.Before.Same(e.After) {
			entries = append(entries, e)
		}
	}
	return entries
}

func encodeEntries(entries []Entry) []*pb.ChangedPath {
	encoded := make([]*pb.ChangedPath, len(entries))
	for i, e := range entries {
		encoded[i] = &pb.ChangedPath{Path: []byte(e.Path), Before: e.Before.proto(), After: e.After.proto(), Disturbed: e.Disturbed, Stranded: e.Stranded}
	}
	return encoded
}

func decodeEntries(encoded []*pb.ChangedPath) []Entry {
	entries := make([]Entry, len(encoded))
	for i, e := range encoded {
		entries[i] = Entry{string(e.GetPath()), stateOf(e.GetBefore()), stateOf(e.GetAfter()), e.GetDisturbed(), e.GetStranded()}
	}
	return entries
}

func pathsOf(entries []Entry) []string {
	paths := make([]string, len(entries))
	for i, e := range entries {
		paths[i] = e.Path
	}
	return paths
}
