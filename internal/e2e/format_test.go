package e2e

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/e2e/rig"
	"paddock/internal/executor/store"
	"paddock/internal/pb"
)

var saveFixture = flag.Bool("save-fixture", false, "write the fixture of the current format to testdata, which must have none")

// The files of a fixture: a backup, a state directory as a crash left it, and what it takes to use them.
const fixtureBackup, fixtureState, fixtureFacts = "backup.tar.gz", "state.tar.gz", "facts.json"

type facts struct {
	WriteChange, JobChange, AuditHash, ProofKey string
}

// stateFiles says of everything in a state directory whether the format covers it.
// What it does not cover is made afresh, can be lost, or is not the executor's.
var stateFiles = map[string]bool{
	"paddock.db": true, "paddock.db-pending": true, "passphrase": true, "kill-latch": true, "signing-key": true, "proof-key.pub": true,
	"history": true, "quarantine": true, "scratch": true, "jobs": true, "on-kill": true,

	"run": false, "executor.lock": false, "start.lock": false, "prompt.lock": false, "executor.log": false, "login-path": false,
	"sandboxes": false, "host-jobs": false, "gateways": false, "mirrors": false,
}

// homePath matches the start of a path in a real home directory. A rig's home is deeper, after a digit.
var homePath = regexp.MustCompile(`(?:^|[^0-9])/(?:home|Users|root)/[\w.-]+`)

func fixtureDir(format int) string { return filepath.Join("testdata", fmt.Sprint("format-", format)) }

