package seatbelt

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

const (
	recordsDir   = "running"
	guardName    = "guard"
	recordFormat = "%d %d %t\n"
	killPatience = 5 * time.Second
	// clockSlack allows for the clock being set back while a command runs.
	clockSlack = time.Hour
)

// identity names a process. An id alone does not, since ids are reused.
type identity struct {
	pid int
	// started is in nanoseconds since 1970.
	started int64
}

type processInfo struct {
	identity
	parent, group int
}

// tree finds the processes of one command. It is not safe for concurrent use.
//
// A process can leave its group and its parent, but not its sandbox. Only this
// command's profile allows its marker file and refuses the guard file beside it,
// and the kernel tells anyone what a process may read. The marker is also the record.
type tree struct {
	kernel        kernel
	marker, guard string
	leader        identity
	// byMarker says that the marker told a known member from a known stranger.
	byMarker bool
	// watched says that the command has been followed since its launch, so that its
	// group's id can be trusted even after the leader has gone.
	watched bool
	// members holds the last scan's verdicts.
	members map[identity]bool
}

func resetRecords(dir string) error {
	records := filepath.Join(dir, recordsDir)
	if err := errors.Join(os.RemoveAll(records), os.Mkdir(records, 0o700)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(records, guardName), nil, 0o600)
}

func (m *machine) treeAt(dir, name string) *tree {
	return &tree{kernel: m.kernel, marker: filepath.Join(dir, recordsDir, name), guard: filepath.Join(dir, recordsDir, guardName)}
}

func (m *machine) newTree(dir string) (*tree, error) {
	t := m.treeAt(dir, rand.Text())
	return t, os.WriteFile(t.marker, nil, 0o600)
}

// record tries the kernel's answers on the leader, which is confined and waiting, and saves how to find the tree.
func (t *tree) record(pid int, limits sandbox.Limits) error {
	leader, ok := t.kernel.process(pid)
	if !ok {
		return cannotLaunch("it ended before the command began")
	}
	if limits.MemoryBytes > 0 {
		if _, err := t.kernel.footprint(pid); err != nil {
			return fault.New(fault.Unavailable, "the memory limit cannot be enforced: %v", err).WithHint("run `adminctl doctor`")
		}
	}
	member, _ := t.marked(pid)
	t.leader, t.watched, t.byMarker = leader.identity, true, member && t.rejectsSelf()
	return os.WriteFile(t.marker, fmt.Appendf(nil, recordFormat, pid, leader.started, t.byMarker), 0o600)
}

func (t *tree) forget() { _ = os.Remove(t.marker) } // A stale record matches no process.

func (t *tree) marked(pid int) (bool, error) {
	if guard, err := t.kernel.mayRead(pid, t.guard); guard || err != nil {
		return false, err
	}
	if marker, err := t.kernel.mayRead(pid, t.marker); !marker || err != nil {
		return false, err
	}
	// Another sandbox's process that ended between the two questions has no profile left to refuse anything.
	guard, err := t.kernel.mayRead(pid, t.guard)
	return !guard && err == nil, err
}

func (t *tree) rejectsSelf() bool {
	member, err := t.marked(os.Getpid())
	return !member && err == nil
}

// scan lists the tree's live processes.
func (t *tree) scan() ([]identity, error) {
	all, err := t.kernel.processes()
	if err != nil {
		return nil, err
	}
	ownGroup := t.ownsGroup()
	verdicts, children := map[identity]bool{}, map[int][]identity{}
	var found []identity
	for _, p := range all {
		if p.started < t.leader.started-int64(clockSlack) || p.pid == os.Getpid() {
			continue
		}
		member, known := t.members[p.identity]
		if p.identity == t.leader || ownGroup && p.group == t.leader.pid {
			member, known = true, true
		}
		if !known && t.byMarker {
			member, err = t.marked(p.pid)
			known = err == nil
		}
		if known {
			verdicts[p.identity] = member
		}
		if member {
			found = append(found, p.identity)
		} else {
			children[p.parent] = append(children[p.parent], p.identity)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, child := range children[found[i].pid] {
			verdicts[child], found = true, append(found, child)
		}
	}
	t.members = verdicts
	return found, nil
}

// ownsGroup reports whether the process group with the leader's id is still the command's.
func (t *tree) ownsGroup() bool {
	if holder, ok := t.kernel.process(t.leader.pid); ok {
		return holder.identity == t.leader
	}
	return t.watched
}

func (t *tree) signal(members []identity, signal syscall.Signal) {
	for _, member := range members {
		if now, ok := t.kernel.process(member.pid); ok && now.identity == member {
			_ = syscall.Kill(member.pid, signal) // It may have just ended.
		}
	}
}

// kill ends the tree, and counts the processes that it found.
func (t *tree) kill() (int, error) {
	seen := map[identity]bool{}
	for deadline := time.Now().Add(killPatience); ; time.Sleep(2 * time.Millisecond) {
		members, err := t.scan()
		if err == nil && len(members) == 0 {
			t.forget()
			return len(seen), nil
		}
		for _, member := range members {
			seen[member] = true
		}
		// One call for the group outruns a process that keeps forking.
		if t.ownsGroup() {
			_ = syscall.Kill(-t.leader.pid, syscall.SIGKILL)
		}
		t.signal(members, syscall.SIGKILL)
		if time.Now().After(deadline) {
			return len(seen), errors.Join(fmt.Errorf("%d processes of a job would not end", len(members)), err)
		}
	}
}

func (m *machine) endRecorded(root string) (int, error) {
	return sumOver(root, func(entry fs.DirEntry) (int, error) {
		if !entry.IsDir() {
			return 0, nil
		}
		return m.endRecordedIn(filepath.Join(root, entry.Name()))
	})
}

func (m *machine) endRecordedIn(dir string) (int, error) {
	return sumOver(filepath.Join(dir, recordsDir), func(entry fs.DirEntry) (int, error) {
		t := m.treeAt(dir, entry.Name())
		text, err := os.ReadFile(t.marker)
		// The guard is empty, and so is the marker of a command that has not been let run.
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
			return 0, nil
		}
		if err != nil {
			return 0, err
		}
		// A record is damaged only if the machine went down, and then its processes went too.
		if n, _ := fmt.Sscanf(string(text), recordFormat, &t.leader.pid, &t.leader.started, &t.byMarker); n < 3 || t.leader.pid <= 1 {
			return 0, nil
		}
		t.byMarker = t.byMarker && t.rejectsSelf()
		return t.kill()
	})
}

// sumOver goes on after a failure, and takes a missing directory for an empty one.
func sumOver(dir string, count func(fs.DirEntry) (int, error)) (total int, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	for _, entry := range entries {
		n, failure := count(entry)
		total, err = total+n, errors.Join(err, failure)
	}
	return total, err
}
