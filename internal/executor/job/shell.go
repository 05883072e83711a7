package job

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/job/output"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/socket"
)

const (
	// shownBytes of each piece of output also reach the screen, so that an operator who attaches sees what led to a prompt.
	shownBytes = 512
	// maxReportBytes cuts only a very long directory, whose start will do.
	maxReportBytes = 8 << 10
)

// shell is the streams of a job that is a lasting shell.
//
// It is interactive, so that an interrupt or an error ends a command and not the shell, and has a terminal, so that
// an interrupt spares its background processes. But it reads its commands from a socket, and reports each end
// there, so no output can pass for one. Commands print to a pipe, as other jobs do.
type shell struct {
	job      *Job
	control  *source
	theirs   *os.File
	output   *pipes
	terminal *Terminal
	// turn is held from a command's start until its job has ended.
	turn chan struct{}

	mu  sync.Mutex
	log *output.Log
	// current is set while a command runs, and gets the output meanwhile.
	current *shellCommand
	// commands counts them, and status is the last one's.
	commands, status int
	cwd              string
	// told is how much of log the caller has heard of.
	told int64
	// report is as much of the next one as has come.
	report []byte
}

func openShell(cwd string) (*shell, error) {
	ours, theirs, err := socket.Pair()
	if err != nil {
		return nil, err
	}
	s := &shell{theirs: theirs, turn: make(chan struct{}, 1), cwd: cwd}
	var errs [3]error
	s.control, errs[0] = newSource(ours)
	s.output, errs[1] = openPipes("", false)
	s.terminal, errs[2] = openTerminal("")
	if err := errors.Join(errs[:]...); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *shell) connect(command *sandbox.Command) {
	command.Stdin, command.Stdout, command.Stderr, command.Terminal = s.theirs, s.output.stdout, s.terminal.slave, true
}

func (s *shell) pump(log *output.Log) {
	s.log = log
	s.theirs.Close()
	s.output.pumpTo(func(data []byte) {
		s.terminal.Write(bytes.ReplaceAll(data[max(len(data)-shownBytes, 0):], []byte("\n"), []byte("\r\n")))
		s.route(data)
	})
	s.terminal.master.pump(func(data []byte) {
		s.terminal.Write(data)
		s.route(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))
	})
	s.control.pump(s.listen)
}

func (s *shell) route(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.log.Append(data)
	} else {
		s.log.Append(data)
	}
}

func (s *shell) drain() {
	// A report that is still unread decides whether the last command is said to have run.
	s.control.drain()
	s.output.drain()
	s.terminal.drain()
}

func (s *shell) close() {
	s.control.file.Close()
	s.theirs.Close()
	if s.output != nil {
		s.output.close()
	}
	if s.terminal != nil {
		s.terminal.close()
	}
}

// listen takes the shell's reports, each of which ends in a NUL, in whatever pieces they come.
func (s *shell) listen(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(data) > 0 {
		piece, rest, whole := bytes.Cut(data, []byte{0})
		s.report, data = append(s.report, piece[:min(len(piece), maxReportBytes-len(s.report))]...), rest
		if whole {
			s.heed(string(s.report))
			s.report = s.report[:0]
		}
	}
}

// heed acts on a report: a command's number when it begins, and that with its status and directory when it ends. The lock is held.
func (s *shell) heed(report string) {
	fields := strings.SplitN(report, " ", 3)
	if c := s.current; c != nil && fields[0] == strconv.Itoa(c.number) && !c.reported {
		if c.begin(); len(fields) == 3 {
			s.status, _ = strconv.Atoi(fields[1])
			s.cwd, c.reported = fields[2], true
			close(c.ended)
		}
	}
}

// shellCommand is the process, and the streams, of a job that is one command in a shell.
type shellCommand struct {
	shell        *shell
	number       int
	script       string
	log          *output.Log
	begin        func()
	begun, ended chan struct{}
	// reported is set, under the shell's lock, once the shell has told of its end.
	reported bool
	// stopped is set, under that lock too, if a Stop came before that.
	stopped bool
	// outlived says that the shell ended first.
	outlived bool
}

