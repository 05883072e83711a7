// Package crash kills the executor at random points under mixed load, and checks
// after each kill that it has kept every promise that its replies made.
//
// The seed fixes the calls and the draws. Where a kill lands also depends on the machine.
package crash

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/local"
	"paddock/internal/pb"
)

var (
	kills = flag.Int("kills", 40, "how many times to kill the executor")
	seed  = flag.Uint64("seed", 1, "the seed of the calls and of the times of the kills")
)

// callsEach bounds what one worker sends between two kills.
const callsEach = 40

func TestMain(m *testing.M) { rig.Main(m) }

// trial is one installation, which lives through all the kills.
type trial struct {
	*rig.Rig
	client  *rig.Client
	random  *rand.Rand
	workers []*worker
	chain   chain
	// marker is in the command line of every process that a job leaves in the background.
	marker string
	// startTime is how long the last undisturbed start took, up to its first answer.
	startTime time.Duration
	lastKill  time.Time
	killed    int
	counts    map[string]int
}

func TestKillsAtRandomPointsLoseNothing(t *testing.T) {
	r := rig.AsSuiteUser(t)
	tr := &trial{Rig: r, random: rand.New(rand.NewPCG(*seed, 0)), marker: fmt.Sprint("left-by-", os.Getpid()), counts: map[string]int{}}
	r.Git("init", "-q", "-b", "main")
	r.Git("config", "--global", "user.name", "Operator")
	r.Git("config", "--global", "user.email", "operator@example.com")
	tr.workers = tr.hire()
	r.Git("add", "git")
	r.Git("commit", "-q", "-m", "first")
	r.Admin("workspace", "add", r.Workspace, "--trusted-host", r.SetPassphrase())
	r.Admin("stop")
	tr.client = r.Connect()
	tr.awaitAnswer()
	// The count that must fall to zero after each kill does see into a sandbox.
	tr.client.Background("echo up; " + tr.stubborn())
	r.WaitFor("the first job's process", func() bool { return r.Processes(tr.marker) > 0 })
	for _, w := range tr.workers {
		w.state = w.observe()
	}
	for round := 1; tr.killed < *kills; round++ {
		tr.round()
		if t.Failed() {
			t.Fatalf("in round %d, after %d kills, with -seed %d", round, tr.killed, *seed)
		}
	}
	tr.checkEveryReceipt()
	r.Git("fsck", "--strict", "--no-dangling")
	tr.counts["kills"], tr.counts["audit records"] = tr.killed, len(tr.chain.hashes)
	for _, name := range slices.Sorted(maps.Keys(tr.counts)) {
		t.Logf("%7d %s", tr.counts[name], name)
	}
}

// round is load, a kill, perhaps more kills of the executors that follow, and the checks.
func (tr *trial) round() {
	// The kill is timed by one worker's call, so that slow kinds of call get as many kills as quick ones.
	pacer, nth, share := tr.workers[tr.random.IntN(len(tr.workers))], tr.random.IntN(5), tr.random.Float64()
	due := make(chan time.Duration, 1)
	var stopped atomic.Bool
	var load sync.WaitGroup
	for _, w := range tr.workers {
		if w.calls = nil; tr.random.IntN(2) == 0 && w != pacer {
			continue
		}
		load.Go(func() {
			for n := 0; n < callsEach && !stopped.Load(); n++ {
				c := w.plan()
				if w == pacer && n == nth {
					due <- time.Duration(share * float64(w.took[c.name]))
				}
				if !w.send(c) {
					break
				}
			}
			if w == pacer {
				close(due)
			}
		})
	}
	pid := tr.ExecutorPID()
	// The shim would start the next executor at once, before anyone saw what this one left.
	allowStart, err := local.Executor{State: tr.State}.LockStart(tr.T.Context())
	tr.Must(err)
	pause(<-due)
	stopped.Store(true)
	tr.kill(pid)
	for _, w := range tr.workers {
		w.checkFilesAreWhole()
	}
	allowStart()

	for tr.killed < *kills && tr.random.IntN(4) == 0 {
		pid = tr.killWhileStarting(pid)
	}
	tr.awaitAnswer()
	load.Wait()
	for _, w := range tr.workers {
		w.settle()
	}
	tr.checkNoJobIsLeft()
	tr.checkNoFileIsLeft()
	tr.checkChain()
}

// pause is finer than a sleep, which takes a millisecond at least.
func pause(d time.Duration) {
	end := time.Now().Add(d)
	time.Sleep(d - time.Millisecond)
	for time.Now().Before(end) {
		_ = syscall.Getpid()
	}
}

func (tr *trial) kill(pid int) {
	if pid <= 0 {
		tr.T.Fatal("no executor is running")
	}
	tr.Must(syscall.Kill(pid, syscall.SIGKILL))
	tr.lastKill = time.Now()
	tr.killed++
	tr.WaitFor("the executor to die", func() bool { return tr.ExecutorPID() != pid })
}

// killWhileStarting ends the successor of a dead executor, somewhere between its lock and its first answer.
func (tr *trial) killWhileStarting(dead int) (pid int) {
	var asking sync.WaitGroup
	var found atomic.Bool
	asking.Go(func() {
		for !found.Load() && tr.client.Call(&pb.GetStateRequest{}).IsError {
			continue
		}
	})
	defer asking.Wait()
	defer found.Store(true)
	for deadline := time.Now().Add(local.Patience); pid == 0 || pid == dead; pause(100 * time.Microsecond) {
		// Trying the lock, as ExecutorPID does, could keep it from the new executor.
		pid, _ = strconv.Atoi(strings.TrimSpace(tr.Read(tr.State.ExecutorLock())))
		if time.Now().After(deadline) {
			tr.T.Fatal("no executor followed")
		}
	}
	pause(time.Duration(tr.random.Float64() * float64(tr.startTime)))
	found.Store(true)
	tr.kill(pid)
	if strings.Contains(tr.Read(tr.State.Log()), fmt.Sprintf(" pid=%d ", pid)) {
		tr.counts["kills just after a start"]++
	} else {
		tr.counts["kills during start-up and recovery"]++
	}
	return pid
}

// awaitAnswer returns once an executor serves the workspace. The call may first join a start that was killed.
func (tr *trial) awaitAnswer() {
	start := time.Now()
	request := &pb.ListFilesRequest{Depth: 1}
	if tr.client.Call(request).IsError {
		tr.client.OK(request)
	}
	tr.startTime = time.Since(start)
}
