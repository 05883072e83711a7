package workspace

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Commit makes every change, durably, or none. If keyed is set or more than one
// file changes, it first gives journal a plan with which Recover can finish the
// work after a crash. It fails with a conflict if another program has changed
// one of the files since it was opened.
func (b *Batch) Commit(journal func(*pb.FilePlan) error, keyed bool) error {
	if b.committed || b.claim.scope == nil {
		return fault.New(fault.Internal, "the batch is already over")
	}
	b.committed = true
	c := commit{claim: b.claim, targets: slices.DeleteFunc(slices.Clone(b.distinct), func(t *Target) bool { return !t.changes() })}
	if len(c.targets) == 0 {
		return nil
	}
	if c.journaled = keyed || len(c.targets) > 1; c.journaled {
		c.journal = journal
	}
	err := c.run()
	if err != nil {
		c.abandon()
	}
	return err
}

type commit struct {
	*claim
	targets   []*Target
	journaled bool
	journal   func(*pb.FilePlan) error
	// swaps has one for each target that has been staged.
	swaps []swap
	// removed holds a copy of each file that is to be removed.
	removed *bin
}

func (c *commit) run() error {
	if err := c.prepare(); err != nil {
		return err
	}
	if err := c.land(); err != nil {
		return err
	}
	if c.removed != nil {
		c.outgrow(c.removed)
	}
	places, swaps := c.changing(), c.swaps
	c.swaps, c.removed = nil, nil
	if len(swaps) > 1 {
		// The old files are the way back, so they stay until every rename is durable.
		if err := c.settle(places...); err != nil {
			return err
		}
	}
	for _, s := range swaps {
		if s.from != nil {
			_ = unix.Unlinkat(s.dir, s.temp, 0)
		}
	}
	return c.settle(places...)
}

func (c *commit) changing() []*place {
	places := make([]*place, len(c.targets))
	for i, t := range c.targets {
		places[i] = t.place
	}
	return places
}

// prepare does all that can be done without changing a target.
func (c *commit) prepare() error {
	arrivals := c.arrivals()
	for _, t := range c.targets {
		if t.remove && t.place.link != "" {
			return fault.New(fault.InvalidArgument, "%s is a link to %s, so it is unclear which of them to remove", t.place.link, t.Path).
				WithHint("file_manage with action delete removes exactly the path that it is given")
		}
		if !t.Exists {
			if err := arrivals.addPlace(t.place, archive.File); err != nil {
				return err
			}
		}
	}
	if err := c.keep(false, c.changing()...); err != nil {
		return err
	}
	for _, t := range c.targets {
		if err := c.stage(t); err != nil {
			return err
		}
	}
	staged := map[string]string{}
	for _, s := range c.swaps {
		staged[s.rel] = join(s.dirRel, s.temp)
	}
	if err := arrivals.confirm(func(rel string) string { return staged[rel] }); err != nil || !c.journaled {
		return err
	}
	plan, err := c.plan()
	if err != nil {
		return err
	}
	return c.journal(plan)
}

func (c *commit) land() error {
	for _, t := range c.targets {
		if err := t.unchanged(); err != nil {
			return err
		}
	}
	if err := c.ctx.Err(); err != nil {
		return fault.From(err)
	}
	stuck, err := applyAll(c.swaps)
	if len(stuck) == 0 {
		return err
	}
	// The copies of removed files may be needed now.
	c.removed = nil
	names := make([]string, len(stuck))
	for i, s := range stuck {
		names[i] = s.rel
	}
	return fault.New(fault.OutcomeUnknown, "%v, and %s could not be put back", err, strings.Join(names, ", ")).
		WithHint("read those files before going on; what they held before is in the trash")
}

// abandon removes the temporary files. One that holds anything but this call's
// own work holds someone's data, and goes to the trash.
func (c *commit) abandon() {
	for _, s := range c.swaps {
		if s.tempIs(s.to) {
			_ = unix.Unlinkat(s.dir, s.temp, 0)
		} else {
			// If this fails the file stays beside its target, which loses nothing.
			_ = c.salvage(s.place, s.temp)
		}
	}
	if c.removed != nil {
		c.removed.discard()
	}
	c.parents.close()
}

func (c *commit) stage(t *Target) error {
	if err := c.ctx.Err(); err != nil {
		return fault.From(err)
	}
	s := swap{place: t.place, temp: c.tempName()}
	if t.Exists {
		if _, err := t.Open(); err != nil {
			return err
		}
		s.from = &t.current.status
	}
	var err error
	if t.remove {
		err = c.copyToTrash(t)
	} else if err = c.parents.build(t.place); err == nil {
		s.to, err = c.writeTemp(t, s.temp)
	}
	if err == nil {
		c.swaps = append(c.swaps, s)
	}
	return osFault(err, "write", t.Path)
}

