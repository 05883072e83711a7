//go:build race && linux

package rig

// A suite that is built with the race detector runs binaries that are too. They are static, as the
// product is, since the gateway's sandbox holds no C library.
var (
	buildFlags = []string{"-race", "-tags=grpcnotrace,no_otel,netgo,osusergo", "-ldflags=-s -w -linkmode=external -extldflags=-static"}
	buildEnv   = "CGO_ENABLED=1"
	// By default each waits a second before it exits.
	runEnv = []string{"GORACE=atexit_sleep_ms=0"}
)
