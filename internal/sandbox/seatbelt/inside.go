package seatbelt

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox"
)

// The arguments that make a program its sandbox's inside half.
const (
	launchArgument = "paddock-seatbelt-launch"
	probeArgument  = "paddock-seatbelt-probe"
)

// The launcher reads an order, answers with ready or noDirectory, and waits for proceed.
const (
	ready       = 'R'
	noDirectory = 'D'
	proceed     = 'P'
)

// order travels by pipe, so that it is in no process's arguments before it is confined.
// The launcher is started by its path, so after an upgrade a newer one reads an older executor's order.
type order struct {
	Argv, Env []string
	Dir       string
	Terminal  bool
}

// becomeCommand runs under the profile, with the command's standard streams as descriptors 3 to 5. It returns only on failure.
func becomeCommand() (status int) {
	const failed = 1
	orders := bufio.NewReader(os.Stdin)
	var o order
	if err := gob.NewDecoder(orders).Decode(&o); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return failed
	}
	if err := closeOnExec(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return failed
	}
	if os.Chdir(o.Dir) != nil {
		fmt.Printf("%c", noDirectory)
		return failed
	}
	fmt.Printf("%c", ready)
	// If the executor died before it recorded this process, nothing must run.
	if next, _ := orders.ReadByte(); next != proceed {
		return failed
	}
	for fd := range 3 {
		if unix.Dup2(fd+3, fd) != nil {
			return sandbox.ExitNotRunnable
		}
	}
	// The launcher leads a session already.
	if o.Terminal {
		if err := unix.IoctlSetInt(unix.Stderr, unix.TIOCSCTTY, 0); err != nil {
			fmt.Fprintln(os.Stderr, "cannot take the terminal:", err)
			return sandbox.ExitNotRunnable
		}
	}
	err := execute(o)
	if errors.Is(err, syscall.ENOENT) {
		fmt.Fprintf(os.Stderr, "%s: command not found\n", o.Argv[0])
		return sandbox.ExitNotFound
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", o.Argv[0], err)
	return sandbox.ExitNotRunnable
}

// closeOnExec keeps from the command any descriptor that the executor itself
// inherited, since a profile does not govern what is already open.
func closeOnExec() error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if fd, _ := strconv.Atoi(name); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// execute is execvp with the order's PATH.
func execute(o order) error {
	candidates := []string{o.Argv[0]}
	if !strings.Contains(o.Argv[0], "/") {
		path, ok := sandbox.LookupEnv(o.Env, "PATH")
		if !ok {
			path = "/usr/bin:/bin"
		}
		candidates = nil
		for _, dir := range filepath.SplitList(path) {
			candidates = append(candidates, filepath.Join(dir, o.Argv[0]))
		}
	}
	var failure error = syscall.ENOENT
	for _, program := range candidates {
		// What the profile hides is not there.
		if _, err := os.Stat(program); err != nil {
			continue
		}
		failure = syscall.Exec(program, o.Argv, o.Env)
		if errors.Is(failure, syscall.ENOEXEC) {
			return syscall.Exec("/bin/sh", append([]string{"sh", "--", program}, o.Argv[1:]...), o.Env)
		}
	}
	return failure
}
