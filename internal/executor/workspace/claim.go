package workspace

import (
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/fault"
)

// claim is a call that changes files: its places, resolved while it holds their locks.
type claim struct {
	*scope
	ctx       context.Context
	requestID string
	places    []*place
	ticket    *ticket
	parents   scaffold
	// deleting is set if the call only moves its places to the trash.
	deleting bool
	// recorder is set once the claim is taken, if its call is recorded.
	recorder *history.Recorder
}

// want is a path that a call is about to change, or to read from as a whole.
type want struct {
	path string
	last lastLink
}

// maxAttempts bounds how often a claim starts over because its paths lead somewhere new.
const maxAttempts = 16

// claim locks what the paths lead to. It resolves them again once it has the
// locks, since the calls that it waited for may have changed where that is.
func (d *Dir) claim(ctx context.Context, requestID string, wants ...want) (*claim, error) {
	return (&claim{ctx: ctx, requestID: requestID}).take(d, wants...)
}

func (c *claim) take(d *Dir, wants ...want) (*claim, error) {
	if !isName(c.requestID) {
		return nil, fault.New(fault.Internal, "the request id %q cannot be part of a file name", c.requestID)
	}
	for range maxAttempts {
		keys, err := c.resolveAll(d, wants)
		if err == nil && c.ticket != nil && !slices.ContainsFunc(keys, func(key string) bool { return !c.ticket.covers(key) }) {
			if c.whole.HasRules() {
				c.expectation = d.guard.Expect(tempPrefix(c.requestID))
			}
			c.recorder = history.RecorderOf(c.ctx)
			c.recorder.Hold()
			return c, nil
		}
		c.release(d)
		if err == nil {
			c.ticket, err = d.locks.acquire(c.ctx, keys)
		}
		if err != nil {
			return nil, err
		}
	}
	c.release(d)
	return nil, changed(wants[0].path)
}

func (c *claim) resolveAll(d *Dir, wants []want) (keys []string, err error) {
	if c.scope, err = d.scope(c.ctx); err != nil {
		return nil, err
	}
	c.adopt(c.whole)
	for _, w := range wants {
		p, err := c.resolve(w.path, w.last)
		if err != nil {
			return nil, err
		}
		c.places, c.named = append(c.places, p), append(c.named, p.rel)
		keys = append(keys, lockKey(p.lockPath()))
	}
	return keys, nil
}

// lockPath takes in the directories that would be made for a place, since a
// failure removes them again. Two calls that each add one part of a repository
// must see each other's, so those lock the directory that would become one.
func (p *place) lockPath() string {
	first := p.name
	if len(p.missing) > 0 {
		first = p.missing[0]
	}
	if !p.exists && isRepositoryPart(first) {
		return p.dirRel
	}
	return join(p.dirRel, first)
}

func (c *claim) release(d *Dir) {
	c.parents.close()
	c.recorder.Finish()
	for _, p := range c.places {
		p.close()
	}
	if c.scope != nil {
		c.scope.close()
	}
	if c.ticket != nil {
		d.locks.release(c.ticket)
	}
	c.places, c.scope, c.ticket, c.recorder = nil, nil, nil, nil
}

// close removes the directories that were made for nothing, and gives up the locks.
func (c *claim) close() {
	if c.scope != nil {
		c.release(c.Dir)
	}
}

// keep has history store what is at some places, and with deep beneath them. It comes before their directories are made.
func (c *claim) keep(deep bool, places ...*place) error {
	var roots []history.Root
	for _, p := range places {
		roots = append(append(roots, missingRoots(p)...), history.Root{Path: p.rel, Deep: deep})
	}
	return c.recorder.Keep(c.ctx, roots...)
}

func missingRoots(p *place) (roots []history.Root) {
	dir := p.dirRel
	for _, name := range p.missing {
		dir = join(dir, name)
		roots = append(roots, history.Root{Path: dir, Directory: true})
	}
	return roots
}

// refresh makes the guard's view strictly current, as acting on a whole directory needs.
func (c *claim) refresh(p *place) (err error) {
	if !p.exists || p.status.isFile() {
		return nil
	}
	view, err := c.guard.Sync(c.ctx)
	if err == nil {
		c.adopt(view)
	}
	return err
}

