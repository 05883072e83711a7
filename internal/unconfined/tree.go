package unconfined

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// markVariable is handed down to all of a command's processes.
	markVariable = "PADDOCK_JOB_MARK"
	// markFormat is the supervisor's pid, its start, and the epoch of that.
	markFormat = "%d_%d_%s"
	// killPatience is outlasted only by another user's process, or one stuck in the kernel.
	killPatience = 5 * time.Second
	killInterval = 2 * time.Millisecond
)

// identity names a process. A pid alone does not, since pids are reused.
type identity struct {
	pid     int
	started int64
}

type processInfo struct {
	identity
	parent int
	live   bool
}

// signal reports whether the process was there to take it.
func (id identity) signal(signal syscall.Signal) bool {
	// The handle comes first. On Linux it is a pidfd, so if the start then matches, no other process can be hit.
	handle, err := os.FindProcess(id.pid)
	if err != nil {
		return false
	}
	defer func() { _ = handle.Release() }()
	now, ok := describe(id.pid)
	return ok && now.identity == id && now.live && handle.Signal(signal) == nil
}

// tree finds the processes of one command: its supervisor's descendants and
// session, and whatever bears its mark. It is not safe for concurrent use.
type tree struct {
	supervisor identity
	// mark also names the command's record, an empty file.
	mark string
	// whole says that no process can leave the supervisor's descendants.
	whole bool
	// known were members at the last scan, and may have lost their parents since.
	known map[identity]bool
}

func treeOf(supervisor int) (*tree, error) {
	info, ok := describe(supervisor)
	if !ok {
		return nil, errors.New("its supervisor cannot be seen")
	}
	since, err := epoch()
	return &tree{supervisor: info.identity, mark: fmt.Sprintf(markFormat, supervisor, info.started, since)}, err
}

func (t *tree) variable() string { return markVariable + "=" + t.mark }

// scan lists the live members, less the supervisor and the process that asks.
func (t *tree) scan() ([]identity, error) {
	all, err := processes()
	if err != nil {
		return nil, err
	}
	// A session bears its first process's pid, which could be another's once that is gone.
	holder, _ := describe(t.supervisor.pid)
	ownSession := holder.identity == t.supervisor
	var found []processInfo
	others := map[int][]processInfo{}
	for _, p := range all {
		if p.identity == t.supervisor || t.known[p.identity] || t.claims(p, ownSession) {
			found = append(found, p)
		} else {
			others[p.parent] = append(others[p.parent], p)
		}
	}
	var members []identity
	t.known = map[identity]bool{}
	for i := 0; i < len(found); i++ {
		p := found[i]
		found, t.known[p.identity] = append(found, others[p.pid]...), true
		if p.live && p.identity != t.supervisor && p.pid != os.Getpid() {
			members = append(members, p.identity)
		}
	}
	return members, nil
}

// claims recognises a member that may be an orphan.
func (t *tree) claims(p processInfo, ownSession bool) bool {
	if t.whole || p.started < t.supervisor.started {
		return false
	}
	if session, err := unix.Getsid(p.pid); err == nil && ownSession && session == t.supervisor.pid {
		return true
	}
	variables, _ := environment(p.pid) // Another user's cannot be read, nor signalled.
	return bytes.Contains(variables, []byte(t.variable()+"\x00"))
}

// kill ends the members. It counts those that it found, and those that would not end.
func (t *tree) kill() (found, survivors int, err error) {
	seen := map[identity]bool{}
	// One scan can miss a process whose parent forks and exits during it.
	for empty, deadline := 0, time.Now().Add(killPatience); empty < 2; {
		members, err := t.scan()
		if err != nil || time.Now().After(deadline) {
			return len(seen), len(members), err
		}
		if empty++; len(members) > 0 {
			empty = 0
			for _, member := range members {
				seen[member] = true
				member.signal(syscall.SIGKILL)
			}
			time.Sleep(killInterval)
		}
	}
	return len(seen), 0, nil
}

// end is kill without the supervisor's help, and ends that too. Held still
// meanwhile, the supervisor starts nothing, and goes on collecting orphans.
func (t *tree) end() (found, survivors int, err error) {
	t.supervisor.signal(syscall.SIGSTOP)
	defer t.supervisor.signal(syscall.SIGKILL)
	return t.kill()
}

// EndRecorded ends the commands recorded in dir, and counts their processes. It
// needs neither the executor nor any free disk space.
func EndRecorded(dir string) (int, error) {
	records, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	now, epochErr := epoch()
	if err := errors.Join(err, epochErr); err != nil {
		return 0, err
	}
	// All at once, so that a process that will not end holds up no other command's end.
	var total atomic.Int64
	var ending sync.WaitGroup
	failures := make([]error, len(records))
	for i, record := range records {
		ending.Go(func() {
			found, err := endRecord(record.Name(), now)
			if total.Add(int64(found)); err == nil {
				_ = os.Remove(filepath.Join(dir, record.Name())) // A stale record matches no process.
			}
			failures[i] = err
		})
	}
	ending.Wait()
	return int(total.Load()), errors.Join(failures...)
}

func endRecord(mark, now string) (int, error) {
	t, since := &tree{mark: mark}, ""
	if n, _ := fmt.Sscanf(mark, markFormat, &t.supervisor.pid, &t.supervisor.started, &since); n < 3 || since != now || t.supervisor.pid <= 1 {
		return 0, nil
	}
	found, survivors, err := t.end()
	if survivors > 0 {
		err = fmt.Errorf("%d processes of a job outside the sandbox would not end", survivors)
	}
	return found, err
}
