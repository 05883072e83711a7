package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/executor/store"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// revoked is an installation that was backed up with much allowed, all of which was then taken back or used up.
type revoked struct {
	*rig.Rig
	client          *rig.Client
	gateway         *rig.Gateway
	remote          rig.Remote
	file, contract  string
	old, passphrase string
	early, late     *pb.WriteFileRequest
	change          string
	receipt         rig.Receipt
}

func newRevoked(t *testing.T) *revoked {
	t.Helper()
	r := &revoked{Rig: rig.New(t), early: appendTo("log", "early\n"), late: appendTo("log", "late\n")}
	r.old, r.early.RequestKey, r.late.RequestKey = r.SetPassphrase(), "early", "late"
	r.Write("log", "")
	r.Admin("workspace", "add", r.Workspace, "--trusted-host", "--network", "a.test:443", "--hide", "*.private", r.old)
	r.Admin("workspace", "add", r.Mkdir(filepath.Join(r.Home, "other")))
	r.Admin("grant", "add", "loopback", "--workspace", r.Workspace, r.old)
	r.Admin("service", "add", "api", "--url", "https://a.test", "--credential", "git", r.old)
	r.Admin("diagnostics", "enable", r.old)
	r.Admin("gateway", "set", "--add-redirect-host", "a.test", r.old)
	r.client, r.gateway, r.contract = r.Connect(), r.Serve(), saveContract(r.Rig, threeCalls)
	r.remote = r.gateway.SignIn()
	wantEqual(t, r.gateway.Accepts(r.remote.Access), true)
	r.change = r.client.OK(create("undone", "")).ChangeID
	r.client.OK(r.early)
	r.client.OK(&pb.SetStateRequest{Key: "plan", Value: new("first")})
	r.client.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: "true", Every: "1h"})
	wantIn(t, r.client.Shell("echo held > .envrc").Text, "quarantined")
	r.Connect("--workspace", addScratch(r.Rig)).ShellOK("echo only copy > draft; chmod 750 draft; ln -s draft link")
	budgeted := r.underContract()
	budgeted.OK(&pb.ListFilesRequest{})

	r.file = backUp(r.Rig)

	budgeted.OK(&pb.ListFilesRequest{})
	budgeted.OK(&pb.ListFilesRequest{})
	r.receipt = r.client.OK(r.late).Receipt
	r.client.OK(&pb.SetStateRequest{Key: "plan", Value: new("second")})
	r.Write(filepath.Join(scratchDir(r.Rig), "draft"), "spoilt\n")
	r.Admin("grant", "revoke", newestGrant(r.Rig))
	r.Admin("client", "revoke", r.remote.ID)
	r.Admin("service", "remove", "api")
	r.Admin("diagnostics", "disable")
	r.Admin("gateway", "set", "--remove-redirect-host", "a.test")
	r.Admin("workspace", "set", r.Workspace, "--trusted-host=false", "--network", "off", "--hide", "*.later")
	r.Admin("workspace", "remove", "other")
	r.passphrase = "--passphrase-file=" + r.Write(filepath.Join(r.Home, "new passphrase"), "another passphrase")
	r.Admin("passphrase", "set", r.passphrase, "--current-"+r.old[2:])
	return r
}

func (r *revoked) underContract() *rig.Client {
	return r.Connect("--workspace", r.Workspace, "--contract", r.contract)
}

// wantRestored checks what holds after any restore.
func (r *revoked) wantRestored() {
	t := r.T
	t.Helper()
	wantNotIn(t, allowed(r.Rig)+r.Admin("service", "list")+r.Admin("gateway", "show"), "trusted_host", "a.test", "loopback\",")
	wantEqual(t, len(rig.AdminJSON[[]struct{}](r.Rig, "grant", "list"))+len(rig.AdminJSON[[]struct{}](r.Rig, "client", "list")), 0)
	wantIn(t, r.Admin("diagnostics", "show", "--json"), "false")
	wantIn(t, allowed(r.Rig), "*.private")
	r.AdminFails("passphrase is wrong", "diagnostics", "enable", r.old)
	wantIn(t, r.underContract().Fails("denied", &pb.ListFilesRequest{}).Message, "budget")
	wantEqual(t, r.client.OK(r.early).Replayed, true)

	wantEqual(t, r.client.OK(&pb.GetStateRequest{Key: "plan"}).Body, "first")
	wantEqual(t, r.Connect("--workspace", scratchDir(r.Rig)).ShellOK("cat link; ls -l draft | cut -c1-10"), "only copy\n-rwxr-x---\n")
	r.Admin("undo", r.change)
	wantEqual(t, r.Exists("undone"), false)
	r.Admin("workspace", "release", r.Workspace, ".envrc", r.passphrase)
	wantEqual(t, r.Read(".envrc"), "held\n")
	r.Admin("audit", "verify")
	wantIn(t, story(export(r.Rig, "--tool", "restore")), "operator")
}

