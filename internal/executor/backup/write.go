package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/version"
)

const (
	// chunkBytes is the size at which an entry of records ends, and up to which a file is held in memory.
	chunkBytes  = 1 << 20
	tries       = 3
	maxProblems = 100
)

// Writer is a backup that is being made, under another name than its own until Commit.
type Writer struct {
	result  *pb.BackupResponse
	temp    *os.File
	buffer  *bufio.Writer
	zipped  *gzip.Writer
	archive *tar.Writer

	bucket  string
	records []byte
	chunks  int
	// spool holds a large file while it is read, since an entry begins with its size. It has no name.
	spool *os.File
}

// Create starts a backup. The caller must Close it.
func Create(file string) (*Writer, error) {
	if _, err := os.Lstat(file); err == nil {
		return nil, errExists(file)
	}
	temp, err := os.CreateTemp(filepath.Dir(file), ".paddock-backup-*.partial")
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, fault.New(fault.NotFound, "there is no directory %s", filepath.Dir(file)).WithHint("make it, or correct the path")
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return nil, fault.New(fault.Denied, "cannot write in %s: %v", filepath.Dir(file), errors.Unwrap(err)).WithHint("choose a directory that you can write, such as your home directory")
	case err != nil:
		return nil, err
	}
	w := &Writer{result: &pb.BackupResponse{File: file, Files: new(uint64)}, temp: temp, buffer: bufio.NewWriterSize(temp, 64<<10)}
	w.zipped, _ = gzip.NewWriterLevel(w.buffer, gzip.BestSpeed) // The level is valid.
	w.archive = tar.NewWriter(w.zipped)
	manifest, err := protojson.Marshal(&pb.BackupManifest{Format: store.Format, Paddock: version.Name, Created: timestamppb.Now()})
	if err = cmp.Or(err, w.add(manifestName, manifest)); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func errExists(file string) error {
	return fault.New(fault.Conflict, "%s exists already", file).WithHint("a backup replaces nothing; give a new name, such as one with the date in it")
}

func (w *Writer) add(name string, content []byte) error {
	if err := w.archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content)), ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := w.archive.Write(content)
	return err
}

// Record is a store.Visitor.
func (w *Writer) Record(b store.Bucket, key, value []byte) (err error) {
	if b.Name() != w.bucket || len(w.records) >= chunkBytes {
		err = w.endRecords()
	}
	w.bucket, w.records = b.Name(), protowire.AppendBytes(protowire.AppendBytes(w.records, key), value)
	return err
}

func (w *Writer) endRecords() error {
	if len(w.records) == 0 {
		return nil
	}
	records := w.records
	w.chunks, w.records = w.chunks+1, w.records[:0]
	return w.add(fmt.Sprintf("%s/%s/%d", recordsDir, w.bucket, w.chunks), records)
}

// Files adds the signing key, and each workspace's history, quarantine and scratch directory. pin keeps a history whole meanwhile.
func (w *Writer) Files(ctx context.Context, state paths.State, pin func(workspaceID string) (unpin func())) error {
	key, err := os.ReadFile(state.SigningKey())
	if err == nil {
		err = w.add(keyName, key)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, tree := range trees {
		root, err := os.OpenRoot(filepath.Join(string(state), tree))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		ids, err := list(root)
		for _, id := range ids {
			if err == nil && IsID(id) {
				unpin := pin(id)
				err = w.entry(ctx, root, path.Join(tree, id))
				unpin()
			}
		}
		if err = errors.Join(err, root.Close()); err != nil {
			return err
		}
	}
	return nil
}

// list is in the order of names, in which a history's index and journal come before its contents.
func list(dir *os.Root) ([]string, error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// passOver notes why something is not in the backup, unless it is simply no longer there.
func (w *Writer) passOver(name string, why error) {
	if failed, ok := errors.AsType[*fs.PathError](why); ok {
		why = failed.Err
	}
	switch noted := len(w.result.GetProblems()); {
	case errors.Is(why, fs.ErrNotExist), noted > maxProblems:
	case noted == maxProblems:
		w.result.Problems = append(w.result.Problems, "and more")
	default:
		w.result.Problems = append(w.result.Problems, fmt.Sprintf("%s: %v", name, why))
	}
}

// entry adds what has the last element of name in dir. A job may be changing it, and no link that it makes leads out of dir.
func (w *Writer) entry(ctx context.Context, dir *os.Root, name string) error {
	base := path.Base(name)
	info, err := dir.Lstat(base)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
	case !fits(name, info.Mode().Type()):
		err = errors.New("a backup holds nothing of its kind or of that name")
	case info.IsDir():
		return w.directory(ctx, dir, name, info)
	case info.Mode().IsRegular():
		return w.file(ctx, dir, name)
	default:
		var target string
		if target, err = dir.Readlink(base); err == nil {
			return w.archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, ModTime: info.ModTime()})
		}
	}
	w.passOver(name, err)
	return nil //nolint:nilerr // One file does not fail a backup, which warns of it.
}

