package seatbelt

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox"
)

func checkSpec(spec sandbox.Spec) error {
	if err := checkAbsolute(slices.Concat([]string{spec.Dir, spec.Workspace}, spec.AlsoWritable, spec.ReadOnly, spec.Caches, spec.Deny, spec.DenyPrograms)); err != nil {
		return err
	}
	for _, dir := range append([]string{spec.Workspace}, spec.AlsoWritable...) {
		if resolved, _ := filepath.EvalSymlinks(dir); resolved != filepath.Clean(dir) {
			return fault.New(fault.Unavailable, "the directory %q is missing, or has a link in its path", dir).
				WithHint("put the directory back, or register it again where it is now")
		}
	}
	return nil
}

func checkAbsolute(list []string) error {
	if i := slices.IndexFunc(list, func(path string) bool { return !filepath.IsAbs(path) || strings.Contains(path, "\x00") }); i >= 0 {
		return fault.New(fault.InvalidArgument, "a sandbox's paths are absolute, and %q is not", list[i])
	}
	return nil
}

// speller finds the names that the kernel will match: a rule for any other name does nothing.
type speller struct {
	kernel kernel
	// untrusted directories are written by commands, so no link in one is followed.
	untrusted []string
	links     []string
}

// spell returns the path without links, and again as it is on the disk. A missing part stays as it is.
func (s *speller) spell(path string) []string {
	dir, rest := "/", path
	for budget := 40; rest != "" && !beneathAny(dir, s.untrusted); {
		name, after, _ := strings.Cut(rest, "/")
		next := filepath.Join(dir, name)
		if target, err := os.Readlink(next); err == nil && budget > 0 {
			s.links, rest, budget = append(s.links, next), target+"/"+after, budget-1
			if filepath.IsAbs(target) {
				dir = "/"
			}
			continue
		}
		if info, err := os.Lstat(next); err != nil || !info.IsDir() {
			break
		}
		dir, rest = next, after
	}
	// Cleaning rest by itself keeps a `..` in it from climbing out of dir.
	rest = filepath.Clean("/" + rest)
	return slices.Compact([]string{filepath.Join(dir, rest), filepath.Join(s.kernel.onDisk(dir), rest)})
}

func (s *speller) spellAll(list ...string) []string {
	var all []string
	for _, path := range list {
		all = append(all, s.spell(path)...)
	}
	return all
}

// policyFor is the part of a policy that all of a sandbox's commands share.
func (m *machine) policyFor(spec sandbox.Spec, temp, launcher string) policy {
	s := &speller{kernel: m.kernel}
	pol := policy{
		workspace: s.spell(spec.Workspace), private: s.spellAll(spec.HostHome(), temp),
		writable: spec.Writable, bare: spec.Bare, own: s.spell(launcher),
	}
	s.untrusted = slices.Concat(pol.workspace, pol.private)
	for _, dir := range spec.AlsoWritable {
		pol.alsoWritable = append(pol.alsoWritable, filepath.Clean(dir), m.onDisk(filepath.Clean(dir)))
	}
	s.untrusted = append(s.untrusted, pol.alsoWritable...)
	pol.shown = s.spellAll(slices.Concat(spec.ReadOnly, spec.Caches)...)
	pol.links = slices.Clone(s.links)
	pol.denied = s.spellAll(slices.Concat(spec.Deny, spec.DenyPrograms, []string{spec.Dir})...)
	return pol
}

// spellMasks leaves out the paths that are gone.
func (m *machine) spellMasks(workspace []string, given sandbox.Masks) (masks, error) {
	hidden := slices.Clone(given.Hidden)
	for _, file := range given.Scrubbed {
		hidden = append(hidden, file.Path)
	}
	spell := func(list []string) (spelled []string) {
		for _, path := range list {
			path = filepath.Clean(path)
			if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
				continue
			}
			dir, onDisk := workspace[0], workspace[len(workspace)-1]
			if !paths.Within(path, dir) {
				dir = filepath.Dir(path)
				onDisk = m.onDisk(dir)
			}
			spelled = append(spelled, path, onDisk+path[len(dir):])
		}
		return slices.Compact(spelled)
	}
	return masks{hidden: spell(hidden), readOnly: spell(given.ReadOnly)}, checkAbsolute(slices.Concat(hidden, given.ReadOnly))
}

// upholds reports whether a command that was launched under the policy is bound by the masks too.
func (pol policy) upholds(wanted masks) bool {
	if !covers(pol.masks.hidden, wanted.hidden) {
		return false
	}
	roots := pol.writableRoots()
	writable := slices.DeleteFunc(slices.Clone(wanted.readOnly), func(path string) bool { return !beneathAny(path, roots) && !holdsAny(path, roots) })
	return covers(slices.Concat(pol.masks.hidden, pol.masks.readOnly), writable)
}

// covers reports whether every path is one of dirs or lies beneath one.
func covers(dirs, list []string) bool {
	set := make(map[string]bool, len(dirs))
	for _, dir := range dirs {
		set[dir] = true
	}
	for _, path := range list {
		for ; !set[path]; path = filepath.Dir(path) {
			if path == "/" {
				return false
			}
		}
	}
	return true
}
