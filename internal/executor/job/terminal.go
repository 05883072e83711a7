package job

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"paddock/internal/executor/job/output"
	"paddock/internal/executor/job/screen"
	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

const (
	firstCols, firstRows = 120, 32
	maxCols, maxRows     = 500, 200
	// typeWait is how long a program may leave its input unread.
	typeWait = 3 * time.Second
	// leaseLife is how long the operator keeps a terminal after their last sign of life.
	leaseLife = 15 * time.Second
)

// Terminal is a job's pseudo-terminal. It is made on the host, where no other job can open it.
type Terminal struct {
	*screen.Screen
	master *source
	// slave stays open here, so that the master does not end when the program closes its streams for a while.
	slave *os.File
	// first is typed as the program starts.
	first string

	// mu is held for one whole input.
	mu sync.Mutex
	// midLine says that the last thing typed did not end a line.
	midLine bool

	leasing sync.Mutex
	lease   string
	leased  time.Time
}

func openTerminal(first string) (_ *Terminal, err error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer master.Close()
	// Go waits for a file without a thread only if it did not block when it was wrapped.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, slave.Close())
	}
	t := &Terminal{Screen: screen.New(firstCols, firstRows), slave: slave, first: first}
	blockErr := unix.SetNonblock(fd, true)
	t.master, err = newSource(os.NewFile(uintptr(fd), master.Name()))
	if err = errors.Join(err, blockErr, t.setSize(firstCols, firstRows), t.setUTF8()); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// control runs a system call on the master.
func (t *Terminal) control(call func(fd int) error) (err error) {
	if t.master.raw.Control(func(fd uintptr) { err = call(int(fd)) }) != nil {
		return errEnded
	}
	return err
}

var errEnded = fault.New(fault.Conflict, "the job has ended, so it takes no input").WithHint("job_read has its output")

func (t *Terminal) setSize(cols, rows int) error {
	return t.control(func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(cols), Row: uint16(rows)})
	})
}

// setUTF8 has Backspace erase a whole character.
func (t *Terminal) setUTF8() error {
	return t.control(func(fd int) error {
		modes, err := unix.IoctlGetTermios(fd, getTermios)
		if err != nil {
			return err
		}
		modes.Iflag |= unix.IUTF8
		return unix.IoctlSetTermios(fd, setTermios, modes)
	})
}

// discardInput drops what was typed and never read, so that it answers no later prompt.
func (t *Terminal) discardInput() {
	if slave, err := t.slave.SyscallConn(); err == nil {
		_ = slave.Control(func(fd uintptr) { // A terminal that has ended has no later prompt.
			if modes, err := unix.IoctlGetTermios(int(fd), getTermios); err == nil {
				_ = unix.IoctlSetTermios(int(fd), setTermiosAndFlush, modes)
			}
		})
	}
}

func (t *Terminal) connect(command *sandbox.Command) {
	command.Stdin, command.Stdout, command.Stderr, command.Terminal = t.slave, t.slave, t.slave, true
}

func (t *Terminal) pump(log *output.Log) {
	t.master.pump(func(data []byte) {
		// The screen comes first, so that whoever the log wakes finds it current.
		if answers := t.Write(data); len(answers) > 0 {
			_ = t.control(func(fd int) error {
				_, err := unix.Write(fd, answers)
				return err // A program that asks and never reads goes without.
			})
		}
		log.Append(data)
	})
	if t.first != "" {
		_ = t.Type(Input{Text: t.first}) // Check has seen to its length, and a command need not read its input.
	}
}

func (t *Terminal) drain() {
	t.master.drain()
	t.slave.Close()
	t.Rest()
}

func (t *Terminal) close() {
	t.master.file.Close()
	t.slave.Close()
}

// Input is done in the order of its fields.
type Input struct {
	// Lease is the operator's, or empty for the job's caller.
	Lease string
	// Zero leaves that side as it is.
	Cols, Rows int
	// In Text, a line end is the Enter key. Bytes go as they are.
	Text  string
	Bytes []byte
	Keys  []screen.Key
	EOF   bool
}

