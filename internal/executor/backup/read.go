package backup

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	maxManifestBytes = 64 << 10
	// maxRecordsBytes is far above a full entry with the largest record after it.
	maxRecordsBytes = 128 << 20
	maxKeyBytes     = 4096
	maxNameBytes    = 4096
	// entryBytes is about what an empty file or directory takes on disk.
	entryBytes = 4096
)

// usersOwn reports whether a path in a tree is among files that were once in a workspace, and may so be anything.
func usersOwn(name string) bool {
	parts := strings.SplitN(name, "/", 5)
	if parts[0] == historyDir {
		return len(parts) > 4 && parts[2] == "trash"
	}
	return len(parts) > 2
}

// fits reports whether a tree may hold something of this type under this name.
// Paddock opens its own files by path, so a link among them could lead it anywhere.
func fits(name string, kind fs.FileMode) bool {
	parts := strings.Split(name, "/")
	if len(parts) < 2 || !slices.Contains(trees, parts[0]) || !IsID(parts[1]) || len(name) > maxNameBytes ||
		slices.ContainsFunc(parts, func(part string) bool { return part == "" || part == "." || part == ".." }) {
		return false
	}
	return kind == fs.ModeDir || kind == 0 && len(parts) > 2 || kind == fs.ModeSymlink && usersOwn(name)
}

// Damaged is the error for a file that is not a whole backup.
func Damaged(file string, why error) error {
	return fault.New(fault.InvalidArgument, "%s is not a whole Paddock backup: %v", file, why).
		WithHint("nothing was changed; use another copy of it, or an earlier backup")
}

type reader struct {
	archive *tar.Reader
	root    *os.Root
	records store.Visitor
	// dirs are those that the archive made. Nothing goes anywhere else, so nothing goes through a link.
	dirs map[string]bool
	room int64
}

// Read unpacks a backup's files into the empty directory dir, and gives its records to the visitor.
// Neither is to be used after an error.
func Read(ctx context.Context, file, dir string, records store.Visitor) (*pb.BackupManifest, error) {
	source, err := os.Open(file)
	if err != nil {
		return nil, fault.New(fault.NotFound, "cannot read the backup: %v", err).WithHint("name a file that `adminctl backup` made")
	}
	defer source.Close()
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return nil, err
	}
	r := &reader{records: records, dirs: map[string]bool{}, room: int64(disk.Bavail * uint64(disk.Bsize))}
	if r.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	defer r.root.Close()
	manifest, err := r.read(bufio.NewReaderSize(heeding{ctx, source}, 64<<10))
	if _, worded := errors.AsType[*fault.Error](err); err == nil || worded || ctx.Err() != nil || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return manifest, err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is cut short")
	}
	return nil, Damaged(file, err)
}

func (r *reader) read(source io.Reader) (*pb.BackupManifest, error) {
	zipped, err := gzip.NewReader(source)
	if errors.Is(err, gzip.ErrHeader) {
		return nil, errors.New("it is not a gzip file (if a download unpacked it to a .tar, gzip that again)")
	} else if err != nil {
		return nil, err
	}
	r.archive = tar.NewReader(zipped)
	manifest, err := r.manifest()
	if err != nil {
		return nil, err
	}
	for {
		header, err := r.archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = r.entry(header)
		}
		if err != nil {
			return nil, err
		}
	}
	// gzip compares its checksum at its very end. Other programs pad an archive to a whole block.
	if _, err := io.CopyN(io.Discard, zipped, chunkBytes); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, errors.New("something follows its end"))
	}
	for dir := range r.dirs {
		if opened, err := r.root.Open(dir); err == nil {
			_ = opened.Sync() // Some file systems cannot.
			opened.Close()
		}
	}
	return manifest, nil
}

func (r *reader) manifest() (*pb.BackupManifest, error) {
	header, err := r.archive.Next()
	if err != nil {
		return nil, err
	}
	manifest := &pb.BackupManifest{}
	text, err := io.ReadAll(io.LimitReader(r.archive, maxManifestBytes))
	switch {
	case err != nil:
		return nil, err
	// A later version may say more, and must still be told from damage.
	case header.Name != manifestName || (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, manifest) != nil || manifest.GetFormat() == 0:
		return nil, errors.New("it does not begin with a manifest")
	case manifest.GetFormat() > store.Format:
		return nil, fault.New(fault.Unavailable, "the backup has format %d, and this Paddock knows formats up to %d", manifest.GetFormat(), store.Format).
			WithHint("nothing was changed; upgrade Paddock to %.40q or later", manifest.GetPaddock())
	}
	return manifest, nil
}

func (r *reader) entry(header *tar.Header) error {
	name := strings.TrimSuffix(header.Name, "/")
	if header.Size > r.room-entryBytes {
		return fault.New(fault.Unavailable, "the backup takes more room than the disk of Paddock's state has").WithHint("nothing was changed; free some disk space, then try again")
	}
	r.room -= header.Size + entryBytes
	kind, known := map[byte]fs.FileMode{tar.TypeReg: 0, tar.TypeDir: fs.ModeDir, tar.TypeSymlink: fs.ModeSymlink}[header.Typeflag]
	parent := path.Dir(name)
	switch {
	case !known:
	case kind == 0 && name == keyName && header.Size == ed25519.SeedSize:
		return r.file(name, 0o600, header)
	case kind == 0 && path.Dir(parent) == recordsDir && header.Size <= maxRecordsBytes:
		return r.readRecords(path.Base(parent))
	case !fits(name, kind) || !r.dirs[parent] && !slices.Contains(trees, parent):
	case kind == fs.ModeSymlink:
		return r.root.Symlink(header.Linkname, name)
	case kind == fs.ModeDir:
		r.dirs[name], r.dirs[parent] = true, true
		// Its owner must be able to fill it and to move it.
		return cmp.Or(r.root.MkdirAll(parent, 0o700), r.root.Mkdir(name, header.FileInfo().Mode().Perm()|0o700))
	default:
		return r.file(name, header.FileInfo().Mode().Perm(), header)
	}
	return fmt.Errorf("it holds %.200q, which no backup does", header.Name)
}

func (r *reader) file(name string, mode fs.FileMode, header *tar.Header) error {
	file, err := r.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, r.archive)
	return cmp.Or(err, file.Chmod(mode), r.root.Chtimes(name, header.ModTime, header.ModTime), file.Sync(), file.Close())
}

func (r *reader) readRecords(bucket string) error {
	b, known := store.Named(bucket)
	if !known {
		return fmt.Errorf("it holds a table %.40q, which no store does", bucket)
	}
	rest, err := io.ReadAll(r.archive)
	for err == nil && len(rest) > 0 {
		key, keyBytes := protowire.ConsumeBytes(rest)
		value, valueBytes := protowire.ConsumeBytes(rest[max(keyBytes, 0):])
		if keyBytes < 0 || valueBytes < 0 || len(key) == 0 || len(key) > maxKeyBytes {
			return fmt.Errorf("a record in %s is not whole", bucket)
		}
		rest = rest[keyBytes+valueBytes:]
		if _, err = b.Decode(key, value); err == nil {
			err = r.records(b, key, value)
		}
	}
	return err
}
