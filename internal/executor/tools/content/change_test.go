package content

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"paddock/internal/executor/call"
	"paddock/internal/executor/charset"
	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// edits makes a request from triples of path, old and new.
func edits(triples ...string) *pb.EditFilesRequest {
	req := &pb.EditFilesRequest{}
	for ; len(triples) > 0; triples = triples[3:] {
		req.Edits = append(req.Edits, &pb.Edit{Path: triples[0], Old: triples[1], New: &triples[2]})
	}
	return req
}

func wantTree(t *testing.T, f *tooltest.Fixture, want files) {
	t.Helper()
	if diff := cmp.Diff(want, f.Tree()); diff != "" {
		t.Errorf("the workspace differs:\n%s", diff)
	}
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode() != want {
		t.Errorf("%s has the mode %v; want %v", path, info.Mode(), want)
	}
}

func TestEdit(t *testing.T) {
	before := files{"deploy.sh": "a\nb\n", "link": "-> deploy.sh", "crlf": charset.BOM + "a\r\nb\r\nc", "latin1": "n=1\ncaf\xE9\n", "utf16": "\xFF\xFEa\x00"}
	f := tooltest.New(t, before)
	must(t, os.Chmod(f.Path("deploy.sh"), 0o750))
	req := edits("deploy.sh", "a", "x", "crlf", "a\nb", "a\nx\nb", "link", "x\nb", "y", "latin1", "n=1", "n=2", "utf16", "a", "é")
	req.Edits[2].ExpectedSha256, req.DryRun = digest([]byte("a\nb\n")), true
	dry, err := service.EditFiles(f.Ctx, req)
	must(t, err)
	wantTree(t, f, before)

	req.DryRun = false
	got, err := service.EditFiles(f.Ctx, req)
	must(t, err)
	wantTree(t, f, files{"deploy.sh": "y\n", "link": "-> deploy.sh", "crlf": charset.BOM + "a\r\nx\r\nb\r\nc", "latin1": "n=2\ncaf\xE9\n", "utf16": "\xFF\xFE\xE9\x00"})
	wantMode(t, f.Path("deploy.sh"), 0o750)
	if !dry.GetDryRun() || got.GetDiff() != dry.GetDiff() || !strings.HasPrefix(got.GetDiff(), "--- a/deploy.sh\n+++ b/deploy.sh\n@@ -1,2 +1 @@\n-a\n-b\n+y\n--- a/crlf\n") || len(got.GetFiles()) != 4 {
		t.Errorf("got %v, after the dry run %v", got, dry)
	}
	for _, file := range got.GetFiles() {
		if file.GetSha256() != digest([]byte(f.Read(file.GetPath()))) {
			t.Errorf("the hash of %s is wrong", file.GetPath())
		}
	}
}

func TestEditEncodings(t *testing.T) {
	f := tooltest.New(t, files{"f": "caf\xE9 x"})
	req := edits("f", "café", "thé", "f", "x", "ü")
	_, err := service.EditFiles(f.Ctx, req)
	f.Refused(err, fault.Conflict, "not UTF-8", "`encoding`")
	req.Edits[0].Encoding, req.Edits[1].Encoding = "base64", "latin1"
	_, err = service.EditFiles(f.Ctx, req)
	f.Refused(err, fault.InvalidArgument, "base64")
	req.Edits[0].Encoding = "sjis"
	_, err = service.EditFiles(f.Ctx, req)
	f.Refused(err, fault.InvalidArgument, "two encodings")
	req.Edits[0].Encoding = ""
	_, err = service.EditFiles(f.Ctx, req)
	must(t, err)
	wantTree(t, f, files{"f": "th\xE9 \xFC"})
}