// Type refuses the whole input, or types it. Only a program that stops reading can leave it half typed, and the error then says so.
func (t *Terminal) Type(in Input) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkLease(in.Lease); err != nil {
		return err
	}
	var modes *unix.Termios
	if err := t.control(func(fd int) (err error) {
		modes, err = unix.IoctlGetTermios(fd, getTermios)
		return err
	}); err != nil {
		return err
	}
	byLines := modes.Lflag&unix.ICANON != 0
	if err := checkLines(in.Text); err != nil && byLines {
		return err
	}
	if err := t.resize(in.Cols, in.Rows); err != nil {
		return err
	}
	typed := append([]byte(strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(in.Text)), in.Bytes...)
	if len(in.Keys) > 0 {
		typed = append(typed, t.Press(in.Keys)...)
	}
	if len(typed) > 0 {
		t.midLine = !bytes.ContainsRune([]byte{'\r', '\n', modes.Cc[unix.VINTR], modes.Cc[unix.VEOF]}, rune(typed[len(typed)-1]))
	}
	if in.EOF {
		// In the middle of a line, the first only hands that line over.
		if typed = append(typed, modes.Cc[unix.VEOF]); t.midLine && byLines {
			typed = append(typed, modes.Cc[unix.VEOF])
		}
		t.midLine = false
	}
	_ = t.master.file.SetWriteDeadline(time.Now().Add(typeWait)) // If it is closed, the write says so.
	switch n, err := t.master.file.Write(typed); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.Timeout, "the program took only the first %d of %d bytes", n, len(typed)).WithHint("it is not reading; look at it with job_read, then send the rest")
	case err != nil:
		return errEnded
	}
	return nil
}

// checkLines refuses a line of which a terminal that collects lines would silently drop the end.
func checkLines(text string) error {
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if len(line) > maxLineBytes {
			return fault.New(fault.TooLarge, "a line has %d bytes, and the terminal takes %d", len(line), maxLineBytes).WithHint("put long input in a file")
		}
	}
	return nil
}

func (t *Terminal) resize(cols, rows int) error {
	oldCols, oldRows := t.Size()
	cols, rows = cmp.Or(cols, oldCols), cmp.Or(rows, oldRows)
	switch {
	case cols < 2 || cols > maxCols || rows < 2 || rows > maxRows:
		return fault.New(fault.InvalidArgument, "a terminal cannot be %d by %d", cols, rows).WithHint("it has 2 to %d cols and 2 to %d rows", maxCols, maxRows)
	case cols == oldCols && rows == oldRows:
		return nil
	}
	t.Resize(cols, rows)
	return t.setSize(cols, rows)
}

// Take gives the terminal to the operator, in place of any who had it.
func (t *Terminal) Take() (lease string) {
	t.leasing.Lock()
	defer t.leasing.Unlock()
	t.lease, t.leased = rand.Text(), time.Now()
	return t.lease
}

// Keep renews a lease, or ends it.
func (t *Terminal) Keep(lease string, keep bool) error {
	t.leasing.Lock()
	defer t.leasing.Unlock()
	if lease == "" || lease != t.lease {
		return fault.New(fault.Denied, "the terminal is no longer yours").WithHint("run `adminctl job attach` again")
	}
	if t.leased = time.Now(); !keep {
		t.lease = ""
	}
	return nil
}

func (t *Terminal) checkLease(lease string) error {
	if lease != "" {
		return t.Keep(lease, true)
	}
	t.leasing.Lock()
	defer t.leasing.Unlock()
	if t.lease != "" && time.Since(t.leased) < leaseLife {
		return fault.New(fault.Conflict, "the operator has taken over this terminal").WithHint("wait with job_read, and type again once they have left")
	}
	t.lease = ""
	return nil
}
