package executor

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/device"
	"paddock/internal/executor/auth"
	"paddock/internal/executor/backup"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/manual"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/version"
)

// ErrRunning means that another executor has this state directory.
var ErrRunning = fault.New(fault.Conflict, "an executor is already running").WithHint("`adminctl stop` ends it")

const defaultIdleExit = 10 * time.Minute

// Run is the executor's main. It returns when ctx ends, when it is told to stop or,
// if it was started on demand, when it has been idle.
func Run(ctx context.Context, args []string, stdout io.Writer) (err error) {
	flags := flag.NewFlagSet(paths.Executor, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	onDemand := flags.Bool("on-demand", false, "")
	service := flags.Bool("service", false, "")
	readyFD := flags.Int("ready-fd", -1, "")
	reset := flags.Bool("reset-passphrase", false, "")
	restoreFrom := flags.String("restore", "", "")
	showVersion := flags.Bool("version", false, "")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		_, err := fmt.Fprint(stdout, manual.Executor.Help())
		return err
	case err != nil || flags.NArg() > 0:
		return fault.New(fault.InvalidArgument, "cannot use the arguments %q", args).WithHint("`adminctl up` runs the executor, and --help lists its flags")
	case *showVersion:
		_, err := fmt.Fprint(stdout, manual.Version(paths.Executor))
		return err
	}

	ready := newReadiness(*readyFD)
	defer func() { ready.report(err) }()
	idleExit, err := idleExitSetting()
	if err != nil {
		return err
	}
	state, err := paths.FindState()
	if err == nil {
		state, err = state.Create()
	}
	if err != nil {
		return fault.New(fault.Unavailable, "%v", err).WithHint("set PADDOCK_HOME to a directory that you can write")
	}
	if *restoreFrom != "" {
		return runRestore(ctx, state, *restoreFrom, os.Stdin, stdout)
	}
	if *service {
		err = takeOver(ctx, state)
	} else {
		err = lock(state)
	}
	if err != nil {
		return err
	}

	if err := backup.Settle(state); err != nil {
		return err
	}
	e, err := open(ctx, state, *onDemand)
	if *reset && store.IsUnusable(err) {
		return forgetWithoutStore(state)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	if *reset {
		return e.resetPassphrase()
	}
	return e.serve(ctx, idleExit, func() {
		slog.Info("listening", "version", version.Name, "pid", os.Getpid(), "state", string(state))
		ready.report(nil)
	})
}

func idleExitSetting() (time.Duration, error) {
	setting := os.Getenv("PADDOCK_IDLE_EXIT")
	if setting == "" {
		return defaultIdleExit, nil
	}
	idle, err := time.ParseDuration(setting)
	if err != nil || idle <= 0 {
		return 0, fault.New(fault.InvalidArgument, "PADDOCK_IDLE_EXIT is %q", setting).WithHint("give a duration such as 10m")
	}
	return idle, nil
}

// lock makes this the state directory's one executor until the process is gone.
func lock(state paths.State) error {
	// A bare descriptor, since a collected os.File would let go of the lock.
	fd, err := syscall.Open(state.ExecutorLock(), syscall.O_RDWR|syscall.O_CREAT|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return fault.New(fault.Unavailable, "cannot open %s: %v", state.ExecutorLock(), err).
			WithHint("check that you can write in %s, and that its disk has room", state)
	}
	if err := syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrRunning
	} else if err != nil {
		return fmt.Errorf("locking %s: %w", state.ExecutorLock(), err)
	}
	// Written over the old one before that is cut, which needs no free block.
	pid := strconv.Itoa(os.Getpid()) + "\n"
	if _, err := syscall.Pwrite(fd, []byte(pid), 0); err != nil {
		return fmt.Errorf("writing %s: %w", state.ExecutorLock(), err)
	}
	return syscall.Ftruncate(fd, int64(len(pid)))
}

// takeOver waits for the lock, since a service manager would give up on an executor that kept exiting.
func takeOver(ctx context.Context, state paths.State) error {
	other := local.Executor{State: state}
	try := func() error {
		ctx, cancel := context.WithTimeout(ctx, local.Patience)
		defer cancel()
		unlock, err := other.LockStart(ctx)
		if err != nil {
			return ErrRunning
		}
		defer unlock()
		_ = other.MakeWay(ctx) // The lock tells.
		return lock(state)
	}
	for {
		if err := try(); !errors.Is(err, ErrRunning) {
			return err
		}
		select {
		case <-ctx.Done():
			return ErrRunning
		case <-time.After(2 * time.Second):
		}
	}
}

// readiness tells whoever started the executor how its start went.
type readiness struct{ file *os.File }

func newReadiness(fd int) *readiness {
	if fd < 0 {
		return &readiness{}
	}
	syscall.CloseOnExec(fd)
	return &readiness{os.NewFile(uintptr(fd), "ready")}
}

func (r *readiness) report(err error) {
	if r.file == nil {
		return
	}
	if err != nil && !errors.Is(err, ErrRunning) {
		encoded, _ := proto.Marshal(fault.From(err).Proto()) // Proto has made its text valid.
		_, _ = r.file.Write(encoded)
	}
	r.file.Close()
	r.file = nil
}

// resetPassphrase takes back what the old passphrase allowed before it forgets it.
func (e *executor) resetPassphrase() error {
	if err := e.registry.TakeBackWidenings(); err != nil {
		return err
	}
	if err := e.writeOnKill(""); err != nil {
		return err
	}
	if err := device.Forget(e.state); err != nil {
		return err
	}
	e.issuer.RevokeAll(fault.New(fault.Denied, "the passphrase was reset"))
	e.issuer.ResetSettings()
	e.revokeAllGrants()
	if err := e.takeBackServices(); err != nil {
		return err
	}
	if err := e.recordOperator(&pb.AuditRecord{Action: "reset_passphrase"}, nil); err != nil {
		return err
	}
	return e.passphrase.Forget()
}

// forgetWithoutStore is a reset while the store is damaged or gone, so that a restore can follow.
// The store is set aside, since it might be mended and would then hold widenings under a new passphrase.
func forgetWithoutStore(state paths.State) error {
	if err := backup.SetAside(state, state.Store(), state.Store()+store.PendingSuffix, state.OnKill()); err != nil {
		return err
	}
	if err := device.Forget(state); err != nil {
		return err
	}
	return auth.NewPassphrase(state.Passphrase()).Forget()
}
