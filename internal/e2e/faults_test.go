package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// wantKill throws the kill switch over a job that carries name, and reports how long that took.
func wantKill(r *rig.Rig, c *rig.Client, name string, stopped bool) {
	r.T.Helper()
	wantEqual(r.T, r.Processes(name) > 0, true)
	pid := r.ExecutorPID()
	if stopped {
		r.Must(syscall.Kill(pid, syscall.SIGSTOP))
	}
	start := time.Now()
	r.Admin("kill")
	r.T.Logf("adminctl kill took %s, with the executor stopped: %t", time.Since(start).Round(time.Millisecond), stopped)
	wantEqual(r.T, r.Processes(name), 0)
	r.Must(syscall.Kill(pid, syscall.SIGCONT))
	c.Fails("killed", &pb.ListFilesRequest{})
}

// runningAndStopped runs a test of the kill switch with an executor that answers, and with one that cannot.
func runningAndStopped(t *testing.T, test func(t *testing.T, stopped bool)) {
	t.Helper()
	for name, stopped := range map[string]bool{"running": false, "stopped": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, stopped)
		})
	}
}

func startSleeper(c *rig.Client) (name string) {
	command, name := sleeper()
	c.Background(command)
	return name
}

// awaitRefusal returns the first failure of a call that changes nothing.
func awaitRefusal(r *rig.Rig, c *rig.Client) (reply rig.Reply) {
	r.T.Helper()
	r.WaitFor("calls to be refused", func() bool {
		reply = c.Call(&pb.ListFilesRequest{})
		return reply.IsError
	})
	return reply
}

func awaitRecovery(r *rig.Rig, c *rig.Client) {
	r.T.Helper()
	r.WaitFor("calls to work again", func() bool { return !c.Call(&pb.ListFilesRequest{}).IsError })
}

func TestADamagedStoreIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, c := r.SetPassphrase(), r.Connect()
	receipt := c.OK(create("a", "")).Receipt
	r.Admin("workspace", "set", r.Workspace, "--hide", "*.private")
	r.Admin("stop")
	good, page := r.Read(r.State.Store()), os.Getpagesize()
	for name, bad := range map[string]string{
		"empty": "", "a few bytes": "not a store", "garbage": strings.Repeat("\xa5", len(good)),
		"cut in its head": good[:page+page/2], "cut after its head": good[:3*page],
		"zeros after its head":   good[:2*page] + strings.Repeat("\x00", len(good)-2*page),
		"garbage after its head": good[:2*page] + strings.Repeat("\xa5", len(good)-2*page),
		"one changed setting":    strings.ReplaceAll(good, "*.private", "*.privatf"),
	} {
		t.Log(name)
		r.Write(r.State.Store(), bad)
		wantIn(t, c.Fails("unavailable", &pb.ListFilesRequest{}).Text, "is damaged", "adminctl restore FILE")
		r.AdminFails("is damaged", "status")
		wantEqual(t, r.Read(r.State.Store()) == bad, true)
	}
	r.Must(os.Remove(r.State.Store()))
	wantIn(t, c.Fails("unavailable", &pb.ListFilesRequest{}).Text, "is gone", "adminctl restore FILE")
	r.AdminFails("is gone", "doctor")
	wantEqual(t, r.Exists(r.State.Store()), false)

	r.Admin("kill")
	r.Write(r.State.Store(), good)
	c.Fails("killed", &pb.ListFilesRequest{})
	r.Admin("resume", passphrase)
	c.OK(&pb.ListFilesRequest{})
	r.Admin("audit", "verify", "--hash", receipt.AuditHash)
}

// bbolt would go back to the commit before, and say nothing.
func TestAStoreThatMayHaveLostACommitThrowsTheKillSwitch(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, c := r.SetPassphrase(), r.Connect()
	for page := range 2 {
		c.OK(&pb.ListFilesRequest{})
		r.Admin("stop")
		content := []byte(r.Read(r.State.Store()))
		clear(content[page*os.Getpagesize():][:100])
		r.Write(r.State.Store(), string(content))
		c.Fails("killed", &pb.ListFilesRequest{})
		wantEqual(t, len(export(r, "--tool", "store_rolled_back")), page+1)
		r.Admin("resume", passphrase)
	}
}