func TestAFailedEditChangesNothing(t *testing.T) {
	var long strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&long, "\tcall(%d)\n", i+1)
	}
	before := files{"a": "one\n", "twice": "x\ny\nx\n", "long": long.String()}
	f := tooltest.New(t, before)
	_, err := service.EditFiles(f.Ctx, edits("a", "one", "1", "twice", "x", "z"))
	f.Refused(err, fault.Conflict, "edit 2 of 2", "lines 1 and 3")
	_, err = service.EditFiles(f.Ctx, edits("a", "one", "1", "missing", "x", "z"))
	f.Refused(err, fault.NotFound, "missing")
	_, err = service.EditFiles(f.Ctx, edits("long", "    call(19000)\n    call(19001)", ""))
	f.Refused(err, fault.Conflict, "line 19000", "tabs", ":\n\tcall(19000)\n\tcall(19001)")
	stale := edits("a", "one", "1", "a", "1", "2")
	stale.Edits[1].ExpectedSha256 = digest([]byte("1\n"))
	_, err = service.EditFiles(f.Ctx, stale)
	f.Refused(err, fault.Conflict, "expected_sha256")
	same, err := service.EditFiles(f.Ctx, edits("a", "one", "one"))
	if err != nil || !strings.Contains(same.GetNote(), "nothing changed") || same.GetDiff() != "" {
		t.Errorf("an edit that changes nothing: %v, %v", same, err)
	}
	wantTree(t, f, before)
}

func TestParallelEditsAllLand(t *testing.T) {
	var text strings.Builder
	for i := range 20 {
		fmt.Fprintf(&text, "old %d.\n", i)
	}
	f := tooltest.New(t, files{"f": text.String()})
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() {
			own := *f.Call
			own.ID = fmt.Sprint("r_", i)
			if _, err := service.EditFiles(call.With(f.Ctx, &own), edits("f", fmt.Sprintf("old %d.", i), fmt.Sprintf("new %d.", i))); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	wantTree(t, f, files{"f": strings.ReplaceAll(text.String(), "old", "new")})
}

func TestOneLineOf50MB(t *testing.T) {
	half := strings.Repeat("0123456789", 2_500_000)
	f := tooltest.New(t, files{"f": half + "OLDBYTES" + half})
	read, err := service.ReadFile(f.Ctx, &pb.ReadFileRequest{Path: "f"})
	must(t, err)
	if len(sent(read)) > tool.DefaultReplyBytes || len(read.GetText()) < 15_000 || read.GetNextCursor() == "" {
		t.Errorf("the read gave %.300s", sent(read))
	}
	got, err := service.EditFiles(f.Ctx, edits("f", "OLDBYTES", "NEWBYTES"))
	must(t, err)
	if len(sent(got)) > tool.DefaultReplyBytes || !got.GetTruncated() || !strings.Contains(got.GetDiff(), "9NEWBYTES0") || f.Read("f") != half+"NEWBYTES"+half {
		t.Errorf("the edit gave %.900s", sent(got))
	}
}

func TestTheReplyFitsWhenAThousandFilesChange(t *testing.T) {
	tree, req := files{}, &pb.EditFilesRequest{DryRun: true}
	for i := range 1000 {
		name := fmt.Sprintf("a \"quoted\" name %d", i)
		tree[name], req.Edits = "old\n", append(req.Edits, edits(name, "old", "new").Edits...)
	}
	got, err := service.EditFiles(tooltest.New(t, tree).Ctx, req)
	must(t, err)
	if len(sent(got)) > tool.DefaultReplyBytes || !got.GetTruncated() || len(got.GetFiles())+int(got.GetMoreFiles()) != 1000 {
		t.Errorf("%d bytes, with %d files and %d more", len(sent(got)), len(got.GetFiles()), got.GetMoreFiles())
	}
}

func TestPatchDoesWhatGitDoes(t *testing.T) {
	before := files{"keep": "a\nb\n", "gone": "x\n", "old name": "1\n2\n", "tool": "run\n", "tab\there": "t\n", "empty": ""}
	after := files{"keep": "a\nB\n", "copy": "A\nb\n", "d/new name": "1\n3\n", "tool": "run\n", "tab\there": "T\n", "made": "m", "blank": ""}
	const text = "diff --git a/keep b/keep\n--- a/keep\n+++ b/keep\n@@ -1,2 +1,2 @@\n a\n-b\n+B\n" +
		"diff --git a/keep b/copy\nsimilarity index 50%\ncopy from keep\ncopy to copy\n--- a/keep\n+++ b/copy\n@@ -1,2 +1,2 @@\n-a\n+A\n b\n" +
		"--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n" +
		"diff --git a/old name b/d/new name\nrename from old name\nrename to d/new name\n@@\n-2\n+3\n" +
		"diff --git a/tool b/tool\nold mode 100644\nnew mode 100755\n" +
		"--- \"a/tab\\there\"\n+++ \"b/tab\\there\"\n@@\n-t\n+T\n" +
		"--- a/made\n+++ b/made\n@@ -0,0 +1 @@\n+m\n\\ No newline at end of file\n" +
		"*** Add File: blank\n*** Delete File: empty\n"
	prepare := func() *tooltest.Fixture {
		f := tooltest.New(t, before)
		must(t, os.Chmod(f.Path("old name"), 0o700))
		must(t, os.Chmod(f.Path("tool"), 0o640))
		return f
	}
	f := prepare()
	dry, err := service.PatchFiles(f.Ctx, &pb.PatchFilesRequest{Patch: text, DryRun: true})
	must(t, err)
	wantTree(t, f, before)
	_, err = service.PatchFiles(f.Ctx, &pb.PatchFilesRequest{Patch: text})
	must(t, err)
	wantTree(t, f, after)
	wantMode(t, f.Path("d/new name"), 0o700)
	wantMode(t, f.Path("tool"), 0o750)

	// The diff in the reply is itself a patch, for git and for the tool.
	f = prepare()
	_, err = service.PatchFiles(f.Ctx, &pb.PatchFilesRequest{Patch: dry.GetDiff()})
	must(t, err)
	wantTree(t, f, after)
	f = prepare()
	git := exec.CommandContext(t.Context(), "git", "apply")
	git.Dir, git.Stdin = f.Root, strings.NewReader(dry.GetDiff())
	git.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(f.Root)}
	if said, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s\n%s", err, said, dry.GetDiff())
	}
	wantTree(t, f, after)
}

