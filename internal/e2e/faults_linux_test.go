package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// mountsVariable is set in a test's own mount namespace, to the user who made that.
const mountsVariable = "PADDOCK_TEST_MOUNTS"

// withOwnMounts runs the test again in a mount namespace, where it gets a rig. Outside, it returns nil.
func withOwnMounts(t *testing.T) *rig.Rig {
	t.Helper()
	switch os.Getenv(mountsVariable) {
	case "0":
		return rig.New(t)
	case "":
	default:
		return rig.AsSuiteUser(t)
	}
	args := []string{"--mount", os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"}
	if os.Geteuid() != 0 {
		args = append([]string{"--map-root-user"}, args...)
	}
	cmd := exec.Command("unshare", args...)
	cmd.Env = append(os.Environ(), fmt.Sprint(mountsVariable, "=", os.Geteuid()))
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatal("it did not pass in its namespace:", err)
	}
	return nil
}

// disk is a small file system.
type disk struct {
	*rig.Rig
	dir string
}

func mountDisk(r *rig.Rig, dir string) disk {
	r.T.Helper()
	r.Must(syscall.Mount("tmpfs", r.Mkdir(dir), "tmpfs", 0, "size=8m,mode=0700"))
	r.Own(dir)
	r.T.Cleanup(func() {
		r.Admin("stop")
		_ = syscall.Unmount(dir, syscall.MNT_DETACH)
	})
	return disk{r, dir}
}

func (d disk) fill() {
	d.T.Helper()
	file := rig.Must(os.OpenFile(filepath.Join(d.dir, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer file.Close()
	if _, err := file.Write(make([]byte, 16<<20)); !errors.Is(err, syscall.ENOSPC) {
		d.T.Fatal("the disk did not fill:", err)
	}
}

func (d disk) free() { d.Must(os.Remove(filepath.Join(d.dir, "filler"))) }

// checkStoreRefusing follows an installation from when its store takes no more writes until it does again.
func checkStoreRefusing(r *rig.Rig, stopped bool, cause string, begin, end func()) {
	t := r.T
	passphrase, c := r.SetPassphrase(), r.Connect()
	r.Admin("grant", "add", "loopback", "--workspace", r.Workspace, passphrase)
	r.Write("log", "")
	name, receipt := startSleeper(c), c.OK(create("first", "")).Receipt
	begin()

	// The store has some room of its own, and history has less.
	var want string
	var last *pb.WriteFileRequest
	r.WaitFor("the store to refuse", func() bool {
		last = appendTo("log", marker()+"\n")
		last.RequestKey = marker()
		reply := c.Call(last)
		if !reply.IsError {
			want, receipt = want+last.GetContent(), reply.Receipt
		} else if reply.Error != "unavailable" || reply.Hint == "" {
			t.Fatal(reply.Text)
		}
		return strings.Contains(reply.Message, "audit log cannot be written")
	})
	wantIn(t, c.Fails("unavailable", &pb.ListFilesRequest{}).Text, cause, "free some disk space")
	wantEqual(t, r.Read("log"), want)
	r.AdminFails("audit log cannot be written", "workspace", "set", r.Workspace, "--deny-host", "a.test")
	wantKill(r, c, name, stopped)
	r.AdminFails(cause, "resume", passphrase)

	end()
	r.Admin("resume", passphrase)
	r.Crash()
	wantIn(t, allowed(r), "a.test")
	wantEqual(t, len(rig.AdminJSON[[]struct{}](r, "grant", "list")), 0)
	c.OK(last)
	wantEqual(t, r.Read("log"), want+last.GetContent())
	r.Admin("audit", "verify", "--hash", receipt.AuditHash)
}

func TestAFullStateDiskStopsCallsAndLosesNothing(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, func(t *testing.T, stopped bool) {
		if r := withOwnMounts(t); r != nil {
			d := mountDisk(r, string(r.State))
			checkStoreRefusing(r, stopped, "no space left", d.fill, d.free)
		}
	})
}

func limitFileSize(r *rig.Rig, size string) {
	r.Run("prlimit", "--pid", fmt.Sprint(r.ExecutorPID()), "--fsize="+size+":")
}

// A disk that fails is made read-only under the files that are open on it. A limit of nothing on their size has that effect too.
func TestAStoreThatTurnsReadOnlyStopsCallsAndLosesNothing(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, func(t *testing.T, stopped bool) {
		r := rig.New(t)
		checkStoreRefusing(r, stopped, "file too large", func() { limitFileSize(r, "0") }, func() { limitFileSize(r, "unlimited") })
	})
}

// The limit rises, so that the disk refuses a later step of each call: its intent, its plan, its outcome.
func TestAWriteThatTheDiskRefusedKeepsItsKey(t *testing.T) {
	t.Parallel()
	refusedPlan := false
	for size, refused := 0, true; refused && !t.Failed(); size += 256 {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			r := rig.New(t)
			c := r.Connect()
			first, write := create("log", "first\n"), appendTo("log", "second\n")
			first.RequestKey, write.RequestKey, refused = "first", "second", false
			c.OK(first)
			limitFileSize(r, fmt.Sprint(size))
			reply := c.Call(write)
			refused = reply.IsError
			refusedPlan = refusedPlan || strings.Contains(reply.Message, "audit log cannot be written") && reply.Receipt.AuditHash != ""

			limitFileSize(r, "unlimited")
			r.WaitFor("the store to take writes", func() bool { return !c.Call(&pb.ListFilesRequest{}).IsError })
			wantEqual(t, c.OK(write).Replayed, !refused)
			wantEqual(t, r.Read("log"), "first\nsecond\n")
		})
	}
	wantEqual(t, refusedPlan, true)
}