func TestAStoreThatIsDamagedInUseStopsCalls(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*os.File) error{
		"cut short": func(f *os.File) error { return f.Truncate(0) },
		"overwritten": func(f *os.File) error {
			_, err := f.WriteAt(bytes.Repeat([]byte{0xa5}, 1<<20), int64(2*os.Getpagesize()))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runningAndStopped(t, func(t *testing.T, stopped bool) {
				r := rig.New(t)
				passphrase, c := r.SetPassphrase(), r.Connect()
				name, backup := startSleeper(c), backUp(r)
				file := rig.Must(os.OpenFile(r.State.Store(), os.O_WRONLY, 0))
				defer file.Close()
				r.Must(spoil(file))
				wantIn(t, awaitRefusal(r, c).Text, "is damaged", "adminctl restore FILE")
				c.Fails("unavailable", create("a", ""))
				wantEqual(t, r.Exists("a"), false)
				wantKill(r, c, name, stopped)

				r.Admin("restore", backup, passphrase)
				r.Admin("resume", passphrase)
				c.OK(create("a", ""))
			})
		})
	}
}

func TestAStoreThatGoesWhileInUseCanStillBeSaved(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, c := r.SetPassphrase(), r.Connect()
	receipt, away := c.OK(create("a", "")).Receipt, filepath.Join(r.Home, "away")
	r.Must(os.Rename(r.State.Store(), away))
	wantIn(t, awaitRefusal(r, c).Text, "deleted or replaced", "adminctl backup FILE")
	r.Must(os.Rename(away, r.State.Store()))
	awaitRecovery(r, c)

	r.Must(os.Remove(r.State.Store()))
	awaitRefusal(r, c)
	r.Admin("restore", backUp(r), passphrase)
	r.Admin("audit", "verify", "--hash", receipt.AuditHash)
}

func TestTheKillSwitchWorksWithTheStoreDeleted(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, func(t *testing.T, stopped bool) {
		r := rig.New(t)
		c := r.Connect()
		name := startSleeper(c)
		r.Must(os.Remove(r.State.Store()))
		awaitRefusal(r, c)
		wantKill(r, c, name, stopped)
	})
}

func TestAStateDirectoryThatWasMovedCanBePutBack(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, moved := r.Connect(), *r
	moved.State = paths.State(filepath.Join(r.Home, "moved"))
	// History takes a last look when the job ends, and finds a file to keep.
	c.Background("echo up; until [ -e go ]; do sleep 0.1; done; echo late > late; sleep 600")
	r.Write("go", "")
	r.WaitFor("the job's file", func() bool { return r.Exists("late") && r.Read("late") != "" })
	r.Must(os.Rename(string(r.State), string(moved.State)))
	r.WaitFor("the executor to exit", func() bool { return moved.ExecutorPID() == 0 })

	wantEqual(t, r.Exists(string(r.State)), false)
	r.Must(os.Rename(string(moved.State), string(r.State)))
	r.Admin("audit", "verify")
	c.OK(undo(c.OK(create("a", "")).ChangeID))
}

// The kill switch could find neither the executor nor its jobs.
func TestNoJobOutlastsItsStateDirectory(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	receipt, name := c.OK(create("a", "")).Receipt, startSleeper(c)
	wantEqual(t, r.Processes(name) > 0, true)
	// The next executor starts before this one can notice, and must not lose its sockets to it.
	pid, moved := r.ExecutorPID(), *r
	moved.State = paths.State(filepath.Join(r.Home, "moved"))
	moved.Env = append(slices.Clone(r.Env), "PADDOCK_HOME="+string(moved.State))
	r.Must(syscall.Kill(pid, syscall.SIGSTOP))
	t.Cleanup(func() { moved.Admin("kill", "--stop") })
	r.Must(os.Rename(string(r.State), string(moved.State)))
	r.Admin("status")
	r.Must(syscall.Kill(pid, syscall.SIGCONT))

	r.WaitFor("the job and its executor to end", func() bool { return r.Processes(name) == 0 && moved.ExecutorPID() == 0 })
	r.Admin("status")
	moved.Admin("audit", "verify", "--hash", receipt.AuditHash)
}

