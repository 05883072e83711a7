package paths_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/paths"
)

func TestTraceAgreesWithTheSystem(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil || os.MkdirAll(root+"/a/b", 0o700) != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"deep": "a/b", "a/top": root, "a/b/up": "..", "loop": "loop", "a/gone": "missing"} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "deep", "top", "up", "loop", "gone", ".", "..", ""}), 0, 5)
	rapid.Check(t, func(t *rapid.T) {
		path := root + "/" + strings.Join(names.Draw(t, "names"), "/")
		want, err := filepath.EvalSymlinks(path)
		if got := paths.Trace(path, nil); got.Exists != (err == nil) || got.Exists && got.End != want {
			t.Fatalf("got %+v, want %q, %v", got, want, err)
		}
	})
	got := paths.Trace(root+"/deep/up/top", func(place string) bool { return place == root+"/a" })
	if !got.Stopped || got.End != root+"/a" || len(got.Links) != 1 || got.Links[0] != (paths.Link{Path: root + "/deep", Target: "a/b"}) {
		t.Errorf("got %+v", got)
	}
}
