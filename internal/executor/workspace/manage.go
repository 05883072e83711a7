package workspace

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/nofollow"
	"paddock/internal/fault"
	"paddock/internal/paths"
)

// Result is what a change to the shape of the tree did. Its paths are link-free.
type Result struct {
	Path, To string
	// Entries counts what was copied, packed or unpacked.
	Entries int
	// LeftOut names the first few of the LeftOutCount entries that were not, each with its cause.
	LeftOut      []string
	LeftOutCount int
	// Trash is where a deleted path now is, from the top of the trash, unless history has all of it.
	Trash string
	// Existed is set when Mkdir had nothing to do.
	Existed bool
	// Mode is what Chmod set.
	Mode fs.FileMode
}

// Mkdir makes a directory and its parents. One that exists is no error.
func (d *Dir) Mkdir(ctx context.Context, requestID, dir string) (Result, error) {
	c, err := d.claim(ctx, requestID, want{dir, followLast})
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	p := c.places[0]
	if err := c.mayRead(p.rel, p.status); err != nil {
		return Result{}, err
	}
	if p.exists && p.status.isDir() {
		return Result{Path: p.rel, Existed: true}, nil
	}
	if p.exists {
		return Result{}, alreadyExists(p.rel)
	}
	if err := c.arrivals().addPlace(p, archive.Dir); err != nil {
		return Result{}, err
	}
	p.missing = append(p.missing, p.name)
	if err := c.recorder.Keep(ctx, missingRoots(p)...); err != nil {
		return Result{}, err
	}
	if err := c.parents.build(p); err != nil {
		return Result{}, err
	}
	return Result{Path: p.rel}, c.settle()
}

// Move renames a file, a directory or a link itself. It overwrites nothing.
func (d *Dir) Move(ctx context.Context, requestID, from, to string) (Result, error) {
	c, err := d.claim(ctx, requestID, want{from, keepLast}, want{to, keepLast})
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	source, dest := c.places[0], c.places[1]
	if err := c.removable(source, "moved"); err != nil {
		return Result{}, err
	}
	respelling, err := isRespelling(source, dest)
	if err != nil {
		return Result{}, err
	}
	if !respelling {
		if err := c.vacant(source, dest); err != nil {
			return Result{}, err
		}
	}
	arrivals := c.arrivals()
	if err := c.mayArrive(arrivals, source, dest); err != nil {
		return Result{}, err
	}
	if err := c.keep(true, source, dest); err != nil {
		return Result{}, err
	}
	if err := c.parents.build(dest); err != nil {
		return Result{}, err
	}
	rename := renameNoReplace
	if respelling {
		rename = unix.Renameat
	}
	if err := rename(source.dir, source.name, dest.dir, dest.name); errors.Is(err, fs.ErrExist) {
		return Result{}, alreadyExists(dest.rel)
	} else if err != nil {
		return Result{}, osFault(err, "move", source.rel)
	}
	if err := arrivals.confirm(func(rel string) string { return rel }); err != nil {
		if rename(dest.dir, dest.name, source.dir, source.name) == nil {
			return Result{}, err
		}
	}
	return Result{Path: source.rel, To: dest.rel}, c.settle(source, dest)
}

// isRespelling reports whether dest is only the source under another letter case
// or Unicode form, on a file system that ignores those.
func isRespelling(source, dest *place) (bool, error) {
	if !dest.exists || dest.status.id != source.status.id || fold(dest.rel) != fold(source.rel) {
		return false, nil
	}
	// Two hard links look the same so far, but each is listed.
	names, err := sortedNames(dest.dir)
	return !slices.Contains(names, dest.name), osFault(err, "list", dest.dirRel)
}

// removable refuses to take away a path that is guarded, or that a guarded one depends on.
func (c *claim) removable(p *place, done string) error {
	if err := c.mustExist(p); err != nil {
		return err
	}
	if p.rel == "." {
		return fault.New(fault.Denied, "the workspace's own directory cannot be %s", done).WithHint("name something inside it")
	}
	if err := p.writable(); err != nil {
		return err
	}
	if err := c.refresh(p); err != nil {
		return err
	}
	if guarded, ok := c.view.Pins(p.rel); ok {
		return c.pinned(p.rel, guarded, done)
	}
	return c.mayRemove(p)
}

func (c *claim) pinned(rel, guarded, done string) error {
	verdict := c.view.ClassifyLink(guarded)
	denial := fault.New(fault.Denied, "%s cannot be %s, since %v", rel, done, refusal(guarded, verdict))
	if verdict.Class == guard.Hidden && !verdict.Fenced() || verdict.Rule != nil {
		return denial.WithHint("act on its other entries one by one, or %s", verdict.Hint)
	}
	return denial.WithHint("act on its other entries one by one, or ask the operator to do it")
}

// vacant refuses a destination that is taken, or that lies inside the source.
func (c *claim) vacant(source, dest *place) error {
	intoDir := dest.exists && dest.status.isDir() && dest.rel != source.rel || dest.wantsDir && !source.status.isDir()
	const wholePath = "`to` is the whole new path; to put it inside, give %s"
	switch {
	case dest.exists && intoDir:
		return alreadyExists(dest.rel).WithHint(wholePath, join(dest.rel, source.name))
	case dest.exists:
		return alreadyExists(dest.rel)
	case intoDir:
		return fault.New(fault.InvalidArgument, "%s/ names a directory", dest.rel).WithHint(wholePath, join(dest.rel, source.name))
	case c.contains(source, dest):
		return fault.New(fault.InvalidArgument, "%s is inside %s, which cannot go into itself", dest.rel, describeDir(source.rel)).
			WithHint("choose a destination outside it")
	}
	return nil
}