func (c *claim) adopt(view *guard.View) {
	if c.view, c.whole = view.Firm(), view; c.deleting {
		c.view = view.ForDeleting()
	}
}

// writable refuses a protected place.
func (p *place) writable() error {
	if p.verdict.Class != guard.Ordinary {
		return refusal(p.judged, p.verdict)
	}
	return nil
}

// inPlace fails if the place's directory has been moved since it was opened.
// The path is only compared here; nothing is done through it.
func (s *scope) inPlace(p *place) error {
	if p.dirRel == "." {
		return nil
	}
	held, err := statFD(p.dir)
	if err != nil {
		return osFault(err, "look at", p.dirRel)
	}
	named, err := statAt(s.fd, p.dirRel)
	// macOS takes only 1,024 bytes of path in one call.
	if errors.Is(err, unix.ENAMETOOLONG) || err == nil && named.id == held.id {
		return nil
	}
	return changed(p.dirRel)
}

// tempName is a new name by which Recover knows a file to be this request's.
func (c *claim) tempName() string {
	return tempPrefix(c.requestID) + strconv.FormatUint(c.temps.Add(1), 10)
}

func tempPrefix(requestID string) string { return ".paddock-" + requestID + "-" }

func isTemp(name, requestID string) bool {
	number, ok := strings.CutPrefix(name, tempPrefix(requestID))
	_, err := strconv.ParseUint(strings.TrimSuffix(number, spareSuffix), 10, 64)
	return ok && err == nil
}

// scaffold is the parent directories made for a call. Unless kept, they go again.
type scaffold struct {
	made []madeDir
	kept bool
}

type madeDir struct {
	parent int
	rel    string
}

// build makes what is missing above p, and leaves p.dir as its parent.
func (s *scaffold) build(p *place) error {
	for len(p.missing) > 0 {
		name := p.missing[0]
		rel := join(p.dirRel, name)
		err := unix.Mkdirat(p.dir, name, 0o777)
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return osFault(err, "make the directory", rel)
		}
		parent, ours := p.dir, err == nil
		fd, err := openDir(parent, name)
		if err != nil {
			return osFault(err, "open", rel)
		}
		if ours {
			s.made = append(s.made, madeDir{parent, rel})
		} else {
			unix.Close(parent)
		}
		p.dir, p.dirRel, p.missing = fd, rel, p.missing[1:]
	}
	return nil
}

// flush makes durable the directories that were made, and the entries of the places' own.
func (s *scaffold) flush(places ...*place) error {
	dirs := map[string]int{}
	for _, m := range s.made {
		dirs[path.Dir(m.rel)] = m.parent
	}
	for _, p := range places {
		dirs[p.dirRel] = p.dir
	}
	for rel, fd := range dirs {
		flush := sysFlushOrdered
		if delete(dirs, rel); len(dirs) == 0 {
			flush = sysFlush
		}
		if err := flushWith(flush, fd); err != nil {
			return err
		}
	}
	return nil
}

// flushWith passes over a file system that has nothing to flush.
func flushWith(flush func(fd int) error, fd int) error {
	if err := retry(func() error { return flush(fd) }); !isUnsupported(err) {
		return err
	}
	return nil
}

func (s *scaffold) close() {
	for _, m := range slices.Backward(s.made) {
		if !s.kept {
			// This fails, as it should, if another program has put something there.
			_ = unix.Unlinkat(m.parent, path.Base(m.rel), unix.AT_REMOVEDIR)
		}
		unix.Close(m.parent)
	}
	s.made = nil
}

// settle ends a call whose change has landed.
func (c *claim) settle(places ...*place) error {
	c.parents.kept = true
	if err := c.parents.flush(places...); err != nil {
		return unconfirmed(err)
	}
	return nil
}

func unconfirmed(err error) error {
	return fault.New(fault.OutcomeUnknown, "the change was made, but the disk did not confirm that it is stored: %v", err).
		WithHint("check the disk, and look at the files before going on")
}
