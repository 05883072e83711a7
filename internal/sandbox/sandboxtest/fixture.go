// Package sandboxtest is the behaviour that every back end must have, as tests
// written against package sandbox alone, and the fixture that they use.
package sandboxtest

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"paddock/internal/sandbox"
)

// Canary is the content of every file that Write makes.
const Canary = "canary-7f3a"

// Patience bounds every wait.
const Patience = 60 * time.Second

// Backend starts a sandbox.
type Backend func(context.Context, sandbox.Spec) (sandbox.Box, error)

// Fixture is a directory of made-up files with a workspace in it, and a sandbox around that.
type Fixture struct {
	// Spec may be changed before Open.
	Spec sandbox.Spec
	Box  sandbox.Box
	// Root is the workspace's parent. Commands have it as $ROOT, and the test binary as $ACTOR.
	Root string

	t       testing.TB
	backend Backend
	actor   string
}

// New makes the directories, and starts nothing.
func New(tb testing.TB, backend Backend) *Fixture {
	tb.Helper()
	f := &Fixture{t: tb, backend: backend}
	root, err := os.MkdirTemp("/tmp", "box") //nolint:usetesting // A socket's path must be short.
	f.Must(err)
	f.Root, err = filepath.EvalSymlinks(root)
	f.Must(err)
	tb.Cleanup(func() { f.Must(remove(root)) })
	f.actor, err = os.Executable()
	f.Must(err)
	f.actor, err = filepath.EvalSymlinks(f.actor)
	f.Must(err)
	f.Spec = sandbox.Spec{Dir: f.Path("../boxes/one"), Workspace: filepath.Join(f.Root, "ws"), Writable: true, ReadOnly: []string{f.actor}}
	f.Must(os.Mkdir(f.Spec.Workspace, 0o700))
	return f
}

// remove copes with directories that have lost their permissions.
func remove(dir string) error {
	_ = os.Chmod(dir, 0o700) //nolint:gosec // A directory needs its x bit.
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = remove(filepath.Join(dir, entry.Name()))
		}
	}
	return os.RemoveAll(dir)
}

// Must ends the test on an error.
func (f *Fixture) Must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// Path makes a name absolute. Names are relative to the workspace.
func (f *Fixture) Path(name string) string { return filepath.Join(f.Root, "ws", name) }

// Paths is Path for each name.
func (f *Fixture) Paths(names ...string) (all []string) {
	for _, name := range names {
		all = append(all, f.Path(name))
	}
	return all
}

// Write saves Canary in each file as an editor does: by renaming a new file over it.
func (f *Fixture) Write(names ...string) {
	f.t.Helper()
	for _, path := range f.Paths(names...) {
		f.Must(os.MkdirAll(filepath.Dir(path), 0o700))
		f.Must(os.WriteFile(path+".new", []byte(Canary+"\n"), 0o600))
		f.Must(os.Rename(path+".new", path))
	}
}

// Untouched checks that each file is on the host as Write left it.
func (f *Fixture) Untouched(names ...string) {
	f.t.Helper()
	for _, name := range names {
		if content, err := os.ReadFile(f.Path(name)); string(content) != Canary+"\n" {
			f.t.Errorf("on the host, %s holds %q (%v)", name, content, err)
		}
	}
}

// Open starts the sandbox, after closing any earlier one.
func (f *Fixture) Open() *Fixture {
	f.t.Helper()
	if f.Box != nil {
		f.Must(f.Box.Close())
	}
	box, err := f.backend(f.t.Context(), f.Spec)
	f.Must(err)
	f.t.Cleanup(func() { f.Must(box.Close()) })
	f.Box = box
	return f
}

// Mask sets the masks.
func (f *Fixture) Mask(masks sandbox.Masks) {
	f.t.Helper()
	f.Must(f.Box.Mask(f.t.Context(), masks))
}

// Shell is a command that runs a script in the workspace.
func (f *Fixture) Shell(script string) sandbox.Command {
	return sandbox.Command{
		Argv: []string{"sh", "-c", script},
		Env:  []string{"PATH=/usr/bin:/bin", "ROOT=" + f.Root, "ACTOR=" + f.actor},
		Dir:  f.Spec.Workspace,
	}
}

// Job is a running command, with a pipe to it and one from it.
type Job struct {
	sandbox.Process
	f      *Fixture
	input  *os.File
	output *bufio.Reader
}

// Start starts a command.
func (f *Fixture) Start(command sandbox.Command) *Job {
	f.t.Helper()
	stdin, input, err := os.Pipe()
	f.Must(err)
	defer stdin.Close()
	output, stdout, err := os.Pipe()
	f.Must(err)
	defer stdout.Close()
	f.t.Cleanup(func() {
		input.Close()
		output.Close()
	})
	f.Must(output.SetReadDeadline(time.Now().Add(Patience)))
	command.Stdin, command.Stdout, command.Stderr = stdin, stdout, stdout
	process, err := f.Box.Start(f.t.Context(), command)
	f.Must(err)
	return &Job{Process: process, f: f, input: input, output: bufio.NewReader(output)}
}

// Await reads the job's next line, which must be want.
func (j *Job) Await(want string) *Job {
	j.f.t.Helper()
	if line, err := j.output.ReadString('\n'); line != want+"\n" {
		j.f.t.Fatalf("the job printed %q (%v), want %q", line, err, want)
	}
	return j
}

// Finish closes the job's input and waits. The output ends only when all its processes are gone.
func (j *Job) Finish() (string, sandbox.Exit) {
	j.f.t.Helper()
	j.input.Close()
	return j.Outcome()
}

// Outcome is Finish for a job that must end with its input still open.
func (j *Job) Outcome() (string, sandbox.Exit) {
	j.f.t.Helper()
	exited := make(chan sandbox.Exit, 1)
	go func() { exited <- j.Wait() }()
	output, err := io.ReadAll(j.output)
	if err != nil {
		j.f.t.Fatalf("the job printed %q, and then: %v", output, err)
	}
	return strings.TrimSpace(string(output)), <-exited
}

// Run runs a script to its end.
func (f *Fixture) Run(script string) (string, sandbox.Exit) {
	f.t.Helper()
	return f.Start(f.Shell(script)).Finish()
}

// Prints checks a script's output.
func (f *Fixture) Prints(script, want string) {
	f.t.Helper()
	if output, exit := f.Run(script); output != want || exit.Code != 0 {
		f.t.Errorf("`%s` printed %q and ended with %+v, want %q", script, output, exit, want)
	}
}

// Allows checks that each script succeeds.
func (f *Fixture) Allows(scripts ...string) {
	f.t.Helper()
	for _, script := range scripts {
		if output, exit := f.Run(script); exit.Code != 0 {
			f.t.Errorf("`%s` ended with %+v: %s", script, exit, output)
		}
	}
}

// Refuses checks that each script runs and fails, and shows no canary.
func (f *Fixture) Refuses(scripts ...string) {
	f.t.Helper()
	for _, script := range scripts {
		if output, exit := f.Run(script); exit.Code == 0 || exit.Code >= 126 || strings.Contains(output, Canary) {
			f.t.Errorf("`%s` should have been refused, but ended with %+v: %s", script, exit, output)
		}
	}
}
