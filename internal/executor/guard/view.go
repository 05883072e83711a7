package guard

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/executor/watch"
	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

// Class is how far a path is guarded.
type Class int

// The classes, from the weakest.
const (
	// Ordinary paths are not guarded.
	Ordinary Class = iota
	// Protected paths can be read, but not written, created, moved or removed.
	Protected
	// Hidden paths cannot be read either.
	Hidden
)

// Verdict is a path's class and, unless that is Ordinary, the cause and the way through.
type Verdict struct {
	Class Class
	// Reason completes "the path is protected: ..." or "the path is hidden: ...".
	Reason string
	Hint   string
}

const reasonSecret = "it is named like a secret, and git does not track it"

// rules is what the guard knows without looking at the tree.
type rules struct {
	root         string
	hide, unhide patterns
}

func protected(reason string) Verdict {
	if reason == reasonGit {
		return Verdict{Protected, reason, "no setting lifts this; ask the operator to run the git command"}
	}
	return Verdict{Protected, reason, "no setting lifts this; write the contents under another name, for the operator to review and move into place"}
}

// hidden is the verdict that the given --unhide pattern would lift.
func (r *rules) hidden(reason, unhide string) Verdict {
	return Verdict{Hidden, reason, "the operator can show it with " + fault.Command("adminctl", "workspace", "set", r.root, "--unhide", unhide)}
}

// hiddenByPattern applies the operator's patterns to the folded path itself.
func (r *rules) hiddenByPattern(key string) (Verdict, bool) {
	text, ok := r.hide.match(key)
	if !ok || r.unhide.cover(key) {
		return Verdict{}, false
	}
	return r.hidden(fmt.Sprintf("the operator hides %q", text), text), true
}

// View is the guard's knowledge at one moment. It never changes, and is safe for concurrent use.
type View struct {
	*rules
	// The keys of these four are folded.
	verdicts map[string]Verdict
	// shown holds the secret-named paths that are not hidden.
	shown    map[string]bool
	pins     map[string]string
	scrubbed map[string][]byte

	files map[watch.ID]Verdict
	masks sandbox.Masks
	paths [Hidden + 1][]string
	// stamps has the masked paths, and workTrees the operator's working trees. Both are absolute.
	stamps    map[string]watch.Stamp
	workTrees []string
}

func (v *View) pin(rel string, link bool) {
	if link {
		v.pins[fold(rel)] = rel
	}
	for dir := rel; dir != ""; {
		if dir, _ = split(dir); v.pins[fold(dir)] != "" {
			return
		}
		v.pins[fold(dir)] = rel
	}
}

// sameMasks reports whether a sandbox masked for the other view is still right for this one.
func (v *View) sameMasks(other *View) bool {
	// A directory's times move with its entries. A file's tell it from a new one with the same inode number.
	sameFile := func(a, b watch.Stamp) bool { return a.ID == b.ID && (a.IsDir() || a.Changed == b.Changed) }
	sameContent := func(a, b sandbox.Scrubbed) bool { return a.Path == b.Path && bytes.Equal(a.Content, b.Content) }
	return maps.EqualFunc(v.stamps, other.stamps, sameFile) && slices.Equal(v.masks.Hidden, other.masks.Hidden) &&
		slices.EqualFunc(v.masks.Scrubbed, other.masks.Scrubbed, sameContent)
}

// Classify judges a path, existing or not, by its own name and those above it.
func (v *View) Classify(rel string) Verdict {
	if rel == "" || rel == "." {
		return Verdict{}
	}
	var buf [256]byte
	key := foldInto(buf[:], rel)
	var verdict Verdict
	byName := true
	for rest, more := key, true; more; {
		var name string
		start := len(key) - len(rest)
		name, rest, more = strings.Cut(rest, "/")
		prefix := key[:start+len(name)]
		if found, ok := v.hiddenByPattern(prefix); ok {
			return found
		}
		if found := v.verdicts[prefix]; found.Class == Hidden {
			return found
		} else if found.Class > verdict.Class {
			verdict = found
		}
		switch {
		case !byName:
		case name == ".git":
			verdict, byName = protected(reasonGit), false
		case installed(name):
			byName = false
		case verdict.Class == Ordinary:
			if rule, ok := hostRule(name); ok && rule.covers(rest) {
				verdict = protected(rule.reason)
			}
		}
	}
	if !byName {
		return verdict
	}
	if kind := secrecyOf(key); kind != notSecret && !v.shown[key] && !v.unhide.cover(key) && v.secretNow(rel, kind) {
		return v.hidden(reasonSecret, literalPattern(rel))
	}
	if verdict.Class == Ordinary && isHead(rel, key, runtime.GOOS) && !v.isDir(rel) {
		return protected(reasonHead)
	}
	return verdict
}

// isHead spares the ordinary word "head" where git would not take it for HEAD.
func isHead(rel, key, goos string) bool {
	_, name := split(rel)
	_, folded := split(key)
	return name == "HEAD" || goos == "darwin" && folded == "head"
}

func (r *rules) isDir(rel string) bool {
	stamp, err := watch.Lstat(r.abs(rel))
	return err == nil && stamp.IsDir()
}

// secretNow looks at the file itself, so that the verdict holds for one that the view has not met.
func (r *rules) secretNow(rel string, kind secrecy) bool {
	stamp, err := watch.Lstat(r.abs(rel))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return kind != secretIfToken
	case err == nil && stamp.IsDir():
		return false
	case kind == alwaysSecret:
		return true
	}
	content, whole, err := r.read(rel)
	return err != nil || holdsSecret(kind, content, whole)
}

// Identify judges a file that was met under another hard link.
func (v *View) Identify(dev, ino uint64) Verdict { return v.files[watch.ID{Dev: dev, Ino: ino}] }

// Pins reports whether rel is a directory above, or a link leading to, a guarded path, and names one.
func (v *View) Pins(rel string) (guarded string, ok bool) {
	if rel == "." {
		rel = ""
	}
	guarded, ok = v.pins[fold(rel)]
	return guarded, ok
}

// Scrubbed returns what to show in place of a git file that holds credentials. The caller must not change it.
func (v *View) Scrubbed(rel string) (content []byte, ok bool) {
	var buf [256]byte
	content, ok = v.scrubbed[foldInto(buf[:], rel)]
	return content, ok
}

// Masks is what a sandbox must enforce, sorted. The caller must not change it.
func (v *View) Masks() sandbox.Masks { return v.masks }

// Paths lists the existing paths of a class, sorted, without what lies beneath them. The caller must not change it.
func (v *View) Paths(class Class) []string { return v.paths[class] }
