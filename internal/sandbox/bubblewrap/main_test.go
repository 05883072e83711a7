//go:build linux

package bubblewrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox"
	"paddock/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	RunHelper()
	sandboxtest.RunActor()
	switch {
	case len(os.Args) == 2 && os.Args[1] == "calls":
		for _, c := range filteredCalls {
			_, _, errno := unix.RawSyscall(c.number, c.args[0], c.args[1], c.args[2])
			fmt.Println(c.name, unix.ErrnoName(errno))
		}
		unix.Exit(0)
	case len(os.Args) == 4 && os.Args[1] == "executor":
		fmt.Println(playExecutor(sandbox.Spec{Dir: os.Args[2], Workspace: os.Args[3]}))
		unix.Exit(1)
	}
	os.Exit(m.Run())
}

// playExecutor runs one job that shares this process's input and output.
func playExecutor(spec sandbox.Spec) error {
	box, err := Start(context.Background(), spec)
	if err != nil {
		return err
	}
	_, err = box.Start(context.Background(), sandbox.Command{
		Argv: []string{"sh", "-c", `trap '' TERM HUP; setsid sleep 300 & echo ready $(ls /proc/self/fd); wait`},
		Dir:  spec.Workspace, Stdout: os.Stdout,
	})
	if err != nil {
		return err
	}
	os.Stdout.Close()
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, box.Close())
}

func fixture(t *testing.T) *sandboxtest.Fixture {
	t.Helper()
	t.Parallel()
	return sandboxtest.New(t, Start)
}

func BenchmarkTrue(b *testing.B) {
	f := sandboxtest.New(b, Start)
	f.Write(".env", ".git/HEAD", "a/b/.envrc", "../cache/module")
	f.Spec.Caches = f.Paths("../cache")
	masks := sandbox.Masks{Hidden: f.Paths(".env"), ReadOnly: f.Paths(".git", "a/b/.envrc")}
	command := sandbox.Command{Argv: []string{"/bin/true"}, Dir: f.Spec.Workspace, Limits: sandbox.Limits{MemoryBytes: 1 << 30, Processes: 512}}
	f.Open()
	for b.Loop() {
		f.Mask(masks)
		process, err := f.Box.Start(b.Context(), command)
		f.Must(err)
		process.Wait()
	}
}

func BenchmarkStart(b *testing.B) {
	f := sandboxtest.New(b, Start)
	for b.Loop() {
		f.Open()
	}
}
