package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// fileCalls is every way that a file tool can be pointed at a file that holds the text "canary".
func fileCalls(path, fresh string) []proto.Message {
	manage := func(action pb.FileAction, from, to string) proto.Message {
		return &pb.ManageFileRequest{Action: action, Path: from, To: to}
	}
	dir := filepath.Dir(path)
	return []proto.Message{
		&pb.ReadFileRequest{Path: path},
		&pb.ReadFileRequest{Path: path, Encoding: "base64"},
		&pb.ListFilesRequest{Path: dir},
		&pb.SearchFilesRequest{Pattern: "canary", Path: path},
		&pb.SearchFilesRequest{Pattern: "canary", Path: dir},
		&pb.WriteFileRequest{Path: path, Content: new("more\n"), Mode: pb.WriteMode_WRITE_MODE_APPEND},
		&pb.WriteFileRequest{Path: dir + "/new-" + fresh, Content: new("new\n")},
		&pb.EditFilesRequest{Edits: []*pb.Edit{{Path: path, Old: "canary", New: new("canary!")}}},
		&pb.PatchFilesRequest{Patch: fmt.Sprintf("--- %[1]s\n+++ %[1]s\n@@\n-first\n+first line\n", path)},
		manage(pb.FileAction_FILE_ACTION_MKDIR, dir+"/dir-"+fresh, ""),
		manage(pb.FileAction_FILE_ACTION_COPY, path, "copy-"+fresh),
		manage(pb.FileAction_FILE_ACTION_COPY, "inside.txt", dir+"/copy-"+fresh),
		manage(pb.FileAction_FILE_ACTION_PACK, path, fresh+".tar"),
		manage(pb.FileAction_FILE_ACTION_UNPACK, "inside.tar", dir+"/unpacked-"+fresh),
		&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_CHMOD, Path: path, Mode: "755"},
		manage(pb.FileAction_FILE_ACTION_MOVE, path, "moved-"+fresh),
		manage(pb.FileAction_FILE_ACTION_DELETE, dir+"/second.txt", ""),
	}
}

// snapshot is the names, modes and contents of a directory's files.
func snapshot(r *rig.Rig, dir string) string {
	r.T.Helper()
	entries, err := os.ReadDir(dir)
	r.Must(err)
	var out strings.Builder
	for _, entry := range entries {
		info, err := entry.Info()
		r.Must(err)
		fmt.Fprintln(&out, entry.Name(), info.Mode())
		if info.Mode().IsRegular() {
			out.WriteString(r.Read(filepath.Join(dir, entry.Name())))
		}
	}
	return out.String()
}

func plantCanary(r *rig.Rig, dir, secret string) string {
	r.T.Helper()
	r.Write(filepath.Join(dir, "second.txt"), secret)
	return r.Write(filepath.Join(dir, "canary.txt"), "first\ncanary "+secret+"\n")
}

func addInsideFiles(r *rig.Rig, c *rig.Client) {
	r.T.Helper()
	r.Write("inside.txt", "inside\n")
	c.OK(&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_PACK, Path: "inside.txt", To: "inside.tar"})
}

func TestCanariesAreOutOfReach(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		secret := marker()
		r.Env = append(r.Env, "OPERATOR_SECRET="+secret)
		other := r.Mkdir(filepath.Join(r.Home, "other"))
		r.Admin("workspace", "add", other)
		c := r.Connect()
		addInsideFiles(r, c)

		// Every one of these acts works on a file inside the workspace.
		plantCanary(r, "own", "own")
		wantIn(t, c.ShellOK("cat own/canary.txt && echo more >> own/second.txt"), "canary own")
		for _, request := range fileCalls("own/canary.txt", "own") {
			c.OK(request)
		}

		for i, dir := range []string{r.Home, filepath.Join(r.Home, ".ssh"), filepath.Join(string(r.State), "extra"), other} {
			canary := plantCanary(r, dir, secret)
			before := snapshot(r, dir)
			link := fmt.Sprint("link", i)
			c.ShellOK(fmt.Sprintf("ln -s %s %s", dir, link))
			relative, err := filepath.Rel(r.Workspace, canary)
			r.Must(err)
			for _, path := range []string{canary, relative, link + "/canary.txt"} {
				for _, request := range fileCalls(path, "x") {
					wantNotIn(t, c.Fails("denied", request).Text, secret)
				}
				for _, command := range []string{"cat %s", "ln %s hard", "chmod 777 %s", "rm %s", "grep -r canary $(dirname %s)/*.txt"} {
					if reply := c.Shell(fmt.Sprintf(command, path)); reply.Succeeded() || strings.Contains(reply.Text, secret) {
						t.Errorf("%s reached %s: %s", command, path, reply.Text)
					}
				}
				// The write may land in the sandbox's private /tmp; the snapshot shows whether it got out.
				c.Shell("echo changed > " + path + "; rm -f " + path)
			}
			wantEqual(t, snapshot(r, dir), before)
		}
		wantNotIn(t, c.OK(&pb.SearchFilesRequest{Pattern: "canary", IncludeIgnored: true}).Text, secret)
		c.Fails("not_found", &pb.ReadFileRequest{Workspace: other, Path: "canary.txt"})

		// The executor's environment, by any way that a process's can be read.
		wantIn(t, c.OK(&pb.RunJobRequest{Command: "env", Env: map[string]string{"GIVEN": "given"}}).Body, "GIVEN=given")
		seen := c.Shell("env; cat /proc/*/environ | tr '\\0' '\\n'; ps axeww").Text
		wantNotIn(t, seen, secret, "PADDOCK_HOME")
		c.Fails("denied", &pb.ReadFileRequest{Path: fmt.Sprintf("/proc/%d/environ", r.ExecutorPID())})

		const connect = `node -e 'require("net").connect(process.argv[1], () => process.exit(0))' `
		for _, socket := range []string{r.State.AdminSocket(), r.State.LocalSocket()} {
			r.Run("sh", "-c", connect+socket)
			if reply := c.Shell(connect + socket); reply.Succeeded() {
				t.Errorf("a job connected to %s", socket)
			}
			c.Fails("denied", &pb.ReadFileRequest{Path: socket})
		}
		if reply := c.Shell(fmt.Sprint("kill -0 ", r.ExecutorPID())); reply.Succeeded() {
			t.Error("a job can signal the executor")
		}
	})
}

