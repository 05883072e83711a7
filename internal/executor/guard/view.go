package guard

import (
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/policy"
	"paddock/internal/sandbox"
)

// rules is what the guard knows without looking at the tree.
type rules struct {
	root         string
	hide, unhide patterns
	policy       *policy.Set
}

// View is the guard's knowledge at one moment. It never changes, and is safe for concurrent use.
type View struct {
	*rules
	// limit is the last source that counts. Only the whole view has the two lesser ones.
	limit             Source
	firm, forDeleting *View
	linkNames         linkNames
	// fence is set for one caller's view.
	fence *Fence

	// The keys of these are folded.
	verdicts, links map[string]Verdict
	// shown holds the secret-named paths that are not hidden.
	shown    map[string]bool
	pins     map[string]string
	scrubbed map[string][]byte

	files           map[nofollow.ID]Verdict
	masks, gitMasks sandbox.Masks
	paths           [Hidden + 1][]string
	// stamps has the masked paths, and workTrees the operator's working trees. Both are absolute.
	stamps    map[string]nofollow.Stamp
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

// Firm is the view without ask rules, for a caller that consults Asks itself.
func (v *View) Firm() *View { return v.firm }

// ForDeleting is Firm without the secret-named files that appeared while a job ran. Nothing may be read under it.
func (v *View) ForDeleting() *View { return v.forDeleting }

// Classify judges a path, existing or not, by its own name and those above it.
func (v *View) Classify(rel string) Verdict {
	if rel == "" || rel == "." {
		return Verdict{}
	}
	var buf [256]byte
	verdict := v.classify(rel, foldInto(buf[:], rel))
	if !v.HasRules() {
		return verdict
	}
	ruled := v.byRules(fold(rel)).or(v.fence.Judge(rel))
	if verdict.IfKey && ruled.Class != Ordinary {
		return ruled
	}
	return verdict.or(ruled)
}

// ClassifyDir judges a new directory at rel, which Classify would take for a file.
func (v *View) ClassifyDir(rel string) Verdict {
	inside := rel + "/-"
	return v.classify(inside, fold(inside)).or(v.byRules(fold(rel))).or(v.fence.Judge(rel))
}

// ClassifyLink judges a link at rel, which would also decide what lies beneath that name.
func (v *View) ClassifyLink(rel string) Verdict {
	key := fold(rel)
	verdict := v.Classify(rel).or(v.links[key])
	if verdict.Class != Ordinary {
		return verdict
	}
	for _, access := range accesses {
		if d := v.linkNames.through(v.policy, access, key); d.Restricts() {
			return v.leadsTo(d)
		}
	}
	for above := key; above != "" && !placeOf(key).inPackages; above, _ = split(above) {
		_, name := split(above)
		if rule, _ := hostRule(name); rule.holds(strings.TrimPrefix(key[len(above):], "/")) {
			return protected(rule.reason)
		}
	}
	return verdict
}

// HoldsKey judges the contents of a file that is to have a name whose verdict was IfKey.
func (v *View) HoldsKey(rel string) bool {
	content, whole, err := v.read(rel)
	return err != nil || holdsSecret(secretIfKey, content, whole)
}

func (v *View) classify(rel, key string) (verdict Verdict) {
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
		} else if found.Class != Ordinary {
			verdict = verdict.or(found)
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
	if kind := secrecyOf(key); kind != notSecret && !v.shown[key] && !v.unhide.cover(key) {
		if secret, absent := v.secretNow(rel, kind); secret {
			hidden := v.hidden(reasonSecret, literalPattern(rel))
			hidden.IfKey = absent && kind == secretIfKey && verdict.Class == Ordinary
			return hidden
		}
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
	stamp, err := nofollow.Lstat(r.abs(rel))
	return err == nil && stamp.IsDir()
}

// secretNow looks at the file itself, so that the verdict holds for one that the view has not met.
func (r *rules) secretNow(rel string, kind secrecy) (secret, absent bool) {
	stamp, err := nofollow.Lstat(r.abs(rel))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return kind != secretIfToken, true
	case err == nil && stamp.IsDir():
		return false, false
	case kind == alwaysSecret:
		return true, false
	}
	content, whole, err := r.read(rel)
	return err != nil || holdsSecret(kind, content, whole), false
}

// Identify judges a file that was met under another hard link.
func (v *View) Identify(id nofollow.ID) Verdict { return v.files[id] }

// Pins reports whether rel is a directory above, or a link leading to, a guarded path, and names one.
func (v *View) Pins(rel string) (guarded string, ok bool) {
	if rel == "." {
		rel = ""
	}
	if guarded, ok = v.pins[fold(rel)]; ok {
		return guarded, true
	}
	return v.fence.pins(rel)
}

// Scrubbed returns what to show in place of a git file that holds credentials. The caller must not change it.
func (v *View) Scrubbed(rel string) (content []byte, ok bool) {
	var buf [256]byte
	content, ok = v.scrubbed[foldInto(buf[:], rel)]
	return content, ok
}

// Masks is what a job's sandbox must enforce. The caller must not change it.
func (v *View) Masks() sandbox.Masks { return v.fenced(v.masks) }

// MaskedAbove names a directory above rel that jobs cannot write, if there is one.
func (v *View) MaskedAbove(rel string) (dir string, ok bool) {
	for dir, _ = split(rel); dir != ""; dir, _ = split(dir) {
		if _, ok := v.stamps[v.abs(dir)]; ok {
			return dir, true
		}
	}
	return "", false
}

// GitMasks is Masks for Paddock's own git, which may write the ordinary files of a sealed directory.
func (v *View) GitMasks() sandbox.Masks { return v.fenced(v.gitMasks) }

// Paths lists the existing paths of a class, sorted, without what lies beneath them. The caller must not change it.
func (v *View) Paths(class Class) []string {
	if v.fence == nil || class != Hidden {
		return v.paths[class]
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(v.paths[class], v.Enclosure().hidden))))
}
