// Package desktopd operates native apps for callers that the executor admits.
//
// It holds the OS's permissions and no policy. It reads an app only after the executor
// has agreed, and asks again before each thing that it does. Callers and apps are untrusted.
package desktopd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/heap"
	"paddock/internal/manual"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/socket"
	"paddock/internal/version"
)

const (
	observationTerm = 5 * time.Minute
	// lastReplies is how long running calls get to let go of keys and report.
	lastReplies = 2 * time.Second
)

var errStopping = fault.New(fault.Unavailable, "desktopd is stopping").WithHint("try again once it has started")

// daemon implements pb.DesktopServiceServer and pb.DesktopHealthServiceServer.
type daemon struct {
	state        paths.State
	seat         seat.Seat
	observations observations
	// turn is a mutex over the one keyboard and pointer, which a cancelled call can stop waiting for.
	turn chan struct{}
	life context.Context
	busy func()
}

// Run serves until ctx ends.
func Run(ctx context.Context, args []string) error {
	flags := pflag.NewFlagSet(paths.Desktopd, pflag.ContinueOnError)
	flags.Usage = func() { fmt.Print(manual.Desktopd.Help()) }
	term := flags.Duration("observation-ttl", observationTerm, "")
	showVersion := flags.Bool("version", false, "")
	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		return nil
	case err != nil:
		return fault.New(fault.InvalidArgument, "%v", err).WithHint("--help lists the flags")
	case flags.NArg() > 0 || *term <= 0:
		return fault.New(fault.InvalidArgument, "it takes no argument, and a time must be above zero").WithHint("--help lists the flags")
	case *showVersion:
		fmt.Print(manual.Version(paths.Desktopd))
		return nil
	}
	state, err := paths.FindState()
	if err == nil {
		state, err = state.Create()
	}
	if err != nil {
		return err
	}
	lock := flock.New(state.DesktopLock())
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fault.New(fault.Conflict, "another desktopd is running").WithHint("`adminctl doctor` checks it")
	}
	defer func() { _ = lock.Unlock() }()
	d := &daemon{state: state, observations: observations{term: *term}, turn: make(chan struct{}, 1), life: ctx, busy: heap.Tune()}
	if d.seat, err = openSeat(); err != nil {
		return err
	}
	return d.serve(ctx)
}

func (d *daemon) serve(ctx context.Context) error {
	own, public := socket.Server(d.intercept(false)), socket.Server(d.intercept(true))
	pb.RegisterDesktopHealthServiceServer(own, d)
	servers := map[string]*grpc.Server{d.state.DesktopSocket(): own, d.state.PublicDesktopSocket(): public}
	defer func() {
		var stopping sync.WaitGroup
		for path, server := range servers {
			_ = os.Remove(path)
			stopping.Go(server.GracefulStop)
		}
		// A call that is stuck in the window system must not keep the process.
		stopped, done := context.WithTimeout(context.WithoutCancel(ctx), lastReplies)
		go func() {
			stopping.Wait()
			done()
		}()
		<-stopped.Done()
	}()
	failed := make(chan error, len(servers))
	for path, server := range servers {
		pb.RegisterDesktopServiceServer(server, d)
		listener, err := socket.Listen(path)
		if err != nil {
			return fault.New(fault.Unavailable, "cannot listen at %s: %v", path, err).WithHint("set PADDOCK_HOME to a directory on a local disk")
		}
		go func() { failed <- server.Serve(listener) }()
	}
	slog.Info("desktopd is running", "version", version.Name)
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

func (d *daemon) CheckDesktop(ctx context.Context, _ *pb.CheckDesktopRequest) (*pb.CheckDesktopResponse, error) {
	running := seat.Outcome("desktopd", fmt.Sprintf("version %s, process %d", version.Name, os.Getpid()), nil)
	reply := &pb.CheckDesktopResponse{Checks: append([]*pb.Check{running}, d.seat.Check(ctx)...)}
	pb.RepairText(reply)
	return reply, nil
}

// takeTurn waits until no other call is acting.
func (d *daemon) takeTurn(ctx context.Context) (done func(), err error) {
	select {
	case d.turn <- struct{}{}:
		return func() { <-d.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
