// Command paddock-executor holds Paddock's policy and state, and does the work that calls ask for.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"paddock/internal/executor"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox/native"
	"paddock/internal/unconfined"
)

func main() {
	native.RunHelper()
	unconfined.RunHelper()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := executor.Run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", paths.Executor, fault.From(err).Line())
		if errors.Is(err, executor.ErrRunning) {
			os.Exit(3)
		}
		os.Exit(1)
	}
}