// contains asks the file system whether two spellings of a directory are the same one.
func (c *claim) contains(outer, inner *place) bool {
	if paths.Within(inner.rel, outer.rel) || outer.rel == "." {
		return true
	}
	if !paths.Within(fold(inner.rel), fold(outer.rel)) {
		return false
	}
	st, err := statAt(c.fd, path.Join(split(inner.rel)[:strings.Count(outer.rel, "/")+1]...))
	return err == nil && st.id == outer.status.id
}

// mayArrive judges every path that a move would make.
func (c *claim) mayArrive(arrivals *arrivals, source, dest *place) error {
	return walkTree(c.ctx, source.node(), func(n node) error {
		kind, _ := n.status.kind()
		if n.sub == "." {
			return arrivals.addPlace(dest, kind)
		}
		// The guard may not have met this one yet.
		if verdict := c.view.Classify(n.rel); verdict.Class != guard.Ordinary {
			return c.pinned(source.rel, n.rel, "moved")
		}
		return arrivals.add(join(dest.rel, n.sub), kind)
	})
}

// Delete removes a file, a directory or a link itself.
func (d *Dir) Delete(ctx context.Context, requestID, name string) (Result, error) {
	c, err := (&claim{ctx: ctx, requestID: requestID, deleting: true}).take(d, want{name, keepLast})
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	p := c.places[0]
	if err := c.removable(p, "deleted"); err != nil {
		return Result{}, err
	}
	if err := c.keep(true, p); err != nil {
		return Result{}, err
	}
	kept, err := c.discard(p.node())
	if err != nil {
		return Result{}, err
	}
	if name, _, _ := strings.Cut(kept, "/"); c.outgrow(&bin{filepath.Join(c.trash.dir, name)}) {
		kept = ""
	}
	return Result{Path: p.rel, Trash: kept}, c.settle(p)
}

// Chmod sets the permission bits of a file or a directory to what change makes of its mode.
func (d *Dir) Chmod(ctx context.Context, requestID, name string, change func(fs.FileMode) fs.FileMode) (Result, error) {
	c, err := d.claim(ctx, requestID, want{name, followLast})
	if err != nil {
		return Result{}, err
	}
	defer c.close()
	p := c.places[0]
	if err := c.mustExist(p); err != nil {
		return Result{}, err
	}
	if err := p.writable(); err != nil {
		return Result{}, err
	}
	if err := c.mayWrite(p.rel, p.status); err != nil {
		return Result{}, err
	}
	// With several links, the batch keeps it.
	if p.status.isDir() || p.status.links == 1 {
		if err := c.keep(false, p); err != nil {
			return Result{}, err
		}
	}
	result := Result{Path: p.rel}
	switch {
	case p.status.isDir():
		result.Mode = change(p.status.perm() | fs.ModeDir).Perm()
		return result, c.chmodDir(p, result.Mode)
	case !p.status.isFile():
		return Result{}, notRegular(p.rel, p.status)
	}
	result.Mode = change(p.status.perm()).Perm()
	if p.status.links == 1 {
		return result, chmod(p, uint32(result.Mode))
	}
	// The mode belongs to all of a file's names, and another may be outside. So this one gets a copy.
	batch := newBatch(c)
	defer batch.Close()
	if result.Mode != p.status.perm() {
		batch.Target(0).SetMode(result.Mode)
	}
	return result, batch.Commit(nil, false)
}

func (c *claim) chmodDir(p *place, perm fs.FileMode) error {
	if p.rel == "." {
		return fault.New(fault.Denied, "the mode of the workspace's own directory cannot be changed").WithHint("name something inside it")
	}
	if err := c.refresh(p); err != nil {
		return err
	}
	// The guard must keep seeing the path, and other users must not gain a way to replace it.
	if guarded, ok := c.view.Pins(p.rel); ok && (perm&0o500 != 0o500 || perm&^p.status.perm()&0o022 != 0) {
		return c.pinned(p.rel, guarded, "closed to its owner or made writable by others")
	}
	// As with chmod(1), a directory keeps the bits that govern what is made in it.
	return chmod(p, uint32(perm)|p.status.mode&(unix.S_ISGID|unix.S_ISVTX))
}

func chmod(p *place, mode uint32) error {
	fd, st, err := openRead(p.dir, p.name)
	if errors.Is(err, unix.EACCES) {
		return osFault(nofollow.ChmodAt(p.dir, p.name, p.status.id, mode), "chmod", p.rel)
	}
	if err != nil {
		return osFault(err, "chmod", p.rel)
	}
	defer unix.Close(fd)
	if st.id != p.status.id || st.isFile() && st.links > 1 {
		return changed(p.rel)
	}
	if err = unix.Fchmod(fd, mode); err == nil {
		err = flushWith(sysFlush, fd)
	}
	return osFault(err, "chmod", p.rel)
}
