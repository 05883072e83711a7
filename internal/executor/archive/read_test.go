package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// drain returns how many bytes came out.
func drain(format Format, data []byte, limits Limits) (total int64, err error) {
	err = Read(format, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), limits, func(entry Entry, content io.Reader) error {
		if entry.Kind != File {
			return nil
		}
		n, err := io.Copy(io.Discard, content)
		total += n
		return err
	})
	return total, err
}

func zeros(t *testing.T, format Format, count, size int) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := NewWriter(format, &out)
	must(t, err)
	for i := range count {
		must(t, w.Add(Entry{Name: fmt.Sprint(i), Mode: 0o644, Size: int64(size)}, bytes.NewReader(make([]byte, size))))
	}
	must(t, w.Close())
	return out.Bytes()
}

func TestLimits(t *testing.T) {
	for _, format := range []Format{Zip, Tar, TarGzip} {
		data := zeros(t, format, 10, 1000)
		if total, err := drain(format, data, Limits{Bytes: 10_000, Entries: 10}); err != nil || total != 10_000 {
			t.Errorf("%v at the limits: %d, %v", format, total, err)
		}
		for _, limits := range []Limits{{Bytes: 9_999, Entries: 10}, {Bytes: 10_000, Entries: 9}} {
			if total, err := drain(format, data, limits); !fault.Is(err, fault.TooLarge) || total > limits.Bytes {
				t.Errorf("%v past %+v: %d, %v", format, limits, total, err)
			}
		}
	}
}

func TestManySmallZipEntriesAreNoBomb(t *testing.T) {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for i := range 20_000 {
		// Two bytes are an empty deflate stream.
		file, err := w.CreateRaw(&zip.FileHeader{Name: fmt.Sprint(i), Method: zip.Deflate, CompressedSize64: 2})
		must(t, err)
		_, err = file.Write([]byte{3, 0})
		must(t, err)
	}
	must(t, w.Close())
	_, err := drain(Zip, out.Bytes(), Limits{Bytes: 1, Entries: 20_000})
	must(t, err)
}

func TestHeadersAreNotBelieved(t *testing.T) {
	limits := Limits{Bytes: 1000, Entries: 100}

	data := zeros(t, Zip, 1, 4<<20)
	honest, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	honest.File[0].UncompressedSize64 = 10
	var lying bytes.Buffer
	w := zip.NewWriter(&lying)
	must(t, errors.Join(w.Copy(honest.File[0]), w.Close()))
	if total, err := drain(Zip, lying.Bytes(), limits); err == nil || total > limits.Bytes {
		t.Errorf("a zip that understates its size: %d, %v", total, err)
	}

	var padded bytes.Buffer
	zipped := gzip.NewWriter(&padded)
	_, err = zipped.Write(make([]byte, 4<<20))
	must(t, errors.Join(err, zipped.Close()))
	if _, err := drain(TarGzip, padded.Bytes(), limits); !fault.Is(err, fault.TooLarge) {
		t.Errorf("endless padding: %v", err)
	}

	linked := bytes.NewBuffer(zeros(t, Tar, 1, 600)[:3*512])
	more := tar.NewWriter(linked)
	must(t, errors.Join(more.WriteHeader(&tar.Header{Name: "again", Typeflag: tar.TypeLink, Linkname: "0"}), more.Close()))
	if _, err := drain(Tar, linked.Bytes(), limits); !fault.Is(err, fault.TooLarge) {
		t.Errorf("a hard link: %v", err)
	}
}

func TestChecksumAfterTheLastEntryCounts(t *testing.T) {
	data := zeros(t, TarGzip, 1, 10)
	data[len(data)-6] ^= 1
	if _, err := drain(TarGzip, data, Limits{Bytes: 100, Entries: 1}); !fault.Is(err, fault.InvalidArgument) {
		t.Errorf("got %v", err)
	}
}

func TestAcceptedLinksNeverLeadOutTogether(t *testing.T) {
	pathOf := func(names ...string) *rapid.Generator[[]string] {
		return rapid.SliceOfN(rapid.SampledFrom(names), 1, 4)
	}
	rapid.Check(t, func(t *rapid.T) {
		links := map[string][]string{}
		for range 30 {
			name, target := path.Join(pathOf("a", "b").Draw(t, "name")...), pathOf("a", "b", "..", "..", ".").Draw(t, "target")
			if leadsInside(name, strings.Join(target, "/")) {
				links[name] = target
			}
		}
		for start := range links {
			at, rest := ".", strings.Split(start, "/")
			for hops := 0; len(rest) > 0 && hops < 40; {
				next := path.Join(at, rest[0])
				rest = rest[1:]
				if next == ".." {
					t.Fatalf("%s leads out through %v", start, links)
				}
				if target, ok := links[next]; ok {
					rest, hops = append(append([]string{}, target...), rest...), hops+1
				} else {
					at = next
				}
			}
		}
	})
}
