package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
	"paddock/internal/proof"
)

func TestAProofTellsWhatHappenedAndVerifiesElsewhere(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	commitAll(r)
	start, foreign, token := strings.TrimSpace(r.Git("rev-parse", "HEAD")), marker(), "ghp_"+strings.Repeat("a1B2", 9)
	const hostile = "<img src=x onerror=alert(1)>\u202e.txt"
	c := underContract(r, "task = 'Prove it'\ntools = {allow = ['*'], ask = ['state_set']}\npaths.write = ['.']\ngit.commit = 'allow'"+noBudgets)
	other := r.Connect("--workspace", r.Mkdir(filepath.Join(r.Home, foreign)))
	wrote := c.OK(create(hostile, "</pre><script>alert(1)</script>\n"+token+"\n"))
	other.OK(create(foreign, foreign))
	c.Shell("echo made > by-command; exit 3 # " + token)
	other.ShellOK("echo " + foreign)
	c.Fails("denied", &pb.ReadFileRequest{Path: "../outside"})
	c.Fails("approval_required", &pb.SetStateRequest{Key: "k"})
	c.OK(&pb.WriteGitRequest{Args: []string{"commit", "--allow-empty", "-m", "second"}})

	file, page := filepath.Join(r.Home, "proof.json"), filepath.Join(r.Home, "report.html")
	r.Admin("proof", "create", "--workspace", r.Workspace, "--out", file, "--html", page)
	r.AdminFails("already exists", "proof", "create", "--workspace", r.Workspace, "--out", file)
	key := r.Admin("proof", "key")

	elsewhere := rig.New(t)
	copied, pinned := elsewhere.Write("proof.json", r.Read(file)), elsewhere.Write("key.pub", key)
	elsewhere.AdminFails("no key is pinned", "proof", "verify", copied)
	account := rig.AdminJSON[proof.Account](elsewhere, "proof", "verify", copied, "--key", pinned)
	wantEqual(t, elsewhere.Exists(elsewhere.State.Store()), false)
	wantEqual(t, account.Calls, proof.Counts{Allowed: 3, Asked: 1, Denied: 1})
	wantEqual(t, fmt.Sprint(account.Commands[0].Command, *account.Commands[0].ExitCode), "echo made > by-command; exit 3 # [masked]3")
	wantIn(t, r.Admin("audit", "export"), account.Contracts[0].SHA256, account.Chain.Head)
	ws := account.Workspaces[0]
	wantEqual(t, ws.StartCommit+" "+ws.EndCommit+"\n", start+" "+r.Git("rev-parse", "HEAD"))
	wantEqual(t, fmt.Sprint(len(account.Workspaces), len(ws.Changes), ws.Changes[0].Files[0].After), "1 2"+wrote.SHA256)

	var envelope struct{ Payload []byte }
	var statement proof.Statement
	r.Must(json.Unmarshal([]byte(r.Read(file)), &envelope))
	r.Must(json.Unmarshal(envelope.Payload, &statement))
	told := string(envelope.Payload) + r.Read(page)
	for _, link := range statement.Predicate.Chain.Links {
		told += string(link.Record)
	}
	wantNotIn(t, told, foreign, token)
	wantIn(t, r.Read(page), "&lt;img src=x", "&lt;script&gt;", "Task: Prove it", "exited with 3")
	wantNotIn(t, r.Read(page), "<img", "<script", "\u202e")

	// Another installation's key does not pass it, nor this one's any change.
	elsewhere.AdminFails("the pinned one is", "proof", "verify", copied, "--key", elsewhere.Write("own.pub", elsewhere.Admin("proof", "key")))
	payload, whole := base64.StdEncoding.EncodeToString, r.Read(file)
	for _, changed := range []string{
		strings.Replace(whole, payload(envelope.Payload), payload([]byte(strings.Replace(string(envelope.Payload), `"denied":1`, `"denied":0`, 1))), 1),
		whole[:len(whole)-10],
	} {
		elsewhere.AdminFails("does not verify", "proof", "verify", elsewhere.Write("changed.json", changed), "--key", pinned, "--html", elsewhere.Path("page.html"))
	}
	wantEqual(t, elsewhere.Exists("page.html"), false)

	caller := export(r, "--tool", "file_write", "--workspace", foreign)[0].Caller
	r.Admin("proof", "create", "--caller", caller, "--no-diffs", "--out", file+"2")
	account = rig.AdminJSON[proof.Account](r, "proof", "verify", file+"2")
	wantEqual(t, fmt.Sprint(account.Calls, account.Workspaces[0].Changes[0].Files[0].Diff, len(account.Workspaces), len(account.Contracts)), "{2 0 0}1 0")
}

func TestAPrunedAuditLogStillVerifies(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, passphrase := r.Connect(), r.SetPassphrase()
	old := c.OK(create("old", ""))
	r.Admin("audit", "verify", "--hash", old.Receipt.AuditHash)
	r.WaitFor("the old records to be pruned", func() bool {
		r.Admin("audit", "retain", "100ms", passphrase)
		return !strings.Contains(r.Admin("audit", "export"), old.RequestID)
	})
	r.Admin("audit", "retain", "1d")
	r.Admin("stop")
	recent := c.OK(create("new", ""))
	wantIn(t, r.Admin("audit", "verify", "--hash", recent.Receipt.AuditHash), "A signed checkpoint stands for the first")
	r.AdminFails("which were pruned", "audit", "verify", "--hash", old.Receipt.AuditHash)
	r.Admin("proof", "create", "--workspace", r.Workspace, "--out", r.Path("proof.json"))
	wantEqual(t, rig.AdminJSON[proof.Account](r, "proof", "verify", r.Path("proof.json")).PrunedUntil.IsZero(), false)

	r.Must(os.WriteFile(r.State.SigningKey(), make([]byte, 32), 0o600))
	r.AdminFails("checkpoint is not signed", "audit", "verify")
}
