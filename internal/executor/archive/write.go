package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/gzip"
	"io"
	"io/fs"
	"strings"
	"time"

	"paddock/internal/fault"
)

// Writer makes an archive. It records no owner, so that none is given away.
type Writer struct {
	out  *bufio.Writer
	zip  *zip.Writer
	tar  *tar.Writer
	gzip *gzip.Writer
}

// NewWriter starts an archive on out.
func NewWriter(format Format, out io.Writer) (*Writer, error) {
	w := &Writer{out: bufio.NewWriterSize(out, 128<<10)}
	switch format {
	case Zip:
		w.zip = zip.NewWriter(w.out)
	case Tar:
		w.tar = tar.NewWriter(w.out)
	case TarGzip:
		w.gzip = gzip.NewWriter(w.out)
		w.tar = tar.NewWriter(w.gzip)
	default:
		return nil, fault.New(fault.InvalidArgument, "a %s file can be unpacked but not made", format).WithHint("name it .tar.gz, .tar or .zip")
	}
	return w, nil
}

// Add appends a File, whose content must be of its Size, a Dir or a Link.
func (w *Writer) Add(entry Entry, content io.Reader) error {
	if entry.Kind == Dir {
		entry.Name += "/"
	}
	if w.zip != nil {
		return w.addZip(entry, content)
	}
	header := &tar.Header{Name: entry.Name, Mode: int64(entry.Mode), ModTime: entry.ModTime.Truncate(time.Second)}
	switch entry.Kind {
	case Dir:
		header.Typeflag = tar.TypeDir
	case Link:
		header.Typeflag, header.Linkname = tar.TypeSymlink, entry.Target
	default:
		header.Typeflag, header.Size = tar.TypeReg, entry.Size
	}
	if err := w.tar.WriteHeader(header); err != nil || entry.Kind != File {
		return err
	}
	_, err := io.CopyN(w.tar, content, entry.Size)
	if err == io.EOF { //nolint:errorlint // CopyN returns it bare.
		return io.ErrUnexpectedEOF
	}
	return err
}

func (w *Writer) addZip(entry Entry, content io.Reader) error {
	header := &zip.FileHeader{Name: entry.Name, Modified: entry.ModTime}
	switch entry.Kind {
	case Dir:
		entry.Mode |= fs.ModeDir
		content = strings.NewReader("")
	case Link:
		entry.Mode |= fs.ModeSymlink
		content = strings.NewReader(entry.Target)
	default:
		header.Method = zip.Deflate
	}
	header.SetMode(entry.Mode)
	out, err := w.zip.CreateHeader(header)
	if err == nil {
		_, err = io.Copy(out, content)
	}
	return err
}

// Close ends the archive.
func (w *Writer) Close() (err error) {
	if w.zip != nil {
		err = w.zip.Close()
	} else if err = w.tar.Close(); err == nil && w.gzip != nil {
		err = w.gzip.Close()
	}
	if err != nil {
		return err
	}
	return w.out.Flush()
}
