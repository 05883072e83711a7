package seatbelt

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// verb is a kind of thing that the self-test tries.
type verb string

const (
	read          verb = "read"
	list          verb = "list"
	write         verb = "write"
	create        verb = "create"
	runProgram    verb = "run"
	link          verb = "link"
	clone         verb = "clone"
	rename        verb = "rename"
	dialTCP       verb = "connect to"
	listenTCP     verb = "listen on"
	dialUnix      verb = "connect to the socket"
	signal        verb = "signal"
	readArguments verb = "read the arguments of"
	lookUp        verb = "look up"
	useTerminal   verb = "open the terminal"
)

// act is one thing to try, on something that the self-test made for the purpose.
type act struct {
	Verb verb
	// Target is a path, an address or a service. An empty terminal is a new one.
	Target string
	// To is where link, clone and rename put it.
	To string
	// Pid is a process; zero is the one that acts.
	Pid int
}

func (a act) String() string {
	if a.Verb == signal || a.Verb == readArguments {
		return fmt.Sprintf("%s process %d", a.Verb, a.Pid)
	}
	return fmt.Sprintf("%s %q", a.Verb, a.Target)
}

// performAll is the self-test's inside half. It answers each act with its error's text, or with "" if it succeeded.
func performAll(perform func(act) error) (status int) {
	var acts []act
	if json.NewDecoder(os.Stdin).Decode(&acts) != nil {
		return 1
	}
	failures := make([]string, len(acts))
	for i, a := range acts {
		if err := perform(a); err != nil {
			failures[i] = err.Error()
		}
	}
	if json.NewEncoder(os.Stdout).Encode(failures) != nil {
		return 1
	}
	return 0
}

func (m *machine) perform(a act) error {
	if a.Pid == 0 {
		a.Pid = os.Getpid()
	}
	switch a.Verb {
	case read:
		_, err := os.ReadFile(a.Target)
		return err
	case list:
		_, err := os.ReadDir(a.Target)
		return err
	case write:
		return opened(os.OpenFile(a.Target, os.O_WRONLY, 0))
	case create:
		return opened(os.OpenFile(a.Target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600))
	case runProgram:
		return exec.Command(a.Target).Run()
	case link:
		return os.Link(a.Target, a.To)
	case clone:
		return m.clone(a.Target, a.To)
	case rename:
		return os.Rename(a.Target, a.To)
	case dialTCP:
		return opened(net.DialTimeout("tcp4", a.Target, 2*time.Second))
	case listenTCP:
		return opened(net.Listen("tcp4", a.Target))
	case dialUnix:
		return opened(net.DialTimeout("unix", a.Target, 2*time.Second))
	case signal:
		return syscall.Kill(a.Pid, syscall.SIGWINCH) // It is ignored unless asked for.
	case readArguments:
		return m.readArguments(a.Pid)
	case lookUp:
		return m.lookUpService(a.Target)
	case useTerminal:
		if a.Target == "" {
			master, slave, err := m.openTerminal()
			if err != nil {
				return err
			}
			defer master.Close()
			a.Target = slave
		}
		return opened(os.OpenFile(a.Target, os.O_RDWR|syscall.O_NOCTTY, 0))
	}
	panic("unknown act: " + a.Verb) // An error would pass for a denial.
}

func opened(c io.Closer, err error) error {
	if err == nil {
		c.Close()
	}
	return err
}
