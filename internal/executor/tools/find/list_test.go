package find

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"paddock/internal/executor/ignore"
	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func same(t failer, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func says(t failer, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("%q lacks %q", text, word)
		}
	}
}

// withinBudget measures a reply as a client gets it.
func withinBudget(t failer, reply proto.Message, maxBytes uint32) {
	t.Helper()
	text := tool.Answer{Reply: reply, Receipt: &pb.Receipt{RequestId: "r_0123456789abcdef"}}.Text()
	if len(text) > int(maxBytes) {
		t.Fatalf("%d bytes, over %d:\n%s", len(text), maxBytes, text)
	}
}

func listed(t failer, f *tooltest.Fixture, request *pb.ListFilesRequest) *pb.ListFilesResponse {
	t.Helper()
	reply, err := Service{}.ListFiles(f.Ctx, request)
	must(t, err)
	return reply
}

func TestList(t *testing.T) {
	f := tooltest.New(t, map[string]string{
		".env": "x", ".gitignore": "*.o\n", "a.go": "", "a.o": "", "link": "-> src", "src/b.go": "", "src/deep/c.go": "", "src-2/": "",
	})
	must(t, unix.Mkfifo(f.Path("pipe"), 0o600))
	for want, request := range map[string]*pb.ListFilesRequest{
		".env (hidden)\n.gitignore\na.go\nlink -> src\npipe (special)\nsrc/\nsrc-2/\n": {},
		"src/b.go\nsrc/deep/\n":                {Path: "src"},
		"src/b.go\nsrc/deep/\nsrc/deep/c.go\n": {Path: f.Path("src"), Depth: 2},
		"a.go\nsrc/b.go\nsrc/deep/c.go\n":      {Glob: "*.{go,o}"},
		"a.go\na.o\nsrc/b.go\n":                {Glob: "*.{go,o}", Depth: 2, IncludeIgnored: true},
		"a.o\n":                                {Path: "a.o"},
	} {
		reply := listed(t, f, request)
		same(t, reply.GetText(), want)
		if int(reply.GetEntries()) != strings.Count(want, "\n") || reply.GetNextCursor() != "" || reply.GetNote() != "" {
			t.Errorf("%v: %v", request, reply)
		}
	}
	_, err := Service{}.ListFiles(f.Ctx, &pb.ListFilesRequest{Path: ".."})
	f.Refused(err, fault.Denied)
	_, err = Service{}.ListFiles(f.Ctx, &pb.ListFilesRequest{Path: "nope"})
	f.Refused(err, fault.NotFound)
	_, err = Service{}.ListFiles(f.Ctx, &pb.ListFilesRequest{Glob: "[a"})
	f.Refused(err, fault.InvalidArgument, "glob")
}

func TestNamesCannotForgeLines(t *testing.T) {
	f := tooltest.New(t, map[string]string{"a\nb": "x", "b (hidden)": "", "c -> d": "", "link": "-> x\ny", "é t.txt": "", `"q"`: ""})
	same(t, listed(t, f, &pb.ListFilesRequest{}).GetText(), `"\"q\""
"a\nb"
"b (hidden)"
"c -> d"
link -> "x\ny"
é t.txt
`)
	same(t, found(t, f, &pb.SearchFilesRequest{Pattern: "x"}).GetText(), `"a\nb":1:x`+"\n")
	// APFS refuses such a name, so no file is made.
	same(t, quote("caf\xe9"), `"caf\xe9"`)
}

func TestEmptyListSaysWhy(t *testing.T) {
	f := tooltest.New(t, map[string]string{".gitignore": "*.o", "empty/": "", "out/a.o": "", "out/b.o": ""})
	says(t, listed(t, f, &pb.ListFilesRequest{Path: "empty"}).GetNote(), "is empty")
	says(t, listed(t, f, &pb.ListFilesRequest{Path: "out"}).GetNote(), "2 paths", "include_ignored")
	says(t, listed(t, f, &pb.ListFilesRequest{Glob: "*.O"}).GetNote(), "case-sensitive")
}

