package content

import (
	"bytes"
	"encoding/base64"
	"flag"
	"fmt"
	"image"
	"image/png"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"paddock/internal/executor/charset"
	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

type files = map[string]string

var service Service

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sent is a reply as a client gets it.
func sent(reply proto.Message) string {
	return tool.Answer{Reply: reply, Receipt: &pb.Receipt{RequestId: "r_0123456789abcdef"}}.Text()
}

func TestRead(t *testing.T) {
	f := tooltest.New(t, files{
		"three": "a\r\nb\nc", "empty": "", "bom": charset.BOM + "é\n", "bom only": charset.BOM, "utf16": "\xFF\xFEa\x00\n\x00\xE9\x00",
		"latin1": "n=1\ncaf\xE9\n", "binary": "\x00\x01\x02", "sjis": "\x82\xA0",
	})
	for _, c := range []struct {
		req  *pb.ReadFileRequest
		want *pb.ReadFileResponse
	}{
		{&pb.ReadFileRequest{Path: "three"}, &pb.ReadFileResponse{Text: "a\r\nb\nc", FirstLine: 1, LastLine: 3, TotalLines: 3}},
		{&pb.ReadFileRequest{Path: "three", StartLine: 2, EndLine: 2}, &pb.ReadFileResponse{Text: "b\n", FirstLine: 2, LastLine: 2, TotalLines: 3}},
		{&pb.ReadFileRequest{Path: "three", StartLine: 3, EndLine: 99}, &pb.ReadFileResponse{Text: "c", FirstLine: 3, LastLine: 3, TotalLines: 3}},
		{&pb.ReadFileRequest{Path: "three", StartLine: 4}, &pb.ReadFileResponse{TotalLines: 3, Note: "start_line 4 is past the end: the last line is 3"}},
		{&pb.ReadFileRequest{Path: "empty"}, &pb.ReadFileResponse{Note: "the file is empty"}},
		{&pb.ReadFileRequest{Path: "bom only"}, &pb.ReadFileResponse{Encoding: "utf-8-bom", Note: "the file is empty"}},
		{&pb.ReadFileRequest{Path: "bom"}, &pb.ReadFileResponse{Text: "é\n", FirstLine: 1, LastLine: 1, TotalLines: 1, Encoding: "utf-8-bom"}},
		{&pb.ReadFileRequest{Path: "utf16"}, &pb.ReadFileResponse{Text: "a\né", FirstLine: 1, LastLine: 2, TotalLines: 2, Encoding: "utf-16le-bom"}},
		{&pb.ReadFileRequest{Path: "sjis", Encoding: "shift_jis"}, &pb.ReadFileResponse{Text: "あ", FirstLine: 1, LastLine: 1, TotalLines: 1, Encoding: "shift_jis"}},
		{&pb.ReadFileRequest{Path: "binary", Encoding: "base64"}, &pb.ReadFileResponse{Text: "AAEC", Encoding: "base64"}},
		{
			&pb.ReadFileRequest{Path: "latin1", Encoding: "utf-8", StartLine: 2},
			&pb.ReadFileResponse{Text: "caf\uFFFD\n", FirstLine: 2, LastLine: 2, TotalLines: 2, Note: "U+FFFD may stand for bytes that are not utf-8"},
		},
	} {
		raw := f.Read(c.req.GetPath())
		c.want.Path, c.want.Sha256, c.want.Size = c.req.GetPath(), digest([]byte(raw)), new(uint64(len(raw)))
		if got, err := service.ReadFile(f.Ctx, c.req); !proto.Equal(got, c.want) {
			t.Errorf("%v: got %v, %v; want %v", c.req, got, err, c.want)
		}
	}
	for words, req := range map[string]*pb.ReadFileRequest{
		"not UTF-8|line 2|`encoding`": {Path: "latin1"},
		"binary|base64":               {Path: "binary"},
		"before start_line":           {Path: "three", StartLine: 3, EndLine: 2},
		"no lines":                    {Path: "three", EndLine: 2, Encoding: "base64"},
		"klingon":                     {Path: "three", Encoding: "klingon"},
		"next_cursor":                 {Path: "three", Cursor: "0.-1.0."},
	} {
		_, err := service.ReadFile(f.Ctx, req)
		f.Refused(err, fault.InvalidArgument, strings.Split(words, "|")...)
	}
}

func TestReadNamesANearMatchAndShowsAnImage(t *testing.T) {
	const name = "cap 9.01\u202FPM.png"
	var data bytes.Buffer
	must(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, 3, 2))))
	f := tooltest.New(t, files{name: data.String(), "cut.png": data.String()[:40]})
	_, err := service.ReadFile(f.Ctx, &pb.ReadFileRequest{Path: "cap 9.01 PM.png"})
	f.Refused(err, fault.NotFound, "PM.png")
	_, err = service.ReadFile(f.Ctx, &pb.ReadFileRequest{Path: "cut.png"})
	f.Refused(err, fault.InvalidArgument, "damaged", "base64")
	got, err := service.ReadFile(f.Ctx, &pb.ReadFileRequest{Path: name})
	must(t, err)
	if !bytes.Equal(got.GetImage().GetData(), data.Bytes()) || got.GetNote() != "png, 3x2 px" || got.GetSha256() != digest(data.Bytes()) {
		t.Errorf("got %v", got)
	}
}