// makeFixture uses only a scratch workspace, since that lies wherever the state does.
func makeFixture(t *testing.T, dir string) {
	t.Helper()
	r := rig.New(t)
	const century = "36500d"
	passphrase := r.SetPassphrase()
	scratch := addScratch(r, "--hide", "*.private", "--ask", "file_manage", "--network", "a.test:443", "--history-age", century, passphrase)
	r.Admin("audit", "retain", "1ms", passphrase)
	r.Admin("audit", "retain", century)
	r.Admin("grant", "add", "loopback", "--workspace", scratch, passphrase)
	r.Admin("service", "add", "api", "--url", "https://a.test", "--credential", "git", passphrase)
	r.Admin("diagnostics", "enable", passphrase)
	r.Admin("gateway", "set", "--add-redirect-host", "a.test", "--on-kill", "true", passphrase)
	gateway := r.Serve()
	gateway.SignIn("--workspace", scratch)
	gateway.Stop()
	r.Admin("stop")

	c := r.Connect("--workspace", scratch)
	c.OK(create("café.txt", "first\n"))
	keyed := appendTo("café.txt", "second\n")
	keyed.RequestKey = "append"
	written := c.OK(keyed)
	job := c.Shell("mkdir dir; echo job > dir/file; ln -s dir link; echo printed")
	wantIn(t, c.Shell("echo held > .envrc").Text, "quarantined")
	c.OK(&pb.SetStateRequest{Key: "plan", Value: new("a note")})
	c.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: "echo yearly", Cron: "@yearly", Timezone: "UTC"})
	c.Fails("approval_required", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_DELETE, Path: "dir"})
	r.Connect("--workspace", scratch, "--contract", saveContract(r, threeCalls)).OK(&pb.ListFilesRequest{})
	c.Send(&pb.RunJobRequest{Command: "touch started; sleep 600", RequestKey: "cut short"})
	r.WaitFor("the job", func() bool { return r.Exists(filepath.Join(scratch, "started")) })
	known := facts{written.ChangeID, job.ChangeID, written.Receipt.AuditHash, r.Admin("proof", "key")}
	backup := r.Read(backUp(r))
	// A client would start another in place of one that was killed.
	r.Must(syscall.Kill(r.ExecutorPID(), syscall.SIGSTOP))
	crashed := map[string]string{}
	crashed[r.State.Store()], crashed[r.State.Store()+store.PendingSuffix] = withPending(r, store.Notes.Put(filepath.Base(scratch)+"/pending", &pb.Note{Value: "late", Revision: 1}))

	var state []archived
	r.Must(filepath.WalkDir(string(r.State), func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, string(r.State)+"/")
		covered, listed := stateFiles[strings.Split(name, "/")[0]]
		switch {
		case err != nil || name == path:
			return err
		case !listed:
			t.Errorf("stateFiles does not say whether the format covers %s", name)
		case !covered && entry.IsDir():
			return fs.SkipDir
		case covered:
			target, _ := os.Readlink(path)
			header, content := rig.Must(tar.FileInfoHeader(rig.Must(entry.Info()), target)), ""
			if header.Name, header.Uname, header.Gname = name, "", ""; entry.Type().IsRegular() {
				content = cmp.Or(crashed[path], r.Read(path))
			}
			state = append(state, archived{header, []byte(content)})
		}
		return nil
	}))
	for name, content := range map[string]string{fixtureBackup: backup, fixtureState: archive(r, state...), fixtureFacts: string(rig.Must(json.MarshalIndent(known, "", "  "))) + "\n"} {
		r.Must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

func TestAFixtureOfThisVersionOpensWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if *saveFixture {
		dir = fixtureDir(store.Format)
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	makeFixture(t, dir)
	checkFixture(t, dir, store.Format)
}

func TestEveryFormatOpensWhole(t *testing.T) {
	t.Parallel()
	for format := 1; format <= store.Format; format++ {
		checkFixture(t, fixtureDir(format), format)
	}
}

func checkFixture(t *testing.T, dir string, format int) {
	t.Helper()
	dir = rig.Must(filepath.Abs(dir))
	var known facts
	r := rig.New(t)
	r.Must(json.Unmarshal([]byte(r.Read(filepath.Join(dir, fixtureFacts))), &known))
	passphrase := "--passphrase-file=" + r.Write(filepath.Join(r.Home, "passphrase"), rig.Passphrase)

	// The scan of the tree does not look into archives.
	for _, name := range []string{fixtureBackup, fixtureState} {
		for _, entry := range unarchive(r, filepath.Join(dir, name)) {
			if found := homePath.Find(entry.content); found != nil && filepath.Base(dir) == filepath.Base(fixtureDir(format)) {
				t.Errorf("%s in %s has a path of somebody's machine: %q", entry.Name, name, found)
			}
		}
	}

	// An upgrade finds the state in place.
	r.Run("tar", "-xzf", r.Write(filepath.Join(r.Home, fixtureState), r.Read(filepath.Join(dir, fixtureState))), "-C", r.Mkdir(string(r.State)))
	checkRecords(r, format)
	wantIn(t, allowed(r)+r.Admin("service", "list")+r.Admin("gateway", "show"), `"a.test:443"`, "https://a.test")
	r.Admin("diagnostics", "disable")
	r.Admin("diagnostics", "enable", passphrase)
	checkOpened(r, known, passphrase)
	wantEqual(t, r.Connect("--workspace", scratchDir(r)).OK(&pb.GetStateRequest{Key: "pending"}).Body, "late")

	r = rig.New(t)
	passphrase = "--passphrase-file=" + r.Write(filepath.Join(r.Home, "passphrase"), "a new passphrase")
	wantIn(t, r.Admin("restore", r.Write(filepath.Join(r.Home, fixtureBackup), r.Read(filepath.Join(dir, fixtureBackup))), passphrase),
		"more of the network", "the service api", "loopback", `"rig"`, "diagnostics", "the kill switch's command: true")
	r.Admin("resume", passphrase)
	checkOpened(r, known, passphrase)
}

// checkRecords reads what time may have ended by the time that an executor would list it.
func checkRecords(r *rig.Rig, format int) {
	r.T.Helper()
	path := filepath.Join(r.T.TempDir(), "store")
	r.Must(os.WriteFile(path, []byte(r.Read(r.State.Store())), 0o600))
	s := rig.Must(store.Open(path))
	defer func() { r.Must(s.Close()) }()
	lacking := store.Tables()
	rig.Must(s.Snapshot(func(b store.Bucket, key, value []byte) error {
		lacking = slices.DeleteFunc(lacking, func(other store.Bucket) bool { return other.Name() == b.Name() })
		return protorange.Range(rig.Must(b.Decode(key, value)).ProtoReflect(), func(at protopath.Values) error {
			if message, ok := at.Index(-1).Value.Interface().(protoreflect.Message); ok && len(message.GetUnknown()) > 0 {
				r.T.Errorf("%s has a field at %s that this version does not know", b.Name(), at.Path)
			}
			return nil
		})
	}))
	for _, b := range lacking {
		if format == store.Format {
			r.T.Errorf("the fixture of format %d has no record in %s; a new table is a new format, as docs/recovery.md says", format, b.Name())
		}
	}
}

func checkOpened(r *rig.Rig, known facts, passphrase string) {
	t := r.T
	t.Helper()
	scratch := scratchDir(r)
	c := r.Connect("--workspace", scratch)
	for _, list := range []string{"grant list", "requests", "client list", "job list", "service list", "audit export"} {
		r.Admin(strings.Fields(list)...)
	}
	wantIn(t, r.Admin("workspace", "show", "scratch"), scratch, "*.private", "file_manage", ".envrc")
	wantIn(t, r.Admin("schedule", "list"), "echo yearly")
	wantEqual(t, c.OK(&pb.GetStateRequest{Key: "plan"}).Body, "a note")
	wantIn(t, r.Admin("audit", "verify", "--hash", known.AuditHash, "--json"), "pruned_records")
	wantEqual(t, r.Admin("proof", "key"), known.ProofKey)

	wantIn(t, r.Admin("changes", "scratch"), known.WriteChange, known.JobChange)
	wantEqual(t, c.ShellOK("cat café.txt link/file"), "first\nsecond\njob\n")
	r.Admin("undo", known.WriteChange)
	r.Admin("undo", known.JobChange)
	r.Admin("workspace", "release", "scratch", ".envrc", passphrase)
	wantEqual(t, c.ShellOK("cat café.txt .envrc; test ! -e dir && test ! -L link"), "first\nheld\n")
}
