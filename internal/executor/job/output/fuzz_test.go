package output

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"testing"
	"unicode/utf8"

	"paddock/internal/executor/job/plain"
)

// Each byte that a log still has, also after a restart, is the one that was printed there, and paging ends.
func FuzzLog(f *testing.F) {
	f.Add([]byte("é line\r\x1b[K\n"), uint8(60), uint8(40))
	f.Add([]byte("\x1b]\xe2\x82"), uint8(3), uint8(0))
	path := filepath.Join(f.TempDir(), "log")
	f.Fuzz(func(t *testing.T, piece []byte, times, room uint8) {
		_ = os.Remove(path)
		piece = piece[:min(len(piece), 300)]
		live, printed := New(path, minLimit), bytes.Repeat(piece, int(times))
		for range times {
			live.Append(piece)
		}
		live.Close()
		for _, l := range []*Log{live, Stored(path, minLimit, 0)} {
			for at := int64(0); at < int64(len(printed)); {
				data, from, err := l.Read(make([]byte, 50), at)
				if err != nil || len(data) == 0 || from < at || !bytes.HasPrefix(printed[from:], data) {
					t.Fatalf("at %d it has %q from %d: %v", at, data, from, err)
				}
				at = from + int64(len(data))
			}
			checkPages(t, l, 100+int(room))
		}
	})
}

// A damaged file gives pages that end, or an error.
func FuzzStored(f *testing.F) {
	f.Add([]byte("a\n"), int64(64), int64(900), int64(1000))
	f.Add([]byte{0x80}, int64(-1), int64(0), int64(math.MaxInt64))
	path := filepath.Join(f.TempDir(), "log")
	f.Fuzz(func(t *testing.T, content []byte, first, from, to int64) {
		saved := bytes.Repeat(append(content, 'x'), minLimit)[:minLimit-trailerBytes]
		for _, offset := range []int64{first, from, to} {
			saved = binary.BigEndian.AppendUint64(saved, uint64(offset))
		}
		if err := os.WriteFile(path, saved, 0o600); err != nil {
			t.Fatal(err)
		}
		checkPages(t, Stored(path, minLimit, 0), 120)
	})
}

func checkPages(t *testing.T, l *Log, budget int) {
	t.Helper()
	for at := int64(0); at < l.Size(); {
		page, err := l.Page(at, budget, plain.Piped)
		if err != nil || page.Next <= at || len(page.Body) > budget || !utf8.ValidString(page.Body) {
			t.Fatalf("the page at %d is %+v: %v", at, page, err)
		}
		at = page.Next
	}
	if text, err := l.Excerpt(0, budget, plain.Terminal); err != nil || len(text.Body) > budget || !utf8.ValidString(text.Body) {
		t.Fatalf("the excerpt is %+v: %v", text, err)
	}
}
