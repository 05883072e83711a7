// Package heap suits the garbage collector to a process whose live heap is small
// and whose calls come in bursts: it collects seldom during one, and hands memory
// back to the system afterwards.
package heap

import (
	"runtime/debug"
	"time"
)

const (
	// At the default of 100, a collection follows every few dozen calls.
	gcPercent = 400
	// softLimit keeps that factor from applying to the largest requests.
	softLimit = 512 << 20
	quiet     = 5 * time.Second
)

// Tune sets the collector up. Call busy whenever the process has done some work.
func Tune() (busy func()) {
	debug.SetGCPercent(gcPercent)
	debug.SetMemoryLimit(softLimit)
	timer := time.AfterFunc(quiet, debug.FreeOSMemory)
	return func() { timer.Reset(quiet) }
}
