//go:build linux

package bubblewrap

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

const sharedMemoryBytes = 1 << 30

// helperEnv keeps the spawner and the cells small. A cell takes the runtime's
// signal handlers away, so it cannot be preempted by signal.
var helperEnv = [][2]string{{"GOMAXPROCS", "1"}, {"GODEBUG", "asyncpreemptoff=1"}}

// scratchDirs are writable, and yet may have to hold mount points.
var scratchDirs = []string{"/tmp", "/var/tmp", "/dev/shm"}

// layout is a sandbox's file system, split between bwrap and the spawner.
type layout struct {
	args  []string
	setup wire.Setup
}

// mountStep is one of bwrap's operations; its last argument is the path inside.
type mountStep []string

func (s mountStep) path() string { return s[len(s)-1] }

// reserved reports whether showing a path would displace something of the sandbox's own.
func reserved(path string) bool {
	own := []string{"/proc", "/dev", "/run/paddock"}
	return beneathAny(path, own) && !strings.HasPrefix(path, "/dev/shm/") || holdsAny(path, own)
}

func beneathAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(path, dir) })
}

func holdsAny(dir string, all []string) bool {
	return slices.ContainsFunc(all, func(path string) bool { return paths.Within(path, dir) })
}

// view is what a sandbox shows of the host, beside its roots.
type view struct {
	readOnly, caches, deny, denyPrograms []string
	links                                []paths.Link
}

// choose settles how the lists overlap. Nothing gets a mount beneath a root or a
// cache, where an earlier job could have put a link in the mount point's way.
// The workspace is the first root.
func choose(roots []string, host survey) (v view) {
	for _, p := range host.deny {
		if !paths.Within(p.path, roots[0]) && !slices.Contains(roots, p.path) {
			v.deny = append(v.deny, p.path)
		}
	}
	usable := func(p place) bool {
		if !p.exists || reserved(p.path) || beneathAny(p.path, v.deny) || holdsAny(p.path, scratchDirs) {
			return false
		}
		v.links = append(v.links, p.links...)
		return !beneathAny(p.path, roots)
	}
	for _, p := range host.readOnly {
		if usable(p) {
			v.readOnly = append(v.readOnly, p.path)
		}
	}
	for _, p := range host.caches {
		switch {
		case !usable(p):
		case p.isDir && !holdsAny(p.path, roots):
			v.caches = append(v.caches, p.path)
		default:
			v.readOnly = append(v.readOnly, p.path)
		}
	}
	v.caches = outermost(v.caches)
	v.readOnly = slices.DeleteFunc(outermost(v.readOnly), func(path string) bool { return beneathAny(path, v.caches) })
	shown := slices.Concat(v.readOnly, v.caches, roots[1:])
	for _, p := range host.denyPrograms {
		if (beneathAny(p.path, shown) || holdsAny(p.path, shown)) && !paths.Within(p.path, roots[0]) && !holdsAny(p.path, roots) {
			v.denyPrograms = append(v.denyPrograms, p.path)
		}
	}
	v.deny = slices.DeleteFunc(outermost(v.deny), func(path string) bool { return !beneathAny(path, shown) })
	v.links = slices.DeleteFunc(v.links, func(l paths.Link) bool { return reserved(l.Path) || slices.Contains(scratchDirs, l.Path) })
	return v
}

// outermost sorts the paths and leaves out any that lies in another.
func outermost(all []string) (kept []string) {
	for _, path := range slices.Sorted(slices.Values(all)) {
		if !beneathAny(path, kept) {
			kept = append(kept, path)
		}
	}
	return kept
}

