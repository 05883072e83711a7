package site

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/paths"
)

// exposure is the state of the exposed paths at one moment. A job of another
// workspace may be able to swap one for a link to anything of the operator's.
type exposure struct {
	// paths exist, and hold no link.
	paths []string
	// stamps are of each element that such a job could move.
	stamps []stamp
}

// A stamp changes when a file is renamed, even if it is then put back.
type stamp struct {
	inode   uint64
	changed unix.Timespec
}

func (e exposure) equal(other exposure) bool {
	return slices.Equal(e.paths, other.paths) && slices.Equal(e.stamps, other.stamps)
}

func (s *Site) surveyExposed() (e exposure, err error) {
	others := s.otherWorkspaces()
	movable := func(path string) bool {
		return slices.ContainsFunc(others, func(other string) bool { return path != other && paths.Within(path, other) })
	}
	for _, path := range s.ws.GetSettings().GetExpose() {
		for element := path; movable(element); element = filepath.Dir(element) {
			var stat unix.Stat_t
			if unix.Lstat(element, &stat) == nil {
				e.stamps = append(e.stamps, stamp{stat.Ino, stat.Ctim})
			}
		}
		switch route := paths.Trace(path, nil); {
		case len(route.Links) > 0:
			return exposure{}, fault.New(fault.Denied, "the exposed path %q now leads through a link, so jobs are not started", path).
				WithHint("put the real one back, or the operator can run %s", fault.Command("adminctl", "workspace", "set", s.ws.GetPath(), "--unexpose", path))
		case route.Exists:
			e.paths = append(e.paths, path)
		}
	}
	return e, nil
}

// checkExposed fails if a sandbox that started after before may show something else than it names.
func (s *Site) checkExposed(before exposure) error {
	after, err := s.surveyExposed()
	if err == nil && !before.equal(after) {
		return fault.New(fault.Unavailable, "an exposed path changed while the sandbox was starting").WithHint("try again")
	}
	return err
}
