package registry

import (
	"cmp"
	"path/filepath"
	"runtime"

	"paddock/internal/executor/guard"
	"paddock/internal/fault"
	"paddock/internal/paths"
)

// reserved is a place that no workspace may hold.
type reserved struct {
	path string
	what string
	// closed places may not hold a workspace either.
	closed bool
}

type bounds []reserved

func newBounds(state paths.State, homes []string) bounds {
	b := bounds{}
	for _, home := range homes {
		b = append(b, reserved{home, "the home directory", false})
	}
	b = append(b, reserved{string(state), "Paddock's state", true})
	for _, home := range homes {
		b = append(b, reserved{string(paths.DefaultState(runtime.GOOS, home)), "Paddock's state", true})
		for _, store := range paths.CredentialStores(home) {
			b = append(b, reserved{store, "a credential store", true})
		}
	}
	for _, dir := range []string{"/dev", "/etc", "/proc", "/sys", "/boot", "/bin", "/sbin", "/lib", "/usr/bin", "/usr/sbin", "/usr/lib"} {
		b = append(b, reserved{dir, "a system directory", true})
	}
	for _, dir := range []string{"/tmp", "/var/tmp", "/run", "/usr/local/bin", "/Applications", "/Library"} {
		b = append(b, reserved{dir, "a system directory", false})
	}
	return b
}

// conflict says how a link-free path meets a reserved place, or is empty. The
// places are resolved each time, since a dotfile manager may have linked one anywhere.
func (b bounds) conflict(path string) string {
	for _, place := range b {
		at := Resolve(place.path)
		switch {
		case path == at:
			return "is " + place.what
		case paths.Within(at, path):
			return "holds " + place.what + ", " + at
		case place.closed && paths.Within(path, at):
			return "is inside " + place.what + ", " + at
		}
	}
	return ""
}

func (b bounds) checkWorkspace(path string) error {
	if why := cmp.Or(b.conflict(path), guard.Unfit(path)); why != "" {
		return fault.New(fault.Denied, "%s cannot be a workspace: it %s", path, why).
			WithHint("choose a project's own directory, or use `adminctl workspace add --scratch`")
	}
	return nil
}

// Resolve is a path with its links resolved as far as it exists.
func Resolve(path string) string {
	if resolved, err := canonical(path); err == nil {
		return resolved
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	path = filepath.Clean(path)
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Resolve(parent), filepath.Base(path))
	}
	return path
}
