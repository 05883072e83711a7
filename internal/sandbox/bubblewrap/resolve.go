//go:build linux

package bubblewrap

import (
	"os"

	"paddock/internal/paths"
	"paddock/internal/sandbox"
)

// place is where a path leads on the host.
type place struct {
	// path has no link in it.
	path string
	// links were followed on the way. A job needs them too, to get there by the same name.
	links         []paths.Link
	exists, isDir bool
}

// survey is a Spec's paths as they are on the host.
type survey struct {
	readOnly, caches, deny, denyPrograms []place
	account                              account
}

func surveyHost(spec sandbox.Spec) survey {
	all := func(names []string) (places []place) {
		for _, name := range names {
			places = append(places, resolve(name, spec.Workspace))
		}
		return places
	}
	var system []string
	if !spec.Bare {
		system = systemPaths()
	}
	return survey{
		readOnly:     append(all(system), all(spec.ReadOnly)...),
		caches:       all(spec.Caches),
		deny:         all(spec.Deny),
		denyPrograms: all(spec.DenyPrograms),
		account:      currentAccount(),
	}
}

// resolve follows links as the kernel does, but stops on entering the workspace:
// a job could have made a link there lead anywhere.
func resolve(name, workspace string) place {
	route := paths.Trace(name, func(at string) bool { return paths.Within(at, workspace) })
	info, err := os.Lstat(route.End)
	exists := route.Exists && err == nil
	return place{path: route.End, links: route.Links, exists: exists, isDir: exists && info.IsDir()}
}
