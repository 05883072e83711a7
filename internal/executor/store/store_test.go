package store

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	bolt "go.etcd.io/bbolt"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openAt(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(path)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestConcurrentWritesAllLastAndCloseKeepsTheQueued(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := openAt(t, path)
	var writers sync.WaitGroup
	for i := range 50 {
		writers.Go(func() {
			key := fmt.Sprint("a/", i)
			err := s.Write(Notices.Put(key, &pb.Notice{Text: key}))
			if got, _ := Notices.Get(s, key); err != nil || got.GetText() != key {
				t.Errorf("%s reads back as %v: %v", key, got, err)
			}
		})
	}
	writers.Wait()
	s.Queue(Notices.Delete("a/0"), Notices.Put("b/caf", &pb.Notice{Text: "caf\xe9"}))
	must(t, s.Close())

	s, count := openAt(t, path), 0
	must(t, Notices.Each(s, "a/", func(string, *pb.Notice) { count++ }))
	repaired, _ := Notices.Get(s, "b/caf")
	missing, err := Notices.Get(s, "b/")
	if count != 49 || repaired.GetText() != "caf\uFFFD" || missing != nil || err != nil {
		t.Errorf("got %d, %v, %v, %v", count, repaired, missing, err)
	}
}

func TestAFailedCommitLosesNothing(t *testing.T) {
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	s.writing.Lock()
	s.db.MaxSize = 1
	s.writing.Unlock()
	big := strings.Repeat("x", 1<<20)
	if err := s.Write(Notices.Put("big", &pb.Notice{Text: big})); !fault.Is(err, fault.Unavailable) || s.Err() == nil {
		t.Fatalf("got %v", err)
	}
	s.writing.Lock()
	s.db.MaxSize = 0
	s.writing.Unlock()
	must(t, s.Flush())
	if got, _ := Notices.Get(s, "big"); got.GetText() != big || s.Err() != nil {
		t.Errorf("after the disk came back: %v", s.Err())
	}
}

func TestANewerOrForeignStoreIsRefusedUntouched(t *testing.T) {
	for want, change := range map[string]Change{
		"upgrade Paddock":     {bucket: string(metaBucket), key: string(formatKey), value: []byte(Number(Format + 1))},
		"not a Paddock store": {bucket: "other", key: "key", value: []byte("value")},
	} {
		path := filepath.Join(t.TempDir(), "db")
		db, err := bolt.Open(path, 0o600, nil)
		must(t, err)
		must(t, db.Update(change.apply))
		must(t, db.Close())
		before, _ := os.ReadFile(path)

		_, err = Open(path)
		after, _ := os.ReadFile(path)
		if err == nil || !strings.Contains(fault.From(err).Line(), want) || !bytes.Equal(before, after) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
