package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

const threeCalls = openContract + "[budgets]\ncalls = 3\ntime = 'unlimited'\nchanged_files = 'unlimited'\noutput = 'unlimited'\n"

type restoreReport struct {
	StoreWasCurrent bool `json:"store_was_current"`
	Killed          bool
	Replaced        string
	LeftOut         []string `json:"left_out"`
}

func backUp(r *rig.Rig) string {
	r.T.Helper()
	file := filepath.Join(r.Home, marker()+".tar.gz")
	r.Admin("backup", file)
	return file
}

// addScratch returns the directory of a new scratch workspace.
func addScratch(r *rig.Rig, flags ...string) string {
	r.T.Helper()
	r.Admin(append([]string{"workspace", "add", "--scratch"}, flags...)...)
	return scratchDir(r)
}

func scratchDir(r *rig.Rig) string {
	r.T.Helper()
	return rig.Must(filepath.Glob(filepath.Join(r.State.Scratch(), "*")))[0]
}

type archived struct {
	*tar.Header
	content []byte
}

func unarchive(r *rig.Rig, file string) (entries []archived) {
	r.T.Helper()
	for from := tar.NewReader(rig.Must(gzip.NewReader(strings.NewReader(r.Read(file))))); ; {
		header, err := from.Next()
		if err != nil {
			wantEqual(r.T, err, io.EOF)
			return entries
		}
		entries = append(entries, archived{header, rig.Must(io.ReadAll(from))})
	}
}

func archive(r *rig.Rig, entries ...archived) string {
	r.T.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	to := tar.NewWriter(zipped)
	for _, entry := range entries {
		header := *entry.Header
		header.Size = int64(len(entry.content))
		r.Must(to.WriteHeader(&header))
		rig.Must(to.Write(entry.content))
	}
	r.Must(to.Close())
	r.Must(zipped.Close())
	return out.String()
}

func TestABackupIsOnePrivateFileThatNoAgentCanRead(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	exposed, secret := r.Mkdir(filepath.Join(r.Home, "exposed")), marker()
	r.Admin("workspace", "add", r.Workspace, "--expose", exposed, r.SetPassphrase())
	r.Connect().ShellOK("echo " + secret[:6] + `""` + secret[6:] + " | tee ~/private")
	r.Write(filepath.Join(r.State.Device(), "key"), secret)
	r.Connect("--workspace", addScratch(r)).ShellOK("ln -s " + r.State.Device() + " way; mkfifo pipe; head -c 3000000 /dev/urandom > large")
	r.Must(os.Symlink(r.Workspace, filepath.Join(r.Home, "alias")))
	locked := r.Mkdir(filepath.Join(r.Home, "locked"))
	r.Must(os.Chmod(locked, 0o500))

	for dir, why := range map[string]string{
		r.Workspace: "the workspace project", filepath.Join(r.Home, "alias"): "the workspace project", exposed: "exposed",
		string(r.State): "Paddock's state", scratchDir(r): "Paddock's state", filepath.Join(r.Home, "missing"): "no directory", locked: "cannot write in",
	} {
		r.AdminFails(why, "backup", filepath.Join(dir, "backup"))
		wantEqual(t, r.Exists(filepath.Join(dir, "backup")), false)
	}
	dir := r.Mkdir(filepath.Join(r.Home, "backups"))
	made := rig.AdminJSON[struct {
		File     string
		Problems []string
	}](r, "backup", "backups/first")
	wantEqual(t, made.File, filepath.Join(dir, "first"))
	wantEqual(t, len(made.Problems), 1)
	wantIn(t, made.Problems[0], "pipe")
	before := snapshot(r, dir)
	wantEqual(t, before, "first -rw-------\n"+r.Read(made.File))
	r.AdminFails("exists already", "backup", made.File)
	wantEqual(t, snapshot(r, dir), before)

	var names string
	for _, entry := range unarchive(r, made.File) {
		names += entry.Name + "\n"
		wantNotIn(t, string(entry.content), secret, r.Read(r.State.Passphrase()))
	}
	wantIn(t, names, "store/audit/", "store/workspaces/", "signing-key\n", "/way\n", "/large\n", "/journal\n")
	wantIn(t, r.Admin("audit", "export", "--tool", "backup"), made.File)
}

