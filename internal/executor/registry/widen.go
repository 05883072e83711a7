package registry

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/executor/egress"
	"paddock/internal/executor/policy"
	"paddock/internal/pb"
)

// widenings names each thing that after allows and before did not.
func widenings(before, after *pb.Settings) (widened []string) {
	note := func(is bool, what string) {
		if is {
			widened = append(widened, what)
		}
	}
	note(before.GetReadOnly() && !after.GetReadOnly(), "make a read-only workspace writable")
	note(before.GetExpires() != nil && (after.GetExpires() == nil || after.GetExpires().AsTime().After(before.GetExpires().AsTime())),
		"extend a workspace's time")
	note(adds(after.GetHide(), before.GetHide()) || adds(before.GetUnhide(), after.GetUnhide()), "unhide files")
	note(adds(before.GetExpose(), after.GetExpose()), "expose a path to jobs")
	note(!proto.Equal(lower(before.GetLimits(), after.GetLimits()), after.GetLimits()), "raise a limit")
	note(egress.Widens(before.GetNetwork(), after.GetNetwork()), "let jobs reach more of the network")
	note(adds(after.GetDenyHosts(), before.GetDenyHosts()), "take a host off the deny list")
	note(!before.GetTrustedHost() && after.GetTrustedHost(), "let jobs run outside the sandbox")
	note(policy.Widens(before.GetRules(), after.GetRules()), "loosen the rules")
	was, is := before.GetModelRuntimes(), after.GetModelRuntimes()
	note(!was.GetAllowed() && is.GetAllowed() || adds(is.GetAdded(), was.GetAdded()) || adds(was.GetRemoved(), is.GetRemoved()),
		"let jobs use a model runtime")
	note(slices.ContainsFunc(after.GetForwards(), func(f *pb.Forward) bool {
		return !slices.ContainsFunc(before.GetForwards(), func(old *pb.Forward) bool { return proto.Equal(old, f) })
	}), "forward a port")
	return widened
}

// adds reports whether to holds something that from does not.
func adds(from, to []string) bool {
	return slices.ContainsFunc(to, func(item string) bool { return !slices.Contains(from, item) })
}

// withoutWidenings is what both s and the default settings allow.
func withoutWidenings(s *pb.Settings) *pb.Settings {
	return &pb.Settings{
		ReadOnly: s.GetReadOnly(), Expires: s.GetExpires(), Hide: s.GetHide(), DenyHosts: s.GetDenyHosts(),
		Limits:        lower(s.GetLimits(), defaultSettings().GetLimits()),
		Rules:         slices.DeleteFunc(slices.Clone(s.GetRules()), func(rule *pb.Rule) bool { return rule.GetVerdict() == policy.Allow }),
		ModelRuntimes: modelRuntimes(false, s.GetModelRuntimes().GetAdded(), nil),
	}
}

// restricted reports whether the default settings allow something that s does not.
func restricted(s *pb.Settings) bool { return len(widenings(s, defaultSettings())) > 0 }

func lower(a, b *pb.Limits) *pb.Limits {
	return &pb.Limits{
		JobTimeout:    durationpb.New(min(a.GetJobTimeout().AsDuration(), b.GetJobTimeout().AsDuration())),
		MaxJobTimeout: durationpb.New(min(a.GetMaxJobTimeout().AsDuration(), b.GetMaxJobTimeout().AsDuration())),
		MemoryBytes:   min(a.GetMemoryBytes(), b.GetMemoryBytes()),
		Processes:     min(a.GetProcesses(), b.GetProcesses()),
		LiveJobs:      min(a.GetLiveJobs(), b.GetLiveJobs()),
		LogBytes:      min(a.GetLogBytes(), b.GetLogBytes()),
		HistoryBytes:  min(a.GetHistoryBytes(), b.GetHistoryBytes()),
		HistoryAge:    durationpb.New(min(a.GetHistoryAge().AsDuration(), b.GetHistoryAge().AsDuration())),
	}
}
