package crash

import (
	"encoding/json"
	"io/fs"
	"path/filepath"
	"strings"

	"paddock/internal/e2e/rig"
	"paddock/internal/local"
	"paddock/internal/pb"
)

func isTemporary(name string) bool { return strings.HasPrefix(name, ".paddock") }

// checkNoFileIsLeft also looks for git's locks, each of which would stop the operator's own git.
func (tr *trial) checkNoFileIsLeft() {
	tr.Must(filepath.WalkDir(tr.Workspace, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		if path == tr.Path(".git/objects") {
			return fs.SkipDir
		}
		if isTemporary(name) || strings.HasSuffix(name, ".lock") || strings.HasSuffix(name, ".paddock") {
			tr.T.Errorf("%s is left", path)
		}
		return nil
	}))
}

// checkNoJobIsLeft first ends what a retry has started under the executor that runs now.
func (tr *trial) checkNoJobIsLeft() {
	for _, w := range tr.workers {
		for _, c := range w.calls {
			if !c.lingers || !c.succeeded() {
				continue
			}
			switch {
			case c.reply.Receipt.Time.Before(tr.lastKill):
				tr.counts["background processes that a kill had to end"]++
				if c.reply.State == "running" {
					if now := tr.client.Call(&pb.ReadJobRequest{JobId: c.reply.JobID}); now.State != "interrupted" || !strings.Contains(now.Body, "up") {
						tr.T.Errorf("a job that was running at the kill reads %s", now.Text)
					}
				}
			case c.reply.State == "running":
				tr.client.OK(&pb.StopJobRequest{JobId: c.reply.JobID})
			default:
				tr.client.OK(&pb.RunInShellRequest{Command: "true", Reset_: true})
			}
		}
	}
	tr.WaitFor("the processes of the dead executor's jobs to end", func() bool { return tr.Processes(tr.marker) == 0 })
}

// chain is what the test knows of the audit log.
type chain struct {
	// hashes has that of each record read so far, the first at index 0.
	hashes []string
	// receipts are all that replies have carried; those before checked have been found.
	receipts []rig.Receipt
	checked  int
	// open has the request key, if any, of each intent with no outcome yet, by request id.
	open map[string]string
	// ran has the keys whose calls have run, or may have.
	ran map[string]bool
}

func (c *chain) expect(reply rig.Reply) {
	if reply.Receipt.AuditSeq > 0 || !reply.IsError {
		c.receipts = append(c.receipts, reply.Receipt)
	}
}

// checkChain reads the new records, and has the executor verify them all.
func (tr *trial) checkChain() {
	conn, err := local.Attach(tr.State.AdminSocket())
	tr.Must(err)
	defer conn.Close()
	admin, c := pb.NewAdminServiceClient(conn), &tr.chain
	// The last head must still be there, so nothing that was read before has changed.
	known := &pb.VerifyAuditRequest{Seq: uint64(len(c.hashes))}
	if len(c.hashes) == 0 {
		c.open, c.ran = map[string]string{}, map[string]bool{}
	} else {
		known.Hash = c.hashes[len(c.hashes)-1]
	}
	_, err = admin.VerifyAudit(tr.T.Context(), known)
	tr.Must(err)
	for more := true; more; {
		page, err := admin.ReadAudit(tr.T.Context(), &pb.ReadAuditRequest{AfterSeq: uint64(len(c.hashes))})
		tr.Must(err)
		for _, entry := range page.GetEntries() {
			c.hashes = append(c.hashes, entry.GetHash())
			tr.follow(entry.GetRecord())
		}
		more = page.GetMore()
	}
	if len(c.open) > 0 {
		tr.T.Errorf("these intents have no outcome: %v", c.open)
	}
	for ; c.checked < len(c.receipts); c.checked++ {
		if r := c.receipts[c.checked]; r.AuditSeq == 0 || r.AuditSeq > uint64(len(c.hashes)) || c.hashes[r.AuditSeq-1] != r.AuditHash {
			tr.T.Errorf("the chain does not hold the receipt %+v", r)
		}
	}
}

func (tr *trial) follow(record *pb.AuditRecord) {
	c, id := &tr.chain, record.GetRequestId()
	key, open := c.open[id]
	switch record.GetKind() {
	case pb.AuditKind_AUDIT_KIND_INTENT:
		var arguments struct {
			Key string `json:"request_key"`
		}
		tr.Must(json.Unmarshal([]byte(record.GetArguments()), &arguments))
		if c.open[id] = arguments.Key; c.ran[arguments.Key] {
			tr.T.Errorf("the key %q ran again in record %d", arguments.Key, record.GetSeq())
		}
	case pb.AuditKind_AUDIT_KIND_OUTCOME:
		if delete(c.open, id); !open {
			tr.T.Errorf("record %d is the outcome of no open intent", record.GetSeq())
		}
		if record.GetError() == pb.ErrorCode_ERROR_CODE_UNAVAILABLE {
			tr.counts["intents that recovery found to have changed nothing"]++
		} else if key != "" {
			c.ran[key] = true
		}
	}
}

// checkEveryReceipt reads the whole log afresh, and finds the receipts of all rounds in it.
func (tr *trial) checkEveryReceipt() {
	counts := tr.counts
	tr.chain, tr.counts = chain{receipts: tr.chain.receipts}, map[string]int{}
	tr.checkChain()
	tr.counts = counts
	tr.counts["receipts found in the chain"], tr.counts["keys that ran once"] = tr.chain.checked, len(tr.chain.ran)
	if len(tr.chain.ran) == 0 {
		tr.T.Error("the log names no request key, so it cannot show one that ran twice")
	}
}
