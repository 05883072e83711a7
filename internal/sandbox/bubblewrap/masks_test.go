//go:build linux

package bubblewrap

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/sandboxtest"
)

func TestMaskSparesJobsThatItGoverns(t *testing.T) {
	f := fixture(t)
	f.Write(".env", ".git/HEAD", "sub/.env")
	f.Open().Mask(sandbox.Masks{ReadOnly: f.Paths(".git")})
	job := f.Start(f.Shell(`exec 3< .git/HEAD; cd sub; echo ready; read line; cat .env ../.env 2>/dev/null; mv ../sub ../moved 2>/dev/null || echo pinned`)).Await("ready")
	holder := f.Start(f.Shell(`exec 3< .env; echo ready; read line`)).Await("ready")
	f.Mask(sandbox.Masks{ReadOnly: f.Paths(".git"), Hidden: f.Paths(".env", "sub/.env")})
	if _, exit := holder.Outcome(); exit.Cause != sandbox.MaskLapsed {
		t.Errorf("the job that held .env ended with %+v", exit)
	}
	if output, exit := job.Finish(); output != "pinned" || exit != (sandbox.Exit{}) {
		t.Errorf("the other job printed %q and ended with %+v", output, exit)
	}
}

func TestMaskFollowsAMovedDirectory(t *testing.T) {
	f := fixture(t)
	f.Write("a/.env")
	before, after := sandbox.Masks{Hidden: f.Paths("a/.env")}, sandbox.Masks{Hidden: f.Paths("b/.env")}
	f.Open().Mask(before)
	f.Must(os.Rename(f.Path("a"), f.Path("b")))
	for _, masks := range []sandbox.Masks{before, after} {
		f.Mask(masks)
		f.Refuses(`cat b/.env`, `mv b c`)
	}
	f.Mask(sandbox.Masks{})
	f.Allows(`cat b/.env`, `mv b c`)
}

func TestMaskBeneathALockedDirectory(t *testing.T) {
	f := fixture(t)
	f.Write("sub/.env")
	f.Open().Allows(`chmod 0 sub`)
	f.Mask(sandbox.Masks{Hidden: f.Paths("sub/.env")})
	f.Allows(`chmod 700 sub`)
	f.Refuses(`cat sub/.env`)
}

func TestMaskFollowsNoLink(t *testing.T) {
	f := fixture(t)
	f.Write("sub/sh", "real/.env")
	f.Open()
	swapper := f.Start(f.Shell(`echo ready; while :; do mv sub away && ln -s /usr/bin sub && rm sub; mv -T away sub; done 2>/dev/null`)).Await("ready")
	for range 50 {
		f.Mask(sandbox.Masks{Hidden: f.Paths("sub/sh", "real/.env")})
		f.Refuses(`cat real/.env`) // It would be 126 if the shell had been masked.
		f.Mask(sandbox.Masks{})
	}
	swapper.Stop(0)
	swapper.Outcome()
}

func TestManyMasks(t *testing.T) {
	f := fixture(t)
	var masks sandbox.Masks
	for i := range 2000 {
		masks.Hidden = append(masks.Hidden, f.Path(fmt.Sprintf("d%d/%d.pem", i/10, i)))
		f.Must(os.MkdirAll(filepath.Dir(masks.Hidden[i]), 0o700))
		f.Must(os.WriteFile(masks.Hidden[i], []byte("x\n"), 0o600))
	}
	const count = `cat */*.pem 2>/dev/null | wc -l`
	f.Open().Mask(masks)
	f.Prints(count, "0")
	f.Mask(sandbox.Masks{Hidden: masks.Hidden[1000:]})
	f.Prints(count, "1000")

	if err := f.Box.Mask(t.Context(), sandbox.Masks{Hidden: make([]string, maxMasks+1)}); !fault.Is(err, fault.TooLarge) {
		t.Errorf("too many masks: %v", err)
	}
	<-f.Box.Done()
}

// Whatever the sets before it, and whatever the host replaced, a set shows no
// more than it should. With no job running, it also shows no less.
func TestAnySequenceOfMasks(t *testing.T) {
	f := fixture(t)
	files := []string{"f", "a/f", "a/b/f", "a/b/g", "a-b/f"}
	names := append([]string{"a", "a/b", "a-b"}, files...)
	f.Write(files...)
	f.Open()
	script := `for f in ` + strings.Join(files, " ") + `; do c=none; read -r c < $f || c=none; test -w $f && c=$c+w; echo $c; done 2>/dev/null`
	rapid.Check(t, func(t *rapid.T) {
		var running *sandboxtest.Job
		if rapid.Bool().Draw(t, "busy") {
			running = f.Start(f.Shell(`cat`))
			defer running.Finish()
		}
		for range 3 {
			f.Write(rapid.SliceOfN(rapid.SampledFrom(files), 0, 2).Draw(t, "saved")...)
			masks := sandbox.Masks{
				Hidden:   f.Paths(rapid.SliceOfN(rapid.SampledFrom(names), 0, 2).Draw(t, "hidden")...),
				ReadOnly: f.Paths(rapid.SliceOfN(rapid.SampledFrom(names), 0, 3).Draw(t, "read-only")...),
			}
			for _, path := range f.Paths(rapid.SliceOfN(rapid.SampledFrom(files), 0, 1).Draw(t, "scrubbed")...) {
				masks.Scrubbed = append(masks.Scrubbed, sandbox.Scrubbed{Path: path, Content: []byte("clean\n")})
			}
			f.Mask(masks)
			output, _ := f.Run(script)
			for i, got := range strings.Split(output, "\n") {
				if want := expectedView(f.Path(files[i]), masks); openness[got] > openness[want] || running == nil && got != want {
					t.Fatalf("%s shows %q, want %q", files[i], got, want)
				}
			}
		}
	})
}

var openness = map[string]int{"clean": 1, sandboxtest.Canary: 2, sandboxtest.Canary + "+w": 3, "none+w": 4, "clean+w": 4}

func expectedView(path string, masks sandbox.Masks) string {
	switch {
	case beneathAny(path, masks.Hidden):
		return "none"
	case len(masks.Scrubbed) > 0 && paths.Within(path, masks.Scrubbed[0].Path):
		return "clean"
	case beneathAny(path, masks.ReadOnly):
		return sandboxtest.Canary
	}
	return sandboxtest.Canary + "+w"
}

func TestNoLinks(t *testing.T) {
	f := fixture(t)
	f.Write("dir/file", ".git/HEAD", "kept/file")
	f.Must(os.Symlink("file", f.Path("kept/link")))
	masks := sandbox.Masks{ReadOnly: f.Paths("kept")}
	attempts := []string{`cat link/file`, `cat kept/link`, `echo x > into/new`}
	f.Open().Mask(masks)
	f.Allows(append([]string{`ln -s dir link && ln -s .git into`}, attempts...)...)

	f.Spec.NoLinks = true
	f.Open().Mask(masks)
	f.Refuses(attempts...)
	f.Prints(`ln -s dir other && readlink other && rm other && cat dir/file`, "dir\n"+sandboxtest.Canary)
}
