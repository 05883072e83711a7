// Package archive turns zip and tar files into a stream of entries, and back.
//
// An archive is untrusted. Read passes on only entries that stay beneath the
// directory they are unpacked into, provided that the caller follows no link
// while it writes them and overwrites nothing. The package touches no file.
package archive

import (
	"io/fs"
	"strings"
	"time"

	"paddock/internal/fault"
)

// Format is a kind of archive.
type Format int

// The formats. TarBzip2 can only be read.
const (
	Zip Format = iota + 1
	Tar
	TarGzip
	TarBzip2
)

func (f Format) String() string {
	return [...]string{Zip: "zip", Tar: "tar", TarGzip: "tar.gz", TarBzip2: "tar.bz2"}[f]
}

// FormatOf goes by a file's name.
func FormatOf(name string) (Format, error) {
	lower := strings.ToLower(name)
	for format, suffixes := range [...][]string{
		Zip:      {".zip", ".jar", ".whl"},
		Tar:      {".tar"},
		TarGzip:  {".tar.gz", ".tgz"},
		TarBzip2: {".tar.bz2", ".tbz2", ".tbz"},
	} {
		for _, suffix := range suffixes {
			if strings.HasSuffix(lower, suffix) {
				return Format(format), nil
			}
		}
	}
	return 0, fault.New(fault.InvalidArgument, "%s is not named like an archive", name).
		WithHint("the name decides the format: .zip, .tar, .tar.gz or .tgz, and for unpacking also .tar.bz2")
}

// Kind is what an entry is.
type Kind int

// The kinds.
const (
	File Kind = iota
	Dir
	Link
	// HardLink is another name for an earlier File.
	HardLink
)

// Entry is one member of a tree.
type Entry struct {
	// Name is a clean relative path. The top of the tree is ".".
	Name string
	Kind Kind
	// Mode holds permission bits only.
	Mode    fs.FileMode
	ModTime time.Time
	Size    int64
	// Target is a Link's text, or the Name of a HardLink's file.
	Target string
}
