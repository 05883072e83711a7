package archive

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/fault/faulttest"
)

func fuzzArchive(tb testing.TB, format Format, name, target string) []byte {
	tb.Helper()
	var out bytes.Buffer
	w, err := NewWriter(format, &out)
	if err != nil {
		tb.Fatal(err)
	}
	if errors.Join(w.Add(Entry{Name: "d", Kind: Dir}, nil), w.Add(Entry{Name: "d/f", Size: 2, Mode: 0o644}, strings.NewReader("ab")), w.Add(Entry{Name: name, Kind: Link, Target: target}, nil), w.Close()) != nil {
		return nil
	}
	return out.Bytes()
}

// readChecked fails the test for an entry that leads outside or passes a limit.
func readChecked(t *testing.T, format Format, raw []byte) (passed []Entry) {
	t.Helper()
	limits, total := Limits{Bytes: 4096, Entries: 8}, int64(0)
	faulttest.Refused(t, Read(format, io.NewSectionReader(bytes.NewReader(raw), 0, int64(len(raw))), limits, func(e Entry, content io.Reader) (err error) {
		if content != nil {
			var n int64
			n, err = io.Copy(io.Discard, content)
			total += n
		}
		leads := map[Kind]string{Link: path.Join(path.Dir(e.Name), e.Target), HardLink: e.Target}[e.Kind]
		if passed = append(passed, e); !filepath.IsLocal(e.Name) || path.Clean(e.Name) != e.Name || !filepath.IsLocal(cmp.Or(leads, ".")) || path.IsAbs(e.Target) ||
			e.Mode != e.Mode.Perm() || e.Size < 0 || total > limits.Bytes || len(passed) > limits.Entries {
			t.Fatalf("it passed %+v, as entry %d and with %d bytes in all", e, len(passed), total)
		}
		return err
	}))
	return passed
}

func FuzzRead(f *testing.F) {
	for _, format := range []Format{Zip, Tar, TarGzip} {
		f.Add(fuzzArchive(f, format, "d/l", "../d/f"))
	}
	f.Add([]byte("BZh91AY&SY"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, format := range []Format{Zip, Tar, TarGzip, TarBzip2} {
			readChecked(t, format, raw)
		}
	})
}

// Checksums would stop most changes to a name in FuzzRead.
func FuzzNames(f *testing.F) {
	f.Add("d/l", "../d/f")
	f.Add(`.\a//b`, "../../x")
	f.Add("é", "d/../..")
	f.Fuzz(func(t *testing.T, name, target string) {
		for _, format := range []Format{Zip, Tar} {
			passed := readChecked(t, format, fuzzArchive(t, format, name, target))
			if len(passed) == 3 && format == Tar && (passed[2].Name != path.Clean(name) || passed[2].Target != target) {
				t.Errorf("%q -> %q came back as %+v", name, target, passed[2])
			}
		}
	})
}
