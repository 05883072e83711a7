package content

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/charset"
	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

func TestWrite(t *testing.T) {
	const bom, absent = charset.BOM, "absent"
	longLine := strings.Repeat("a", charset.SniffBytes-1) + "\r\n" // Its ending lies across two reads.
	for name, c := range map[string]struct {
		old                     string
		mode                    pb.WriteMode
		content, encoding, want string
		verbatim                bool
	}{
		"create":                    {old: absent, content: "a\r\nb\n", want: "a\r\nb\n"},
		"create empty":              {old: absent},
		"create latin1":             {old: absent, content: "é", encoding: "latin1", want: "\xE9"},
		"create UTF-16":             {old: absent, content: "a", encoding: "utf-16", want: "\xFF\xFEa\x00"},
		"create bytes":              {old: absent, content: "AA\nH/AA==\n", encoding: "base64", want: "\x00\x01\xFF\x00"},
		"append creates":            {old: absent, mode: modeAppend, content: "a\n", want: "a\n"},
		"append":                    {old: "a\n", mode: modeAppend, content: "b\n", want: "a\nb\n"},
		"append to CRLF":            {old: bom + "a\nb\r\nc", mode: modeAppend, content: "\nd\n", want: bom + "a\nb\r\nc\r\nd\r\n"},
		"append to a long line":     {old: longLine, mode: modeAppend, content: "b\n", want: longLine + "b\r\n"},
		"append verbatim":           {old: "a\r\n", mode: modeAppend, content: "b\n", verbatim: true, want: "a\r\nb\n"},
		"append to UTF-16":          {old: "\xFE\xFF\x00\r\x00\n", mode: modeAppend, content: "é\n", want: "\xFE\xFF\x00\r\x00\n\x00\xE9\x00\r\x00\n"},
		"append adds no mark":       {old: "a\x00", mode: modeAppend, content: "b", encoding: "utf-16", want: "a\x00b\x00"},
		"append ASCII to latin1":    {old: "\xE9", mode: modeAppend, content: "a", want: "\xE9a"},
		"append bytes":              {old: "a\r\n", mode: modeAppend, content: "Cg==", encoding: "base64", want: "a\r\n\n"},
		"replace keeps BOM, CRLF":   {old: bom + "a\r\n", mode: modeReplace, content: "b\nc\n", want: bom + "b\r\nc\r\n"},
		"replace doubles no BOM":    {old: bom + "a", mode: modeReplace, content: bom + "b", encoding: "utf-8", want: bom + "b"},
		"replace mostly LF":         {old: "a\nb\nc\r\n", mode: modeReplace, content: "d\n", want: "d\n"},
		"replace spells endings":    {old: "a\r\n", mode: modeReplace, content: "b\r\nc\n", want: "b\r\nc\n"},
		"replace verbatim":          {old: bom + "a\r\n", mode: modeReplace, content: "b\n", verbatim: true, want: "b\n"},
		"replace keeps UTF-16":      {old: "\xFF\xFEa\x00", mode: modeReplace, content: "b", want: "\xFF\xFEb\x00"},
		"replace converts UTF-16":   {old: "\xFF\xFEa\x00", mode: modeReplace, content: "é", encoding: "utf-8", want: "é"},
		"replace converts a legacy": {old: "\xE9", mode: modeReplace, content: "é", encoding: "utf-8", want: "é"},
	} {
		t.Run(name, func(t *testing.T) {
			f := tooltest.New(t, nil)
			req := &pb.WriteFileRequest{Path: "d/f", Content: &c.content, Mode: c.mode, Encoding: c.encoding, Verbatim: c.verbatim}
			if c.old != absent {
				f.Write("d/f", c.old)
				req.ExpectedSha256 = strings.ToUpper(digest([]byte(c.old)))
			}
			got, err := service.WriteFile(f.Ctx, req)
			must(t, err)
			if f.Read("d/f") != c.want || got.GetSha256() != digest([]byte(c.want)) || got.GetSize() != uint64(len(c.want)) {
				t.Errorf("wrote %q, and said %v; want %q", f.Read("d/f"), got, c.want)
			}
		})
	}
}

