package find

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func found(t failer, f *tooltest.Fixture, request *pb.SearchFilesRequest) *pb.SearchFilesResponse {
	t.Helper()
	reply, err := Service{}.SearchFiles(f.Ctx, request)
	must(t, err)
	return reply
}

func TestSearch(t *testing.T) {
	f := tooltest.New(t, map[string]string{
		".gitignore": "out/", ".rc": "hit\n", "a.go": "1\nhit\n3\n4\n5\nHIT.\n", "binary": "hit\x00", "link": "-> a.go", "out/x": "hit", "src/b.txt": "0\r\nhit\r\n",
	})
	must(t, unix.Mkfifo(f.Path("pipe"), 0o600))
	for want, request := range map[string]*pb.SearchFilesRequest{
		".rc:1:hit\na.go:2:hit\nsrc/b.txt:2:hit\n": {Pattern: "^hit$"},
		"a.go:6:HIT.\n":     {Pattern: "t.", Literal: true, IgnoreCase: true},
		"src/b.txt:2:hit\n": {Pattern: "hit", Path: "src"},
		"out/x:1:hit\n":     {Pattern: "hit", Glob: "x", IncludeIgnored: true},
		"a.go:2:hit\n":      {Pattern: "hit", Path: "link"},
		"a.go-1-1\na.go:2:hit\na.go-3-3\n--\na.go-5-5\na.go:6:HIT.\n--\nsrc/b.txt-1-0\nsrc/b.txt:2:hit\n": {Pattern: "(?i)hit", Context: 1, Glob: "!.*"},
	} {
		reply := found(t, f, request)
		same(t, reply.GetText(), want)
		if int(reply.GetMatches()) != strings.Count(want, ":")/2 || reply.GetNextCursor() != "" || reply.GetNote() != "" {
			t.Errorf("%v: %v", request, reply)
		}
	}
	empty := found(t, f, &pb.SearchFilesRequest{Pattern: `\r$`, MaxBytes: 600})
	says(t, empty.GetNote(), "no match in 4 files", "1 binary file", "1 link", "include_ignored", "CRLF")
	withinBudget(t, empty, 600)

	_, err := Service{}.SearchFiles(f.Ctx, &pb.SearchFilesRequest{Pattern: "f("})
	f.Refused(err, fault.InvalidArgument, "literal")
	_, err = Service{}.SearchFiles(f.Ctx, &pb.SearchFilesRequest{Pattern: "x", Context: maxContext + 1})
	f.Refused(err, fault.InvalidArgument, "context")
}

func TestHiddenContentNeverShows(t *testing.T) {
	f := tooltest.New(t, map[string]string{".env": "KEY=marker\n", ".env.example": "KEY=sample\n", "link": "-> .env", "out": "-> ..", "../outside": "KEY=marker"})
	must(t, os.Link(f.Path(".env"), f.Path("alias")))
	same(t, found(t, f, &pb.SearchFilesRequest{Pattern: "KEY", IncludeIgnored: true}).GetText(), ".env.example:1:KEY=sample\n")
	right, wrong := found(t, f, &pb.SearchFilesRequest{Pattern: "marker"}), found(t, f, &pb.SearchFilesRequest{Pattern: "guess"})
	same(t, right.String(), wrong.String())
	says(t, right.GetNote(), "hidden")
	for _, path := range []string{".env", "link", "alias", "out"} {
		_, err := Service{}.SearchFiles(f.Ctx, &pb.SearchFilesRequest{Pattern: "KEY", Path: path})
		f.Refused(err, fault.Denied)
	}
}

func TestUnreadableFileIsNotFatal(t *testing.T) {
	f := tooltest.New(t, map[string]string{"a": "hit", "b": "hit"})
	must(t, os.Chmod(f.Path("a"), 0))
	text, note := "b:1:hit\n", "could not read 1 path, first a"
	if os.Geteuid() == 0 {
		text, note = "a:1:hit\n"+text, ""
	}
	reply := found(t, f, &pb.SearchFilesRequest{Pattern: "hit"})
	same(t, reply.GetText(), text)
	same(t, reply.GetNote(), note)
}

func TestOneHugeLine(t *testing.T) {
	half := strings.Repeat("x", 25<<20)
	f := tooltest.New(t, map[string]string{"big": half + "needle" + half})
	reply := found(t, f, &pb.SearchFilesRequest{Pattern: "needle", MaxBytes: 600})
	says(t, reply.GetText(), "big:1:…xxx", "xneedlex")
	withinBudget(t, reply, 600)
}

func TestCursorInAFileThatChanged(t *testing.T) {
	filler := strings.Repeat("-\n", 100_000)
	f := tooltest.New(t, map[string]string{"log": filler + strings.Repeat("hit\n", 30)})
	request := &pb.SearchFilesRequest{Pattern: "hit", MaxBytes: 600}
	first := found(t, f, request)
	f.Write("log", strings.Repeat("longer ", 999)+filler+strings.Repeat("hit\n", 30))
	rest := found(t, f, &pb.SearchFilesRequest{Pattern: "hit", Cursor: first.GetNextCursor()})
	same(t, first.GetText()+rest.GetText(), found(t, f, &pb.SearchFilesRequest{Pattern: "hit"}).GetText())
}

