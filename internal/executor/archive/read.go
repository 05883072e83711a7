package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"paddock/internal/fault"
)

// Limits bounds what an archive may expand to.
type Limits struct {
	// Bytes counts what really comes out, whatever the headers claim.
	Bytes   int64
	Entries int
}

const (
	maxLinkTarget = 4096
	// maxZipIndex bounds a zip's table of contents, which is held in memory.
	maxZipIndex = 32 << 20
	// tarOverhead is room for an entry's headers and padding.
	tarOverhead = 4096
	// tarPadding is room for the blocks of zeros that end a tar.
	tarPadding = 1 << 20
)

// Read calls each for every entry, with a File's contents. It stops at the first
// error, which may come after the last entry, so nothing is sound until it returns.
func Read(format Format, source *io.SectionReader, limits Limits, each func(Entry, io.Reader) error) error {
	r := &reader{format: format, limits: limits, each: each, left: limits.Bytes, files: map[string]int64{}}
	if format == Zip {
		return r.zip(source)
	}
	return r.tar(source)
}

type reader struct {
	format  Format
	limits  Limits
	each    func(Entry, io.Reader) error
	entries int
	left    int64
	// files has the size of each file so far, for hard links.
	files map[string]int64
}

const useJob = "if the archive is trusted, unpack it with job_run"

func (r *reader) tooManyBytes() error {
	return fault.New(fault.TooLarge, "the archive expands to more than %d MiB, the limit for one of its size", r.limits.Bytes>>20).WithHint(useJob)
}

func (r *reader) tooManyEntries() error {
	return fault.New(fault.TooLarge, "the archive has more than %d entries", r.limits.Entries).WithHint(useJob)
}

func (r *reader) damaged(err error) error {
	if _, known := errors.AsType[*fault.Error](err); known || err == nil {
		return err
	}
	return fault.New(fault.InvalidArgument, "the archive is damaged, or is not a %s file: %v", r.format, err).
		WithHint("the name decides the format; check that it fits, and that the file is complete")
}

func unsafeEntry(name, why string) error {
	return fault.New(fault.Denied, "the archive's entry %.300q %s", name, why).WithHint("nothing was unpacked; " + useJob)
}

