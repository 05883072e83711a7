package seatbelt

import (
	"os/exec"
	"sync"
	"syscall"
	"time"

	"paddock/internal/sandbox"
)

const (
	watchInterval = 100 * time.Millisecond
	graceInterval = 10 * time.Millisecond
)

// process is a running command. One goroutine owns its tree.
type process struct {
	policy policy
	// byMarker says whether a process that detaches from the command can be found.
	byMarker bool
	// stop takes the first call of Stop, and killed the first reason to end at once.
	stop   chan struct{}
	killed chan sandbox.Cause

	stopOnce sync.Once
	// exit and err are set before done is closed.
	done chan struct{}
	exit sandbox.Exit
	err  error
}

func supervise(cmd *exec.Cmd, t *tree, pol policy, limits sandbox.Limits, refused func(failed bool) bool) *process {
	p := &process{policy: pol, byMarker: t.byMarker, stop: make(chan struct{}), killed: make(chan sandbox.Cause, 1), done: make(chan struct{})}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState has the result.
	}()
	go func() {
		defer close(p.done)
		byItself := p.watch(t, limits, exited)
		count, err := t.kill()
		if p.err = err; byItself {
			p.exit.Strays = count
		}
		p.exit.Code = sandbox.ExitKilled
		select {
		case <-exited:
			p.exit.Code = sandbox.ExitCode(cmd.ProcessState.Sys().(syscall.WaitStatus))
		case <-time.After(killPatience): // Stuck in the kernel; err says so.
		}
		p.exit.LoopbackDenied = refused(byItself && p.exit.Code != 0)
	}()
	return p
}

// watch returns when what is left of the tree is to be killed, and reports whether the command ended by itself.
func (p *process) watch(t *tree, limits sandbox.Limits, exited <-chan struct{}) bool {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	if limits == (sandbox.Limits{}) {
		ticker.Stop()
	}
	for stop := p.stop; ; {
		select {
		case <-exited:
			if stop != nil {
				return true
			}
			// The rest get their grace too.
			exited = nil
			ticker.Reset(graceInterval)
		case <-stop:
			stop = nil
			members, err := t.scan() // If this fails, the kill still comes.
			// The command may have ended while this process was held up.
			p.exit.Stopped = len(members) > 0 || err != nil
			t.signal(members, syscall.SIGTERM)
		case p.exit.Cause = <-p.killed:
			// With no grace, a Stop's kill may be taken before the Stop itself.
			p.exit.Stopped = p.exit.Stopped || stop != nil && p.exit.Cause == sandbox.NoCause
			return false
		case <-ticker.C:
			members, err := t.scan()
			if p.exit.Cause = t.over(members, limits); p.exit.Cause != sandbox.NoCause || exited == nil && err == nil && len(members) == 0 {
				return false
			}
		}
	}
}

// over names the limit that the members have passed, if any.
func (t *tree) over(members []identity, limits sandbox.Limits) sandbox.Cause {
	if limits.Processes > 0 && len(members) > int(limits.Processes) {
		return sandbox.OverProcesses
	}
	if limits.MemoryBytes == 0 {
		return sandbox.NoCause
	}
	var total uint64
	for _, member := range members {
		bytes, _ := t.kernel.footprint(member.pid) // One that has just ended uses none.
		total += bytes
	}
	if total > limits.MemoryBytes {
		return sandbox.OverMemory
	}
	return sandbox.NoCause
}

func (p *process) Wait() sandbox.Exit {
	<-p.done
	return p.exit
}

func (p *process) Stop(grace time.Duration) {
	p.stopOnce.Do(func() { close(p.stop) })
	time.AfterFunc(grace, func() { p.kill(sandbox.NoCause) })
}

func (p *process) kill(cause sandbox.Cause) {
	select {
	case p.killed <- cause:
	default:
	}
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}
