package unconfined

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"paddock/internal/sandbox"
)

const (
	helperArgument = "paddock-supervise"
	graceInterval  = 20 * time.Millisecond
)

// order is the supervisor's first input. Any more is a stop, and the input's end means that the executor is gone.
type order struct {
	Argv, Env   []string
	Dir, Record string
	Terminal    bool
}

// stop asks for SIGTERM now, and SIGKILL after Grace.
type stop struct{ Grace time.Duration }

// outcome is the supervisor's only output.
type outcome struct {
	Exit      sandbox.Exit
	Survivors int
}

// RunHelper must come first in the main of any program that calls Start, and in
// its TestMain. It never returns if this process was started as a supervisor.
func RunHelper() {
	if len(os.Args) != 2 || os.Args[1] != helperArgument {
		return
	}
	input := gob.NewDecoder(os.Stdin)
	var o order
	t, err := treeOf(os.Getpid())
	// If the executor died before it recorded this process, nothing must run.
	if err != nil || input.Decode(&o) != nil {
		os.Exit(1)
	}
	t.whole = adoptOrphans()
	result := supervise(t, o, input)
	if result.Survivors == 0 {
		_ = os.Remove(o.Record) // A stale record matches no process.
	}
	_ = gob.NewEncoder(os.Stdout).Encode(result) // The executor may be gone.
	os.Exit(0)
}

// supervise runs the command, whose standard streams are descriptors 3 to 5, and leaves nothing of it.
func supervise(t *tree, o order, input *gob.Decoder) (result outcome) {
	lost := make(chan os.Signal, 1)
	signal.Notify(lost, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	var streams [3]*os.File
	for i := range streams {
		syscall.CloseOnExec(3 + i)
		streams[i] = os.NewFile(uintptr(3+i), "stream")
	}
	leader, err := spawn(o, streams)
	if err != nil {
		return outcome{Exit: sandbox.Exit{Code: complain(streams[2], o.Argv[0], err)}}
	}
	// Otherwise whoever feeds the command would not learn that it has stopped reading.
	streams[0].Close()

	stops := make(chan stop)
	go func() {
		for s := (stop{}); input.Decode(&s) == nil; s = (stop{}) {
			stops <- s
		}
		lost <- syscall.SIGHUP
	}()
	c := reap(leader)
	byItself := false
	select {
	case <-c.exited:
		byItself = true
	case s := <-stops:
		result.Exit.Stopped = true
		t.terminate(s.Grace, stops, lost)
	case <-lost:
		result.Exit.Cause = sandbox.SandboxLost
	}
	if !byItself || !t.whole || !c.alone {
		found, survivors := t.killAll(c.none)
		if result.Survivors = survivors; byItself {
			result.Exit.Strays = found - survivors
		}
	}
	select {
	case <-c.exited:
		result.Exit.Code = c.code
	default:
		result.Exit.Code = sandbox.ExitKilled
	}
	return result
}

// spawn starts the command as execvp would, in a process group of its own, so that `kill 0` spares the supervisor.
func spawn(o order, streams [3]*os.File) (pid int, err error) {
	if err := os.Chdir(o.Dir); err != nil {
		return 0, err
	}
	if path, ok := sandbox.LookupEnv(o.Env, "PATH"); ok {
		_ = os.Setenv("PATH", path) // It fails only for a NUL, and then so does the start.
	}
	program, err := exec.LookPath(o.Argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return 0, err
	}
	start := func(program string, argv []string) error {
		cmd := &exec.Cmd{
			Path: program, Args: argv, Env: o.Env, Stdin: streams[0], Stdout: streams[1], Stderr: streams[2],
			SysProcAttr: &syscall.SysProcAttr{Setpgid: !o.Terminal, Setsid: o.Terminal, Setctty: o.Terminal, Ctty: syscall.Stderr},
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		pid = cmd.Process.Pid
		return cmd.Process.Release()
	}
	if err = start(program, o.Argv); errors.Is(err, syscall.ENOEXEC) {
		err = start("/bin/sh", slices.Concat([]string{"sh", "--", program}, o.Argv[1:]))
	}
	return pid, err
}

// complain says why a program did not start, and returns the status that a shell would.
func complain(stderr *os.File, program string, err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintf(stderr, "%s: command not found\n", program)
		return sandbox.ExitNotFound
	}
	fmt.Fprintln(stderr, err)
	return sandbox.ExitNotRunnable
}

// children is what the supervisor has collected.
type children struct {
	// code and alone are set before exited is closed. alone means that the command left no other child.
	code  int
	alone bool
	// none is closed once there is no child left.
	exited, none chan struct{}
}

func reap(leader int) *children {
	c := &children{exited: make(chan struct{}), none: make(chan struct{})}
	go func() {
		defer close(c.none)
		for {
			var status syscall.WaitStatus
			pid, err := syscall.Wait4(-1, &status, 0, nil)
			if errors.Is(err, syscall.ECHILD) {
				return
			}
			if pid != leader {
				continue
			}
			c.code = sandbox.ExitCode(status)
			_, err = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
			// The pid is free for another child now.
			c.alone, leader = errors.Is(err, syscall.ECHILD), 0
			close(c.exited)
		}
	}()
	return c
}

// terminate sends SIGTERM, and returns once the members are gone or their grace is over.
func (t *tree) terminate(grace time.Duration, stops <-chan stop, lost <-chan os.Signal) {
	if grace <= 0 {
		return
	}
	members, _ := t.scan() // If this fails, the kill still comes.
	for _, member := range members {
		member.signal(syscall.SIGTERM)
	}
	for end := time.Now().Add(grace); len(members) > 0 && time.Now().Before(end); members, _ = t.scan() {
		select {
		case s := <-stops:
			end = time.Now().Add(min(s.Grace, time.Until(end)))
		case <-lost:
			return
		case <-time.After(graceInterval):
		}
	}
}

// killAll is kill, until the kernel agrees that no child is left.
func (t *tree) killAll(none <-chan struct{}) (found, survivors int) {
	for deadline := time.Now().Add(killPatience); ; {
		more, survivors, _ := t.kill() // After a failed scan the children stay, which is reported below.
		if found += more; survivors > 0 {
			return found, survivors
		}
		select {
		case <-none:
			return found, 0
		case <-time.After(graceInterval):
		}
		if time.Now().After(deadline) {
			return found, 1
		}
	}
}
