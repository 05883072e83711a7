// Command desktopd is paddock-desktopd, which holds the OS's desktop permissions.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"paddock/internal/desktopd"
	"paddock/internal/fault"
	"paddock/internal/paths"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := desktopd.Run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", paths.Desktopd, fault.From(err).Line())
		os.Exit(1)
	}
}
