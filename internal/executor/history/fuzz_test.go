package history

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"paddock/internal/pb"
)

// A journal that is cut anywhere keeps its whole frames, and takes more.
func FuzzJournal(f *testing.F) {
	f.Add([]byte("body"), []byte{}, uint16(30))
	f.Add([]byte{}, []byte("\xff\xff\xff\xff\x7f"), uint16(1000))
	path := filepath.Join(f.TempDir(), "journal")
	f.Fuzz(func(t *testing.T, body, damage []byte, cut uint16) {
		// session opens the journal, adds changes, and returns the bodies of those that it found.
		session := func(ids ...string) (bodies map[string][]byte, ends []int64) {
			j, err := openJournal(path)
			if err != nil {
				t.Fatal(err)
			}
			defer j.file.Close()
			bodies = map[string][]byte{}
			for _, found := range slices.Backward(j.closed) {
				bodies[found.id()], _ = j.rawBody(found)
			}
			for _, id := range ids {
				if err := j.append(&pb.JournalFrame{Change: &pb.Change{Id: id, Paths: 1}}, body); err != nil {
					t.Fatal(err)
				}
				ends = append(ends, j.size)
			}
			return bodies, ends
		}
		_ = os.Remove(path)
		_, ends := session("a", "b")
		saved, err := os.ReadFile(path)
		kept := min(int(cut), len(saved))
		if err = errors.Join(err, os.WriteFile(path, append(saved[:kept], damage...), 0o600)); err != nil {
			t.Fatal(err)
		}
		session("the next")
		bodies, _ := session()
		for i, id := range []string{"a", "b", "the next"} {
			if got, found := bodies[id]; (i == 2 || ends[i] <= int64(kept)) && (!found || !bytes.Equal(got, body)) {
				t.Errorf("%s is lost: %q", id, bodies)
			}
		}
	})
}

// Any file loads as a tree whose counts are right, and which is written out and loaded as the same.
func FuzzIndex(f *testing.F) {
	seed := newIndex()
	seed.record("d", &node{State: State{Kind: Dir}})
	seed.record("d/f\xff", &node{State: State{Kind: File, Size: 3, Sum: Sum{1}}, inode: 2})
	f.Add(slices.Clone(seed.log.Bytes()))
	seed.record("d", nil)
	f.Add(seed.log.Bytes())
	path := filepath.Join(f.TempDir(), "index")
	f.Fuzz(func(t *testing.T, saved []byte) {
		if err := os.WriteFile(path, saved, 0o600); err != nil {
			t.Fatal(err)
		}
		var trees [2]map[string]string
		for i := range trees {
			x, weight := newIndex(), int64(0)
			err := x.load(path)
			trees[i] = map[string]string{}
			count := -1
			x.top.each("", func(rel string, n *node) {
				// Only damage gives a node of no kind, which stands for nothing.
				if count, weight = count+1, weight+n.weight(); n.Kind != 0 {
					trees[i][rel] = fmt.Sprint(n.State, n.inode, n.changed, n.outside)
				}
			})
			err = errors.Join(err, x.rewrite(path))
			if x.close(); err != nil || x.count != count || x.bytes != weight {
				t.Fatalf("%q counts as %d entries and %d bytes: %v", trees[i], x.count, x.bytes, err)
			}
		}
		if !maps.Equal(trees[0], trees[1]) {
			t.Errorf("%q became %q", trees[0], trees[1])
		}
	})
}