func TestPatchSectionsApplyInOrder(t *testing.T) {
	f := tooltest.New(t, files{"a": "1\n", "b": "2\n", "c": "3\n", "binary": "\x00\xFF"})
	got, err := service.PatchFiles(f.Ctx, &pb.PatchFilesRequest{Patch: "*** Begin Patch\n" +
		"*** Update File: a\n*** Move to: t\n*** Update File: b\n*** Move to: a\n*** Update File: t\n*** Move to: b\n@@\n 1\n+more\n" +
		"*** Delete File: c\n*** Add File: c\n+new\n\n+file\n\n*** Delete File: binary\n*** End Patch\n"})
	must(t, err)
	wantTree(t, f, files{"a": "2\n", "b": "1\nmore\n", "c": "new\n\nfile\n"})
	if !strings.Contains(got.GetDiff(), "Binary files a/binary and /dev/null differ") || len(got.GetFiles()) != 4 || !got.GetFiles()[3].GetDeleted() {
		t.Errorf("got %v", got)
	}
}

func TestAFailedPatchChangesNothing(t *testing.T) {
	before := files{"a": "1\n", "b": "2\n3\n", ".env": "KEY=1\n"}
	f := tooltest.New(t, before)
	const good = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+one\n--- /dev/null\n+++ b/d/new\n+x\n"
	for _, c := range []struct {
		section string
		code    fault.Code
		says    string
	}{
		{"--- a/b\n+++ b/b\n@@ -1 +1 @@\n-2 \n+two\n", fault.Conflict, "trailing space"},
		{"--- a/b\n+++ /dev/null\n@@ -1 +0,0 @@\n-2\n", fault.Conflict, "1 left"},
		{"--- /dev/null\n+++ b/b\n+x\n", fault.Conflict, "already exists"},
		{"*** Update File: b\n*** Move to: a\n", fault.Conflict, "already exists"},
		{"*** Update File: b\n*** Move to: ./b\n", fault.InvalidArgument, "same file"},
		{"*** Delete File: b\n*** Update File: b\n@@\n-2\n", fault.NotFound, "earlier part"},
		{"--- a/c\n+++ b/c\n@@\n+x\n", fault.NotFound, "c"},
		{"--- /dev/null\n+++ b/../out\n+x\n", fault.Denied, "outside"},
		{"diff --git a/.env b/leak\ncopy from .env\ncopy to leak\n", fault.Denied, ".env"},
	} {
		_, err := service.PatchFiles(f.Ctx, &pb.PatchFilesRequest{Patch: good + c.section})
		f.Refused(err, c.code, c.says)
		wantTree(t, f, before)
	}
	_, err := service.PatchFiles(f.Ctx, &pb.PatchFilesRequest{Patch: good})
	must(t, err)
	wantTree(t, f, files{"a": "one\n", "b": "2\n3\n", ".env": "KEY=1\n", "d/new": "x\n"})
}
