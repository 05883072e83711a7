package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"unsafe"
)

// The soak test builds this into each program. At SIGUSR2 it collects garbage, and names a thread
// "#ANSWER GOROUTINES HEAP_KIB". That can be read from outside any sandbox, and needs no port or file.
func init() {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR2)
	go func() {
		for answer := 0; ; answer++ {
			if <-asked; answer == 0 {
				runtime.LockOSThread()
			}
			// The first collection only empties the pools.
			runtime.GC()
			debug.FreeOSMemory()
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			name := fmt.Appendf(nil, "#%d %d %d\x00", answer%10, runtime.NumGoroutine(), memory.HeapAlloc>>10)
			syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_NAME, uintptr(unsafe.Pointer(&name[0])), 0)
		}
	}()
}
