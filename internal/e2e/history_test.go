package e2e

import (
	"cmp"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// treeOf lists each path of the workspace outside .git, with its mode and its contents or target.
func treeOf(r *rig.Rig) string {
	r.T.Helper()
	var tree strings.Builder
	r.Must(filepath.Walk(r.Workspace, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Name() == ".git" {
			return cmp.Or(err, filepath.SkipDir)
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content = r.Read(path)
		}
		fmt.Fprintf(&tree, "%q %v %q\n", path[len(r.Workspace):], info.Mode(), content)
		return nil
	}))
	return tree.String()
}

func undo(id string) *pb.UndoChangeRequest { return &pb.UndoChangeRequest{ChangeId: id} }

func undoSince(id string) *pb.UndoChangeRequest {
	return &pb.UndoChangeRequest{ChangeId: id, Since: true}
}

func create(path, content string) *pb.WriteFileRequest {
	return &pb.WriteFileRequest{Path: path, Content: &content}
}

func appendTo(path, content string) *pb.WriteFileRequest {
	return &pb.WriteFileRequest{Path: path, Content: &content, Mode: pb.WriteMode_WRITE_MODE_APPEND}
}

func TestTheFirstCommandInAWorkspaceIsUndoneToAnIdenticalTree(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		r.Mkdir("src/empty")
		for _, name := range []string{"src/main.go", "src/deep/é\n.txt", "notes.txt", "run.sh", "old/name", "locked/file"} {
			r.Write(name, "one\r\n"+name+"\x00")
		}
		r.Run("/bin/sh", "-c", "cd "+r.Workspace+" && ln -s ../notes.txt src/link && chmod 750 src/deep && chmod 444 src/main.go")
		before := treeOf(r)
		c := r.Connect()
		ran := c.Shell("rm -rf src && sed -i.bak s/one/two/ notes.txt && chmod 755 run.sh && mv old new && echo x > old && ln -s /etc src && echo > locked/file && chmod 555 locked")
		wantEqual(t, ran.Succeeded(), true)
		wantIn(t, strings.Join(ran.Changed, " "), "src/main.go", "notes.txt", "run.sh", "new/name", "old/name")
		after := treeOf(r)
		wantIn(t, c.OK(&pb.ListChangesRequest{ChangeId: ran.ChangeID}).Body, "run.sh: mode 644 became 755", "src: directory became link to /etc", "not UTF-8 text")

		undone := c.OK(undo(ran.ChangeID))
		wantEqual(t, treeOf(r), before)
		wantIn(t, c.OK(undo(ran.ChangeID)).Note, "as before already")
		c.OK(undo(undone.ChangeID))
		wantEqual(t, treeOf(r), after)

		// The operator's undo works after the kill switch, and in a new executor.
		r.Admin("kill", "--stop")
		wantIn(t, r.Admin("changes", r.Workspace), ran.ChangeID, "rm -rf src", "undo of "+ran.ChangeID)
		r.Admin("undo", ran.ChangeID, "--since")
		wantEqual(t, treeOf(r), before)
		r.AdminFails("no workspace's history has a change", "undo", "ch_none")
	})
}

