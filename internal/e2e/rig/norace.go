//go:build !race || !linux

package rig

var (
	buildFlags = []string{"-tags=grpcnotrace,no_otel", "-ldflags=-s -w"}
	buildEnv   = "CGO_ENABLED=0"
	runEnv     []string
)
