package store

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/pb"
)

func TestDamageToAnyPageIsFoundOrHarmless(t *testing.T) {
	const records = 40
	dir := t.TempDir()
	s := openAt(t, filepath.Join(dir, "good"))
	text := func(i int) string { return strings.Repeat(fmt.Sprint(i, " "), i*i) }
	for i := range records {
		s.Queue(Notices.Put(fmt.Sprint(i), &pb.Notice{Text: text(i)}), KeyedAttempts.Put(fmt.Sprint(i), &pb.Attempt{Tool: text(i)}))
	}
	must(t, s.Close())
	good, err := os.ReadFile(s.path)
	must(t, err)

	found, size := 0, os.Getpagesize()
	for page := range len(good) / size {
		for _, fill := range []byte{0, 0xa5} {
			path, bad := filepath.Join(dir, fmt.Sprint(page, "-", fill)), bytes.Clone(good)
			copy(bad[page*size:], bytes.Repeat([]byte{fill}, size))
			must(t, os.WriteFile(path, bad, 0o600))
			whole := 0
			s, err := Open(path)
			if err == nil {
				_, err = s.Snapshot(func(Bucket, []byte, []byte) error {
					whole++
					return nil
				})
				must(t, s.Close())
			}
			if after, _ := os.ReadFile(path); !bytes.Equal(after, bad) {
				t.Errorf("page %d: the file was changed", page)
			}
			if IsUnusable(err) {
				found++
			} else if err != nil || whole != 2*records && !s.RolledBack {
				t.Errorf("page %d: %d records, %v", page, whole, err)
			}
		}
	}
	if found < records {
		t.Errorf("damage was found only %d times", found)
	}
}
