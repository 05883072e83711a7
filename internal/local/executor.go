// Package local is how the operator's own programs reach the executor: it
// starts one when none answers, and keeps a session alive across restarts.
//
// Nothing here is trusted or decides anything. Its one promise is that it never
// sends a change twice unless the executor can tell that it is a repeat.
package local

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

const (
	// Patience bounds the wait for an executor to start, to exit or to greet.
	Patience = 15 * time.Second
	// Neither a lock nor another's exit can be waited for with a deadline, so both are polled.
	pollEvery = 5 * time.Millisecond
)

// Executor is the executor of one installation, running or not.
type Executor struct {
	State   paths.State
	Program string
}

// Find returns the installation that the running program belongs to.
func Find() (Executor, error) {
	state, err := paths.FindState()
	if err != nil {
		return Executor{}, err
	}
	program, err := paths.LastingProgram(paths.Executor)
	return Executor{State: state, Program: program}, err
}

// Holder reports whether an executor is running, hung or not, and its process
// id. The id is zero in the moment before a new executor has written it.
func (e Executor) Holder() (pid int, running bool, err error) {
	lock := flock.New(e.State.ExecutorLock(), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, false, nil
	case err != nil:
		return 0, false, err
	case free:
		return 0, false, lock.Unlock()
	}
	text, err := os.ReadFile(e.State.ExecutorLock())
	pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
	return pid, true, err
}

// AwaitExit returns when the executor with this process id has fully exited.
func (e Executor) AwaitExit(ctx context.Context, pid int) error {
	for {
		holder, running, err := e.Holder()
		if err != nil || !running || (holder != pid && holder != 0) {
			return err
		}
		if !pause(ctx) {
			return fault.New(fault.Timeout, "the executor (process %d) has not exited", pid).
				WithHint("`adminctl kill --stop` ends it and every job")
		}
	}
}

// Stop stops the executor and waits until it has exited. It starts none.
func (e Executor) Stop(ctx context.Context) (wasRunning bool, err error) {
	for {
		pid, running, err := e.Holder()
		if err != nil || !running {
			return wasRunning, err
		}
		wasRunning = true
		if conn, err := Attach(e.State.AdminSocket()); err == nil {
			_, err = pb.NewAdminServiceClient(conn).Shutdown(ctx, &pb.ShutdownRequest{})
			conn.Close()
			if err != nil && !Lost(err) && !Leaving(err) && ctx.Err() == nil {
				return true, err
			}
			return true, e.AwaitExit(ctx, pid)
		}
		if !pause(ctx) {
			return true, e.Unresponsive()
		}
	}
}

// Dial connects to one of the executor's sockets, and starts the executor if none answers.
func (e Executor) Dial(ctx context.Context, socketPath string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	plain, err := e.Connect(ctx, socketPath)
	if err != nil {
		return nil, err
	}
	conn, err := Over(plain)
	// The system accepts connections for a hung executor too.
	if err == nil && !conn.settle(ctx) {
		conn.Close()
		return nil, e.Unresponsive()
	}
	return conn, err
}

// Connect is Dial for a plain connection.
func (e Executor) Connect(ctx context.Context, socketPath string) (net.Conn, error) {
	if conn, err := socket.Connect(socketPath); err == nil {
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	unlock, err := e.LockStart(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for started := false; ; {
		conn, connectErr := socket.Connect(socketPath)
		if connectErr == nil {
			return conn, nil
		}
		// One that holds the lock and does not listen is either starting or exiting.
		_, running, err := e.Holder()
		switch {
		case err != nil:
			return nil, err
		case !running && started:
			return nil, fault.New(fault.Unavailable, "the executor exited as it started").
				WithHint("its log is %s", e.State.Log())
		case !running:
			if err = e.startOnDemand(ctx); err == nil {
				started = true
				continue
			} else if !errors.Is(err, ErrRunning) {
				return nil, err
			}
		}
		if !pause(ctx) {
			return nil, e.Unresponsive()
		}
	}
}

// LockStart keeps every other program from starting an executor, until unlock is called.
func (e Executor) LockStart(ctx context.Context) (unlock func(), err error) {
	if _, err := e.State.Create(); err != nil {
		return nil, fault.New(fault.Unavailable, "%v", err).WithHint("set PADDOCK_HOME to a directory that you can write")
	}
	lock := flock.New(e.State.StartLock())
	if _, err := lock.TryLockContext(ctx, pollEvery); err != nil {
		if ctx.Err() != nil {
			return nil, e.Unresponsive()
		}
		return nil, fault.New(fault.Unavailable, "%v", err).WithHint("check that you can write in %s, and that its disk has room", e.State)
	}
	return func() { _ = lock.Unlock() }, nil
}

// Unresponsive is the error for an executor that is there and does not answer.
func (e Executor) Unresponsive() error {
	return fault.New(fault.Unavailable, "the executor does not answer").
		WithHint("its log is %s; `adminctl kill --stop` ends it, and `adminctl resume` then starts a new one", e.State.Log())
}

// MakeWay returns once no executor runs, if any that does was started on demand and is idle.
func (e Executor) MakeWay(ctx context.Context) error {
	conn, err := Attach(e.State.LocalSocket())
	var greeting *pb.GreetResponse
	if err == nil {
		defer conn.Close()
		greeting, err = pb.NewSessionServiceClient(conn).Greet(ctx, &pb.GreetRequest{})
	}
	if err != nil {
		// If there is one at all, it is on its way out.
		pid, _, err := e.Holder()
		if err != nil {
			return err
		}
		return e.AwaitExit(ctx, pid)
	}
	if exited, err := e.yield(ctx, conn, greeting); exited || err != nil {
		return err
	}
	refusal := fault.New(fault.Conflict, "an executor is already running as process %d", greeting.GetPid())
	if greeting.GetOnDemand() {
		refusal.Message += ", and is busy"
	}
	return refusal.WithHint("`adminctl stop` stops it and its jobs")
}

// yield asks the executor that greeted on conn to exit, and waits for that if it agrees.
func (e Executor) yield(ctx context.Context, conn *Conn, greeting *pb.GreetResponse) (exited bool, err error) {
	reply, err := pb.NewSessionServiceClient(conn).Yield(ctx, &pb.YieldRequest{})
	// Several may ask at once, and it need not stay to answer them all.
	if !reply.GetExiting() && !Lost(err) {
		return false, err
	}
	return true, e.AwaitExit(ctx, int(greeting.GetPid()))
}

// outdates reports whether the program on disk should replace the executor that greeted.
func (e Executor) outdates(greeting *pb.GreetResponse) bool {
	info, err := os.Stat(e.Program)
	return err == nil && greeting.GetOnDemand() && info.ModTime().After(greeting.GetBuilt().AsTime())
}

func pause(ctx context.Context) bool {
	select {
	case <-time.After(pollEvery):
		return true
	case <-ctx.Done():
		return false
	}
}
