package seatbelt

import (
	_ "embed"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/paths"
)

//go:embed base.sb
var baseProfile string

// systemDirs leaves out /System itself, which holds the whole data volume.
var systemDirs = []string{
	"/bin", "/sbin", "/usr", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Library/Apple",
	"/private/etc", "/private/var/db/dyld", "/private/var/db/timezone", "/private/var/db/xcode_select_link", "/private/var/select",
}

// bareDirs are what dyld and Go's runtime need of those.
var bareDirs = []string{"/usr/lib", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/private/var/db/dyld"}

// A rule for a named operation beats one for a wildcard, in either order. So each
// group names every operation of its kind that any rule allows by name.
const (
	lookOps  = "file-read-metadata file-test-existence"
	readOps  = "file-read* " + lookOps + " file-clone process-exec*"
	writeOps = "file-write* file-write-data file-link"
)

// dataVolume is where the directories that macOS firmlinks into / really are.
const dataVolume = "/System/Volumes/Data"

// policy is what one command may do. Its paths are clean and free of links above
// their last element, since the kernel matches only such paths.
type policy struct {
	// shown is readable, except for denied, which holds the denied programs too.
	shown, denied []string
	// workspace lists the spellings of one directory. private is HOME and TMPDIR.
	workspace, private, alsoWritable []string
	writable, bare                   bool
	// own files are readable wherever they are: the launcher and the command's marker.
	own []string
	// terminal is the command's own, if it has one. It was made outside, and so lacks the extension of one made inside.
	terminal []string
	// links lie on the way to any of those.
	links []string
	masks masks
	// ports of the loopback may be listened on and reached. proxy, unless it is zero, may be reached.
	ports                []int
	proxy                int
	openLoopback, online bool
	// tag marks, in the system's log, the refusals of other ports. It is letters, digits and hyphens.
	tag string
}

func (pol policy) writableRoots() []string {
	if pol.writable {
		return slices.Concat(pol.workspace, pol.alsoWritable)
	}
	return pol.alsoWritable
}

// masks are the exceptions within the workspace and its git directory.
type masks struct{ hidden, readOnly []string }

// profile is SBPL text and its parameters. No path of a policy is ever in the text.
type profile struct {
	text   strings.Builder
	params []string
	index  map[string]int
}

// arguments are sandbox-exec's, up to the command.
func (p *profile) arguments() []string {
	args := []string{"-p", p.text.String()}
	for i, path := range p.params {
		args = append(args, fmt.Sprintf("-DP%d=%s", i, path))
	}
	return append(args, "--")
}

// compile is pure. Among rules for one operation the last match wins, so each step overrides those above it.
func compile(pol policy) *profile {
	p := &profile{index: map[string]int{}}
	p.text.WriteString(baseProfile)
	const tree, exact = "(subpath %s)", "(literal %s)"

	system := systemDirs
	if pol.bare {
		system = bareDirs
	}
	shown := slices.DeleteFunc(slices.Concat(system, pol.shown), func(path string) bool { return beneathAny(path, pol.denied) })
	p.rule("allow", readOps, tree, shown)
	p.rule("deny", readOps, tree, pol.denied)

	roots := slices.Concat(pol.workspace, pol.private, pol.alsoWritable)
	p.rule("allow", readOps, tree, roots)
	p.rule("allow", readOps, exact, pol.own)
	p.rule("allow", writeOps, tree, slices.Concat(pol.private, pol.writableRoots()))
	p.rule("allow", "file-read* file-write-data file-ioctl "+lookOps, exact, pol.terminal)
	p.network(pol)
	p.rule("allow", "network-bind network-inbound", "(local unix-socket (subpath %s))", pol.private)
	p.rule("allow", "network-outbound", "(remote unix-socket (subpath %s))", pol.private)

	hidden := slices.Clone(pol.masks.hidden)
	for _, path := range pol.denied {
		if beneathAny(path, pol.alsoWritable) && !beneathAny(path, pol.workspace) && !holdsAny(path, roots) {
			hidden = append(hidden, path)
		}
	}
	guarded := slices.Concat(hidden, pol.masks.readOnly)
	p.rule("deny", readOps, tree, hidden)
	p.rule("deny", writeOps, tree, guarded)
	// Resolving a path looks at each step of it. Looking lists no directory and reads no file.
	inHidden := func(path string) bool { return beneathAny(filepath.Dir(path), hidden) }
	steps := slices.Concat(pol.links, ancestors(slices.Concat(shown, roots, pol.own, pol.links)), pol.masks.hidden)
	p.rule("allow", lookOps, exact, slices.DeleteFunc(steps, inHidden))

	// Rules follow names, so a guarded path would escape its own if a directory above it were renamed or cloned.
	pinned := slices.DeleteFunc(ancestors(guarded), func(dir string) bool { return !beneathAny(dir, roots) })
	p.rule("deny", "file-write-unlink", exact, slices.Concat(pinned, roots))
	p.text.WriteString("(deny file-clone (vnode-type DIRECTORY))\n")
	return p
}

// network writes the rules for TCP.
func (p *profile) network(pol policy) {
	// A `local` filter on network-outbound would allow every destination.
	const listening, reaching = `network-bind network-inbound (local tcp "localhost:%s")`, `network-outbound (remote tcp "localhost:%s")`
	write := func(action, port, modifier string, rules ...string) {
		for _, rule := range rules {
			fmt.Fprintf(&p.text, "(%s %s%s)\n", action, fmt.Sprintf(rule, port), modifier)
		}
	}
	if pol.openLoopback {
		write("allow", "*", "", listening, reaching)
	} else {
		write("deny", "*", ` (with message "`+pol.tag+`")`, listening, reaching)
	}
	for _, port := range pol.ports {
		write("allow", strconv.Itoa(port), "", listening, reaching)
	}
	if pol.proxy != 0 {
		write("allow", strconv.Itoa(pol.proxy), "", reaching)
	}
	if pol.online {
		// Go and Apple's own libraries check certificates through it.
		p.text.WriteString("(allow mach-lookup (global-name \"com.apple.trustd.agent\"))\n")
	}
}

// rule writes nothing for no paths, since a rule without a filter matches everything.
func (p *profile) rule(action, operations, filter string, list []string) {
	// The compiler refuses a single rule of more than 64 KiB.
	const perRule = 32
	for chunk := range slices.Chunk(firmlinked(list), perRule) {
		fmt.Fprintf(&p.text, "(%s %s", action, operations)
		for _, path := range chunk {
			if _, ok := p.index[path]; !ok {
				p.index[path] = len(p.params)
				p.params = append(p.params, path)
			}
			fmt.Fprintf(&p.text, " "+filter, fmt.Sprintf(`(param "P%d")`, p.index[path]))
		}
		p.text.WriteString(")\n")
	}
}

// firmlinked spells each path both through the data volume and without it.
func firmlinked(list []string) []string {
	set := map[string]bool{}
	for _, path := range list {
		set[path] = true
		if short := offDataVolume(path); !paths.Within(short, "/System") {
			set[short], set[filepath.Join(dataVolume, short)] = true, true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

func offDataVolume(path string) string {
	if paths.Within(path, dataVolume) {
		return filepath.Join("/", path[len(dataVolume):])
	}
	return path
}

func ancestors(list []string) []string {
	set := map[string]bool{}
	for _, path := range list {
		for dir := filepath.Dir(path); !set[dir]; dir = filepath.Dir(dir) {
			set[dir] = true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

func holdsAny(dir string, list []string) bool {
	return slices.ContainsFunc(list, func(path string) bool { return beneathAny(path, []string{dir}) })
}

func beneathAny(path string, dirs []string) bool {
	path = offDataVolume(path)
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(path, offDataVolume(dir)) })
}
