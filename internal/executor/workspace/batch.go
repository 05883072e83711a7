package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
	"paddock/internal/fault"
)

// maxBatch bounds the paths of one Batch, each of which holds two descriptors.
const maxBatch = 1000

// Batch changes some files, all or none. Until it is closed, other calls that
// would change them wait. It is not safe for concurrent use.
type Batch struct {
	claim *claim
	// targets has one for each path given, and distinct has each once.
	targets, distinct []*Target
	committed         bool
}

// Target is one file of a Batch. Replace, Remove and SetMode only say what Commit is to do.
type Target struct {
	// Path is clean, link-free and relative to the workspace.
	Path   string
	Exists bool

	scope *scope
	place *place
	// current is the file as it was first opened, which is what Commit must still find.
	current *File
	// checksum is of current's contents, where its timestamps are too fresh to rely on.
	checksum *maphash.Hash

	content io.Reader
	sha256  string
	mode    *fs.FileMode
	remove  bool
}

// Begin resolves each path for writing, following links that stay inside, and
// locks them all. It refuses what is guarded, read-only or not a regular file.
func (d *Dir) Begin(ctx context.Context, requestID string, paths []string) (*Batch, error) {
	if len(paths) > maxBatch {
		return nil, fault.New(fault.TooLarge, "one call changes at most %d files", maxBatch).WithHint("split it into several calls")
	}
	wants := make([]want, len(paths))
	for i, path := range paths {
		wants[i] = want{path, followLast}
	}
	c, err := d.claim(ctx, requestID, wants...)
	if err != nil {
		return nil, err
	}
	for _, p := range c.places {
		if err = p.rewritable(); err == nil {
			err = c.mayWrite(p.rel, p.status)
		}
		if err != nil {
			c.close()
			return nil, err
		}
	}
	return newBatch(c), nil
}

func newBatch(c *claim) *Batch {
	b := &Batch{claim: c}
	// Where letter case is ignored, two spellings lead to one inode. Hard links do
	// too, but they are separate targets, since a write parts them.
	type identity struct {
		id  nofollow.ID
		rel string
	}
	seen := map[identity]*Target{}
	for _, p := range c.places {
		id := identity{rel: p.rel}
		if p.exists {
			id = identity{p.status.id, fold(p.rel)}
		}
		t := seen[id]
		if t == nil {
			t = &Target{Path: p.rel, Exists: p.exists, place: p, scope: c.scope}
			seen[id] = t
			b.distinct = append(b.distinct, t)
		} else if p.link != "" {
			t.place.link = p.link
		}
		b.targets = append(b.targets, t)
	}
	return b
}

// rewritable refuses a place whose contents cannot be set.
func (p *place) rewritable() error {
	if err := p.writable(); err != nil {
		return err
	}
	switch {
	case p.exists && !p.status.isFile():
		return notRegular(p.rel, p.status)
	case p.wantsDir:
		return fault.New(fault.InvalidArgument, "%s/ names a directory", p.rel).WithHint("give a file's name, with no slash at the end")
	case !p.exists:
		return nil
	// A rename would replace either of these, where a plain write would fail.
	case p.status.mode&0o222 == 0 || p.status.ownedByUs() && p.status.mode&0o200 == 0:
		return fault.New(fault.Denied, "%s is read-only (mode %04o)", p.rel, p.status.perm()).
			WithHint("if it is meant to change, first call file_manage with action chmod and mode u+w")
	case !p.status.ownedByUs():
		return osFault(unix.Faccessat(p.dir, p.name, unix.W_OK, 0), "write", p.rel)
	}
	return nil
}

func (s status) ownedByUs() bool { return int(s.uid) == os.Geteuid() }

// Target is the file that the i'th path names. Two paths that name one file give the same Target.
func (b *Batch) Target(i int) *Target { return b.targets[i] }

// Close releases the files and the locks. It may be called twice.
func (b *Batch) Close() {
	for _, t := range b.distinct {
		if t.current != nil {
			_ = t.current.Close()
		}
	}
	b.claim.close()
}

// timestampSlack is the coarsest clock of a file system (FAT's). A write this
// soon after the last one may leave every timestamp as it was.
const timestampSlack = 2 * time.Second

// Open reads the current contents. The file stays readable until the Batch is
// closed, even if it is closed itself. If there is none, the error is a
// not_found that names any near match.
func (t *Target) Open() (*File, error) {
	if !t.Exists {
		return nil, t.scope.notFound(t.place)
	}
	if t.current == nil {
		file, err := openFile(t.scope.view, t.place.dir, t.place.name, t.Path)
		if err != nil {
			return nil, err
		}
		if time.Since(time.Unix(0, file.status.ctime)) < timestampSlack {
			t.checksum = new(maphash.Hash)
			if err := file.hashInto(t.checksum); err != nil {
				_ = file.Close()
				return nil, err
			}
		}
		t.current = file
	}
	borrowed := *t.current
	borrowed.borrowed = true
	return &borrowed, nil
}

// Replace creates or replaces the file. Commit reads content, whose SHA-256 the
// caller gives in hex; if that is empty, it is worked out here.
func (t *Target) Replace(content io.Reader, sha256 string) {
	t.content, t.sha256, t.remove = content, sha256, false
}

// Remove deletes the file.
func (t *Target) Remove() { t.content, t.mode, t.remove = nil, nil, true }

// SetMode sets the permission bits. For a new file, the umask still applies.
func (t *Target) SetMode(mode fs.FileMode) {
	mode = mode.Perm()
	t.mode = &mode
}

func (t *Target) changes() bool {
	return t.content != nil || t.Exists && (t.remove || t.mode != nil)
}

// unchanged fails if another program has touched the file since it was opened.
func (t *Target) unchanged() error {
	if err := t.scope.inPlace(t.place); err != nil || !t.Exists {
		return err
	}
	was := t.current.status
	now, err := statAt(t.place.dir, t.place.name)
	if err != nil || !now.sameContent(was) || now.ctime != was.ctime {
		return changed(t.Path)
	}
	if t.checksum == nil {
		return nil
	}
	var again maphash.Hash
	again.SetSeed(t.checksum.Seed())
	if err := t.current.hashInto(&again); err != nil {
		return err
	}
	if again.Sum64() != t.checksum.Sum64() {
		return changed(t.Path)
	}
	return nil
}

func (f *File) hashInto(h hash.Hash) error {
	return osFault(pour(h, f.whole()), "read", f.Path)
}

func (f *File) digest() (string, error) {
	h := sha256.New()
	err := f.hashInto(h)
	return hex.EncodeToString(h.Sum(nil)), err
}
