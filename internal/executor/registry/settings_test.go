package registry

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"paddock/internal/pb"
)

// powers lists what some settings allow, each as a number that grows with it.
func powers(s *pb.Settings) []int64 {
	count := func(list []string, item string) (n int64) {
		for _, each := range list {
			if each == item {
				n++
			}
		}
		return n
	}
	writable, ends := int64(1), int64(1<<62)
	if s.GetReadOnly() {
		writable = 0
	}
	if s.GetExpires() != nil {
		ends = s.GetExpires().AsTime().UnixNano()
	}
	l := s.GetLimits()
	return []int64{
		writable, ends, -count(s.GetHide(), "a"), -count(s.GetHide(), "b"), count(s.GetUnhide(), "a"), count(s.GetUnhide(), "b"),
		int64(len(s.GetExpose())), l.GetJobTimeout().GetSeconds(), l.GetMaxJobTimeout().GetSeconds(),
		int64(l.GetMemoryBytes()), int64(l.GetProcesses()), int64(l.GetLiveJobs()), int64(l.GetLogBytes()),
	}
}

func TestAChangeWidensExactlyWhenItAllowsMore(t *testing.T) {
	// A new setting must join powers, or the passphrase could be skipped for it.
	if fields := defaultSettings().ProtoReflect().Descriptor().Fields().Len() + defaultSettings().GetLimits().ProtoReflect().Descriptor().Fields().Len(); fields != 12 {
		t.Fatalf("there are %d settings", fields)
	}
	dir := t.TempDir()
	hours := rapid.Map(rapid.IntRange(0, 3), func(n int) *durationpb.Duration { return durationpb.New(time.Duration(n) * time.Hour) })
	patterns, number := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 1, 2), rapid.Uint32Range(0, 2000)
	changes := rapid.Custom(func(t *rapid.T) *pb.SettingsChange {
		return rapid.SampledFrom([]*pb.SettingsChange{
			{ReadOnly: new(rapid.Bool().Draw(t, "read-only"))}, {ExpiresIn: hours.Draw(t, "expires")},
			{Hide: patterns.Draw(t, "hide")}, {Unhide: patterns.Draw(t, "unhide")}, {Expose: []string{dir}}, {Unexpose: []string{dir}},
			{Limits: &pb.Limits{JobTimeout: hours.Draw(t, "timeout")}}, {Limits: &pb.Limits{MaxJobTimeout: hours.Draw(t, "greatest")}},
			{Limits: &pb.Limits{Processes: number.Draw(t, "processes"), LiveJobs: number.Draw(t, "jobs")}},
			{Limits: &pb.Limits{MemoryBytes: uint64(number.Draw(t, "memory")) << 24, LogBytes: uint64(number.Draw(t, "log")) << 16}},
		}).Draw(t, "change")
	})
	rapid.Check(t, func(t *rapid.T) {
		before := defaultSettings()
		for _, change := range rapid.SliceOfN(changes, 1, 12).Draw(t, "changes") {
			kept := proto.CloneOf(before)
			after, err := new(Registry).apply(before, change)
			if !proto.Equal(before, kept) {
				t.Fatal("the earlier settings changed")
			}
			if err != nil {
				continue
			}
			more := false
			for i, power := range powers(after) {
				more = more || power > powers(before)[i]
			}
			if got := widenings(before, after); more != (len(got) > 0) {
				t.Fatalf("%v to %v counts as %q", before, after, got)
			}
			if reset := withoutWidenings(after); len(widenings(after, reset))+len(widenings(defaultSettings(), reset)) > 0 {
				t.Fatalf("a reset of %v leaves %v", after, reset)
			}
			before = after
		}
	})
}
