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
	return beneathAny(path, own) && !strings.HasPrefix(path, "/dev/shm/") ||
		slices.ContainsFunc(own, func(dir string) bool { return paths.Within(dir, path) })
}

func beneathAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(path, dir) })
}

// view is what a sandbox shows of the host, beside its workspace.
type view struct {
	readOnly, caches, deny []string
	links                  []paths.Link
}

// choose settles how the lists overlap. Nothing gets a mount beneath the workspace
// or a cache, where an earlier job could have put a link in the mount point's way.
func choose(workspace string, host survey) (v view) {
	for _, p := range host.deny {
		if !paths.Within(p.path, workspace) {
			v.deny = append(v.deny, p.path)
		}
	}
	usable := func(p place) bool {
		if !p.exists || reserved(p.path) || beneathAny(p.path, v.deny) ||
			slices.ContainsFunc(scratchDirs, func(dir string) bool { return paths.Within(dir, p.path) }) {
			return false
		}
		v.links = append(v.links, p.links...)
		return !paths.Within(p.path, workspace)
	}
	for _, p := range host.readOnly {
		if usable(p) {
			v.readOnly = append(v.readOnly, p.path)
		}
	}
	for _, p := range host.caches {
		switch {
		case !usable(p):
		case p.isDir && !paths.Within(workspace, p.path):
			v.caches = append(v.caches, p.path)
		default:
			v.readOnly = append(v.readOnly, p.path)
		}
	}
	v.caches = outermost(v.caches)
	v.readOnly = slices.DeleteFunc(outermost(v.readOnly), func(path string) bool { return beneathAny(path, v.caches) })
	shown := slices.Concat(v.readOnly, v.caches)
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
func plan(spec sandbox.Spec, host survey, dirs hostDirs) layout {
	v := choose(spec.Workspace, host)
	setup := wire.Setup{Workspace: spec.Workspace, Writable: spec.Writable, Sealed: []string{"/", "/dev"}}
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
		steps = append(steps, mountStep{"--ro-bind", path, path})
	}
	for _, path := range v.caches {
		setup.Overlays = append(setup.Overlays, wire.Overlay{Path: path, Layer: wire.Layers + "/" + layerName(path)})
	}
	bind := "--ro-bind"
	if spec.Writable {
		bind = "--bind"
	}
	steps = append(steps, mountStep{bind, spec.Workspace, spec.Workspace})

	shown := slices.Concat(v.readOnly, v.caches, []string{spec.Workspace})
	made := slices.Clone(shown)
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
		if paths.Within(spec.Workspace, path) {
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
