package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

const decade = 10 * 365 * 24 * time.Hour

// buildShiftable returns programs whose executor is built with a time.Now that a test can shift.
// The change is to a copy of Go's own package, so the product needs no hook. An overlay
// would not do, since a toolchain that go has downloaded takes none.
func buildShiftable(t *testing.T) (bin string) {
	t.Helper()
	r := rig.New(t)
	bin = r.Mkdir(filepath.Join(r.Home, "bin"))
	root := filepath.Join(t.TempDir(), "go")
	run := func(env []string, program string, args ...string) string {
		cmd := exec.Command(program, args...)
		cmd.Env = append(os.Environ(), env...)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	run(nil, "cp", "-RL", run(nil, "go", "env", "GOROOT"), root)
	run(nil, "chmod", "-R", "u+w", root)

	const reading = "sec, nsec, mono := runtimeNow()\n"
	dir := filepath.Join(root, "src", "time")
	source := r.Read(filepath.Join(dir, "time.go"))
	if !strings.Contains(source, reading) {
		t.Fatal("this Go reads the clock in another way")
	}
	r.Must(os.WriteFile(filepath.Join(dir, "time.go"), []byte(strings.Replace(source, reading, reading+"sec += shift.Load()\n", 1)), 0o600))
	r.Must(os.WriteFile(filepath.Join(dir, "shifted.go"), rig.Must(os.ReadFile("testdata/shifted_time.go.txt")), 0o600))

	for _, name := range paths.Programs {
		if name != paths.Executor {
			r.Run("cp", filepath.Join(r.Bin, name), bin)
		}
	}
	// -trimpath lets the next run find all of this in the build cache.
	run([]string{"GOROOT=" + root, "GOTOOLCHAIN=local", "CGO_ENABLED=0"}, filepath.Join(root, "bin", "go"),
		"build", "-trimpath", "-buildvcs=false", "-tags=grpcnotrace,no_otel", "-ldflags=-s -w", "-o", filepath.Join(bin, paths.Executor), "paddock/cmd/executor")
	return bin
}

// shiftable is a machine whose clock can be set.
type shiftable struct {
	*rig.Rig
	seconds *atomic.Int64
}

func newShiftable(t *testing.T, bin string) shiftable {
	t.Helper()
	r := rig.New(t)
	file := rig.Must(os.OpenFile(r.Write(filepath.Join(r.Home, "clock"), string(make([]byte, 8))), os.O_RDWR, 0))
	defer file.Close()
	shared := rig.Must(syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED))
	r.Bin, r.Env = bin, append(r.Env, "SHIFTED_CLOCK="+file.Name())
	return shiftable{r, (*atomic.Int64)(unsafe.Pointer(&shared[0]))} //nolint:gosec // The executor reads it whole, at any moment.
}

// set puts the clock so far from the true time.
func (s shiftable) set(off time.Duration) {
	s.seconds.Store(int64(off / time.Second))
}

// tidyUp has a new executor delete all that it takes for old, which it does at its start.
func (s shiftable) tidyUp(c *rig.Client) {
	s.T.Helper()
	s.Admin("stop")
	tick := newTicker(s.Rig, c, "ticks")
	tick.await(1)
	s.Admin("schedule", "remove", tick.id)
	s.Admin("stop")
}

func TestAClockThatJumps(t *testing.T) {
	t.Parallel()
	bin := buildShiftable(t)
	for name, test := range map[string]func(shiftable){
		"loses nothing": checkClockLosesNothing, "revives nothing": checkClockRevivesNothing, "extends nothing": checkClockExtendsNothing,
		"runs no burst of schedules": checkClockAndSchedules, "ends no lock-out": checkClockAndLockOut,
		"does not hinder the kill switch": func(s shiftable) {
			passphrase, c := s.SetPassphrase(), s.Connect()
			for i, off := range []time.Duration{decade, -decade} {
				name := startSleeper(c)
				s.set(off)
				wantKill(s.Rig, c, name, i == 1)
				s.Admin("resume", passphrase)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newShiftable(t, bin))
		})
	}
}

