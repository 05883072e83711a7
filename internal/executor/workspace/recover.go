package workspace

import (
	"context"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"paddock/internal/pb"
)

// Outcome is the state in which Recover leaves a plan's files.
type Outcome int

// The outcomes. The zero value promises nothing.
const (
	// Mixed means that another program has changed what either of the other two
	// would need. The files stay as found, and the spare versions go to the trash.
	Mixed Outcome = iota
	// Landed means that every change is made.
	Landed
	// Untouched means that none is.
	Untouched
)

func (o Outcome) String() string {
	return [...]string{Mixed: "mixed", Landed: "landed", Untouched: "untouched"}[o]
}

// Recover ends a request that a crash interrupted, and leaves none of its
// temporary files. It may itself be interrupted and run again.
//
// With no plan it only looks for those files, through the whole tree, and says
// Untouched. That is true of any request that would have journaled; of another,
// the caller does not learn the outcome here.
func (d *Dir) Recover(ctx context.Context, requestID string, plan *pb.FilePlan) (Outcome, error) {
	c, err := d.claim(ctx, requestID, want{".", followLast})
	if err != nil {
		return Mixed, err
	}
	defer c.close()
	if len(plan.GetFiles()) == 0 {
		return Untouched, c.sweep(c.places[0].node())
	}
	var files []*interrupted
	lost := false
	for _, planned := range plan.GetFiles() {
		if file := c.inspect(planned); file != nil {
			files = append(files, file)
		} else {
			lost = true
		}
	}
	outcome := Mixed
	if !lost {
		outcome = conclude(files)
	}
	if err := c.tidy(files, outcome); err != nil {
		return Mixed, err
	}
	if lost {
		// A directory has moved, perhaps with temporary files in it.
		return outcome, c.sweep(c.places[0].node())
	}
	if outcome == Untouched {
		c.removeEmpty(plan.GetMadeDirs())
	}
	return outcome, nil
}

// sweep removes a request's temporary files from a tree.
func (c *claim) sweep(top node) error {
	// A directory that cannot be read is one that the request could not have written in.
	_ = eachChild(top, func(n node) error {
		switch {
		case isTemp(n.name, c.requestID):
			_ = removeTree(n.dir, n.name)
		case n.status.isDir():
			return c.sweep(n)
		}
		return nil
	})
	return c.ctx.Err()
}

// version is a file's hash and mode. The zero value is no file.
type version struct {
	sha256 string
	mode   fs.FileMode
	// status is nil for no file.
	status *status
}

// unreadable is the hash of anything that is not a readable regular file.
const unreadable = "?"

// interrupted is one planned file, as it is found.
type interrupted struct {
	*place
	planned   *pb.PlannedFile
	now, temp version
}

// inspect returns nil if the plan's path no longer leads, link-free, to a writable place.
func (c *claim) inspect(planned *pb.PlannedFile) *interrupted {
	rel := string(planned.GetPath())
	p, err := c.resolve("./"+rel, keepLast)
	if err != nil {
		return nil
	}
	c.places = append(c.places, p)
	if p.rel != rel || p.writable() != nil || !isTemp(planned.GetTemp(), c.requestID) {
		return nil
	}
	file := &interrupted{place: p, planned: planned}
	if len(p.missing) > 0 {
		return file
	}
	file.undoHalfExchange()
	file.now, file.temp = c.versionOf(p, p.name), c.versionOf(p, planned.GetTemp())
	return file
}

// undoHalfExchange brings a name that exchangeBySpare left halfway to one side
// of the exchange. What the files hold is checked afterwards, as for any other.
func (f *interrupted) undoHalfExchange() {
	temp := f.planned.GetTemp()
	spare, err := statAt(f.dir, temp+spareSuffix)
	switch {
	case err != nil:
	case !f.exists:
		_ = renameNoReplace(f.dir, temp+spareSuffix, f.dir, f.name)
	case f.status.id == spare.id:
		_ = unix.Unlinkat(f.dir, temp+spareSuffix, 0)
	default:
		_ = renameNoReplace(f.dir, temp+spareSuffix, f.dir, temp)
	}
}

func (c *claim) versionOf(p *place, name string) version {
	st, err := statAt(p.dir, name)
	if isAbsent(err) {
		return version{}
	}
	if err != nil || !st.isFile() {
		return version{sha256: unreadable}
	}
	file, err := openFile(c.view, p.dir, name, p.rel)
	if err != nil {
		return version{sha256: unreadable}
	}
	defer func() { _ = file.Close() }()
	sum, err := file.digest()
	if err != nil {
		return version{sha256: unreadable}
	}
	return version{sum, file.Mode, &file.status}
}

// side is one end of a plan.
type side bool

const (
	before side = false
	after  side = true
)

func (f *interrupted) is(v version, s side) bool {
	sum, mode := f.planned.GetSha256Before(), f.planned.GetModeBefore()
	if s == after {
		sum, mode = f.planned.GetSha256After(), f.planned.GetModeAfter()
	}
	onlyMode := f.planned.GetSha256Before() == f.planned.GetSha256After()
	return v.sha256 == sum && (!onlyMode || v.mode == fs.FileMode(mode))
}

// route returns the swaps that bring all files to one side, if each is on the
// other side and has what it needs beside it. Jobs can reach the temporary
// files, so those count only by their hashes.
func route(files []*interrupted, to side) (swaps []swap, ok bool) {
	for _, f := range files {
		if f.is(f.now, to) {
			continue
		}
		if !f.is(f.now, !to) || !f.is(f.temp, to) {
			return nil, false
		}
		swaps = append(swaps, swap{f.place, f.planned.GetTemp(), f.now.status, f.temp.status})
	}
	return swaps, true
}

func conclude(files []*interrupted) Outcome {
	back, canGoBack := route(files, before)
	forward, canGoOn := route(files, after)
	// A batch that had not begun to land stays that way: it may have been about to fail its last check.
	if canGoOn && (len(forward) == 0 || !canGoBack || len(back) > 0) {
		if stuck, err := applyAll(forward); err == nil {
			return Landed
		} else if len(stuck) > 0 {
			return Mixed
		}
	}
	if canGoBack {
		if _, err := applyAll(back); err == nil {
			return Untouched
		}
	}
	return Mixed
}

// tidy removes the temporary files, once the state that makes them needless is durable.
func (c *claim) tidy(files []*interrupted, outcome Outcome) error {
	var places []*place
	for _, f := range files {
		places = append(places, f.place)
	}
	if err := c.settle(places...); err != nil {
		return err
	}
	for _, f := range files {
		if len(f.missing) > 0 {
			continue
		}
		temp := f.planned.GetTemp()
		if v := c.versionOf(f.place, temp); outcome == Landed && f.is(v, before) || outcome == Untouched && f.is(v, after) {
			_ = unix.Unlinkat(f.dir, temp, 0)
		}
		for _, name := range []string{temp, temp + spareSuffix} {
			if err := c.salvage(f.place, name); err != nil {
				return err
			}
		}
	}
	return c.settle(places...)
}

func (c *claim) removeEmpty(dirs [][]byte) {
	for _, rel := range slices.Backward(dirs) {
		if p, err := c.resolve("./"+string(rel), keepLast); err == nil {
			if p.exists && p.rel == string(rel) {
				_ = unix.Unlinkat(p.dir, p.name, unix.AT_REMOVEDIR)
			}
			p.close()
		}
	}
}
