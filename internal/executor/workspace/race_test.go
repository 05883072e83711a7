package workspace_test

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/fault"
)

// exercise tries every operation on a path, putting what it makes under out,
// and returns all that it was shown and how each attempt ended.
func exercise(f *tooltest.Fixture, path, out string) (shown string, errs []error) {
	note := func(result any, err error) {
		shown += fmt.Sprintln(result)
		if errs = append(errs, err); err != nil {
			shown += fault.From(err).Message + fault.From(err).Hint
		}
	}
	ctx, d, dir := f.Ctx, f.Dir, filepath.Dir(path)
	note(read(f, path))
	note(read(f, dir+"/only-outsid"))
	note(d.Explain(ctx, path))
	if folder, err := d.Folder(ctx, dir); err == nil {
		note(folder.Entries())
		if file, err := folder.Open(filepath.Base(path)); err == nil {
			content, err := io.ReadAll(file)
			note(string(content), err)
			_ = file.Close()
		}
		_ = folder.Close()
	}
	note(d.Copy(ctx, request, path, out+"file"))
	note(d.Copy(ctx, request, dir, out+"tree"))
	note(d.Pack(ctx, request, dir, out+"tree.tar"))
	note(d.Pack(ctx, request, path, out+"file.tar"))
	note(d.Unpack(ctx, request, out+"tree.tar", dir+"/unpacked"))
	note(d.Delete(ctx, request, dir+"/unpacked"))
	note(d.Chmod(ctx, request, path, func(mode fs.FileMode) fs.FileMode { return mode | 0o111 }))
	note(d.Mkdir(ctx, request, dir+"/made/deep"))
	note(d.Move(ctx, request, path, out+"moved"))
	note(d.Move(ctx, request, out+"moved", path))
	note(d.Delete(ctx, request, path))
	note(d.Unpack(ctx, request, out+"file.tar", dir))
	note(nil, change(ctx, d, files{path: "written", dir + "/second": "written"}, noJournal))
	note(nil, write(f, dir+"/second", gone))
	return shown, errs
}

func TestNothingEscapesWhileADirectoryIsSwappedForALink(t *testing.T) {
	for _, canary := range []string{"../outside", ".git"} {
		t.Run(canary, func(t *testing.T) {
			f := tooltest.New(t, files{"d/sub/file": "inside", "link": "-> " + canary})
			secret := marker
			if canary == ".git" {
				secret = "readable, but not to be changed"
			}
			for _, name := range []string{"file", "second", "only-outside", "unpacked/x"} {
				f.Write(canary+"/sub/"+name, secret)
			}
			before := f.TreeAt(f.Path(canary))
			var stop atomic.Bool
			var swapper sync.WaitGroup
			swapper.Go(func() {
				for i := 0; !stop.Load(); i++ {
					for _, step := range [][2]string{{"d", "parked"}, {"link", "d"}, {"d", "link"}, {"parked", "d"}} {
						// A call that found no d may have made one.
						for n := 0; os.Rename(f.Path(step[0]), f.Path(step[1])) != nil && !stop.Load(); n++ {
							_ = os.Rename(f.Path(step[1]), f.Path(fmt.Sprint("stray", i, step[0], n)))
						}
					}
				}
			})
			halt := func() { stop.Store(true); swapper.Wait() }
			defer halt()
			worked, denied := 0, 0
			for i := 0; i < 40 || worked == 0 || denied == 0; i++ {
				shown, errs := exercise(f, "d/sub/file", fmt.Sprint("out/", i, "/"))
				if secret == marker && (strings.Contains(shown, marker) || strings.Contains(shown, "only-outside")) {
					t.Fatalf("the canary showed:\n%s", shown)
				}
				for _, err := range errs[3:] {
					switch {
					case err == nil:
						worked++
					case fault.Is(err, fault.Denied):
						denied++
					case fault.Is(err, fault.Internal):
						t.Errorf("a race gave an internal error: %v", err)
					}
				}
			}
			halt()
			if after := f.TreeAt(f.Path(canary)); !maps.Equal(before, after) || modeOf(t, f.Path(canary+"/sub/file"))&0o111 != 0 {
				t.Errorf("the canaries changed: %v", after)
			}
			if strings.Contains(fmt.Sprint(f.Tree(), trashed(f)), marker) {
				t.Error("a canary was brought inside")
			}
		})
	}
}
