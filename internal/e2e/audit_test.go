package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestTheAuditLogHoldsActsAndNoContents(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	content, token := marker(), "ghp_"+strings.Repeat("a1B2", 9)
	wrote := c.OK(&pb.WriteFileRequest{Path: "a.txt", Content: &content})
	c.OK(&pb.ReadFileRequest{Path: "a.txt"})
	c.Fails("denied", &pb.ReadFileRequest{Path: "../outside"})
	c.OK(&pb.RunJobRequest{Command: "cat a.txt; true " + token, Stdin: content, Env: map[string]string{"NAME": content}})
	c.OK(&pb.RunJobRequest{Argv: []string{"true", "--password", content}})
	c.Fails("not_found", &pb.ReadFileRequest{Path: "\x1b[2Jmissing"})
	r.Connect("--workspace", r.Mkdir(filepath.Join(r.Home, "other"))).OK(&pb.ListFilesRequest{})
	r.SetPassphrase()

	all := r.Admin("audit", "export")
	wantIn(t, all, fmt.Sprintf("%x", sha256.Sum256([]byte(content))), "cat a.txt; true [masked]", "NAME", "set_passphrase")
	wantNotIn(t, all+r.Admin("job", "list"), content, token, rig.Passphrase)
	wantNotIn(t, r.Admin("audit", "tail"), "\x1b[2J")
	wantEqual(t, story(export(r, "--tool", "file_read")), "call call:denied call:not_found")
	wantEqual(t, story(export(r, "--errors")), "call:denied call:not_found")
	wantEqual(t, len(export(r, "--workspace", "other", "--tool", "file_list")), 1)
	wantEqual(t, len(export(r, "--workspace", "project", "--tool", "file_list")), 0)

	intent := export(r, "--tool", "file_write")[0]
	wantEqual(t, intent.RequestID, wrote.RequestID)
	wantEqual(t, intent.Seq, wrote.Receipt.AuditSeq)
	wantEqual(t, intent.Hash, wrote.Receipt.AuditHash)

	r.Admin("stop")
	wantNotIn(t, r.Read(r.State.Store()), content, token, rig.Passphrase)
}

func TestTheAuditLogHasEveryEditedFileAndNoLine(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	has, sought := marker(), marker()
	r.Write("a.txt", "the first line is "+has+"\n")
	for _, request := range []proto.Message{
		&pb.EditFilesRequest{Edits: []*pb.Edit{{Path: "a.txt", Old: "the first line is " + sought, New: new("x")}}},
		&pb.PatchFilesRequest{Patch: "--- a/a.txt\n+++ b/a.txt\n@@\n-the first line is " + sought + "\n+x\n"},
	} {
		wantIn(t, c.Fails("conflict", request).Hint, has, sought)
	}

	const files = 300
	var patch strings.Builder
	for i := range files {
		fmt.Fprintf(&patch, "*** Add File: new%d\n+x\n", i)
	}
	reply := c.OK(&pb.PatchFilesRequest{Patch: patch.String()})
	wantIn(t, reply.Text, "more_files")
	wantNotIn(t, reply.Text, "other_files")
	all := r.Admin("audit", "export")
	wantEqual(t, strings.Count(all, `"path":"new`), files)
	wantNotIn(t, all, has, sought)
}

func TestVerifyFindsAnEditAndARollback(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	c.OK(&pb.WriteFileRequest{Path: "incriminating", Content: new("")})
	r.Admin("stop")
	earlier := []byte(r.Read(r.State.Store()))
	receipt := c.OK(&pb.WriteFileRequest{Path: "later", Content: new("")}).Receipt
	r.Admin("audit", "verify", "--hash", receipt.AuditHash)
	r.AdminFails("does not hold", "audit", "verify", "--hash", receipt.AuditHash, "--seq", "1")

	r.Admin("stop")
	r.Must(os.WriteFile(r.State.Store(), earlier, 0o600))
	r.Admin("audit", "verify")
	r.AdminFails("does not hold", "audit", "verify", "--hash", receipt.AuditHash)

	r.Admin("stop")
	r.Must(os.WriteFile(r.State.Store(), bytes.ReplaceAll(earlier, []byte("incriminating"), []byte("uninteresting")), 0o600))
	r.AdminFails("does not match its hash", "audit", "verify")
}