func TestRandomCallsAndCommandsAreUndoneInReverse(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, random := r.Connect(), rand.New(rand.NewPCG(6, 6))
	path := func() string { return []string{"a", "b", "c", "a/a", "a/b", "b/a", "a/a/c", "x.zip"}[random.IntN(8)] }
	manage := func(action pb.FileAction, path, to string) proto.Message {
		return &pb.ManageFileRequest{Action: action, Path: path, To: to}
	}
	command := func() string {
		return fmt.Sprintf([]string{
			"echo %[3]d >> %[1]s", "mkdir -p %[1]s", "rm -rf %[1]s", "mv %[1]s %[2]s", "cp -R %[1]s %[2]s", "ln -s %[2]s %[1]s", "test -L %[1]s || chmod 7%[3]d0 %[1]s",
		}[random.IntN(7)], path(), path(), random.IntN(8))
	}
	var ids, trees []string
	for range 150 {
		before := treeOf(r)
		reply := c.Call([]proto.Message{
			create(path(), "text\n"), appendTo(path(), "more\n"),
			&pb.EditFilesRequest{Edits: []*pb.Edit{{Path: path(), Old: "text", New: new("edited")}}},
			&pb.PatchFilesRequest{Patch: fmt.Sprintf("*** Begin Patch\n*** Delete File: %s\n*** Add File: %s\n+text\n*** End Patch\n", path(), path())},
			manage(pb.FileAction_FILE_ACTION_MKDIR, path(), ""), manage(pb.FileAction_FILE_ACTION_DELETE, path(), ""),
			manage(pb.FileAction_FILE_ACTION_MOVE, path(), path()), manage(pb.FileAction_FILE_ACTION_COPY, path(), path()),
			manage(pb.FileAction_FILE_ACTION_PACK, path(), "x.zip"), manage(pb.FileAction_FILE_ACTION_UNPACK, "x.zip", path()),
			&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_CHMOD, Path: path(), Mode: "g+w"},
			&pb.RunJobRequest{Command: command() + "; " + command()}, &pb.RunJobRequest{Command: command()}, &pb.RunInShellRequest{Command: command()},
		}[random.IntN(14)])
		if (reply.ChangeID != "") != (treeOf(r) != before) {
			t.Fatalf("%s took\n%sto\n%s", reply.Text, before, treeOf(r))
		} else if reply.ChangeID != "" {
			ids, trees = append(ids, reply.ChangeID), append(trees, before)
		}
	}
	if len(ids) < 40 {
		t.Fatalf("only %d calls changed anything", len(ids))
	}
	last := treeOf(r)
	all := c.OK(undoSince(ids[0]))
	wantEqual(t, treeOf(r), trees[0])
	c.OK(undo(all.ChangeID))
	wantEqual(t, treeOf(r), last)
	for i, id := range slices.Backward(ids) {
		if reply := c.OK(undo(id)); treeOf(r) != trees[i] {
			t.Fatalf("%s left\n%swant\n%s", reply.Text, treeOf(r), trees[i])
		}
	}

	var listed int
	for page := (rig.Reply{}); listed == 0 || page.NextCursor != ""; listed += strings.Count(page.Body, "\n") {
		page = c.OK(&pb.ListChangesRequest{Cursor: page.NextCursor, MaxBytes: 2000})
	}
	wantEqual(t, listed, 2*len(ids)+2)
}

func TestUndoNeverOverwritesTheOperatorsWork(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("a", "first\n")
	c := r.Connect()
	first := c.Shell("echo agent >> a; mkdir made; echo agent > made/b")
	r.Write("mine", "operator\n")
	r.Write("made/mine", "operator\n")
	wantEqual(t, c.Shell("true").ChangeID, "")
	r.Write("a", "operator\n")
	before := treeOf(r)
	wantIn(t, c.Fails("conflict", undo(first.ChangeID)).Message, "nothing was undone: a")
	wantEqual(t, treeOf(r), before)

	// Nor does it pass over an edit that lies between two changes.
	second := c.OK(appendTo("a", "agent\n"))
	c.Fails("conflict", undoSince(first.ChangeID))
	c.OK(undo(second.ChangeID))
	wantEqual(t, r.Read("a"), "operator\n")

	r.Write("a", "first\nagent\n")
	wantEqual(t, strings.Join(c.OK(undo(first.ChangeID)).Left, ""), "made (it holds other files)")
	wantEqual(t, r.Read("a")+r.Read("mine")+r.Read("made/mine"), "first\noperator\noperator\n")
	wantEqual(t, r.Exists("made/b"), false)
	wantNotIn(t, c.OK(&pb.ListChangesRequest{}).Body, "mine")
}

func TestWhatAServerChangesLaterIsUnattributed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	server := c.OK(&pb.RunJobRequest{Command: "echo 1 > early; echo up; read; echo 1 > late; echo wrote; read", Pty: true, Until: "up"})
	wantEqual(t, fmt.Sprint(server.Changed, server.Unattributed), "[early] false")
	met(t, c.OK(&pb.SendInputRequest{JobId: server.JobID, Text: "\n", Until: "wrote"}))

	// A file tool's work and a command's are still their own.
	wrote, ran := c.OK(create("tool", "1")), c.Shell("echo 1 > command")
	wantEqual(t, fmt.Sprint(ran.Changed, ran.Unattributed), "[command] false")
	stopped := c.OK(&pb.StopJobRequest{JobId: server.JobID})
	wantEqual(t, fmt.Sprint(stopped.Changed, stopped.Unattributed), "[late] true")
	wantIn(t, c.OK(&pb.ListChangesRequest{}).Body, wrote.ChangeID, "unattributed")
	wantNotIn(t, r.Connect("--workspace", r.Workspace, "--scopes", "read").OK(&pb.ListChangesRequest{}).Body, "echo 1")

	wantIn(t, c.OK(undoSince(server.ChangeID)).Text, `"undone":3,"skipped":1`)
	wantEqual(t, fmt.Sprint(r.Exists("early"), r.Exists("tool"), r.Exists("command"), r.Exists("late")), "false false false true")
	c.OK(undo(stopped.ChangeID))
	wantEqual(t, r.Exists("late"), false)
}