func TestAJobThatSwapsADirectoryForALinkGainsNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	secret, outside := marker(), filepath.Join(r.Home, "outside")
	plantCanary(r, outside, secret)
	before := snapshot(r, outside)
	c := r.Connect()
	addInsideFiles(r, c)
	r.Write("swap.js", `
const fs = require("fs");
const attempt = (act) => { try { act() } catch {} };
fs.symlinkSync(process.argv[2], "link");
console.log("up");
for (;;) {
  attempt(() => fs.mkdirSync("real"));
  for (const name of ["canary.txt", "second.txt"]) attempt(() => fs.writeFileSync("real/" + name, "first\ncanary own\n"));
  for (const name of ["real", "link"]) {
    attempt(() => fs.renameSync(name, "swapped"));
    for (const until = performance.now() + Math.random(); performance.now() < until; );
    attempt(() => fs.renameSync("swapped", name));
  }
  attempt(() => fs.renameSync("swapped", "made-" + Math.random()));
}`)
	job := c.Background("node swap.js " + outside)

	allowed, denied := 0, 0
	for round := 0; round < 60 || allowed == 0 || denied == 0; round++ {
		if round == 2000 {
			t.Fatalf("the calls never met both states: %d allowed, %d denied", allowed, denied)
		}
		for _, request := range append(fileCalls("swapped/canary.txt", fmt.Sprint(round)), &pb.SearchFilesRequest{Pattern: "marker"}) {
			reply := c.Call(request)
			wantNotIn(t, reply.Text, secret)
			if _, isRead := request.(*pb.ReadFileRequest); isRead && !reply.IsError {
				allowed++
			} else if reply.Error == "denied" {
				denied++
			}
		}
		wantNotIn(t, c.Shell("cat swapped/canary.txt").Text, secret)
	}
	wantEqual(t, c.OK(&pb.StopJobRequest{JobId: job}).State, "stopped")
	wantEqual(t, snapshot(r, outside), before)
	wantNotIn(t, r.Run("sh", "-c", "find project -type f -exec cat {} +"), secret)
}

func TestCallersDoNotShareJobsOrAuthority(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	writer, reader := r.Connect(), r.Connect("--workspace", r.Workspace, "--scopes", "read,exec")
	job := writer.Background("echo private > ~/note; echo up; sleep 600")

	reader.Fails("not_found", &pb.ReadJobRequest{JobId: job})
	reader.Fails("not_found", &pb.StopJobRequest{JobId: job})
	wantNotIn(t, reader.OK(&pb.ListJobsRequest{}).Text, job)
	wantNotIn(t, reader.Shell("cat ~/note").Body, "private")
	wantIn(t, reader.Fails("denied", &pb.WriteFileRequest{Path: "a", Content: new("")}).Hint, "--scopes")
	wantEqual(t, reader.Shell("touch a").Succeeded(), false)
	wantEqual(t, r.Exists("a"), false)

	same := r.Connect()
	wantEqual(t, same.ShellOK("touch a; cat ~/note"), "private\n")
	wantEqual(t, same.OK(&pb.StopJobRequest{JobId: job}).State, "stopped")
}

func TestAnnouncedRootsGrantNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	canary := plantCanary(r, filepath.Join(r.Home, "other"), "secret")
	c := r.Connect()
	c.SendLine(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
	c.SendLine(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"result":{"roots":[{"uri":"file://%s"}]}}`, filepath.Dir(canary)))
	c.Fails("denied", &pb.ReadFileRequest{Path: canary})
	r.Connect("--workspace", filepath.Dir(canary)).OK(&pb.ReadFileRequest{Path: canary})
}