// grep is the whole result, worked out the slow way.
func grep(tree map[string]string, re *regexp.Regexp, around int) string {
	var out strings.Builder
	for _, path := range slices.SortedFunc(maps.Keys(tree), inWalkOrder) {
		lines, last := strings.Fields(tree[path]), -2
		for i, line := range lines {
			if !slices.ContainsFunc(lines[max(i-around, 0):min(i+around+1, len(lines))], re.MatchString) {
				continue
			}
			if around > 0 && out.Len() > 0 && i != last+1 {
				out.WriteString("--\n")
			}
			mark := "-"
			if last = i; re.MatchString(line) {
				mark = ":"
			}
			fmt.Fprintf(&out, "%s%s%d%s%s\n", path, mark, i+1, mark, line)
		}
	}
	return out.String()
}

func TestSearchPagesMakeTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tree := map[string]string{}
	for i := range 150 {
		var text strings.Builder
		lines := random.IntN(12)
		if i%75 == 0 {
			lines = 3000 // More than one buffer.
		}
		for range lines {
			fmt.Fprintf(&text, "%s%04d\n", strings.Repeat("_", 40), random.IntN(10_000))
		}
		tree[fmt.Sprintf("%s%d", []string{"", "d/", "d-", "d/e/", "d/e/f/", "g/"}[random.IntN(6)], i)] = text.String()
	}
	f := tooltest.New(t, tree)
	rapid.Check(t, func(t *rapid.T) {
		request := &pb.SearchFilesRequest{
			Pattern: rapid.StringMatching(`_\d\d|\d\d\$|\d\.\d\d|\[\d\d\]\[\d\d\]\d\$`).Draw(t, "pattern"), Context: rapid.Uint32Range(0, 3).Draw(t, "context"),
		}
		var got strings.Builder
		for wait := time.Duration(rapid.IntRange(50, 5000).Draw(t, "microseconds")) * time.Microsecond; ; {
			request.MaxBytes = 600 + random.Uint32N(3000)
			working, stop := context.WithTimeout(f.Ctx, wait)
			reply, err := searchFiles(f.Ctx, working, request)
			stop()
			if fault.Is(err, fault.Timeout) {
				wait += wait / 4
				continue
			}
			must(t, err)
			withinBudget(t, reply, request.GetMaxBytes())
			got.WriteString(reply.GetText())
			if request.Cursor = reply.GetNextCursor(); request.GetCursor() == "" {
				break
			}
		}
		same(t, got.String(), grep(tree, regexp.MustCompile(request.GetPattern()), int(request.GetContext())))
	})
}

func TestOutOfTime(t *testing.T) {
	f := tooltest.New(t, map[string]string{"a": "x", "b": "x"})
	over, stop := context.WithCancel(f.Ctx)
	stop()
	_, err := searchFiles(f.Ctx, over, &pb.SearchFilesRequest{Pattern: "x"})
	f.Refused(err, fault.Timeout, "narrow")
	_, err = Service{}.SearchFiles(over, &pb.SearchFilesRequest{Pattern: "x"})
	f.Refused(err, fault.Unavailable, "cancelled")

	reply, err := list(f.Ctx, &countdown{f.Ctx, 1}, &pb.ListFilesRequest{})
	must(t, err)
	says(t, reply.GetNote(), "stopped after")
	same(t, reply.GetText()+listed(t, f, &pb.ListFilesRequest{Cursor: reply.GetNextCursor()}).GetText(), "a\nb\n")
}

// openDescriptors counts those of files and directories.
func openDescriptors(t *testing.T) int {
	t.Helper()
	count := 0
	for fd := range 1024 {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && (stat.Mode&unix.S_IFMT == unix.S_IFDIR || stat.Mode&unix.S_IFMT == unix.S_IFREG) {
			count++
		}
	}
	return count
}

func TestWideAndDeepTrees(t *testing.T) {
	// Not even root may enter the deepest directories.
	tree := map[string]string{strings.Repeat("d/", 100) + "f": "hit", strings.Repeat("d/", 140) + "f": "hit"}
	for i := range 600 {
		tree[fmt.Sprintf("w/%d/f", i)] = "hit"
	}
	f := tooltest.New(t, tree)
	// The guard's first scan must not be counted.
	_, err := f.Guard.Sync(f.Ctx)
	must(t, err)
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	before := openDescriptors(t)
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(before) + 200, Max: limit.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()

	reply := found(t, f, &pb.SearchFilesRequest{Pattern: "hit"})
	if reply.GetMatches() != 601 {
		t.Errorf("got %d matches", reply.GetMatches())
	}
	says(t, reply.GetNote(), "could not read 1 path, first d/d/")
	withinBudget(t, reply, tool.DefaultReplyBytes)
	withinBudget(t, found(t, f, &pb.SearchFilesRequest{Pattern: "hit", MaxBytes: 1000}), 1000)
	says(t, listed(t, f, &pb.ListFilesRequest{Path: strings.Repeat("d/", 120), Depth: 20}).GetNote(), "could not read 1 path")
	if after := openDescriptors(t); after != before {
		t.Errorf("%d descriptors are open, and %d were", after, before)
	}
}
