//go:build linux

package bubblewrap

import (
	"os"
	"path/filepath"
	"strings"

	"paddock/internal/paths"
	"paddock/internal/sandbox"
)

type link struct{ path, target string }

// place is where a path leads on the host.
type place struct {
	// path has no link in it.
	path string
	// links were followed on the way. A job needs them too, to get there by the same name.
	links         []link
	exists, isDir bool
}

// survey is a Spec's paths as they are on the host.
type survey struct {
	readOnly, caches, deny []place
	account                account
}

func surveyHost(spec sandbox.Spec) survey {
	all := func(names []string) (places []place) {
		for _, name := range names {
			places = append(places, resolve(name, spec.Workspace))
		}
		return places
	}
	return survey{
		readOnly: append(all(systemPaths()), all(spec.ReadOnly)...),
		caches:   all(spec.Caches),
		deny:     all(spec.Deny),
		account:  currentAccount(),
	}
}

// resolve follows links as the kernel does, but stops on entering the workspace:
// a job could have made a link there lead anywhere.
func resolve(name, workspace string) place {
	const maxLinks = 40
	p := place{path: "/", exists: true, isDir: true}
	rest := strings.Split(name, "/")
	for len(rest) > 0 && !paths.Within(p.path, workspace) {
		next := filepath.Join(p.path, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil || len(p.links) > maxLinks {
			return place{path: filepath.Join(next, filepath.Join(rest...))}
		}
		target, err := os.Readlink(next)
		if err != nil {
			p.path, p.isDir = next, info.IsDir()
			continue
		}
		p.links = append(p.links, link{next, target})
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			p.path = "/"
		}
	}
	return p
}