func TestRestoreBringsBackDataAndNoAuthority(t *testing.T) {
	t.Parallel()
	r := newRevoked(t)
	command, name := sleeper()
	r.client.Background(command)
	r.AdminFails("passphrase is needed", "restore", r.file)
	r.AdminFails("passphrase is wrong", "restore", r.file, r.old)
	wantEqual(t, r.Processes(name) > 0, true)
	r.Must(os.RemoveAll(filepath.Dir(r.State.Quarantine("any"))))

	report := rig.AdminJSON[restoreReport](r.Rig, "restore", r.file, r.passphrase)
	wantEqual(t, fmt.Sprint(report.StoreWasCurrent, report.Killed, r.Processes(name)), "true false 0")
	r.wantRestored()
	wantEqual(t, r.gateway.Accepts(r.remote.Access), false)
	wantIn(t, allowed(r.Rig), "*.later")
	wantIn(t, r.Connect("--workspace", filepath.Join(r.Home, "other")).Fails("denied", &pb.ListFilesRequest{}).Message, "removed")
	wantEqual(t, r.client.OK(r.late).Replayed, true)
	wantEqual(t, r.Read("log"), "early\nlate\n")
	wantEqual(t, r.client.OK(&pb.GetStateRequest{Key: "plan"}).Revision, 3)
	r.Admin("audit", "verify", "--hash", r.receipt.AuditHash)
	wantEqual(t, r.Read(filepath.Join(report.Replaced, "scratch", filepath.Base(scratchDir(r.Rig)), "draft")), "spoilt\n")

	// What is allowed now stays allowed, and a thrown switch stays thrown.
	r.Admin("grant", "add", "loopback", "--workspace", r.Workspace, r.passphrase)
	before := allowed(r.Rig)
	r.Admin("restore", r.file, r.passphrase)
	wantEqual(t, allowed(r.Rig), before)
	r.Admin("kill")
	wantIn(t, r.Admin("restore", r.file, r.passphrase), "kill switch is thrown")
	r.client.Fails("killed", &pb.ListFilesRequest{})
}

func TestRestoreWithoutTheStoreFailsSafe(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		spoil    func(content string) string
		readable bool
	}{
		"gone":    {},
		"garbage": {spoil: func(content string) string { return strings.Repeat("x", len(content)) }},
		"with a broken chain": {readable: true, spoil: func(content string) string {
			return strings.ReplaceAll(content, "remove_workspace", "rename_workspace")
		}},
		// No executor can open this one.
		"with a damaged job": {readable: true, spoil: func(content string) string { return strings.ReplaceAll(content, "echo held", "echo help") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRevoked(t)
			r.gateway.Stop()
			r.Admin("stop")
			if test.spoil == nil {
				r.Must(os.Remove(r.State.Store()))
			} else {
				r.Write(r.State.Store(), test.spoil(r.Read(r.State.Store())))
			}
			r.AdminFails("passphrase is needed", "restore", r.file)
			r.AdminFails("passphrase is wrong", "restore", r.file, r.old)
			r.AdminFails("", "passphrase", "set", r.old)

			report := rig.AdminJSON[restoreReport](r.Rig, "restore", r.file, r.passphrase)
			wantEqual(t, fmt.Sprint(report.StoreWasCurrent, report.Killed), "false true")
			wantIn(t, strings.Join(report.LeftOut, "\n"), "outside the sandbox", "the service api", "loopback", r.remote.ID)
			wantEqual(t, r.Exists(paths.State(report.Replaced).Store()), test.spoil != nil)
			r.client.Fails("killed", &pb.ListFilesRequest{})
			r.AdminFails("passphrase is wrong", "resume", r.old)
			wantIn(t, r.Admin("resume", r.passphrase), "Schedules stay paused")
			r.wantRestored()
			if !test.readable {
				return
			}
			wantIn(t, allowed(r.Rig), "*.later")
			wantNotIn(t, allowed(r.Rig), `"other"`)
			if wantEqual(t, r.client.OK(r.late).Replayed, true); name != "with a broken chain" {
				return
			}

			// What was replaced can be read as a state directory of its own.
			r.Admin("stop")
			r.State = paths.State(report.Replaced)
			r.Env = append(r.Env, "PADDOCK_HOME="+report.Replaced)
			wantIn(t, r.Admin("audit", "export"), r.receipt.AuditHash)
			r.client = r.Connect()
			r.client.Fails("killed", &pb.ListFilesRequest{})
		})
	}
}

