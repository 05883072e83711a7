package git

import (
	"os"
	"path/filepath"
	"testing"

	"paddock/internal/pb"
)

func TestAHookIsAProgramOrASetting(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"pre-commit": 0o755, "post-commit": 0o644} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	all, err := ParseConfig([]byte("[core]\nhooksPath = .\n[hook \"lint\"]\nevent = pre-push\ncommand = lint\n"))
	if err != nil {
		t.Fatal(err)
	}
	s := &Settings{All: all, repository: &pb.Repository{WorkTree: dir}}
	for event, want := range map[string]bool{"pre-commit": true, "pre-push": true, "post-commit": false, "post-merge": false} {
		if s.HasHook(event) != want {
			t.Errorf("%s has a hook: %t", event, !want)
		}
	}
}
