package gateway

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/gateway/bridge"
	"paddock/internal/local"
	"paddock/internal/pb"
)

func serveStdio(ctx context.Context, options stdioOptions) error {
	// A call passes through four goroutines in turn. On one thread, none of them has to wake another.
	runtime.GOMAXPROCS(1)
	// A closed output must be an error and not a death, so that the descriptors
	// get their modes back. Ignoring the signal would pass that on to the executor.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	in, restoreIn := pollable(os.Stdin, syscall.Stdin)
	defer restoreIn()
	out, restoreOut := pollable(os.Stdout, syscall.Stdout)
	defer restoreOut()

	executor, err := local.Find()
	if err != nil {
		return err
	}
	session := executor.Session(options.directories, options.scopes, func(problem string) {
		Report(os.Stderr, errors.New(problem))
	})
	b, err := bridge.New(bridge.Config{
		Scopes: func(context.Context) []pb.Scope { return options.scopes },
		Call:   session.Call,
	})
	if err != nil {
		return err
	}
	opened := make(chan struct{})
	go func() {
		defer close(opened)
		if err := session.Open(ctx); err != nil && ctx.Err() == nil {
			Report(os.Stderr, err)
		}
	}()

	err = b.ServeStream(ctx, in, out)
	if err == nil {
		// Even the shortest run reports a bad workspace, and leaves no executor half started.
		<-opened
	}
	if ctx.Err() != nil || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	return err
}

// pollable hands a pipe or a socket to Go's poller, so that waiting for it holds
// no thread. A terminal is left alone, since the shell shares its mode.
func pollable(file *os.File, fd int) (polled *os.File, restore func()) {
	info, err := file.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return file, func() {}
	}
	mode, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return file, func() {}
	}
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return file, func() {}
	}
	_ = unix.SetNonblock(copied, true) // Without it, the file merely blocks.
	return os.NewFile(uintptr(copied), file.Name()), func() { _ = unix.SetNonblock(fd, mode&unix.O_NONBLOCK != 0) }
}
