package relay

import (
	"os"
	"testing"

	"paddock/internal/fault"
)

func TestAHostNameAlwaysNamesItsDevice(t *testing.T) {
	s := saved{URL: "https://relay.test", Devices: map[string]entry{"old": {Name: "new.relay.test"}, "new": {Name: "old"}}}
	if label, err := s.resolve("new.relay.test"); label != "new" {
		t.Errorf("got %q, %v", label, err)
	}
	if label, err := s.resolve("old"); !fault.Is(err, fault.Conflict) {
		t.Errorf("got %q, %v", label, err)
	}
}

func TestAMistakenDirectoryIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	_, err := Give(t.Context(), dir, Order{Verb: List})
	if left, _ := os.ReadDir(dir); !fault.Is(err, fault.NotFound) || len(left) > 0 {
		t.Errorf("got %v, and left %v", err, left)
	}
}
