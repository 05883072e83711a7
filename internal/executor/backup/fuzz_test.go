package backup

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// sampleArchive is a real backup without its gzip, behind whose checksum a fuzzer would get nowhere.
func sampleArchive(tb testing.TB) []byte {
	tb.Helper()
	state, file := paths.State(tb.TempDir()), filepath.Join(tb.TempDir(), "backup")
	scratch := filepath.Join(state.Scratch(), "w_a")
	must(tb, errors.Join(os.MkdirAll(scratch+"/dir", 0o700), os.WriteFile(scratch+"/dir/file", []byte("text"), 0o600), os.Symlink("../../..", scratch+"/up")))
	s, err := store.Open(state.Store())
	must(tb, err)
	w, err := Create(file)
	must(tb, err)
	defer w.Close()
	must(tb, s.Write(store.Notes.Put("w_a/key", &pb.Note{Value: "note"})))
	_, err = s.Snapshot(w.Record)
	must(tb, errors.Join(err, s.Close(), w.Files(tb.Context(), state, func(string) func() { return func() {} })))
	_, err = w.Commit()
	must(tb, err)
	saved, err := os.ReadFile(file)
	must(tb, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(saved))
	must(tb, err)
	archive, err := io.ReadAll(unzipped)
	must(tb, err)
	return archive
}

// sealed mends the checksum of each block that looks like a tar header, so that a changed header is still read.
func sealed(archive []byte) []byte {
	archive = bytes.Clone(archive)
	for block := range slices.Chunk(archive, 512) {
		if len(block) == 512 && string(block[257:262]) == "ustar" {
			copy(block[148:], "        ")
			sum := 0
			for _, b := range block {
				sum += int(b)
			}
			copy(block[148:], fmt.Sprintf("%06o\x00", sum))
		}
	}
	return archive
}

func FuzzRead(f *testing.F) {
	sample := sampleArchive(f)
	f.Add(sample)
	f.Add(bytes.Replace(sample, []byte("w_a/dir/file"), []byte("w_a/up/file\x00"), 1))
	f.Add(bytes.Replace(sample, []byte("w_a/dir/file"), []byte("../../../abc"), 1))
	f.Fuzz(func(t *testing.T, archive []byte) {
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		_, err := zipper.Write(sealed(archive))
		file, around := filepath.Join(t.TempDir(), "backup"), t.TempDir()
		dir := filepath.Join(around, "stage")
		must(t, errors.Join(err, zipper.Close(), os.WriteFile(file, zipped.Bytes(), 0o600), os.Mkdir(dir, 0o700)))

		records := 0
		_, err = Read(t.Context(), file, dir, func(store.Bucket, []byte, []byte) error { records++; return nil })
		if _, worded := errors.AsType[*fault.Error](err); err != nil && !worded || bytes.Equal(archive, sample) && (err != nil || records != 1) {
			t.Errorf("%d records, and the error %v", records, err)
		}
		must(t, filepath.WalkDir(around, func(path string, entry fs.DirEntry, err error) error {
			name, inside := strings.CutPrefix(path, dir+"/")
			if err == nil && path != around && path != dir && (!inside || name != keyName && !slices.Contains(trees, name) && !fits(name, entry.Type())) {
				t.Errorf("it made %q, of type %v", path, entry.Type())
			}
			return err
		}))
	})
}