func TestPagesJoinToTheFile(t *testing.T) {
	f := tooltest.New(t, nil)
	run := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.SampledFrom([]string{"a", "é", "😀", "\n", "line\r\n"}).Draw(t, "unit"), rapid.IntRange(1, 300).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(run, 1, 12).Draw(t, "runs"), "")
		req := &pb.ReadFileRequest{Path: "f", MaxBytes: rapid.Uint32Range(600, 1500).Draw(t, "max_bytes")}
		raw, want := []byte(text), ""
		if form := rapid.SampledFrom([]string{"utf-8", "utf-8-bom", "utf-16be-bom", "gb18030", "base64"}).Draw(t, "form"); form == "base64" {
			req.Encoding, want = form, base64.StdEncoding.EncodeToString(raw)
		} else {
			set, _ := charset.Lookup(form)
			if set.Marked {
				raw = []byte(charset.BOM + text)
			} else if !set.IsUTF8() {
				req.Encoding = form
			}
			raw, _ = set.Encode(raw)
			lines := strings.SplitAfter(text, "\n")
			first := rapid.IntRange(1, len(lines)).Draw(t, "first")
			last := rapid.IntRange(first, len(lines)).Draw(t, "last")
			req.StartLine, req.EndLine, want = uint32(first), uint32(last), strings.Join(lines[first-1:last], "")
		}
		f.Write("f", string(raw))
		joined := ""
		for line := req.GetStartLine(); ; {
			got, err := service.ReadFile(f.Ctx, req)
			if err != nil || !utf8.ValidString(got.GetText()) || len(sent(got)) > int(req.GetMaxBytes()) {
				t.Fatalf("got %v, %v", got, err)
			}
			if line != 0 && want != "" && got.GetFirstLine() != line+uint32(strings.Count(joined, "\n")) {
				t.Fatalf("a page starts at line %d", got.GetFirstLine())
			}
			if joined += got.GetText(); got.GetNextCursor() == "" {
				break
			}
			req = &pb.ReadFileRequest{Path: "f", Cursor: got.GetNextCursor(), MaxBytes: req.GetMaxBytes()}
		}
		if joined != want {
			t.Fatalf("the pages make %q, not %q", joined, want)
		}
	})
}

func TestReadAcrossPieces(t *testing.T) {
	var text strings.Builder
	for i := range 40_000 {
		fmt.Fprintf(&text, "é %d\n", i+1)
	}
	f := tooltest.New(t, files{"f": text.String()})
	var joined strings.Builder
	for req := (&pb.ReadFileRequest{Path: "f", StartLine: 15_000, EndLine: 35_000}); ; {
		got, err := service.ReadFile(f.Ctx, req)
		must(t, err)
		if !strings.HasPrefix(got.GetText(), fmt.Sprintf("é %d\n", got.GetFirstLine())) || !strings.HasSuffix(got.GetText(), fmt.Sprintf("é %d\n", got.GetLastLine())) {
			t.Fatalf("lines %d to %d are not whole", got.GetFirstLine(), got.GetLastLine())
		}
		joined.WriteString(got.GetText())
		if req.Cursor = got.GetNextCursor(); req.GetCursor() == "" {
			break
		}
	}
	if joined.String() != strings.Join(strings.SplitAfter(text.String(), "\n")[14_999:35_000], "") {
		t.Error("the pages are not the lines that were asked for")
	}
}

func TestACursorIsStaleOnceTheFileChanges(t *testing.T) {
	text := strings.Repeat("line\n", 10_000)
	f := tooltest.New(t, files{"f": text})
	first, err := service.ReadFile(f.Ctx, &pb.ReadFileRequest{Path: "f"})
	must(t, err)
	next := &pb.ReadFileRequest{Path: "f", Cursor: first.GetNextCursor()}
	for _, changed := range []string{"L" + text[1:], text + "\xFF", "\x00", ""} {
		f.Write("f", changed)
		_, err = service.ReadFile(f.Ctx, next)
		f.Refused(err, fault.Stale, "changed")
	}
	f.Write("f", text)
	_, err = service.ReadFile(f.Ctx, next)
	must(t, err)
}

func TestTheHashIsOfTheTextWhileTheFileChanges(t *testing.T) {
	f := tooltest.New(t, files{"f": ""})
	done := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-done:
				return
			default:
				_ = os.WriteFile(f.Path("f"), bytes.Repeat([]byte{byte('a' + i%26)}, 12_000+i%2000), 0o644)
			}
		}
	})
	defer writer.Wait()
	defer close(done)
	for range 500 {
		got, err := service.ReadFile(f.Ctx, &pb.ReadFileRequest{Path: "f"})
		if err != nil || got.GetSha256() != digest([]byte(got.GetText())) || got.GetSize() != uint64(len(got.GetText())) {
			t.Fatalf("%d bytes of text, with the size %d: %v", len(got.GetText()), got.GetSize(), err)
		}
	}
}

func TestALargeFileIsStreamed(t *testing.T) {
	f := tooltest.New(t, files{"f": ""})
	must(t, os.Truncate(f.Path("f"), 24<<20))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := service.ReadFile(f.Ctx, &pb.ReadFileRequest{Path: "f", Encoding: "base64"})
	must(t, err)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 2<<20 {
		t.Errorf("reading allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
	must(t, os.Truncate(f.Path("f"), maxStreamBytes+1))
	_, err = service.ReadFile(f.Ctx, &pb.ReadFileRequest{Path: "f"})
	f.Refused(err, fault.TooLarge, "2 GiB")
	_, err = service.EditFiles(f.Ctx, edits("f", "a", "b"))
	f.Refused(err, fault.TooLarge, "64 MiB")
}

func BenchmarkRead4KiB(b *testing.B) {
	f := tooltest.New(b, files{"f": strings.Repeat("a line of an ordinary source file\n", 120)})
	for b.Loop() {
		if _, err := service.ReadFile(f.Ctx, &pb.ReadFileRequest{Path: "f"}); err != nil {
			b.Fatal(err)
		}
	}
}
