package workspace

import (
	"context"
	"io"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/executor/history"
	"paddock/internal/executor/nofollow"
	"paddock/internal/fault"
)

// An archive may expand to maxExpansion times its size, and a small one to minAllowance.
const (
	maxExpansion = 100
	minAllowance = 128 << 20
)

// Unpack puts an archive's entries into a directory, which may exist if none of
// them would overwrite anything. If one is refused, none is left.
func (d *Dir) Unpack(ctx context.Context, requestID, from, to string) (Result, error) {
	c, err := d.claim(ctx, requestID, want{from, followLast}, want{to, followLast})
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	source, dest := c.places[0], c.places[1]
	file, format, err := c.openArchive(source)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = file.Close() }()
	arrivals := c.arrivals()
	parent, err := c.stagingPlace(arrivals, dest)
	if err != nil {
		return Result{}, err
	}
	defer unix.Close(parent)
	tree := &builder{parent: parent, top: c.tempName(), rel: dest.rel}
	defer tree.close()
	stagedIn := dest.dirRel
	if dest.exists {
		stagedIn = dest.rel
	}
	result := Result{Path: source.rel, To: dest.rel}
	if result.Entries, err = c.extract(file, format, arrivals, tree, stagedIn); err != nil {
		return Result{}, err
	}
	if !dest.exists {
		return result, c.landNew(tree.top, dest)
	}
	if err := c.inPlace(dest); err != nil {
		return Result{}, err
	}
	return result, c.merge(tree)
}

func (c *claim) openArchive(p *place) (*File, archive.Format, error) {
	if err := c.mayRead(p.rel, p.status); err != nil {
		return nil, 0, err
	}
	if err := c.mustExist(p); err != nil {
		return nil, 0, err
	}
	if !p.status.isFile() {
		return nil, 0, notRegular(p.rel, p.status)
	}
	name := p.rel
	if p.link != "" {
		name = p.link
	}
	format, err := archive.FormatOf(name)
	if err != nil {
		return nil, 0, err
	}
	if p.status.size > maxTreeBytes {
		return nil, 0, fault.New(fault.TooLarge, "%s is larger than %d GiB", p.rel, maxTreeBytes>>30).WithHint("unpack it with job_run")
	}
	file, err := openFile(c.view, p.dir, p.name, p.rel)
	return file, format, err
}

// stagingPlace opens the directory in which to stage: dest if it exists, else its parent.
func (c *claim) stagingPlace(arrivals *arrivals, dest *place) (int, error) {
	if !dest.exists {
		if err := arrivals.addPlace(dest, archive.Dir); err != nil {
			return -1, err
		}
		if err := c.keep(true, dest); err != nil {
			return -1, err
		}
		if err := c.parents.build(dest); err != nil {
			return -1, err
		}
		fd, err := dup(dest.dir)
		return fd, osFault(err, "open", dest.dirRel)
	}
	if !dest.status.isDir() {
		return -1, alreadyExists(dest.rel).WithHint("`to` is the directory to unpack into")
	}
	if err := dest.writable(); err != nil {
		return -1, err
	}
	fd, err := openDir(dest.dir, dest.name)
	return fd, osFault(err, "open", dest.rel)
}

func (c *claim) extract(file *File, format archive.Format, arrivals *arrivals, tree *builder, stagedIn string) (entries int, err error) {
	if err := tree.add(archive.Entry{Name: ".", Kind: archive.Dir, Mode: 0o777}, nil); err != nil {
		return 0, err
	}
	limits := archive.Limits{Bytes: min(max(file.Size*maxExpansion, minAllowance), maxTreeBytes), Entries: maxTreeEntries}
	source := io.NewSectionReader(cancellableAt{c.ctx, file}, 0, file.Size)
	err = archive.Read(format, source, limits, func(entry archive.Entry, content io.Reader) error {
		rel := join(tree.rel, entry.Name)
		if err := arrivals.add(rel, entry.Kind); err != nil {
			return err
		}
		if err := arrivals.addParents(tree.rel, rel); err != nil {
			return err
		}
		// The directories that entries only imply count too.
		if entries++; tree.entries > maxTreeEntries {
			return fault.New(fault.TooLarge, "the archive makes more than %d entries", maxTreeEntries).WithHint("unpack it with job_run")
		}
		if err := tree.add(entry, cancellable{c.ctx, content}); err != nil {
			return err
		}
		return arrivals.confirmStaged(stagedIn, tree, entry)
	})
	if cause := c.ctx.Err(); cause != nil {
		return 0, fault.From(cause)
	}
	if err != nil {
		return 0, err
	}
	return entries, tree.finish()
}