func TestUnusedIgnoreFileIsNoted(t *testing.T) {
	f := tooltest.New(t, map[string]string{".gitignore": strings.Repeat("a\n", ignore.MaxBytes), "a": ""})
	reply := listed(t, f, &pb.ListFilesRequest{})
	same(t, reply.GetText(), ".gitignore\na\n")
	says(t, reply.GetNote(), "1 ignore file not applied")
}

func TestCursorBelongsToItsRequest(t *testing.T) {
	tree := map[string]string{}
	for i := range 100 {
		tree[fmt.Sprint("file", i)] = "x"
	}
	f := tooltest.New(t, tree)
	next := listed(t, f, &pb.ListFilesRequest{MaxBytes: 600}).GetNextCursor()
	if rest := listed(t, f, &pb.ListFilesRequest{Cursor: next, Path: "."}); rest.GetEntries() == 0 || rest.GetEntries() == 100 {
		t.Fatalf("got %v", rest)
	}
	for _, request := range []*pb.ListFilesRequest{{Cursor: next, Depth: 2}, {Cursor: next[:len(next)-2]}, {Cursor: "?"}, {Cursor: "AA"}} {
		_, err := Service{}.ListFiles(f.Ctx, request)
		f.Refused(err, fault.InvalidArgument, "next_cursor")
	}
	_, err := Service{}.SearchFiles(f.Ctx, &pb.SearchFilesRequest{Pattern: "x", Cursor: next})
	f.Refused(err, fault.InvalidArgument, "next_cursor")
}

func inWalkOrder(a, b string) int {
	return slices.Compare(strings.Split(strings.TrimSuffix(a, "/"), "/"), strings.Split(strings.TrimSuffix(b, "/"), "/"))
}

// countdown is a context that ends after it has been asked so many times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestListPagesSurviveChanges(t *testing.T) {
	f := tooltest.New(t, nil)
	paths := rapid.StringMatching(`((dir|dir-|dir\.d)/){0,3}(a|dir0|long-long-long-long-name)[0-2]`)
	rapid.Check(t, func(t *rapid.T) {
		must(t, os.RemoveAll(f.Path("top")))
		for _, path := range rapid.SliceOfN(paths, 10, 30).Draw(t, "files") {
			f.Write("top/"+path, "")
		}
		request := &pb.ListFilesRequest{Path: "top", Depth: 9, Glob: rapid.SampledFrom([]string{"", "*1"}).Draw(t, "glob")}
		lasting := strings.Fields(listed(t, f, request).GetText())
		var got []string
		for request.MaxBytes = 600; ; {
			reply, err := list(f.Ctx, &countdown{f.Ctx, rapid.IntRange(5, 40).Draw(t, "time")}, request)
			must(t, err)
			withinBudget(t, reply, request.GetMaxBytes())
			got = append(got, strings.Fields(reply.GetText())...)
			if request.Cursor = reply.GetNextCursor(); request.GetCursor() == "" {
				break
			}
			f.Write("top/"+paths.Draw(t, "new"), "")
			// What goes is the place where the page ended, or a directory above it.
			if len(got) > 0 && rapid.Bool().Draw(t, "remove") {
				names := strings.Split(strings.TrimSuffix(got[len(got)-1], "/"), "/")
				gone := strings.Join(names[:rapid.IntRange(2, len(names)).Draw(t, "level")], "/")
				must(t, os.RemoveAll(f.Path(gone)))
				lasting = slices.DeleteFunc(lasting, func(path string) bool { return strings.HasPrefix(path+"/", gone+"/") })
			}
		}
		for i := 1; i < len(got); i++ {
			if inWalkOrder(got[i-1], got[i]) >= 0 {
				t.Fatalf("%s follows %s", got[i], got[i-1])
			}
		}
		for _, path := range lasting {
			if !slices.Contains(got, path) {
				t.Fatalf("skipped %s", path)
			}
		}
	})
}
