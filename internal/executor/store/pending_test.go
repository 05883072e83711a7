package store

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/pb"
)

var values = Audit

// afterCrash is what the next executor would find if this one died now, with harm done to the pending file.
func afterCrash(t *testing.T, s *Store, harm func(pending []byte) []byte) map[string]string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	s.writing.Lock()
	db, err := os.ReadFile(s.db.Path())
	pending, _ := os.ReadFile(s.pending.path)
	s.writing.Unlock()
	must(t, err)
	must(t, os.WriteFile(path, db, 0o600))
	must(t, os.WriteFile(path+PendingSuffix, harm(pending), 0o600))
	next, err := Open(path)
	must(t, err)
	found := map[string]string{}
	must(t, values.Ascend(next, "", func(key, value []byte) bool {
		found[string(key)] = string(value)
		return true
	}))
	must(t, next.Close())
	return found
}

func unharmed(pending []byte) []byte { return pending }

// unhurried opens a store that commits only when it is asked to.
func unhurried(t *testing.T) *Store {
	t.Helper()
	s := openAt(t, filepath.Join(t.TempDir(), "db"))
	s.closed = true
	return s
}

func TestWhatIsSecuredOutlastsACrash(t *testing.T) {
	s, want := unhurried(t), map[string]string{}
	rapid.Check(t, func(r *rapid.T) {
		var ticket Ticket
		for range rapid.IntRange(1, 3).Draw(r, "changes") {
			key := rapid.SampledFrom([]string{"a", "b", "\xff"}).Draw(r, "key")
			if size := rapid.SampledFrom([]int{-1, 0, 1, 2, 3, 4, pendingBytes / 3, pendingBytes}).Draw(r, "size"); size < 0 {
				delete(want, key)
				ticket = s.Queue(values.Delete(key))
			} else {
				want[key] = strings.Repeat("x", size)
				ticket = s.Queue(values.Put(key, []byte(want[key])))
			}
		}
		must(t, rapid.SampledFrom([]func(Ticket) error{s.Secure, s.Secure, s.Secure, s.Wait}).Draw(r, "how")(ticket))
		if got := afterCrash(t, s, unharmed); !maps.Equal(got, want) {
			r.Fatalf("after a crash the store has %d keys, or other values than the %d that were secured", len(got), len(want))
		}
	})
}

func TestOnlyWholeFramesOfTheLastEpochCount(t *testing.T) {
	s := unhurried(t)
	must(t, s.Write(values.Put("a", []byte("committed"))))
	must(t, s.Secure(s.Queue(values.Put("a", []byte("first")))))
	must(t, s.Secure(s.Queue(values.Put("b", []byte("second")))))
	end := s.pending.size
	check := func(want string, harm func([]byte) []byte) {
		t.Helper()
		if got := fmt.Sprint(afterCrash(t, s, harm)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	check("map[a:first b:second]", unharmed)
	check("map[a:first]", func(p []byte) []byte { return p[:end-1] })
	check("map[a:first]", func(p []byte) []byte { p[end-1]++; return p })
	check("map[a:committed]", func([]byte) []byte { return nil })
	must(t, s.Write(values.Put("a", []byte("later"))))
	check("map[a:later b:second]", unharmed)
}

func FuzzPendingFile(f *testing.F) {
	epoch := []byte("epoch")
	body := Encode(&pb.PendingChanges{Changes: []*pb.PendingChange{{Bucket: values.name, Key: []byte("a")}}})
	sum := checksum(epoch, body)
	frame := append(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), sum[:]...), body...)
	f.Add(frame[:len(frame)-1])
	f.Add([]byte(strings.Repeat("\xff", 64)))
	f.Fuzz(func(t *testing.T, tail []byte) {
		p := pending{path: filepath.Join(t.TempDir(), "pending")}
		must(t, os.WriteFile(p.path, slices.Concat(frame, tail), 0o600))
		ours, err := p.read(epoch)
		others, _ := p.read([]byte("another"))
		if err != nil || len(ours) == 0 || ours[0].key != "a" || ours[0].value != nil || len(others) > 0 {
			t.Errorf("got %v and %v: %v", ours, others, err)
		}
	})
}