func TestAResetOfThePassphraseHidesNoRestrictionFromARestore(t *testing.T) {
	t.Parallel()
	r := newRevoked(t)
	r.gateway.Stop()
	r.Admin("stop")
	r.Write(r.State.Store(), strings.ReplaceAll(r.Read(r.State.Store()), "echo held", "echo help"))
	r.Run(paths.Executor, "--reset-passphrase")
	r.Run(paths.Executor, "--reset-passphrase")
	wantEqual(t, r.Exists(r.State.Store()), false)

	r.Admin("restore", r.file, r.passphrase)
	r.Admin("resume", r.passphrase)
	r.wantRestored()
	wantIn(t, allowed(r.Rig), "*.later")
	wantNotIn(t, allowed(r.Rig), `"other"`)
	wantEqual(t, r.client.OK(r.late).Replayed, true)
	wantEqual(t, r.Exists(string(r.State.SetAside())), false)
	wantEqual(t, len(rig.Must(filepath.Glob(r.State.Replaced()+"/*/paddock.db"))), 1)
}

// withPending returns the contents of the rig's store and its pending file, as a crash leaves them just after a change was made durable.
func withPending(r *rig.Rig, change store.Change) (committed, pending string) {
	r.T.Helper()
	path := filepath.Join(r.T.TempDir(), "store")
	for _, suffix := range []string{"", store.PendingSuffix} {
		r.Must(os.WriteFile(path+suffix, []byte(r.Read(r.State.Store()+suffix)), 0o600))
	}
	s := rig.Must(store.Open(path))
	r.Must(s.Write())
	committed = r.Read(path)
	r.Must(s.Secure(s.Queue(change)))
	r.Must(s.Close())
	return committed, r.Read(path + store.PendingSuffix)
}

func TestAPendingChangeStaysWithItsOwnStore(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, scratch := r.SetPassphrase(), addScratch(r)
	c := r.Connect("--workspace", scratch)
	c.OK(create("a", ""))
	file := backUp(r)
	r.Admin("stop")
	committed, pending := withPending(r, store.Notes.Put(filepath.Base(scratch)+"/pending", &pb.Note{Value: "late", Revision: 1}))
	crash := func(content string) {
		r.Admin("stop")
		r.Write(r.State.Store(), content)
		r.Write(r.State.Store()+store.PendingSuffix, pending)
	}
	note := &pb.GetStateRequest{Key: "pending"}

	crash(committed)
	r.Admin("restore", file, passphrase)
	wantEqual(t, c.OK(note).Body, "late")

	crash("damaged")
	replaced := paths.State(rig.AdminJSON[restoreReport](r, "restore", file, passphrase).Replaced)
	wantEqual(t, r.Read(replaced.Store()+store.PendingSuffix) == pending, true)
	// Not even one that is put back beside the restored store is taken in.
	r.Write(r.State.Store()+store.PendingSuffix, pending)
	r.Admin("resume", passphrase)
	c.Fails("not_found", note)
}

func TestRestoreOnANewMachineKeepsWhatIsRestrictedThere(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	r.Admin("workspace", "add", r.Workspace, "--hide", "*.old", "--trusted-host", passphrase)
	written := r.Connect().OK(create("undone", ""))
	file, key := backUp(r), r.Admin("proof", "key")
	r.Admin("stop")
	r.Must(paths.RemoveTree(string(r.State)))

	r.Admin("workspace", "add", r.Workspace, "--hide", "*.new")
	r.Admin("workspace", "add", r.Mkdir(filepath.Join(r.Home, "other")))
	r.AdminFails("none is set", "restore", file)
	name := startSleeper(r.Connect())
	r.AdminFails("at least 8", "restore", file, "--passphrase-file="+r.Write(filepath.Join(r.Home, "short"), "short"))
	wantEqual(t, r.Processes(name) > 0, true)
	chosen := "--passphrase-file=" + r.Write(filepath.Join(r.Home, "chosen"), "a new passphrase")
	wantIn(t, r.Admin("restore", file, chosen), "now set", "kill switch is thrown")
	r.AdminFails("passphrase is wrong", "resume", passphrase)
	r.Admin("resume", chosen)
	wantEqual(t, len(rig.AdminJSON[[]struct{}](r, "workspace", "list")), 2)
	wantIn(t, allowed(r), "*.old", "*.new", `"other"`)
	wantNotIn(t, allowed(r), "trusted_host")
	wantEqual(t, r.Admin("proof", "key"), key)
	r.Admin("audit", "verify", "--hash", written.Receipt.AuditHash)
	r.Connect().OK(undo(written.ChangeID))
	wantEqual(t, r.Exists("undone"), false)

	// With the store damaged, a forgotten passphrase has the same way out as ever.
	r.Admin("stop")
	r.Write(r.State.Store(), "")
	r.Run(paths.Executor, "--reset-passphrase")
	r.Admin("restore", file, passphrase)
	r.Admin("resume", passphrase)
}