func TestBackupAndRestoreOnAFullDisk(t *testing.T) {
	t.Parallel()
	r := withOwnMounts(t)
	if r == nil {
		return
	}
	target, state := mountDisk(r, filepath.Join(r.Home, "stick")), mountDisk(r, string(r.State))
	passphrase, c := r.SetPassphrase(), r.Connect()
	receipt := c.OK(create("a", "")).Receipt
	target.fill()
	r.AdminFails("free some disk space", "backup", filepath.Join(target.dir, "backup"))
	target.free()
	wantEqual(t, snapshot(r, target.dir), "")

	// An executor starts on a full disk, so that the operator can still look, and save what there is.
	r.Admin("stop")
	state.fill()
	wantIn(t, r.Admin("audit", "export"), receipt.AuditHash)
	file := backUp(r)
	r.AdminFails("disk", "restore", file, passphrase)
	state.free()
	wantEqual(t, rig.AdminJSON[restoreReport](r, "restore", file, passphrase).StoreWasCurrent, true)
	r.Admin("audit", "verify", "--hash", receipt.AuditHash)
}

func TestAFullWorkspaceDiskLeavesFilesWhole(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, func(t *testing.T, stopped bool) {
		r := withOwnMounts(t)
		if r == nil {
			return
		}
		d := mountDisk(r, r.Workspace)
		passphrase, c := r.SetPassphrase(), r.Connect()
		c.OK(create("a", "old\n"))
		name, large := startSleeper(c), strings.Repeat("x", 100_000)
		d.fill()
		edit := &pb.EditFilesRequest{Edits: []*pb.Edit{{Path: "a", Old: "old", New: &large}}, RequestKey: "edit"}
		for _, reply := range []rig.Reply{c.Call(create("b", large)), c.Call(appendTo("a", large)), c.Call(edit)} {
			wantEqual(t, reply.Error, "unavailable")
			wantIn(t, reply.Hint, "space")
		}
		wantIn(t, c.Shell("head -c 100000 /dev/zero > more; rm more").Body, "No space left")
		wantEqual(t, c.ShellOK("ls -A; cat a"), "a\nfiller\nold\n")
		wantKill(r, c, name, stopped)

		d.free()
		r.Admin("resume", passphrase)
		c.OK(edit)
		wantEqual(t, r.Read("a"), large+"\n")
	})
}

func TestAReadOnlyDiskIsExplained(t *testing.T) {
	t.Parallel()
	r := withOwnMounts(t)
	if r == nil {
		return
	}
	d, c := mountDisk(r, string(r.State)), r.Connect()
	receipt := c.OK(create("a", "")).Receipt
	r.Admin("stop")
	r.Must(syscall.Mount("", d.dir, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, ""))
	wantIn(t, c.Fails("unavailable", create("b", "")).Text, "read-only file system", "that you can write")
	r.AdminFails("NOT thrown", "kill")
	r.Must(syscall.Mount("", d.dir, "", syscall.MS_REMOUNT|syscall.MS_BIND, ""))
	c.OK(create("b", ""))
	r.Run(paths.Adminctl, "audit", "verify", "--hash", receipt.AuditHash)
}

// An executor that answers has the latch open already. One that does not is ended, and none starts in its place.
func TestKillEndsJobsWhenTheLatchIsReadOnly(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, func(t *testing.T, stopped bool) {
		r := withOwnMounts(t)
		if r == nil {
			return
		}
		mountDisk(r, string(r.State))
		c := r.Connect()
		name, latch := startSleeper(c), r.State.Latch()
		r.Must(syscall.Mount(latch, latch, "", syscall.MS_BIND, ""))
		r.Must(syscall.Mount("", latch, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, ""))
		if !stopped {
			wantKill(r, c, name, false)
			return
		}
		wantEqual(t, r.Processes(name) > 0, true)
		r.Must(syscall.Kill(r.ExecutorPID(), syscall.SIGSTOP))
		start := time.Now()
		r.AdminFails("all jobs were ended, but the kill switch is NOT thrown", "kill")
		t.Logf("adminctl kill took %s", time.Since(start).Round(time.Millisecond))
		wantEqual(t, r.Processes(name)+r.ExecutorPID(), 0)
		wantIn(t, c.Fails("denied", &pb.ListFilesRequest{}).Text, "kill latch", "read-only file system")

		r.Must(syscall.Unmount(latch, syscall.MNT_DETACH))
		r.Admin("kill")
		c.Fails("killed", &pb.ListFilesRequest{})
	})
}

func TestAnUnmountedWorkspaceIsNotItsBareDirectory(t *testing.T) {
	t.Parallel()
	r := withOwnMounts(t)
	if r == nil {
		return
	}
	d := mountDisk(r, filepath.Join(r.Home, "disk"))
	mount := func() { r.Must(syscall.Mount(d.dir, r.Workspace, "", syscall.MS_BIND, "")) }
	unmount := func() { r.Must(syscall.Unmount(r.Workspace, syscall.MNT_DETACH)) }
	mount()
	checkVanishing(r, unmount, mount)

	unmount()
	r.Admin("workspace", "add", r.Workspace)
	r.Connect().OK(create("meant", ""))
}
