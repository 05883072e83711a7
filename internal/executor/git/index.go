package git

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1" //nolint:gosec // Git names contents by it.
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/pb"
)

const maxListing = 1 << 30

// Files calls each for every entry of a repository's index that lies in the workspace,
// with its path relative to the workspace and the id of its contents.
func (r *Runner) Files(ctx context.Context, repository *pb.Repository, each func(rel, object string)) error {
	// One of the two is above the other.
	strip, prepend := "", ""
	if workspace, top := r.config.Workspace+"/", repository.WorkTree+"/"; len(top) < len(workspace) {
		strip = norm.NFC.String(strings.TrimPrefix(workspace[len(repository.WorkTree):], "/"))
	} else {
		prepend = top[len(workspace):]
	}
	result, err := r.Run(ctx, Command{
		Repository: repository, Args: []string{"ls-files", "-z", "--stage"}, NoWorkTree: true, MaxOutput: maxListing,
		Stdout: &records{each: func(record string) {
			// Each is "MODE OBJECT STAGE\tPATH".
			about, path, _ := strings.Cut(record, "\t")
			if strip != "" {
				path = norm.NFC.String(path)
			}
			if rest, ok := strings.CutPrefix(path, strip); ok && len(about) > len("100644  0") {
				each(prepend+rest, about[len("100644 "):len(about)-len(" 0")])
			}
		}},
	})
	return cmp.Or(err, result.Failure())
}

// records splits what is written to it at each NUL.
type records struct {
	each    func(string)
	partial []byte
}

func (r *records) Write(data []byte) (int, error) {
	for rest := data; ; {
		record, after, whole := bytes.Cut(rest, []byte{0})
		if r.partial = append(r.partial, record...); !whole {
			return len(data), nil
		}
		r.each(string(r.partial))
		r.partial, rest = r.partial[:0], after
	}
}

// Index answers questions about a repository's index as it once was. It keeps
// 16 bytes a file: hashes under a seed that nothing outside the process knows.
type Index struct {
	seed    maphash.Seed
	entries []indexEntry
}

type indexEntry struct{ path, object uint64 }

func compareEntries(a, b indexEntry) int {
	return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.object, b.object))
}

// Index reads a repository's index.
func (r *Runner) Index(ctx context.Context, repository *pb.Repository) (*Index, error) {
	index := &Index{seed: maphash.MakeSeed()}
	err := r.Files(ctx, repository, func(rel, object string) {
		index.entries = append(index.entries, index.entry(rel, object))
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(index.entries, compareEntries)
	return index, nil
}

// entry composes the path, as git does on macOS, where the disk may hold it decomposed.
func (x *Index) entry(rel, object string) indexEntry {
	return indexEntry{maphash.String(x.seed, norm.NFC.String(rel)), maphash.String(x.seed, object)}
}

// Tracks reports whether the index lists a path, given relative to the workspace. A nil Index lists nothing.
func (x *Index) Tracks(rel string) bool {
	if x == nil {
		return false
	}
	_, found := slices.BinarySearchFunc(x.entries, x.entry(rel, "").path, func(e indexEntry, path uint64) int {
		return cmp.Compare(e.path, path)
	})
	return found
}

// Holds reports whether checking the path out gives this content, with either kind of line end.
func (x *Index) Holds(rel string, content []byte) bool {
	if x == nil {
		return false
	}
	for _, form := range [][]byte{content, bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))} {
		blob := append(fmt.Appendf(nil, "blob %d\x00", len(form)), form...)
		for _, object := range []string{fmt.Sprintf("%x", sha1.Sum(blob)), fmt.Sprintf("%x", sha256.Sum256(blob))} { //nolint:gosec // See the import.
			if _, found := slices.BinarySearchFunc(x.entries, x.entry(rel, object), compareEntries); found {
				return true
			}
		}
	}
	return false
}