func (r *reader) zip(source *io.SectionReader) error {
	index := &meteredAt{source, maxZipIndex, r.tooManyEntries()}
	archive, err := zip.NewReader(index, source.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return r.damaged(err)
	}
	// Entries can overlap, and compressed data can expand to nothing, so bound the input too.
	index.left, index.spent = 2*source.Size()+maxZipIndex, r.tooManyBytes()
	if len(archive.File) > r.limits.Entries {
		return r.tooManyEntries()
	}
	var claimed uint64
	for _, file := range archive.File {
		if claimed += min(file.UncompressedSize64, 1<<62); claimed > uint64(r.limits.Bytes) {
			return r.tooManyBytes()
		}
	}
	for _, file := range archive.File {
		if err := r.zipEntry(file); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) zipEntry(file *zip.File) error {
	name := file.Name
	if !utf8.ValidString(name) {
		// The format's own encoding, for archives from before UTF-8.
		name, _ = charmap.CodePage437.NewDecoder().String(name)
	}
	name = strings.ReplaceAll(name, `\`, "/")
	if len(name) > 2 && name[1:3] == ":/" {
		return unsafeEntry(name, "has an absolute path")
	}
	const encrypted = 1
	if file.Flags&encrypted != 0 {
		return fault.New(fault.InvalidArgument, "the archive is encrypted").WithHint("unpack it with job_run and its password")
	}
	mode := file.Mode()
	entry := Entry{Name: name, Mode: mode.Perm(), ModTime: file.Modified, Size: int64(file.UncompressedSize64)}
	if mode.IsDir() || strings.HasSuffix(name, "/") {
		// Windows gives a directory no execute bits.
		entry.Kind, entry.Mode = Dir, entry.Mode|entry.Mode&0o444>>2
		return r.pass(entry, nil)
	}
	if !mode.IsRegular() && mode.Type() != fs.ModeSymlink {
		return unsafeEntry(name, "is a device, pipe or socket")
	}
	content, err := file.Open()
	if err != nil {
		return r.damaged(err)
	}
	defer content.Close()
	if mode.Type() == fs.ModeSymlink {
		target, err := io.ReadAll(io.LimitReader(content, maxLinkTarget))
		if err != nil {
			return r.damaged(err)
		}
		entry.Kind, entry.Target = Link, string(target)
	}
	return r.pass(entry, content)
}

func (r *reader) tar(source io.Reader) error {
	var stream io.Reader = bufio.NewReaderSize(source, 64<<10)
	switch r.format {
	case TarGzip:
		unzipped, err := gzip.NewReader(stream)
		if err != nil {
			return r.damaged(err)
		}
		stream = unzipped
	case TarBzip2:
		stream = bzip2.NewReader(stream)
	default:
	}
	// Headers and padding expand too.
	allowance := r.limits.Bytes + tarPadding
	stream = metered{r, stream, &allowance}
	archive := tar.NewReader(stream)
	for {
		allowance += tarOverhead
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// A compressor's checksum comes after the end of the tar.
			_, err := io.Copy(io.Discard, stream) //nolint:gosec // The stream is metered.
			return err
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return r.damaged(err)
		}
		if err := r.tarEntry(header, archive); err != nil {
			return err
		}
	}
}

func (r *reader) tarEntry(header *tar.Header, content io.Reader) error {
	entry := Entry{Name: header.Name, Mode: fs.FileMode(header.Mode).Perm(), ModTime: header.ModTime}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		entry.Size = header.Size
	case tar.TypeDir:
		entry.Kind = Dir
	case tar.TypeSymlink:
		entry.Kind, entry.Target = Link, header.Linkname
	case tar.TypeLink:
		entry.Kind, entry.Target = HardLink, header.Linkname
	case tar.TypeXGlobalHeader:
		return r.count()
	default:
		return unsafeEntry(header.Name, "is a device, pipe or other special file")
	}
	return r.pass(entry, content)
}

func (r *reader) count() error {
	if r.entries++; r.entries > r.limits.Entries {
		return r.tooManyEntries()
	}
	return nil
}

// pass hands an entry on if it is safe.
func (r *reader) pass(entry Entry, content io.Reader) (err error) {
	if err := r.count(); err != nil {
		return err
	}
	if entry.Name, err = cleanName(entry.Name); err != nil {
		return err
	}
	if top, _, _ := strings.Cut(entry.Name, "/"); top == "__MACOSX" {
		// Finder's resource forks, which only Finder can use.
		return nil
	}
	if entry.Name == "." {
		if entry.Kind != Dir {
			return unsafeEntry(entry.Name, "has no name")
		}
		return nil
	}
	switch entry.Kind {
	case File:
		if entry.Size > r.left {
			return r.tooManyBytes()
		}
		if r.format != Zip {
			r.files[entry.Name] = entry.Size
		}
		return r.each(entry, metered{r, content, &r.left})
	case HardLink:
		size, ok := r.files[path.Clean(entry.Target)]
		if !ok {
			return unsafeEntry(entry.Name, "is a hard link to something other than an earlier file of the archive")
		}
		if r.left -= size; r.left < 0 {
			return r.tooManyBytes()
		}
		entry.Target = path.Clean(entry.Target)
	case Link:
		if !leadsInside(entry.Name, entry.Target) {
			return unsafeEntry(entry.Name, "is a link that may lead outside the archive")
		}
	case Dir:
	}
	return r.each(entry, nil)
}

func cleanName(name string) (string, error) {
	switch {
	case path.IsAbs(name):
		return "", unsafeEntry(name, "has an absolute path")
	case slices.Contains(strings.Split(name, "/"), ".."):
		return "", unsafeEntry(name, "has .. in its path")
	case strings.ContainsRune(name, 0):
		return "", unsafeEntry(name, "has a NUL in its name")
	}
	return path.Clean(name), nil
}

// leadsInside allows ".." only at the start of a target, where it climbs real
// directories. After another name, which may be a link, it could lead anywhere.
func leadsInside(name, target string) bool {
	if target == "" || path.IsAbs(target) || len(target) >= maxLinkTarget || strings.ContainsRune(target, 0) {
		return false
	}
	above := strings.Count(name, "/")
	for element := range strings.SplitSeq(target, "/") {
		switch element {
		case "", ".":
		case "..":
			if above--; above < 0 {
				return false
			}
		default:
			above = 0
		}
	}
	return true
}

// metered charges what is read to an allowance, and words the errors.
type metered struct {
	archive *reader
	from    io.Reader
	left    *int64
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if *m.left -= int64(n); *m.left < 0 {
		return 0, m.archive.tooManyBytes()
	}
	if err == io.EOF {
		return n, err
	}
	return n, m.archive.damaged(err)
}

type meteredAt struct {
	from  io.ReaderAt
	left  int64
	spent error
}

func (m *meteredAt) ReadAt(p []byte, offset int64) (int, error) {
	n, err := m.from.ReadAt(p, offset)
	if m.left -= int64(n); m.left < 0 {
		return 0, m.spent
	}
	return n, err
}
