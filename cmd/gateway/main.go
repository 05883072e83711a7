// Command gateway is paddock-gateway, the program that MCP clients talk to.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"paddock/internal/gateway"
	"paddock/internal/sandbox/native"
)

func main() {
	native.RunHelper()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := gateway.Run(ctx, os.Args[1:])
	stop()
	if err != nil {
		gateway.Report(os.Stderr, err)
		os.Exit(1)
	}
}
