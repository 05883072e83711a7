// Package seatbelt confines commands on macOS.
//
// Each command is launched through sandbox-exec under a deny-default profile of
// its own. Apple documents neither the profile language nor its precedence, so
// the profile is not trusted either: no command runs until probes under the real
// sandbox have failed to reach canaries on this build of the OS.
package seatbelt

import (
	"context"
	"os"
	"path/filepath"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// Start starts a sandbox, or fails with `unavailable` if it cannot confine. A Spec.Dir serves one at a time.
func Start(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	m, err := thisMachine()
	if err != nil {
		return nil, err
	}
	return m.start(ctx, spec)
}

// Probe runs the self-test, and reports each of its probes. dir is a Spec.Dir.
func Probe(ctx context.Context, dir string) []*pb.Check {
	m, err := thisMachine()
	if err != nil {
		return []*pb.Check{failedCheck(err)}
	}
	return m.probe(ctx, dir)
}

// EndRecorded ends the commands of every sandbox whose Dir is in root, and counts
// their processes. It needs neither the executor nor any free disk space.
func EndRecorded(root string) (int, error) {
	m, err := thisMachine()
	if err != nil {
		return 0, err
	}
	return m.endRecorded(root)
}

// RunHelper never returns if this process was started as a sandbox's inside half.
func RunHelper() {
	if len(os.Args) != 2 {
		return
	}
	switch os.Args[1] {
	case launchArgument:
		os.Exit(becomeCommand())
	case probeArgument:
		m, err := thisMachine()
		if err != nil {
			os.Exit(1)
		}
		os.Exit(performAll(m.perform))
	}
}

// machine is the Mac that sandboxes run on.
type machine struct {
	kernel
	sandboxExec, logProgram string
	// tempRoot is short, because a Unix socket's path must fit 104 bytes.
	tempRoot string
}

// kernel is all that is asked of macOS in particular.
type kernel interface {
	// build names the OS build.
	build() (string, error)
	// onDisk spells an existing directory as the kernel does, in letter case and Unicode form.
	onDisk(dir string) string
	// processes lists the operator's live processes.
	processes() ([]processInfo, error)
	process(pid int) (processInfo, bool)
	// mayRead asks whether a process's sandbox, if it has one, lets it read an existing file.
	mayRead(pid int, path string) (bool, error)
	footprint(pid int) (bytes uint64, err error)

	// The rest serve the self-test.
	readArguments(pid int) error
	lookUpService(name string) error
	clone(from, to string) error
	openTerminal() (master *os.File, slave string, err error)
}

func (m *machine) start(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	if err := checkSpec(spec); err != nil {
		return nil, err
	}
	// Asked before each command too, since doctor may have found a breach meanwhile.
	admit := func(ctx context.Context) error { return m.verify(ctx, filepath.Dir(spec.Dir)) }
	if err := admit(ctx); err != nil {
		return nil, err
	}
	b, err := m.open(ctx, spec, admit)
	if err != nil {
		return nil, err
	}
	return b, nil
}

func failedCheck(err error) *pb.Check {
	f := fault.From(err)
	if f.Hint == "" {
		f = f.WithHint("check that Paddock's state directory and /tmp can be written")
	}
	return f.Check("sandbox")
}