func (w *Writer) directory(ctx context.Context, parent *os.Root, name string, info fs.FileInfo) error {
	var names []string
	// The slash keeps a pipe that has taken its place from being opened.
	dir, err := parent.OpenRoot(path.Base(name) + "/.")
	if err == nil {
		defer dir.Close()
		names, err = list(dir)
	}
	if err != nil {
		w.passOver(name, err)
		return nil
	}
	err = w.archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()})
	for _, child := range names {
		if err == nil {
			err = w.entry(ctx, dir, name+"/"+child)
		}
	}
	return err
}

func (w *Writer) file(ctx context.Context, dir *os.Root, name string) error {
	file, err := dir.OpenFile(path.Base(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		w.passOver(name, err)
		return nil
	}
	defer file.Close()
	for try := 1; ; try++ {
		before, err := file.Stat()
		if err != nil || !before.Mode().IsRegular() {
			w.passOver(name, cmp.Or(err, errors.New("it is no longer a file")))
			return nil
		}
		content, err := w.hold(heeding{ctx, io.NewSectionReader(file, 0, before.Size())}, before.Size())
		if err != nil {
			return err
		}
		// History's own files only grow, and any first part of one is valid.
		if after, err := file.Stat(); usersOwn(name) && (err != nil || after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime())) {
			if try < tries {
				continue
			}
			w.passOver(name, errors.New("it kept changing, so its copy may be of no single moment"))
		}
		*w.result.Files++
		err = w.archive.WriteHeader(&tar.Header{Name: name, Mode: int64(before.Mode().Perm()), Size: content.Size(), ModTime: before.ModTime(), Format: tar.FormatPAX})
		if err == nil {
			_, err = io.Copy(w.archive, heeding{ctx, content})
		}
		return err
	}
}

// hold makes a copy that cannot change. It lasts until the next one.
func (w *Writer) hold(from io.Reader, most int64) (_ *io.SectionReader, err error) {
	if most <= chunkBytes {
		content, err := io.ReadAll(from)
		return io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))), err
	}
	if w.spool == nil {
		if w.spool, err = os.CreateTemp(filepath.Dir(w.temp.Name()), ".paddock-backup-*.partial"); err != nil {
			return nil, err
		}
		if err := os.Remove(w.spool.Name()); err != nil {
			return nil, err
		}
	}
	size, err := io.Copy(io.NewOffsetWriter(w.spool, 0), from)
	return io.NewSectionReader(w.spool, 0, size), err
}

// Commit gives the finished file its name.
func (w *Writer) Commit() (*pb.BackupResponse, error) {
	if err := cmp.Or(w.endRecords(), w.archive.Close(), w.zipped.Close(), w.buffer.Flush(), w.temp.Sync()); err != nil {
		return nil, err
	}
	info, err := w.temp.Stat()
	if err != nil {
		return nil, err
	}
	file := w.result.GetFile()
	// A link replaces nothing, but the FAT of a memory stick has none.
	if os.Link(w.temp.Name(), file) != nil {
		if _, err := os.Lstat(file); err == nil {
			return nil, errExists(file)
		}
		if err := os.Rename(w.temp.Name(), file); err != nil {
			return nil, err
		}
	}
	paths.SyncParent(file)
	w.result.Bytes = uint64(info.Size())
	return w.result, nil
}

// Close leaves nothing behind but a file that was committed.
func (w *Writer) Close() {
	w.temp.Close()
	_ = os.Remove(w.temp.Name())
	if w.spool != nil {
		w.spool.Close()
	}
}