// plan lays out a sandbox. It uses nothing newer than bwrap 0.8.
func plan(spec sandbox.Spec, roots []wire.Root, host survey, dirs hostDirs) layout {
	var rootPaths []string
	for _, root := range roots {
		rootPaths = append(rootPaths, root.Path)
	}
	v := choose(rootPaths, host)
	setup := wire.Setup{Roots: roots, NoLinks: spec.NoLinks, Nests: spec.Nests, Sealed: []string{"/", "/dev"}, DenyPrograms: v.denyPrograms, StandIn: spec.Refusal.Script()}
	steps := []mountStep{
		{"--proc", "/proc"}, {"--tmpfs", "/dev"}, {"--dir", "/dev/pts"}, {"--dir", "/etc"},
		{"--size", strconv.Itoa(sharedMemoryBytes), "--tmpfs", "/dev/shm"},
		{"--bind", dirs.tmp, "/tmp"}, {"--bind", dirs.varTmp, "/var/tmp"},
		{"--bind", spec.HostHome(), spec.Home("linux")},
		{"--tmpfs", wire.Store}, {"--bind", dirs.layers, wire.Layers},
	}
	for _, device := range devices {
		// A device can be written through a read-only mount, but root cannot change the host's node.
		steps, setup.Sealed = append(steps, mountStep{"--dev-bind", device, device}), append(setup.Sealed, device)
	}
	for _, path := range slices.Concat(v.readOnly, v.caches) {
		source := path
		if beneathAny(path, v.denyPrograms) {
			// Nothing can be mounted over a file that the host has since removed.
			source = "/dev/null"
		}
		steps = append(steps, mountStep{"--ro-bind", source, path})
	}
	for _, path := range v.caches {
		setup.Overlays = append(setup.Overlays, wire.Overlay{Path: path, Layer: wire.Layers + "/" + layerName(path)})
	}
	for _, root := range roots {
		bind := "--ro-bind"
		if root.Writable {
			bind = "--bind"
		}
		steps = append(steps, mountStep{bind, root.Path, root.Path})
	}

	made := slices.Concat(v.readOnly, v.caches, rootPaths)
	for _, l := range slices.Concat(systemLinks, v.links) {
		if !beneathAny(l.Path, made) {
			steps, made = append(steps, mountStep{"--symlink", l.Target, l.Path}), append(made, l.Path)
		}
	}
	for _, file := range etcFiles(host.account, spec.Home("linux")) {
		if !beneathAny(file.Path, made) {
			setup.Files = append(setup.Files, file)
		}
	}
	empty := skeletons(made)
	for _, path := range v.deny {
		if holdsAny(path, rootPaths) {
			empty = append(empty, path)
		} else {
			setup.Deny = append(setup.Deny, path)
		}
	}
	for _, path := range empty {
		steps, setup.Sealed = append(steps, mountStep{"--tmpfs", path}), append(setup.Sealed, path)
	}
	slices.SortStableFunc(steps, func(a, b mountStep) int { return strings.Compare(a.path(), b.path()) })
	return layout{args: slices.Concat(isolation(), []string(slices.Concat(steps...))), setup: setup}
}

// skeletons lists the directories in a scratch directory that exist only to lead
// to a mount. As read-only mounts they can be neither written nor renamed.
func skeletons(made []string) (tops []string) {
	for _, path := range made {
		for _, scratch := range scratchDirs {
			rest, within := strings.CutPrefix(path, scratch+"/")
			name, _, deeper := strings.Cut(rest, "/")
			if top := scratch + "/" + name; within && deeper && !beneathAny(top, made) {
				tops = append(tops, top)
			}
		}
	}
	return outermost(tops)
}

func isolation() []string {
	args := []string{
		// --unshare-all alone would go on without a user namespace.
		"--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--as-pid-1",
		"--hostname", hostname, "--chdir", "/", "--clearenv", "--cap-drop", "ALL",
	}
	for _, capability := range []string{
		"CAP_SYS_ADMIN", "CAP_SYS_CHROOT", // To mount, in a cell's namespace too.
		"CAP_DAC_OVERRIDE", "CAP_FOWNER", // To mask what a job has locked away, and for overlayfs.
		"CAP_SYS_PTRACE", // To see what jobs hold open.
		"CAP_SETPCAP",    // To give them all up.
	} {
		args = append(args, "--cap-add", capability)
	}
	for _, variable := range helperEnv {
		args = append(args, "--setenv", variable[0], variable[1])
	}
	return args
}

func layerName(cache string) string {
	sum := sha256.Sum256([]byte(cache))
	return hex.EncodeToString(sum[:8])
}
