package paths

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Link is a symbolic link, with no link above it in its Path.
type Link struct{ Path, Target string }

// Route is the way that the kernel takes along a path.
type Route struct {
	// End has no link in it, as far as it exists.
	End   string
	Links []Link
	// Exists is false if an element is missing or the links loop.
	Exists bool
	// Stopped means that End is the place that the trace was told not to enter.
	Stopped bool
}

// Trace follows an absolute path. Unlike filepath.EvalSymlinks it tells which links
// it passed, and can keep out of a place where a job could have made one. stop may be nil.
func Trace(path string, stop func(place string) bool) Route {
	const maxLinks = 40
	route, rest := Route{End: "/", Exists: true}, strings.Split(path, "/")
	for len(rest) > 0 {
		next := filepath.Join(route.End, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		switch {
		case stop != nil && stop(next):
			return Route{End: next, Links: route.Links, Exists: err == nil || errors.Is(err, syscall.EINVAL), Stopped: true}
		case errors.Is(err, syscall.EINVAL):
			route.End = next
		case err != nil || len(route.Links) == maxLinks:
			return Route{End: filepath.Join(next, filepath.Join(rest...)), Links: route.Links}
		default:
			route.Links = append(route.Links, Link{next, target})
			if rest = append(strings.Split(target, "/"), rest...); filepath.IsAbs(target) {
				route.End = "/"
			}
		}
	}
	return route
}