func TestHistoryKeepsToTheGuardAndTheRules(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	secret := marker()
	r.Git("init", "-q", "-b", "main")
	r.Git("config", "user.name", "Test")
	r.Git("config", "user.email", "test@example.com")
	for name, content := range map[string]string{".gitignore": "deps\n", "tracked": "main\n", "fixtures/.env": "TRACKED=1\n"} {
		r.Write(name, content)
	}
	r.Git("add", ".")
	r.Git("commit", "-qm", "first")
	r.Write("deps/lib/a", "ignored\n")
	r.Write(".env", secret+"-hidden")
	c := r.Connect()

	// A file tool covers ignored files; a command says that it does not.
	deleted := c.OK(&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_DELETE, Path: "deps"})
	c.OK(undo(deleted.ChangeID))
	wantEqual(t, r.Read("deps/lib/a"), "ignored\n")
	wantEqual(t, fmt.Sprint(c.Shell("rm -r deps").NotCovered), "[deps (ignored)]")
	wantEqual(t, c.Shell("echo > .envrc").ChangeID, "")
	c.OK(undo(c.Shell("rm fixtures/.env").ChangeID))
	wantEqual(t, r.Read("fixtures/.env"), "TRACKED=1\n")

	moved := c.OK(&pb.WriteGitRequest{Args: []string{"mv", "tracked", "renamed"}})
	wantEqual(t, fmt.Sprint(moved.Changed), "[renamed tracked]")
	wantIn(t, c.OK(undo(moved.ChangeID)).Note, "only files")
	wantEqual(t, r.Read("tracked"), "main\n")

	wrote := c.Shell("mkdir private conf; echo " + secret + " | tee private/a > /dev/null; echo 1 > conf/b")
	diff := &pb.ListChangesRequest{ChangeId: wrote.ChangeID}
	wantIn(t, c.OK(diff).Body, "+"+secret)
	passphrase := r.SetPassphrase()
	r.Admin("workspace", "set", r.Workspace, "--hide", "private", "--ask", "file_write:conf/**")
	wantNotIn(t, c.OK(diff).Text, secret)
	r.Admin("approve", c.Fails("approval_required", undo(wrote.ChangeID)).ApprovalID, passphrase)
	wantIn(t, fmt.Sprint(c.OK(undo(wrote.ChangeID)).Left), "private (hidden)")
	wantEqual(t, fmt.Sprint(r.Exists("conf/b"), r.Exists("private/a")), "false true")
	wantNotIn(t, r.Run("/bin/sh", "-c", "find "+r.State.Histories()+" -type f -exec cat {} +"), secret+"-hidden")

	r.Admin("workspace", "set", r.Workspace, "--read-only")
	c.Fails("denied", undo(deleted.ChangeID))
}

func TestACrashDuringAWriteOrAnUndoLosesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for i := range 20 {
		r.Write(fmt.Sprintf("d%d/f%d", i%4, i), fmt.Sprintln("version 0 of", i))
	}
	r.Admin("workspace", "add", r.Workspace)
	c, random, original := r.Connect(), rand.New(rand.NewPCG(3, 4)), treeOf(r)
	// crashIn does the first run of a kind of call whole, which shows how long it takes.
	took := map[string]time.Duration{}
	crashIn := func(kind string, request proto.Message) {
		start := time.Now()
		sent := c.Send(request)
		if took[kind] > 0 {
			time.Sleep(time.Duration(random.Int64N(int64(took[kind]))))
			r.Crash()
		}
		c.Reply(sent)
		took[kind] = cmp.Or(took[kind], time.Since(start))
	}
	type change struct{ ID string }
	changes := func() []change { return rig.AdminJSON[[]change](r, "changes", r.Workspace, "-n", "0") }
	for round := range 24 {
		known := len(changes())
		switch round % 4 {
		case 0:
			crashIn("write", appendTo("d0/f0", "more\n"))
		case 1:
			crashIn("delete", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_DELETE, Path: "d1"})
		default:
			id := c.Shell("rm -r d1 d2; echo file > d1; for f in d0/* d3/*; do echo changed > $f; done").ChangeID
			if crashIn("undo", undo(id)); round%4 == 2 {
				c.OK(undo(id))
				wantEqual(t, treeOf(r), original)
			}
		}
		// Whatever did happen is on record, and taking that back gives the first tree.
		all := changes()
		for _, made := range all[:len(all)-known] {
			c.OK(undo(made.ID))
		}
		wantEqual(t, treeOf(r), original)
	}
}