func (s *shell) newCommand(text string) *shellCommand {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commands++
	c := &shellCommand{shell: s, number: s.commands, begun: make(chan struct{}), ended: make(chan struct{})}
	c.begin = sync.OnceFunc(func() { close(c.begun) })
	if c.script = runLine(c.number, text, s.status) + reportLine(c.number); c.number == 1 {
		c.script = shellSetup + c.script
	}
	return c
}

func (*shellCommand) connect(*sandbox.Command) {}
func (*shellCommand) close()                   {}

func (c *shellCommand) pump(log *output.Log) {
	s, script := c.shell, c.script
	s.mu.Lock()
	s.current, c.log, c.script = c, log, ""
	s.mu.Unlock()
	go func() { _, _ = io.WriteString(s.control.file, script) }() // Wait learns of a shell that has gone.
}

func (c *shellCommand) drain() {
	s := c.shell
	s.output.output.flush()
	s.terminal.master.flush()
	s.terminal.discardInput()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = nil
}

func (c *shellCommand) Wait() sandbox.Exit {
	s := c.shell
	select {
	case <-c.ended:
	case <-s.job.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Both may have ended by now, and the command's own status then stands.
	if c.outlived = !c.reported; c.outlived {
		return sandbox.Exit{Code: int(s.job.Record().GetExitCode()), Stopped: c.stopped}
	}
	return sandbox.Exit{Code: s.status, Stopped: c.stopped}
}

// Stop interrupts the command, and ends the whole shell if that does not work within the grace.
func (c *shellCommand) Stop(grace time.Duration) {
	c.shell.control.flush()
	c.shell.mu.Lock()
	c.stopped = c.stopped || !c.reported
	c.shell.mu.Unlock()
	go func() {
		for _, signal := range []unix.Signal{unix.SIGINT, unix.SIGQUIT} {
			// An interrupt while the shell reads a line would have it run the rest of that line.
			select {
			case <-c.begun:
				c.interrupt(signal)
			case <-time.After(grace / 2):
			}
			select {
			case <-c.ended:
				return
			case <-time.After(grace / 2):
			}
		}
		c.shell.job.endUnlessAsked(ending{state: pb.JobState_JOB_STATE_STOPPED, reason: "a command in it had to be ended, and did not yield to an interrupt"})
	}()
}

func (c *shellCommand) interrupt(signal unix.Signal) {
	s := c.shell
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.reported {
		// A program may take the interrupt and exit as if all were well, so the shell is told apart from it.
		_ = s.terminal.control(func(fd int) error { // If this fails, Stop goes on to end the shell.
			if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group > 1 {
				if leader, err := unix.Getsid(group); err == nil && leader > 1 && leader != group {
					_ = unix.Kill(leader, stopSignal)
				}
			}
			return unix.IoctlSetInt(fd, unix.TIOCSIG, int(signal))
		})
		// The interrupt may have met the line that asks for the report.
		go func() { _, _ = io.WriteString(s.control.file, "\n"+reportLine(c.number)) }()
	}
}

// finish completes the command's record with what became of its shell.
func (c *shellCommand) finish(record *pb.Job) {
	s := c.shell
	s.mu.Lock()
	defer s.mu.Unlock()
	record.Cwd = s.cwd
	if lost := s.job.Record(); c.outlived {
		select {
		case <-c.begun:
		default:
			record.State, record.Reason, record.ExitCode = pb.JobState_JOB_STATE_INTERRUPTED, "its shell ended before it began", nil
		}
		if record.GetState() == pb.JobState_JOB_STATE_EXITED {
			record.State, record.Reason, record.Hint = lost.GetState(), lost.GetReason(), lost.GetHint()
		}
		record.Notes = append(record.Notes, "the shell ended too, with its variables and background processes; the next command starts a new one")
	} else if unheard := s.log.Size() - s.told; unheard > 0 {
		record.Notes = append(record.Notes, fmt.Sprintf("between commands, the shell's background processes printed %d bytes; job_read has them in job %s, from cursor %q",
			unheard, lost.GetId(), strconv.FormatInt(s.told, 10)))
		s.told += unheard
	}
}
