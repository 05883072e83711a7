package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func edit(path, old, replacement string) *pb.EditFilesRequest {
	return &pb.EditFilesRequest{Edits: []*pb.Edit{{Path: path, Old: old, New: &replacement}}}
}

func TestNothingIsOverwrittenByAccident(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	r.Write("diary.md", "dear diary\n")
	r.Write("draft.txt", "draft\n")
	r.Write("twice.txt", "same\nother\nsame\n")
	before := snapshot(r, r.Workspace)

	wantIn(t, c.Fails("conflict", &pb.WriteFileRequest{Path: "diary.md", Content: new("x")}).Hint, "append", "replace")
	c.Fails("conflict", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_MOVE, Path: "draft.txt", To: "diary.md"})
	wantIn(t, c.Fails("conflict", edit("twice.txt", "same", "x")).Message, "1", "3")
	patch := "--- a/diary.md\n+++ b/diary.md\n@@ -1 +1 @@\n-dear diary\n+changed\n--- a/draft.txt\n+++ b/draft.txt\n@@ -1 +1 @@\n-%s\n+final\n"
	c.Fails("conflict", &pb.PatchFilesRequest{Patch: fmt.Sprintf(patch, "wrong")})
	wantEqual(t, snapshot(r, r.Workspace), before)
	c.OK(&pb.PatchFilesRequest{Patch: fmt.Sprintf(patch, "draft")})
	wantEqual(t, r.Read("diary.md")+r.Read("draft.txt"), "changed\nfinal\n")

	// Content decides whether a file has changed, and its time does not.
	replace := &pb.WriteFileRequest{Path: "diary.md", Content: new("aaa\n"), Mode: pb.WriteMode_WRITE_MODE_REPLACE}
	replace.ExpectedSha256 = c.OK(&pb.ReadFileRequest{Path: "diary.md"}).SHA256
	r.Must(os.Chtimes(r.Path("diary.md"), time.Now(), time.Now().Add(time.Hour)))
	replace.ExpectedSha256 = c.OK(replace).SHA256
	info, err := os.Stat(r.Path("diary.md"))
	r.Must(err)
	r.Must(os.WriteFile(r.Path("diary.md"), []byte("aab\n"), 0o644))
	r.Must(os.Chtimes(r.Path("diary.md"), info.ModTime(), info.ModTime()))
	c.Fails("conflict", replace)

	deleted := c.OK(&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_DELETE, Path: "diary.md"})
	wantEqual(t, r.Exists("diary.md"), false)
	c.OK(&pb.UndoChangeRequest{ChangeId: deleted.ChangeID})
	wantEqual(t, r.Read("diary.md"), "aab\n")
}

func TestEditsChangeOnlyWhatTheyName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	for _, file := range []struct{ before, old, replacement, after string }{
		{"\ufeffa\r\nb\r\nc", "a\nb", "a\nx\nb", "\ufeffa\r\nx\r\nb\r\nc"},
		{"\xff\xfen\x00=\x001\x00", "n=1", "n=2", "\xff\xfen\x00=\x002\x00"},
		{"n=1\ncaf\xe9\n", "n=1", "n=2", "n=2\ncaf\xe9\n"},
	} {
		r.Must(os.Chmod(r.Write("file", file.before), 0o750))
		c.OK(edit("file", file.old, file.replacement))
		wantEqual(t, snapshot(r, r.Workspace), "file -rwxr-x---\n"+file.after)
	}
	wantIn(t, c.Call(&pb.ReadFileRequest{Path: "file"}).Text, "UTF-8", "encoding")
	wantEqual(t, c.OK(&pb.ReadFileRequest{Path: "file", Encoding: "latin1"}).Body, "n=2\ncafé\n")

	var lines, edited strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&lines, "\tline(%d)\n", i)
	}
	r.Write("long.go", lines.String())
	wantIn(t, c.Call(edit("long.go", "    line(12344)\n    line(12345)", "x")).Text, "12345", "tab", `\tline(12344)\n\tline(12345)`)
	var sent []int
	for i := range 20 {
		sent = append(sent, c.Send(edit("long.go", fmt.Sprintf("line(%d)", i), fmt.Sprintf("edit(%d)", i))))
		fmt.Fprintf(&edited, "\tedit(%d)\n", i)
	}
	for _, id := range sent {
		wantEqual(t, c.Reply(id).Error, "")
	}
	wantEqual(t, r.Read("long.go"), edited.String()+lines.String()[edited.Len():])

	half := strings.Repeat("x", 25<<20)
	r.Write("one-line", half+"a needle"+half)
	read, changed := c.OK(&pb.ReadFileRequest{Path: "one-line"}), c.OK(edit("one-line", "a needle", "A NEEDLE"))
	if read.NextCursor == "" || max(len(read.Text), len(changed.Text)) > 16_000 || r.Read("one-line") != half+"A NEEDLE"+half {
		t.Errorf("replies of %d and %d bytes", len(read.Text), len(changed.Text))
	}
}

func TestNamesAndArchivesThatMislead(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	r.Write("cap 9.01\u202fPM.txt", "shot\n")
	wantIn(t, c.Fails("not_found", &pb.ReadFileRequest{Path: "cap 9.01 PM.txt"}).Hint, "PM.txt")

	outside := filepath.Join(r.Home, "outside")
	r.Must(os.Symlink(outside, r.Path("dangling")))
	c.Fails("denied", &pb.WriteFileRequest{Path: "dangling", Content: new("x")})

	for _, second := range []string{"../../outside", "fine.txt"} {
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		for _, name := range []string{"first.txt", second} {
			_, err := w.Create(name)
			r.Must(err)
		}
		r.Must(w.Close())
		r.Write("a.zip", archive.String())
		reply := c.Call(&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_UNPACK, Path: "a.zip", To: "out"})
		wantEqual(t, reply.IsError, second != "fine.txt")
		wantEqual(t, r.Exists("out/first.txt"), second == "fine.txt")
	}
	wantEqual(t, r.Exists(outside), false)
}
