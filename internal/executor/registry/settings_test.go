package registry

import (
	"flag"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"paddock/internal/executor/policy"
	"paddock/internal/executor/runtimes"
	"paddock/internal/pb"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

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
	one := func(is bool) int64 { return map[bool]int64{true: 1}[is] }
	reaches := func(host string) int64 {
		return one(s.GetNetwork().GetPublic() || count(s.GetNetwork().GetHosts(), host) > 0)
	}
	verdict := func(tool string) int64 {
		for _, rule := range s.GetRules() {
			if rule.GetTool() == tool {
				return map[pb.Verdict]int64{policy.Deny: -2, policy.Ask: -1, policy.Allow: 1}[rule.GetVerdict()]
			}
		}
		return 0
	}
	forwards := func(job, host uint32) int64 {
		return one(slices.ContainsFunc(s.GetForwards(), func(f *pb.Forward) bool { return f.GetJobPort() == job && f.GetHostPort() == host }))
	}
	listed, _ := runtimes.Denied(&pb.ModelRuntimes{Added: s.GetModelRuntimes().GetAdded(), Removed: s.GetModelRuntimes().GetRemoved()})
	l := s.GetLimits()
	return []int64{
		one(s.GetNetwork().GetPublic()), reaches("a.test"), reaches("b.test"), -count(s.GetDenyHosts(), "a.test"), -count(s.GetDenyHosts(), "b.test"),
		one(s.GetTrustedHost()), verdict("job_run"), verdict("file_read"), forwards(3000, 3000), forwards(3000, 4000),
		one(s.GetModelRuntimes().GetAllowed()), -count(listed, "codex"), -count(listed, "own"),
		writable, ends, -count(s.GetHide(), "a"), -count(s.GetHide(), "b"), count(s.GetUnhide(), "a"), count(s.GetUnhide(), "b"),
		int64(len(s.GetExpose())), l.GetJobTimeout().GetSeconds(), l.GetMaxJobTimeout().GetSeconds(),
		int64(l.GetMemoryBytes()), int64(l.GetProcesses()), int64(l.GetLiveJobs()), int64(l.GetLogBytes()),
		int64(l.GetHistoryBytes()), l.GetHistoryAge().GetSeconds(),
	}
}

// leaves counts a message's fields, with those of Paddock's own messages in place of the field that holds one.
func leaves(message protoreflect.MessageDescriptor) (n int) {
	for i := range message.Fields().Len() {
		if inner := message.Fields().Get(i).Message(); inner != nil && inner.ParentFile() == message.ParentFile() {
			n += leaves(inner)
		} else {
			n++
		}
	}
	return n
}

func TestAChangeWidensExactlyWhenItAllowsMore(t *testing.T) {
	// A new setting must join powers, or the passphrase could be skipped for it.
	if fields := leaves(defaultSettings().ProtoReflect().Descriptor()); fields != 25 {
		t.Fatalf("there are %d settings", fields)
	}
	hosts, runtime := rapid.SliceOfN(rapid.SampledFrom([]string{"a.test", "B.test"}), 1, 2), rapid.SampledFrom([]string{"codex", "own"})
	rules := rapid.Custom(func(t *rapid.T) []*pb.Rule {
		return []*pb.Rule{{Verdict: pb.Verdict(rapid.Int32Range(1, 3).Draw(t, "verdict")), Tool: rapid.SampledFrom([]string{"job_run", "file_read"}).Draw(t, "tool")}}
	})
	dir, r := t.TempDir(), &Registry{packages: func() ([]string, error) { return []string{"a.test"}, nil }}
	hours := rapid.Map(rapid.IntRange(0, 3), func(n int) *durationpb.Duration { return durationpb.New(time.Duration(n) * time.Hour) })
	patterns, number := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 1, 2), rapid.Uint32Range(0, 2000)
	changes := rapid.Custom(func(t *rapid.T) *pb.SettingsChange {
		return rapid.SampledFrom([]*pb.SettingsChange{
			{ReadOnly: new(rapid.Bool().Draw(t, "read-only"))}, {ExpiresIn: hours.Draw(t, "expires")},
			{Network: hosts.Draw(t, "network")}, {Network: []string{rapid.SampledFrom([]string{"off", "public", "packages"}).Draw(t, "mode")}},
			{DenyHosts: hosts.Draw(t, "deny")}, {UndenyHosts: hosts.Draw(t, "undeny")}, {TrustedHost: new(rapid.Bool().Draw(t, "trusted"))},
			{Rules: rules.Draw(t, "rule")}, {DropRules: rules.Draw(t, "drop")}, {AllowModelRuntimes: new(rapid.Bool().Draw(t, "runtimes"))},
			{AddModelRuntimes: []string{runtime.Draw(t, "add")}}, {RemoveModelRuntimes: []string{runtime.Draw(t, "remove")}},
			{Forward: []*pb.Forward{{JobPort: 3000, HostPort: rapid.SampledFrom([]uint32{0, 4000}).Draw(t, "port")}}}, {Unforward: []uint32{3000}},
			{Hide: patterns.Draw(t, "hide")}, {Unhide: patterns.Draw(t, "unhide")}, {Expose: []string{dir}}, {Unexpose: []string{dir}},
			{Limits: &pb.Limits{JobTimeout: hours.Draw(t, "timeout")}}, {Limits: &pb.Limits{MaxJobTimeout: hours.Draw(t, "greatest")}},
			{Limits: &pb.Limits{Processes: number.Draw(t, "processes"), LiveJobs: number.Draw(t, "jobs")}},
			{Limits: &pb.Limits{MemoryBytes: uint64(number.Draw(t, "memory")) << 24, LogBytes: uint64(number.Draw(t, "log")) << 16}},
			{Limits: &pb.Limits{HistoryBytes: uint64(number.Draw(t, "history")) << 22, HistoryAge: hours.Draw(t, "age")}},
		}).Draw(t, "change")
	})
	rapid.Check(t, func(t *rapid.T) {
		before := defaultSettings()
		for _, change := range rapid.SliceOfN(changes, 1, 40).Draw(t, "changes") {
			kept := proto.CloneOf(before)
			after, err := r.apply(before, change)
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
			reset := withoutWidenings(after)
			for i, power := range powers(reset) {
				if power != min(powers(after)[i], powers(defaultSettings())[i]) {
					t.Fatalf("a reset of %v leaves %v", after, reset)
				}
			}
			before = after
		}
	})
}