func TestARestoreThatIsCutShortIsUndoneOrFinished(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	draft := filepath.Join(addScratch(r), "draft")
	r.Connect("--workspace", filepath.Dir(draft)).OK(create("draft", "saved"))
	file := backUp(r)
	r.Write(draft, "later")

	// The backup comes through a pipe, which holds the restore up in the middle.
	pipe := filepath.Join(r.Home, "pipe")
	r.Run("mkfifo", pipe)
	restore := r.Command(paths.Executor, "--restore", pipe)
	restore.Stdin = strings.NewReader(rig.Passphrase)
	r.Must(restore.Start())
	feed := rig.Must(os.OpenFile(pipe, os.O_WRONLY, 0))
	defer feed.Close()
	rig.Must(feed.WriteString(r.Read(file)))
	r.WaitFor("the restore to unpack", func() bool { return r.Exists(paths.State(r.State.Restoring()).Scratch()) })
	r.AdminFails("another restore", "restore", file, passphrase)
	r.Must(restore.Process.Kill())
	_ = restore.Wait()
	r.Admin("stop")
	wantEqual(t, len(export(r, "--tool", "restore")), 0)
	wantEqual(t, fmt.Sprint(r.Read(draft), r.Exists(r.State.Restoring())), "laterfalse")

	// This stops it after the history and the store, which it places first.
	r.Must(os.Chmod(r.State.Scratch(), 0o500))
	r.AdminFails("half done", "restore", file, passphrase)
	r.AdminFails("half done", "status")
	r.Must(os.Chmod(r.State.Scratch(), 0o700))
	wantEqual(t, len(export(r, "--tool", "restore")), 1)
	wantEqual(t, r.Read(draft), "saved")
	wantEqual(t, r.Read(rig.Must(filepath.Glob(r.State.Replaced() + "/*/scratch/*/draft"))[0]), "later")
	r.Admin("audit", "verify")
}

func TestAScratchRepositoryMovesWithTheState(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, c := r.SetPassphrase(), r.Connect("--workspace", addScratch(r))
	c.OK(repoWrite("init"))
	c.OK(create("draft", ""))
	file := backUp(r)
	use := func(name string) {
		r.State = paths.State(filepath.Join(r.Home, name))
		r.Env = append(r.Env, "PADDOCK_HOME="+string(r.State))
	}
	status := func() string { return r.Connect("--workspace", scratchDir(r)).Call(repoRead("status -s")).Text }

	r.Admin("stop")
	r.Must(os.Rename(string(r.State), filepath.Join(r.Home, "moved")))
	use("moved")
	wantIn(t, status(), "?? draft")

	r.Admin("stop")
	use("restored")
	r.Admin("restore", file, passphrase)
	r.Admin("resume", passphrase)
	wantIn(t, status(), "?? draft")

	// No hint may lead to removing it, which deletes its files, and the one that is given works.
	r.Must(os.RemoveAll(filepath.Join(scratchDir(r), ".git")))
	refusal := status()
	wantIn(t, refusal, "workspace add")
	wantNotIn(t, refusal, "workspace remove")
	r.Admin("workspace", "add", scratchDir(r))
	wantIn(t, status(), "in no git repository")
	r.Git("-C", scratchDir(r), "init")
	r.Admin("workspace", "add", scratchDir(r))
	wantIn(t, status(), "?? draft")
}

func TestLookingAtWhatWasReplacedDeletesNoneOfIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, scratch := r.SetPassphrase(), addScratch(r)
	file := backUp(r)
	r.Write(filepath.Join(scratch, "draft"), "only copy")
	// Each executor records the expiry once, just before it would delete the files.
	awaitExpiries := func(n int) {
		r.WaitFor("the expiry", func() bool { return len(export(r, "--tool", "workspace_expired")) == n })
	}
	r.Admin("kill")
	r.Admin("workspace", "set", scratch, "--expires", "1s")
	awaitExpiries(1)
	r.State = paths.State(rig.AdminJSON[restoreReport](r, "restore", file, passphrase).Replaced)
	r.Env = append(r.Env, "PADDOCK_HOME="+string(r.State))
	draft := filepath.Join(r.State.Scratch(), filepath.Base(scratch), "draft")

	awaitExpiries(2)
	r.Admin("stop")
	wantEqual(t, r.Read(draft), "only copy")
	r.Admin("resume", r.SetPassphrase())
	r.WaitFor("it to be deleted once the switch is reset", func() bool { return !r.Exists(draft) })
}
