//go:build linux

package inside

import (
	"slices"
	"testing"

	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

func TestArrange(t *testing.T) {
	set := sandbox.Masks{
		Hidden:   []string{"/w/keys/id", "/w/keys", "/w/a/b/.env", "/w/.git/x/secret", "/w/both"},
		ReadOnly: []string{"/w/.git/hooks", "/w/.git", "/w/both", "/main/.git", "/w/keys/id.pub"},
		Scrubbed: []sandbox.Scrubbed{{Path: "/w/.git/config", Content: []byte("x")}},
	}
	want := []mask{
		{shadow(0) + "/a", pinned, ""}, {shadow(0) + "/a/b", pinned, ""},
		{"/sdk/token", hidden, ""},
		{"/w/.git", readOnly, ""}, {"/w/.git/config", scrubbed, "x"}, {"/w/.git/x/secret", hidden, ""},
		{"/w/a/b/.env", hidden, ""}, {"/w/both", hidden, ""}, {"/w/keys", hidden, ""},
	}
	setup := &wire.Setup{Roots: []wire.Root{{Path: "/w", Writable: true}}, Deny: []string{"/sdk/token"}}
	if got := arrange(set, setup); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	setup.Roots[0].Writable = false
	want = slices.DeleteFunc(want, func(m mask) bool { return m.kind <= readOnly })
	if got := arrange(set, setup); !slices.Equal(got, want) {
		t.Errorf("in a read-only workspace: got %v, want %v", got, want)
	}
}

func TestBypassing(t *testing.T) {
	held := []handle{
		{cell: 1, path: "/w/keys/id", readOnly: true},
		{cell: 2, path: "/w/keys", masked: true},
		{cell: 3, path: "/w/.git/HEAD"},
		{cell: 4, path: "/w/.git/HEAD", readOnly: true},
		{cell: 5, path: "/w/keys.txt"},
		{cell: 6, opaque: true},
	}
	if got := bypassing(held, map[string]kind{"/w/keys": hidden, "/w/.git": readOnly}); !slices.Equal(got, []uint64{1, 3, 6}) {
		t.Errorf("got %v", got)
	}
	if got := bypassing(held, map[string]kind{shadow(0) + "/a": pinned}); got != nil {
		t.Errorf("a pin exposed %v", got)
	}
}

func TestHasOwnPidMax(t *testing.T) {
	for release, want := range map[string]bool{"5.15.0-91": false, "6.8.0-31-generic": false, "6.13.12": false, "6.14.0": true, "7.0.1": true, "": false} {
		if hasOwnPidMax(release) != want {
			t.Errorf("%q: want %v", release, want)
		}
	}
}
