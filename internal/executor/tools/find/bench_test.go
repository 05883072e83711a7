package find

import (
	"fmt"
	"go/build"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/call"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/executor/workspace"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// reportCPU adds the processor time of a turn, which a busy machine hardly changes.
func reportCPU(b *testing.B, turn func()) {
	b.Helper()
	used := func() time.Duration {
		var usage unix.Rusage
		must(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	b.ReportAllocs()
	before := used()
	for b.Loop() {
		turn()
	}
	b.ReportMetric((used()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
}

func BenchmarkList(b *testing.B) {
	tree := map[string]string{}
	for i := range 1000 {
		tree[fmt.Sprintf("d/f%04d.txt", i)] = ""
	}
	f := tooltest.New(b, tree)
	reportCPU(b, func() {
		if reply := listed(b, f, &pb.ListFilesRequest{Path: "d"}); reply.GetEntries() != 1000 {
			b.Fatal(reply.GetEntries())
		}
	})
}

// BenchmarkSearch reads every page of a search of Go's own source.
func BenchmarkSearch(b *testing.B) {
	root, err := filepath.EvalSymlinks(filepath.Join(build.Default.GOROOT, "src"))
	must(b, err)
	g, err := guard.Open(guard.Config{Root: root, QuarantineDir: b.TempDir()})
	must(b, err)
	b.Cleanup(func() { must(b, g.Close()) })
	dir, err := workspace.Open(workspace.Config{Root: root, Guard: g, Trash: b.TempDir()})
	must(b, err)
	b.Cleanup(func() { must(b, dir.Close()) })
	ctx := call.With(b.Context(), &call.Call{Dir: dir})
	for _, pattern := range []string{
		"ErrShortWrite", "interested", `func \w+Timeout\(`, "(?i)deadline exceeded", "TODO|FIXME", `err(or)?s?\.New\("[a-z]+: `, `[A-Z]{12,}\d`,
	} {
		b.Run(pattern, func(b *testing.B) {
			reportCPU(b, func() {
				for request := (&pb.SearchFilesRequest{Pattern: pattern, MaxBytes: tool.MaxReplyBytes}); ; {
					reply, err := Service{}.SearchFiles(ctx, request)
					must(b, err)
					if request.Cursor = reply.GetNextCursor(); request.GetCursor() == "" {
						return
					}
				}
			})
		})
	}
}