func checkClockLosesNothing(s shiftable) {
	t := s.T
	passphrase, c := s.SetPassphrase(), s.Connect()
	draft := s.Write(filepath.Join(addScratch(s.Rig, "--expires", "1h"), "draft"), "only copy")
	var requests []*pb.RunJobRequest
	var replies []rig.Reply
	// What is made while the clock is behind looks old once that is put right.
	for i, off := range []time.Duration{decade, 0, -decade, 0} {
		requests = append(requests, &pb.RunJobRequest{Command: fmt.Sprint("echo ran | tee -a file", i), RequestKey: marker()})
		replies = append(replies, c.OK(requests[i]))
		s.set(off)
		s.tidyUp(c)
	}
	for i, reply := range replies {
		wantEqual(t, c.OK(requests[i]).Replayed, true)
		wantEqual(t, c.OK(&pb.ReadJobRequest{JobId: reply.JobID}).Body, "ran\n")
		c.OK(undo(reply.ChangeID))
	}
	wantEqual(t, s.Read(draft), "only copy")
	wantEqual(t, export(s.Rig)[0].Seq, 1)
	wantEqual(t, len(export(s.Rig, "--tool", "clock_jumped")), 4)

	// What is truly older than its limit still goes.
	s.Admin("audit", "retain", "1ms", passphrase)
	s.Admin("workspace", "set", s.Workspace, "--history-age", "1ms")
	s.tidyUp(c)
	wantEqual(t, export(s.Rig)[0].Seq > 1, true)
	wantNotIn(t, s.Admin("changes", s.Workspace), replies[0].ChangeID)
}

// lease is one of each thing that ends by the clock.
type lease struct {
	shiftable
	gateway            *rig.Gateway
	remote             rig.Remote
	expiring, budgeted *rig.Client
}

// newLease makes them all last an hour.
func newLease(s shiftable) lease {
	passphrase, other := s.SetPassphrase(), s.Mkdir(filepath.Join(s.Home, "other"))
	s.Admin("workspace", "add", s.Workspace)
	s.Admin("workspace", "add", other, "--expires", "1h")
	s.Admin("grant", "add", "loopback", "--workspace", s.Workspace, "--for", "1h", passphrase)
	l := lease{shiftable: s, gateway: s.Serve(), expiring: s.Connect("--workspace", other)}
	l.remote, l.budgeted = l.gateway.SignIn(), underContract(s.Rig, strings.Replace(openContract+noBudgets, `time = "unlimited"`, `time = "1h"`, 1))
	l.want(true)
	return l
}

func (l lease) want(alive bool) {
	l.T.Helper()
	wantEqual(l.T, fmt.Sprint(
		!l.expiring.Call(&pb.ListFilesRequest{}).IsError, !l.budgeted.Call(&pb.ListFilesRequest{}).IsError,
		l.gateway.Accepts(l.remote.Access), len(rig.AdminJSON[[]struct{}](l.Rig, "grant", "list")) == 1,
	), fmt.Sprint(alive, alive, alive, alive))
}

func checkClockRevivesNothing(s shiftable) {
	l := newLease(s)
	s.set(2 * time.Hour)
	l.want(false)
	s.WaitFor("the jump to be seen", func() bool { return len(export(s.Rig, "--tool", "clock_jumped")) > 0 })
	s.set(0)
	l.want(false)
	s.Admin("stop")
	s.set(-decade)
	l.want(false)
}

func checkClockExtendsNothing(s shiftable) {
	l := newLease(s)
	s.set(-time.Hour)
	l.want(true)
	s.Admin("stop")
	s.set(-decade)
	l.want(true)
	s.set(-decade + time.Hour)
	l.want(false)
}

func checkClockAndSchedules(s shiftable) {
	t, c := s.T, s.Connect()
	s.Write("hourly", "")
	c.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: "echo >> hourly", Every: "1h"})
	once := c.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: "touch once", At: "30m"}).ScheduleID
	c.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: "true", Cron: "@daily"})
	tick := newTicker(s.Rig, c, "ticks")
	s.set(decade)
	s.WaitFor("the missed runs to be reported", func() bool { return strings.Contains(notices(c), "missed 87599") })
	tick.await(2)
	wantEqual(t, len(s.Read("hourly")) <= 1, true)

	// None waits ten years once the clock is right, and the one that runs once has not been given up.
	s.set(0)
	tick.await(2)
	listed := c.OK(&pb.ManageSchedulesRequest{Action: listSchedules}).Text
	wantIn(t, listed, once)
	for _, year := range []int{9, 10} {
		wantNotIn(t, listed, fmt.Sprintf("next=%d-", time.Now().Year()+year))
	}
	wantIn(t, listed, "next=")
	wantEqual(t, s.Exists("once"), false)
}

func checkClockAndLockOut(s shiftable) {
	passphrase, wrong := s.SetPassphrase(), "--passphrase-file="+s.Write(filepath.Join(s.Home, "wrong"), "not the passphrase")
	s.Admin("diagnostics", "enable", passphrase)
	for range 5 {
		s.AdminFails("passphrase is wrong", "diagnostics", "enable", wrong)
	}
	for _, off := range []time.Duration{decade, -decade} {
		s.set(off)
		s.AdminFails("5 times in a row", "diagnostics", "enable", passphrase)
	}
}