func (c *commit) copyToTrash(t *Target) (err error) {
	if c.removed == nil {
		if c.removed, err = c.trash.newBin(c.requestID); err != nil {
			return err
		}
	}
	_, err = c.removed.copyIn(c.ctx, t.place.node())
	return err
}

func (c *commit) writeTemp(t *Target, temp string) (*status, error) {
	perm := fs.FileMode(0o666)
	if t.Exists {
		perm = t.current.Mode
	}
	if t.mode != nil {
		perm = *t.mode
	}
	initial := perm
	if t.Exists {
		// It has another group until inherit has run.
		initial = perm & t.current.Mode & 0o600
	}
	content := t.content
	if content == nil {
		content = t.current.whole()
	}
	return writeNew(t.place.dir, temp, initial, func(fd int) error {
		var out io.Writer = descriptor(fd)
		if c.journaled && t.sha256 == "" {
			h := sha256.New()
			out = io.MultiWriter(out, h)
			defer func() { t.sha256 = hex.EncodeToString(h.Sum(nil)) }()
		}
		if err := pour(out, cancellable{c.ctx, content}); err != nil || !t.Exists {
			return err
		}
		return inherit(fd, t.current, perm)
	}, sysFlushOrdered)
}

// writeNew makes a file, fills it and flushes it, or leaves nothing.
func writeNew(dir int, name string, perm fs.FileMode, fill, flush func(fd int) error) (*status, error) {
	fd, err := createAt(dir, name, perm)
	if err != nil {
		return nil, err
	}
	var st status
	if err = fill(fd); err == nil {
		err = flushWith(flush, fd)
	}
	if err == nil {
		st, err = statFD(fd)
	}
	if closeErr := unix.Close(fd); err == nil {
		err = closeErr
	}
	if err != nil {
		_ = unix.Unlinkat(dir, name, 0)
		return nil, err
	}
	return &st, nil
}

// inherit gives a new file the owner, group and extended attributes of the one
// that it replaces, as far as the system allows, and then its mode.
func inherit(fd int, old *File, perm fs.FileMode) error {
	st, err := statFD(fd)
	if err != nil {
		return err
	}
	if st.uid != old.status.uid || st.gid != old.status.gid {
		if unix.Fchown(fd, int(old.status.uid), int(old.status.gid)) != nil && unix.Fchown(fd, -1, int(old.status.gid)) != nil {
			// The group is now another one, which gets no more than everyone had.
			perm &= 0o707 | perm&0o007<<3
		}
	}
	sysDropInheritedACL(fd)
	copyAttributes(fd, int(old.fd))
	// FAT has no modes to set.
	if err := unix.Fchmod(fd, uint32(perm)); err != nil && st.perm() != perm && !isUnsupported(err) {
		return err
	}
	return nil
}

func copyAttributes(to, from int) {
	names := readSized(func(buf []byte) (int, error) { return unix.Flistxattr(from, buf) })
	for name := range strings.SplitSeq(string(names), "\x00") {
		// Capabilities belong to the old contents: a plain write drops them too.
		if name != "" && name != "security.capability" {
			_ = unix.Fsetxattr(to, name, readSized(func(buf []byte) (int, error) { return unix.Fgetxattr(from, name, buf) }), 0)
		}
	}
}

// readSized uses a call that, given no buffer, says how large one it needs.
func readSized(read func([]byte) (int, error)) []byte {
	size, err := read(nil)
	if err != nil || size == 0 {
		return nil
	}
	buf := make([]byte, size)
	if size, err = read(buf); err != nil {
		return nil
	}
	return buf[:size]
}

func (c *commit) plan() (*pb.FilePlan, error) {
	plan := &pb.FilePlan{}
	for _, made := range c.parents.made {
		plan.MadeDirs = append(plan.MadeDirs, []byte(made.rel))
	}
	for i, s := range c.swaps {
		t := c.targets[i]
		file := &pb.PlannedFile{Path: []byte(t.Path), Temp: s.temp}
		if s.from != nil {
			before, err := t.current.digest()
			if err != nil {
				return nil, err
			}
			file.Sha256Before, file.ModeBefore = before, uint32(s.from.perm())
		}
		if s.to != nil {
			file.Sha256After, file.ModeAfter = t.sha256, uint32(s.to.perm())
		}
		plan.Files = append(plan.Files, file)
	}
	return plan, nil
}