func TestAReadOnlyStateIsExplainedAndCanStillBeKilled(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, c := r.SetPassphrase(), r.Connect()
	receipt, backup := c.OK(create("a", "")).Receipt, backUp(r)
	r.Admin("stop")
	before := r.Read(r.State.Store())

	r.Must(os.Chmod(r.State.Store(), 0o400))
	wantIn(t, c.Fails("unavailable", create("b", "")).Text, "permission denied", "check that you can write")
	// It may know of revocations, so it is not set aside as a damaged one is.
	r.AdminFails("permission denied", "restore", backup, passphrase)
	r.Run("chmod", "-R", "a-w", string(r.State))
	wantEqual(t, c.Fails("unavailable", create("b", "")).Hint != "", true)
	r.Admin("kill")
	wantEqual(t, r.Read(r.State.Store()) == before, true)

	r.Run("chmod", "-R", "u+w", string(r.State))
	c.Fails("killed", create("b", ""))
	r.Admin("resume", passphrase)
	c.OK(create("b", ""))
	r.Admin("audit", "verify", "--hash", receipt.AuditHash)
}

// checkVanishing takes the workspace away and brings it back, first while it is idle and then under a job.
func checkVanishing(r *rig.Rig, vanish, comeBack func()) {
	t := r.T
	c := r.Connect()
	for _, busy := range []bool{false, true} {
		file := fmt.Sprint("file-", busy)
		change := c.OK(create(file, "")).ChangeID
		command, name := sleeper()
		var job string
		if busy {
			job = c.Background(command)
		}
		vanish()
		r.WaitFor("the job to end", func() bool { return r.Processes(name) == 0 })
		refusal := c.Fails("unavailable", create("astray", ""))
		wantIn(t, refusal.Message, "the workspace project")
		wantIn(t, refusal.Hint, "adminctl workspace")
		c.Fails("unavailable", &pb.RunJobRequest{Command: "touch astray"})
		wantEqual(t, r.Exists("astray"), false)
		r.Admin("stop")
		wantEqual(t, r.Connect().Call(create("astray", "")).IsError, true)

		comeBack()
		if busy {
			wantIn(t, c.OK(&pb.ReadJobRequest{JobId: job}).Text, `"stopped"`, "removed or replaced")
		}
		wantEqual(t, c.ShellOK("ls"), file+"\n")
		c.OK(undo(change))
		wantEqual(t, r.Exists(file), false)
	}
}

func TestAWorkspaceThatVanishesComesBack(t *testing.T) {
	t.Parallel()
	for name, vanish := range map[string]string{
		"deleted":            "cp -pR project away && rm -r project",
		"renamed":            "mv project away",
		"replaced by a link": "mv project away && ln -s away project",
		"replaced by a file": "mv project away && touch project",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			checkVanishing(r, func() { r.Run("sh", "-c", vanish) }, func() { r.Run("sh", "-c", "rm -f project && mv away project") })
		})
	}
}

func TestAJobDoesNotFollowAReplacedWorkspace(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	name := startSleeper(c)
	r.Run("sh", "-c", "mkdir fresh && echo mine > fresh/file && mv project away && mv fresh project")
	r.WaitFor("the job to end", func() bool { return r.Processes(name) == 0 })
	wantEqual(t, c.ShellOK("cat file; touch new"), "mine\n")
	wantEqual(t, r.Exists("new") && !r.Exists("../away/new"), true)
}

func TestKillWorksWithAWorkspaceGone(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, func(t *testing.T, stopped bool) {
		r := rig.New(t)
		c, other := r.Connect(), r.Mkdir(filepath.Join(r.Home, "other"))
		name := startSleeper(c)
		startSleeper(r.Connect("--workspace", other))
		r.Must(os.RemoveAll(other))
		wantKill(r, c, name, stopped)
	})
}
