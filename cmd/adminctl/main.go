// Command adminctl is the operator's command line.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"paddock/internal/adminctl"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := adminctl.Run(ctx, os.Args[1:])
	stop()
	if err != nil {
		os.Exit(1)
	}
}