func TestARefusedWriteChangesNothing(t *testing.T) {
	before := files{"diary.md": "dear\n", "latin1": "caf\xE9", "binary": "a\x00", "out": "-> ../outside"}
	f := tooltest.New(t, before)
	wrong := strings.Repeat("0", 64)
	for _, c := range []struct {
		req   *pb.WriteFileRequest
		code  fault.Code
		words []string
	}{
		{&pb.WriteFileRequest{Path: "diary.md"}, fault.Conflict, []string{"append", "replace"}},
		{&pb.WriteFileRequest{Path: "diary.md", Mode: modeReplace}, fault.InvalidArgument, []string{"expected_sha256"}},
		{&pb.WriteFileRequest{Path: "diary.md", Mode: modeReplace, ExpectedSha256: wrong}, fault.Conflict, []string{"read it again"}},
		{&pb.WriteFileRequest{Path: "diary.md", Mode: modeAppend, ExpectedSha256: wrong}, fault.Conflict, nil},
		{&pb.WriteFileRequest{Path: "new", Mode: modeAppend, ExpectedSha256: wrong}, fault.Conflict, []string{"does not exist"}},
		{&pb.WriteFileRequest{Path: "new", Mode: modeReplace, ExpectedSha256: wrong}, fault.NotFound, nil},
		{&pb.WriteFileRequest{Path: "d/new", Encoding: "latin1"}, fault.InvalidArgument, []string{"U+20AC"}},
		{&pb.WriteFileRequest{Path: "new", Encoding: "base64"}, fault.InvalidArgument, []string{"base64"}},
		{&pb.WriteFileRequest{Path: "latin1", Mode: modeAppend}, fault.InvalidArgument, []string{"not UTF-8", "`encoding`"}},
		{&pb.WriteFileRequest{Path: "binary", Mode: modeAppend}, fault.InvalidArgument, []string{"binary"}},
		{&pb.WriteFileRequest{Path: "out"}, fault.Denied, nil},
	} {
		c.req.Content = new("€")
		_, err := service.WriteFile(f.Ctx, c.req)
		f.Refused(err, c.code, c.words...)
		if said := fault.From(err); strings.Contains(said.Message+said.Hint, digest([]byte("dear\n"))[:8]) {
			t.Errorf("%v gives the hash away", err)
		}
	}
	wantTree(t, f, before)
	if _, err := os.Lstat(filepath.Join(f.Root, "../outside")); err == nil {
		t.Error("a file was made outside")
	}
}

func TestReplaceComparesContentsAndNotTimes(t *testing.T) {
	f := tooltest.New(t, files{"f": "one"})
	then := time.Now().Add(-time.Hour)
	replace := func(read string) error {
		must(t, os.Chtimes(f.Path("f"), then, then))
		_, err := service.WriteFile(f.Ctx, &pb.WriteFileRequest{Path: "f", Content: new("two"), Mode: modeReplace, ExpectedSha256: digest([]byte(read))})
		return err
	}
	must(t, replace("one"))
	f.Write("f", "twO")
	f.Refused(replace("two"), fault.Conflict)
}

func TestAKeyedCallJournalsItsFinishedReply(t *testing.T) {
	f := tooltest.New(t, nil)
	f.Call.Keyed = true
	written, err := service.WriteFile(f.Ctx, &pb.WriteFileRequest{Path: "f", Content: new("a\n")})
	must(t, err)
	edited, err := service.EditFiles(f.Ctx, edits("f", "a", "b"))
	must(t, err)
	patched, err := service.PatchFiles(f.Ctx, &pb.PatchFilesRequest{Patch: "--- f\n+++ f\n@@\n-b\n+c\n"})
	must(t, err)
	for i, reply := range []proto.Message{written, edited, patched} {
		entry := f.Journal()[i]
		if !proto.Equal(entry.Reply, reply) || entry.Plan.GetFiles()[0].GetSha256After() != digest([]byte{byte('a' + i), '\n'}) {
			t.Errorf("journaled %v for %v", entry, reply)
		}
	}
}
