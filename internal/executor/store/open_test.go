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
		s.Queue(Jobs.Put(fmt.Sprint(i), &pb.Job{Id: text(i)}), KeyedAttempts.Put(fmt.Sprint(i), &pb.Attempt{Tool: text(i)}))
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

func TestOpenReadsNoTableThatGrowsWithUse(t *testing.T) {
	for _, b := range []Bucket{Workspaces.bucket, KeyedAttempts.bucket, Notes.bucket, Notices.bucket, Contracts.bucket, Spending.bucket} {
		s := openAt(t, filepath.Join(t.TempDir(), "store"))
		must(t, s.Write(b.Put("key", []byte("not sealed"))))
		must(t, s.Close())
		s, err := Open(s.path)
		if IsUnusable(err) != (b.name == Workspaces.bucket.name) {
			t.Errorf("opening with damage in %s: %v", b.name, err)
		}
		if err == nil {
			if err := s.Check(); !IsUnusable(err) || s.Err() == nil {
				t.Errorf("reading the damage in %s: %v", b.name, err)
			}
			must(t, s.Close())
		}
	}
}

func TestSalvagePassesOverDamageAndTakesWhatIsPending(t *testing.T) {
	dir := t.TempDir()
	s := openAt(t, filepath.Join(dir, "good"))
	must(t, s.Write(Workspaces.Put("a", &pb.Workspace{Name: "spoilt"}), Workspaces.Put("b", &pb.Workspace{}),
		Jobs.Put("c", &pb.Job{Id: strings.Repeat("job", 1000)}), KeyedAttempts.Put("d", &pb.Attempt{})))
	content, err := os.ReadFile(s.path)
	must(t, err)
	must(t, s.Secure(s.Queue(OpenAttempts.Put("e", &pb.Attempt{}), Workspaces.Delete("b"))))
	must(t, s.Close())

	size := os.Getpagesize()
	content = bytes.ReplaceAll(content, []byte("spoilt"), []byte("spoils"))
	clear(content[bytes.Index(content, []byte("jobjob"))/size*size:][:size])
	for _, test := range []struct{ content, want string }{{string(content), "bde"}, {"", ""}, {strings.Repeat("x", 4*size), ""}} {
		must(t, os.WriteFile(s.path, []byte(test.content), 0o600))
		var found string
		must(t, Salvage(s.path, func(_ Bucket, key, _ []byte) error {
			found += string(key)
			return nil
		}))
		if after, _ := os.ReadFile(s.path); found != test.want || string(after) != test.content {
			t.Errorf("found %q, want %q and an unchanged file", found, test.want)
		}
	}
}
