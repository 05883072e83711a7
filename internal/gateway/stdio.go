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
	"google.golang.org/protobuf/proto"

	"paddock/internal/gateway/bridge"
	"paddock/internal/heap"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func serveStdio(ctx context.Context, options stdioOptions) error {
	// A call passes through four goroutines in turn. On one thread, none of them has to wake another.
	runtime.GOMAXPROCS(1)
	busy := heap.Tune()
	// A closed output must be an error and not a death, so that the input gets
	// its mode back. Ignoring the signal would pass that on to the executor.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	in, restore := pollStdin()
	defer restore()

	executor, err := local.Find()
	if err != nil {
		return err
	}
	session := executor.Session(options.directories, options.scopes, func(problem string) {
		Report(os.Stderr, errors.New(problem))
	})
	session.Contract = options.contract
	b, err := bridge.New(bridge.Config{
		Scopes: func(context.Context) []pb.Scope { return options.scopes },
		Call: func(ctx context.Context, t *tool.Tool, request proto.Message) tool.Answer {
			defer busy()
			return session.Call(ctx, t, request)
		},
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

	err = b.ServeStream(ctx, in, os.Stdout)
	if err == nil {
		// Even the shortest run reports a bad workspace, and leaves no executor half started.
		<-opened
	}
	if ctx.Err() != nil || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	return err
}

// pollStdin hands standard input to Go's poller, so that waiting for it holds no
// thread. That changes its mode for all who share it, so it leaves alone a
// terminal, and a socket that is standard output too.
func pollStdin() (in *os.File, restore func()) {
	input, err := os.Stdin.Stat()
	output, _ := os.Stdout.Stat()
	if err != nil || input.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 || os.SameFile(input, output) {
		return os.Stdin, func() {}
	}
	mode, err := unix.FcntlInt(uintptr(unix.Stdin), unix.F_GETFL, 0)
	if err != nil || mode&unix.O_NONBLOCK != 0 {
		return os.Stdin, func() {}
	}
	copied, err := unix.FcntlInt(uintptr(unix.Stdin), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.Stdin, func() {}
	}
	_ = unix.SetNonblock(copied, true) // Without it, the file merely blocks.
	return os.NewFile(uintptr(copied), os.Stdin.Name()), func() { _ = unix.SetNonblock(unix.Stdin, false) }
}
