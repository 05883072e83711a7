package workspace

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/guard"
)

// File is a regular file, open for reading. ReadAt is safe for concurrent use,
// but nothing may run at the same time as Close.
type File struct {
	// Path is clean, link-free and relative to the workspace.
	Path string
	// Size is what it was when the file was opened.
	Size    int64
	Mode    fs.FileMode
	ModTime time.Time

	fd descriptor
	// scrubbed stands in for the contents of a git config that holds credentials.
	scrubbed *bytes.Reader
	// borrowed is set when a Batch owns the descriptor.
	borrowed bool
	offset   int64
	status   status
}

// Open opens a readable regular file.
func (d *Dir) Open(ctx context.Context, path string) (*File, error) {
	s, err := d.scope(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return s.open(path)
}

// CanOpen reports whether Open would succeed. It does not search the directory for a near match.
func (d *Dir) CanOpen(ctx context.Context, path string) bool {
	s, err := d.scope(ctx)
	if err != nil {
		return false
	}
	defer s.close()
	s.probing = true
	file, err := s.open(path)
	return err == nil && file.Close() == nil
}

func (s *scope) open(path string) (*File, error) {
	p, err := s.existing(path, followLast)
	if err != nil {
		return nil, err
	}
	defer p.close()
	if !p.status.isFile() {
		return nil, notRegular(p.rel, p.status)
	}
	return openFile(s.view, p.dir, p.name, p.rel)
}

// existing resolves a path that is to be read, at which something must be.
func (s *scope) existing(path string, last lastLink) (*place, error) {
	p, err := s.resolve(path, last)
	if err != nil {
		return nil, err
	}
	s.named = []string{p.rel}
	if err = s.mayRead(p.rel, p.status); err == nil {
		err = s.mustExist(p)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (s *scope) mustExist(p *place) error {
	if !p.exists {
		return s.notFound(p)
	}
	if p.wantsDir && !p.status.isDir() && !p.status.isLink() {
		return notDirectory(p.rel)
	}
	return nil
}

// openFile opens a name that was last seen as a regular file, and whose path is not hidden.
func openFile(view *guard.View, dir int, name, rel string) (*File, error) {
	file, err := openUnguarded(node{dir: dir, name: name, rel: rel})
	if err != nil {
		return nil, err
	}
	if content, ok := view.Scrubbed(rel); ok {
		file.scrubbed, file.Size = bytes.NewReader(content), int64(len(content))
	} else if verdict := identify(view, file.status); verdict.Class == guard.Hidden {
		_ = file.Close()
		return nil, refusal(rel, verdict)
	}
	return file, nil
}

func openUnguarded(n node) (*File, error) {
	fd, st, err := openRead(n.dir, n.name)
	if err != nil {
		return nil, osFault(err, "read", n.rel)
	}
	if !st.isFile() {
		unix.Close(fd)
		return nil, changed(n.rel)
	}
	return &File{Path: n.rel, Size: st.size, Mode: st.perm(), ModTime: time.Unix(0, st.mtime), fd: descriptor(fd), status: st}, nil
}

func (f *File) Read(p []byte) (int, error) {
	if f.scrubbed != nil {
		return f.scrubbed.Read(p)
	}
	n, err := f.fd.readOnce(p, f.offset)
	f.offset += int64(n)
	return n, err
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	if f.scrubbed != nil {
		return f.scrubbed.ReadAt(p, offset)
	}
	return f.fd.ReadAt(p, offset)
}

// whole reads Size bytes from the start, so that it ends even while a job appends.
func (f *File) whole() *io.SectionReader { return io.NewSectionReader(f, 0, f.Size) }

// Close releases the file. It may be called twice.
func (f *File) Close() error {
	if f.borrowed || f.fd < 0 {
		return nil
	}
	fd := f.fd
	f.fd = -1
	return unix.Close(int(fd))
}