// cancellableAt is cancellable for an io.ReaderAt.
type cancellableAt struct {
	ctx context.Context
	io.ReaderAt
}

func (c cancellableAt) ReadAt(p []byte, offset int64) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, fault.From(err)
	}
	return c.ReaderAt.ReadAt(p, offset)
}

// merge moves a staged tree's entries up into the directory that it was staged in.
func (c *claim) merge(tree *builder) error {
	m := merger{tree}
	var subs []string
	top := node{dir: tree.parent, name: tree.top, rel: tree.rel, sub: "."}
	if err := m.plan(top, tree.parent, &subs); err != nil {
		return err
	}
	roots := make([]history.Root, len(subs))
	for i, sub := range subs {
		roots[i] = history.Root{Path: join(tree.rel, sub), Deep: true}
	}
	if err := c.recorder.Keep(c.ctx, roots...); err != nil {
		return err
	}
	for i, sub := range subs {
		if err := m.move(sub, false); err != nil {
			for _, done := range slices.Backward(subs[:i]) {
				if m.move(done, true) != nil {
					return fault.New(fault.OutcomeUnknown, "%v, and part of the archive could not be taken out again", err).
						WithHint("file_list shows what %s holds", describeDir(tree.rel))
				}
			}
			return err
		}
	}
	tree.close()
	if err := m.flush(subs); err != nil {
		return unconfirmed(err)
	}
	return nil
}

type merger struct{ *builder }

// plan lists the topmost staged entries that dest lacks. Only directories may be in both.
func (m merger) plan(staged node, dest int, subs *[]string) error {
	return eachChild(staged, func(n node) error {
		there, err := statAt(dest, n.name)
		switch {
		case isAbsent(err):
			*subs = append(*subs, n.sub)
			return nil
		case err != nil:
			return osFault(err, "look at", n.rel)
		case !there.isDir() || !n.status.isDir():
			return alreadyExists(n.rel).WithHint("nothing was unpacked, since nothing is overwritten; unpack into a new directory")
		}
		fd, err := openDir(dest, n.name)
		if err != nil {
			return osFault(err, "open", n.rel)
		}
		defer unix.Close(fd)
		return m.plan(n, fd, subs)
	})
}

func (m merger) move(sub string, back bool) error {
	rel := join(m.rel, sub)
	from, err := nofollow.OpenDirFrom(m.parent, join(m.top, path.Dir(sub)))
	if err != nil {
		return osFault(err, "make", rel)
	}
	defer unix.Close(from)
	to, err := nofollow.OpenDirFrom(m.parent, path.Dir(sub))
	if err != nil {
		return osFault(err, "make", rel)
	}
	defer unix.Close(to)
	if back {
		return renameNoReplace(to, path.Base(sub), from, path.Base(sub))
	}
	return osFault(renameNoReplace(from, path.Base(sub), to, path.Base(sub)), "make", rel)
}

func (m merger) flush(subs []string) error {
	flushed := map[string]bool{".": true}
	for _, sub := range subs {
		dir := path.Dir(sub)
		if flushed[dir] {
			continue
		}
		flushed[dir] = true
		fd, err := nofollow.OpenDirFrom(m.parent, dir)
		if err != nil {
			return err
		}
		err = flushWith(sysFlushOrdered, fd)
		if unix.Close(fd); err != nil {
			return err
		}
	}
	return flushWith(sysFlush, m.parent)
}
