package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/ident"
	"paddock/internal/fault"
)

const (
	// A file of up to smallFile is hashed in memory, which spares a copy of what is stored already.
	smallFile = 1 << 20
	// A clone saves nothing on a file of one block.
	block = 4096
)

var errFull = errors.New("history is full")

// objects holds contents, each in a file that is named for its hash. None is a hard link, which a job could write through.
type objects struct {
	dir string
	// bytes is what they take on disk, clones counted in full.
	bytes    atomic.Int64
	noClones atomic.Bool
}

func onDisk(size int64) int64 { return (size + block - 1) / block * block }

func (o *objects) path(sum Sum) string {
	name := hex.EncodeToString(sum[:])
	return o.dir + "/" + name[:2] + "/" + name[2:]
}

// has also tells a whole object from one that a crash cut short.
func (o *objects) has(sum Sum, size int64) bool {
	var st unix.Stat_t
	return unix.Stat(o.path(sum), &st) == nil && st.Size == size
}

// put stores the first size bytes of an open file, unless that would pass the quota.
func (o *objects) put(source *os.File, size, quota int64) (sum Sum, err error) {
	var content io.Reader = io.NewSectionReader(source, 0, size)
	if size <= smallFile {
		data := make([]byte, size)
		if _, err := io.ReadFull(content, data); err != nil {
			return Sum{}, err
		}
		switch sum, content = sha256.Sum256(data), bytes.NewReader(data); {
		case o.has(sum, size):
			return sum, nil
		case o.bytes.Load()+onDisk(size) > quota:
			return Sum{}, errFull
		case size <= block || o.noClones.Load():
			return sum, o.place(sum, size, func(path string) error { return overwrite(path, data) })
		}
	}
	temp := filepath.Join(o.dir, ident.New("new"))
	switch sum, err = o.stage(temp, source, content, size); {
	case err == nil && o.has(sum, size):
	case err == nil && o.bytes.Load()+onDisk(size) > quota:
		err = errFull
	case err == nil:
		if err = o.place(sum, size, func(path string) error { return os.Rename(temp, path) }); err == nil {
			return sum, nil
		}
	}
	_ = os.Remove(temp) // Pruning removes any that stays.
	return sum, err
}

// stage clones or copies a file, and hashes what it got.
func (o *objects) stage(temp string, source *os.File, content io.Reader, size int64) (sum Sum, err error) {
	hash := sha256.New()
	var copied int64
	if o.noClones.Load() || clone(source, temp) != nil {
		o.noClones.Store(true)
		copied, err = withFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(f *os.File) (int64, error) { return io.Copy(io.MultiWriter(f, hash), content) })
	} else {
		copied, err = withFile(temp, os.O_RDONLY, func(f *os.File) (int64, error) { return io.Copy(hash, io.LimitReader(f, size+1)) })
	}
	if err == nil && copied != size {
		err = io.ErrUnexpectedEOF
	}
	return Sum(hash.Sum(nil)), err
}

func withFile(path string, flags int, use func(*os.File) (int64, error)) (int64, error) {
	f, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return 0, err
	}
	n, err := use(f)
	return n, errors.Join(err, f.Close())
}

// overwrite does not truncate, since another call may be writing the same bytes, or have just found them there.
func overwrite(path string, data []byte) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), path)
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func (o *objects) place(sum Sum, size int64, write func(path string) error) error {
	path := o.path(sum)
	err := write(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Only this level: if the state directory has been moved, nothing must appear where it was.
		if err = os.Mkdir(filepath.Dir(path), 0o700); err == nil || errors.Is(err, fs.ErrExist) {
			err = write(path)
		}
	}
	if err == nil {
		o.bytes.Add(onDisk(size))
	}
	return err
}

// Copy writes out a kept file's contents. It fails, once it has, if they are not what was stored.
func (s *Store) Copy(to io.Writer, state State) error {
	hash := sha256.New()
	_, err := withFile(s.objects.path(state.Sum), os.O_RDONLY, func(f *os.File) (int64, error) { return io.Copy(io.MultiWriter(to, hash), f) })
	if errors.Is(err, fs.ErrNotExist) || err == nil && Sum(hash.Sum(nil)) != state.Sum {
		return fault.New(fault.NotFound, "its earlier contents are missing from history, or damaged").WithHint("a power cut can lose the latest of them")
	}
	return err
}

// keepOnly removes every other object, and counts what is left.
func (o *objects) keepOnly(wanted map[Sum]int64) error {
	var bytes int64
	err := filepath.WalkDir(o.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		var sum Sum
		name, _ := hex.DecodeString(filepath.Base(filepath.Dir(path)) + entry.Name()) // What is no hash is not wanted.
		copy(sum[:], name)
		if size, ok := wanted[sum]; ok {
			bytes += onDisk(size)
			return nil
		}
		return os.Remove(path) //nolint:gosec // No job can reach the store.
	})
	if err == nil {
		o.bytes.Store(bytes)
	}
	return err
}
