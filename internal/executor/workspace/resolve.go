package workspace

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/guard"
	"paddock/internal/fault"
	"paddock/internal/paths"
)

// The limits of a path. Each level of depth holds a descriptor during a walk.
const (
	maxPath  = 4096
	maxDepth = 128
	maxLinks = 40
	// maxName is 255 characters of three bytes, which macOS takes. Linux stops at 255 bytes.
	maxName = 765
)

// place is where a path leads, whether or not anything is there.
type place struct {
	// dir is the deepest directory on the way that exists, and dirRel its path.
	dir    int
	dirRel string
	// missing are the directories that would have to be made between dir and name.
	missing []string
	// name is the last element. It and rel are "." for the root.
	name string
	// rel is the clean, link-free path.
	rel    string
	exists bool
	status status
	// wantsDir is set when the path was written with a trailing slash.
	wantsDir bool
	// link is the path of the first link that stood in the place of name, if one did.
	link string
	// verdict is the strictest of all the names by which the place was reached,
	// and judged is that name. It is never Hidden: such a path does not resolve.
	verdict guard.Verdict
	judged  string
}

func (p *place) close() { unix.Close(p.dir) }

// lastLink says what to do when a path ends in a link.
type lastLink bool

const (
	followLast lastLink = true
	keepLast   lastLink = false
)

// walk is a resolution under way.
type walk struct {
	*scope
	given string
	// levels are the open directories below the root.
	levels []level
	// rest are the names still to be walked.
	rest  []string
	links int
	found place
}

type level struct {
	fd  int
	rel string
}

// resolve finds the place that a path names. The caller closes it.
func (s *scope) resolve(given string, last lastLink) (*place, error) {
	if err := checkPath(given); err != nil {
		return nil, err
	}
	w := walk{scope: s, given: given}
	defer w.ascend(0)
	w.found.wantsDir = strings.HasSuffix(given, "/") || strings.HasSuffix(given, "/.")
	if err := w.prepend(given); err != nil {
		return nil, err
	}
	for w.found.name == "" {
		if err := w.step(last); err != nil {
			return nil, err
		}
	}
	p := w.found
	parent := w.top()
	p.dir, p.dirRel = parent.fd, parent.rel
	if len(w.levels) > 0 {
		w.levels = w.levels[:len(w.levels)-1]
		return &p, nil
	}
	var err error
	if p.dir, err = dup(s.fd); err != nil {
		return nil, osFault(err, "open", p.rel)
	}
	return &p, nil
}

func checkPath(given string) error {
	switch {
	case strings.ContainsRune(given, 0):
		return fault.New(fault.InvalidArgument, "the path holds a NUL character").WithHint("no file name can hold one")
	case len(given) > maxPath:
		return fault.New(fault.InvalidArgument, "the path is longer than %d bytes", maxPath).WithHint("use a shorter one")
	case given == "~" || strings.HasPrefix(given, "~/"):
		// Taken as it is, this would make a directory named ~, which is dangerous to remove by hand.
		return fault.New(fault.Denied, "%s names the home directory, and ~ is not expanded", given).
			WithHint("give a path relative to the workspace; ./~ is an entry that is really named ~")
	}
	for name := range strings.SplitSeq(given, "/") {
		if len(name) > maxName {
			return fault.New(fault.InvalidArgument, "a name in the path is longer than 255 characters").WithHint("use a shorter one")
		}
	}
	return nil
}

func (w *walk) top() level {
	if len(w.levels) == 0 {
		return level{w.fd, "."}
	}
	return w.levels[len(w.levels)-1]
}

func (w *walk) ascend(depth int) {
	for _, l := range w.levels[depth:] {
		unix.Close(l.fd)
	}
	w.levels = w.levels[:depth]
}

// prepend puts a path, or a link's target, in front of the names still to be walked.
func (w *walk) prepend(text string) error {
	if path.IsAbs(text) {
		var inside bool
		if text, inside = w.belowRoot(text); !inside {
			return w.outside()
		}
		w.ascend(0)
	}
	w.rest = append(split(text), w.rest...)
	return nil
}

// step takes one name, and sets found.name once the walk is over.
func (w *walk) step(last lastLink) error {
	if len(w.rest) == 0 {
		return w.endOnDirectory()
	}
	dir, name := w.top(), w.rest[0]
	w.rest = w.rest[1:]
	if name == ".." {
		if len(w.levels) == 0 {
			return w.outside()
		}
		// The kernel's own ".." would lead elsewhere if a job had moved the directory.
		w.ascend(len(w.levels) - 1)
		return nil
	}
	rel := join(dir.rel, name)
	if len(w.levels) >= maxDepth || len(rel) > maxPath {
		return tooDeep()
	}
	verdict := w.view.Classify(rel)
	if verdict.Class == guard.Hidden && !verdict.IfKey {
		return refusal(rel, verdict)
	}
	final := len(w.rest) == 0
	if !final {
		fd, err := openDir(dir.fd, name)
		switch {
		case err == nil:
			w.levels = append(w.levels, level{fd, rel})
			return nil
		case isNotDir(err):
		case isAbsent(err):
			// A second look might find what a parallel call has just made.
			return w.endOnNothing(append([]string{name}, w.rest...))
		default:
			return osFault(err, "open", rel)
		}
	}
	st, err := statAt(dir.fd, name)
	switch {
	case isAbsent(err):
		return w.endOnNothing(append([]string{name}, w.rest...))
	case err != nil:
		return osFault(err, "look at", rel)
	case st.isLink() && (!final || last == followLast):
		return w.follow(name, rel, verdict)
	case !final && st.isDir():
		return changed(rel)
	case !final:
		return fault.New(fault.InvalidArgument, "%s is not a directory, so nothing can be inside it", rel)
	}
	w.found.name, w.found.rel, w.found.exists, w.found.status = name, rel, true, st
	if err := w.judge(rel, verdict); err != nil {
		return err
	}
	if _, scrubbed := w.view.Scrubbed(rel); scrubbed {
		return w.judge(rel, holdsCredentials)
	}
	return w.judge(rel, identify(w.view, st))
}