func TestABackupUnderLoadIsOfOneMoment(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	// So small a history is pruned all the time.
	dir := addScratch(r, "--history-size", "1MiB")
	c := r.Connect("--workspace", dir)
	last := c.OK(create("file", ""))
	var load sync.WaitGroup
	warm, done := make(chan struct{}), make(chan struct{})
	load.Go(func() {
		for n := 0; !isClosed(done)(); n++ {
			write := create("file", strings.Repeat(fmt.Sprintf("%08d", n), 10_000))
			write.Mode, write.ExpectedSha256, write.RequestKey = pb.WriteMode_WRITE_MODE_REPLACE, last.SHA256, fmt.Sprint("key", n)
			if last = c.Call(write); last.IsError {
				t.Error(last.Text)
			}
			if n == 20 {
				close(warm)
			}
		}
	})
	<-warm
	files := []string{backUp(r), backUp(r), backUp(r)}
	close(done)
	load.Wait()

	for _, file := range files {
		other := rig.New(t)
		passphrase := other.SetPassphrase()
		other.Admin("restore", other.Write(filepath.Join(other.Home, "backup"), r.Read(file)), passphrase)
		other.Admin("audit", "verify")
		content := other.Read(filepath.Join(scratchDir(other), "file"))
		wantEqual(t, content == strings.Repeat(content[:8], 10_000), true)
		// The executor may still be pruning the oldest.
		kept := func() []struct{ ID string } { return rig.AdminJSON[[]struct{ ID string }](other, "changes", "scratch") }
		for _, change := range kept() {
			shown, err := other.Command(paths.Adminctl, "changes", "scratch", change.ID).CombinedOutput()
			if wantNotIn(t, string(shown), "missing"); err != nil && slices.Contains(kept(), change) {
				t.Errorf("%v: %s", err, shown)
			}
		}
		wantEqual(t, len(kept()) > 2, true)
	}
}

func TestRestoreRefusesABadArchiveUntouched(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, c := r.SetPassphrase(), r.Connect()
	c.OK(create("a", rand.Text()))
	file, outside := backUp(r), r.Mkdir(filepath.Join(r.Home, "outside"))
	good, entries := r.Read(file), unarchive(r, file)
	job := c.Background("echo up; sleep 600")

	regular := func(name, content string) archived {
		return archived{&tar.Header{Name: name, Mode: 0o600}, []byte(content)}
	}
	special := func(kind byte, name, target string) archived {
		return archived{Header: &tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o700}}
	}
	with := func(more ...archived) string {
		return archive(r, slices.Concat(entries, more)...)
	}
	edited := func(prefix string, edit func([]byte) []byte) string {
		var changed []archived
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name, prefix) {
				entry.content = edit(bytes.Clone(entry.content))
			}
			changed = append(changed, entry)
		}
		return archive(r, changed...)
	}
	flip := func(content []byte) []byte {
		content[len(content)-6] ^= 1
		return content
	}
	scratch, history := special(tar.TypeDir, "scratch/w_a/", ""), special(tar.TypeDir, "history/w_a/", "")
	const damaged = "not a whole Paddock backup"
	for i, bad := range []struct{ content, says string }{
		{"", damaged}, {"plain text", "not a gzip file"}, {good[:len(good)/2], "cut short"}, {good[:len(good)-1], "cut short"}, {good + "and then some more", damaged},
		{string(flip([]byte(good))), "checksum"}, {archive(r, regular("other", "{}")), "manifest"},
		{archive(r, regular("paddock-backup.json", `{"format":2,"paddock":"9.0","unheard_of":1}`)), "upgrade Paddock"},
		{edited("store/audit/", flip), "chain is broken"}, {edited("store/workspaces/", flip), "not as it was written"},
		{with(regular("store/grants/9", "\xff")), "not whole"}, {with(regular("store/meta/9", "")), "a table"},
		{with(regular("store/audit/9", string(protowire.AppendString(protowire.AppendString(nil, "\xffkey"), "value")))), damaged},
		{with(regular("../escaped", "")), damaged}, {with(regular(outside+"/escaped", "")), damaged},
		{with(scratch, regular("scratch/w_a/../../../escaped", "")), damaged},
		{with(regular("on-kill", "true")), damaged}, {with(regular("passphrase", "")), damaged}, {with(regular("kill-latch", "0")), damaged},
		{with(scratch, special(tar.TypeSymlink, "scratch/w_a/way", outside), regular("scratch/w_a/way/escaped", "")), damaged},
		{with(scratch, special(tar.TypeSymlink, "scratch/w_a/way", outside+"/escaped"), regular("scratch/w_a/way", "")), damaged},
		{with(special(tar.TypeSymlink, "scratch/w_a", outside)), damaged},
		{with(history, special(tar.TypeSymlink, "history/w_a/journal", outside+"/escaped")), damaged},
		{with(scratch, special(tar.TypeLink, "scratch/w_a/key", "signing-key")), damaged}, {with(scratch, special(tar.TypeFifo, "scratch/w_a/pipe", "")), damaged},
	} {
		r.AdminFails(bad.says, "restore", r.Write(filepath.Join(r.Home, fmt.Sprint("bad", i)), bad.content), passphrase)
		wantEqual(t, r.Exists(r.State.Replaced()) || r.Exists(r.State.Restoring()) || snapshot(r, outside) != "", false)
	}
	wantEqual(t, c.OK(&pb.ReadJobRequest{JobId: job, WaitMs: new(uint32(0))}).State, "running")
	r.Admin("restore", r.Write(filepath.Join(r.Home, "repacked"), with(scratch, special(tar.TypeSymlink, "scratch/w_a/way", outside))), passphrase)
}
