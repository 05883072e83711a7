package workspace

import (
	"context"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

// The limits of one copy, pack or unpack.
const (
	maxTreeBytes   = 4 << 30
	maxTreeEntries = 200_000
	// maxLeftOut is how many left-out entries a Result names.
	maxLeftOut = 10
)

// Copy copies a file, a link itself, or a tree without what is guarded in it or
// would be at the destination. The copy appears whole or not at all.
func (d *Dir) Copy(ctx context.Context, requestID, from, to string) (Result, error) {
	c, err := d.claim(ctx, requestID, want{from, keepLast}, want{to, keepLast})
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	source, dest := c.places[0], c.places[1]
	out, err := c.export(source)
	if err != nil {
		return Result{}, err
	}
	if err := c.vacant(source, dest); err != nil {
		return Result{}, err
	}
	arrivals := c.arrivals()
	kind, _ := source.status.kind()
	if err := arrivals.addPlace(dest, kind); err != nil {
		return Result{}, err
	}
	out.admit = func(n node, kind archive.Kind) error { return arrivals.add(join(dest.rel, n.sub), kind) }
	if err := c.keep(true, dest); err != nil {
		return Result{}, err
	}
	if err := c.parents.build(dest); err != nil {
		return Result{}, err
	}
	tree := builder{parent: dest.dir, top: c.tempName(), rel: dest.rel, exact: true}
	defer tree.close()
	err = out.run(func(entry archive.Entry, content io.Reader) error {
		if err := tree.add(entry, content); err != nil {
			return err
		}
		if err := arrivals.confirmStaged(dest.dirRel, &tree, entry); err == nil || entry.Name == "." {
			return err
		}
		out.Entries--
		out.leaveOut(join(source.rel, entry.Name), copyGuarded)
		return tree.remove(entry.Name)
	})
	if err != nil {
		return Result{}, err
	}
	if err := tree.finish(); err != nil {
		return Result{}, err
	}
	out.To = dest.rel
	return out.Result, c.landNew(tree.top, dest)
}

// landNew gives what was staged beside a place its real name.
func (c *claim) landNew(temp string, dest *place) error {
	if err := c.inPlace(dest); err != nil {
		return err
	}
	if err := renameNoReplace(dest.dir, temp, dest.dir, dest.name); err != nil {
		return osFault(err, "make", dest.rel)
	}
	return c.settle(dest)
}

// Pack makes an archive, in the format that its name says, of a file or of a tree
// without what is hidden in it. Entries start with the source's own name, unless
// that is the root.
func (d *Dir) Pack(ctx context.Context, requestID, from, to string) (Result, error) {
	c, err := d.claim(ctx, requestID, want{from, followLast}, want{to, keepLast})
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	source, dest := c.places[0], c.places[1]
	out, err := c.export(source)
	if err != nil {
		return Result{}, err
	}
	format, err := archive.FormatOf(dest.name)
	if err != nil {
		return Result{}, err
	}
	if dest.exists {
		return Result{}, alreadyExists(dest.rel)
	}
	if err := c.arrivals().addPlace(dest, archive.File); err != nil {
		return Result{}, err
	}
	if err := c.keep(true, dest); err != nil {
		return Result{}, err
	}
	if err := c.parents.build(dest); err != nil {
		return Result{}, err
	}
	temp := c.tempName()
	defer func() { _ = unix.Unlinkat(dest.dir, temp, 0) }()
	_, err = writeNew(dest.dir, temp, 0o666, func(fd int) error {
		w, err := archive.NewWriter(format, descriptor(fd))
		if err != nil {
			return err
		}
		err = out.run(func(entry archive.Entry, content io.Reader) error {
			if entry.Name = join(source.name, entry.Name); entry.Name == "." {
				out.Entries--
				return nil
			}
			return w.Add(entry, content)
		})
		if err != nil {
			return err
		}
		return w.Close()
	}, sysFlushOrdered)
	if err != nil {
		return Result{}, osFault(err, "write", dest.rel)
	}
	out.To = dest.rel
	return out.Result, c.landNew(temp, dest)
}

// export reads a tree as far as the guard allows, and keeps count.
type export struct {
	Result
	claim *claim
	view  *guard.View
	top   node
	bytes int64
	// admit, if set, refuses the entries below the top that the destination cannot take.
	admit func(node, archive.Kind) error
}

func (c *claim) export(source *place) (*export, error) {
	if err := c.mayRead(source.rel, source.status); err != nil {
		return nil, err
	}
	if err := c.mustExist(source); err != nil {
		return nil, err
	}
	if _, ok := source.status.kind(); !ok {
		return nil, notRegular(source.rel, source.status)
	}
	if err := c.refresh(source); err != nil {
		return nil, err
	}
	view := c.view
	if source.status.isDir() {
		view = c.viewBeneath(source.rel)
	}
	return &export{Result: Result{Path: source.rel}, claim: c, view: view, top: source.node()}, nil
}

func (e *export) run(to sink) error {
	open := func(n node) (*File, error) {
		file, err := openFile(e.view, n.dir, n.name, n.rel)
		if err != nil {
			return nil, err
		}
		if e.bytes += file.Size; e.bytes > maxTreeBytes {
			_ = file.Close()
			return nil, e.tooLarge(fmt.Sprintf("%d GiB", maxTreeBytes>>30))
		}
		return file, nil
	}
	return walkTree(e.claim.ctx, e.top, func(n node) error {
		if isTemp(n.name, e.claim.requestID) {
			return fs.SkipDir
		}
		if cause, err := e.obstacle(n); err != nil {
			return err
		} else if cause != "" {
			e.leaveOut(n.rel, cause)
			return fs.SkipDir
		}
		if e.Entries++; e.Entries > maxTreeEntries {
			return e.tooLarge(fmt.Sprintf("%d entries", maxTreeEntries))
		}
		return n.emit(e.claim.ctx, open, to)
	})
}

const copyGuarded = "its copy would be protected or hidden"

func (e *export) leaveOut(rel, cause string) {
	if e.LeftOutCount++; e.LeftOutCount <= maxLeftOut {
		e.LeftOut = append(e.LeftOut, fmt.Sprintf("%s (%s)", rel, cause))
	}
}

// obstacle is why an entry must be left out, or "".
func (e *export) obstacle(n node) (string, error) {
	view := e.view
	kind, ok := n.status.kind()
	_, scrubbed := view.Scrubbed(n.rel)
	switch verdict := view.Classify(n.rel); {
	case verdict.Class == guard.Hidden && n.sub == ".":
		return "", refusal(n.rel, verdict)
	case n.sub == ".":
		return "", nil
	case verdict.Class == guard.Hidden, !scrubbed && identify(view, n.status).Class == guard.Hidden:
		return "hidden", nil
	case !ok:
		return "not a regular file", nil
	case e.admit == nil:
		return "", nil
	}
	err := e.admit(n, kind)
	if fault.Is(err, fault.Denied) {
		return copyGuarded, nil
	}
	return "", err
}

func (e *export) tooLarge(limit string) error {
	return fault.New(fault.TooLarge, "%s holds more than %s", describeDir(e.Path), limit).
		WithHint("take it in parts, or use job_run")
}