// holdsCredentials keeps a scrubbed file from being saved as it was shown, or
// moved to a name under which it would be shown whole.
var holdsCredentials = guard.Verdict{
	Class: guard.Protected, Reason: "it holds git credentials", Hint: "no setting lifts this; ask the operator to change it",
}

func (w *walk) follow(name, rel string, verdict guard.Verdict) error {
	if w.links++; w.links > maxLinks {
		return fault.New(fault.InvalidArgument, "%s leads through more than %d links", w.given, maxLinks).
			WithHint("the links probably form a loop")
	}
	if len(w.rest) == 0 && w.found.link == "" {
		w.found.link = rel
	}
	// The host finds a file by the name through the link too, so that name counts.
	alias := rel
	if end := slices.Index(w.rest, ".."); end != 0 && len(w.rest) > 0 {
		if end < 0 {
			end = len(w.rest)
		}
		alias += "/" + strings.Join(w.rest[:end], "/")
		verdict = w.classifyAbsent(alias)
	}
	if err := w.judge(alias, verdict); err != nil {
		return err
	}
	target, err := readlinkAt(w.top().fd, name)
	if errors.Is(err, unix.EINVAL) {
		return changed(rel)
	}
	if err != nil {
		return osFault(err, "read the link", rel)
	}
	return w.prepend(target)
}

func (w *walk) endOnDirectory() error {
	dir := w.top()
	st, err := statFD(dir.fd)
	if err != nil {
		return osFault(err, "look at", dir.rel)
	}
	w.ascend(max(len(w.levels)-1, 0))
	w.found.name, w.found.rel, w.found.exists, w.found.status = path.Base(dir.rel), dir.rel, true, st
	return w.judge(dir.rel, w.view.Classify(dir.rel))
}

func (w *walk) endOnNothing(names []string) error {
	dir := w.top()
	if slices.Contains(names, "..") {
		if !staysInside(len(w.levels), names) {
			return w.outside()
		}
		return fault.New(fault.NotFound, "%s does not exist", join(dir.rel, names[0])).WithHint("give the path without ..")
	}
	rel := join(dir.rel, strings.Join(names, "/"))
	if len(w.levels)+len(names) > maxDepth || len(rel) > maxPath {
		return tooDeep()
	}
	end := len(names) - 1
	w.found.missing, w.found.name, w.found.rel = names[:end], names[end], rel
	return w.judge(rel, w.classifyAbsent(rel))
}

// classifyAbsent is for a name under which nothing will be read. Whether what is written there is a key, arrivals decide.
func (w *walk) classifyAbsent(rel string) guard.Verdict {
	if verdict := w.view.Classify(rel); !verdict.IfKey {
		return verdict
	}
	return guard.Verdict{}
}

func staysInside(depth int, names []string) bool {
	for _, name := range names {
		if name != ".." {
			depth++
		} else if depth--; depth < 0 {
			return false
		}
	}
	return true
}

func (w *walk) judge(rel string, verdict guard.Verdict) error {
	if verdict.Class == guard.Hidden {
		return refusal(rel, verdict)
	}
	if w.found.verdict.Class == guard.Ordinary {
		w.found.verdict, w.found.judged = verdict, rel
	}
	return nil
}

// identify judges a file by the other names that it has.
func identify(view *guard.View, st status) guard.Verdict {
	if st.links < 2 || st.isDir() {
		return guard.Verdict{}
	}
	return view.Identify(st.id)
}

func (w *walk) outside() error {
	how := "is outside the workspace"
	if w.links > 0 {
		how = "leads outside the workspace through a link"
	}
	return fault.New(fault.Denied, "%s %s", w.given, how).
		WithHint("file tools reach only %s; the operator can make another directory a workspace with %s and name it in the client's --workspace",
			w.root, fault.Command("adminctl", "workspace", "add", "DIR"))
}

func tooDeep() error {
	return fault.New(fault.InvalidArgument, "the path is more than %d levels deep or %d bytes long", maxDepth, maxPath).
		WithHint("use a shallower one")
}

// notAliases are places where a look would tell which processes or descriptors
// exist, or would make the system contact a host that the path names.
var notAliases = []string{"/proc", "/dev", "/sys", "/net", "/network", "/afs"}

// belowRoot returns what follows the root in an absolute path. The root may be
// spelled through a link, but not with "..": /elsewhere/../root would work only
// if /elsewhere existed, and so would tell.
func (d *Dir) belowRoot(abs string) (string, bool) {
	if paths.Within(abs, d.root) {
		return abs[len(d.root):], true
	}
	names, prefix := split(abs), ""
	for i, name := range names {
		prefix += "/" + name
		if name == ".." || slices.Contains(notAliases, strings.ToLower(prefix)) && !paths.Within(d.root, prefix) {
			break
		}
		info, err := os.Stat(prefix)
		if err != nil {
			break
		}
		if root, err := d.pin.Stat(); err == nil && os.SameFile(info, root) {
			return strings.Join(names[i+1:], "/"), true
		}
	}
	return "", false
}

// split returns a path's names, without the empty ones and ".".
func split(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "/"), func(name string) bool { return name == "" || name == "." })
}

// join is path.Join for a clean directory and clean names.
func join(dir, name string) string {
	switch {
	case dir == ".":
		return name
	case name == ".":
		return dir
	}
	return dir + "/" + name
}
