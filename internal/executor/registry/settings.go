package registry

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	longestJob   = 24 * time.Hour
	leastMemory  = 32 << 20
	leastLog     = 64 << 10
	leastHistory = 1 << 20
	maxPatterns  = 256
)

func defaultSettings() *pb.Settings {
	return &pb.Settings{Limits: &pb.Limits{
		JobTimeout:    durationpb.New(30 * time.Minute),
		MaxJobTimeout: durationpb.New(longestJob),
		MemoryBytes:   8 << 30,
		Processes:     1024,
		LiveJobs:      32,
		LogBytes:      16 << 20,
		HistoryBytes:  2 << 30,
		HistoryAge:    durationpb.New(30 * 24 * time.Hour),
	}}
}

// apply returns a changed copy of settings.
func (r *Registry) apply(settings *pb.Settings, change *pb.SettingsChange) (_ *pb.Settings, err error) {
	s := proto.CloneOf(settings)
	if change == nil {
		return s, nil
	}
	if change.ReadOnly != nil {
		s.ReadOnly = change.GetReadOnly()
	}
	if change.GetExpiresIn() != nil {
		switch in := change.GetExpiresIn().AsDuration(); {
		case in < 0:
			return nil, fault.New(fault.InvalidArgument, "a workspace cannot expire in %s", in).WithHint("give a time from now, such as 8h")
		case in == 0:
			s.Expires = nil
		default:
			s.Expires = timestamppb.New(time.Now().Add(in))
		}
	}
	if change.TrustedHost != nil {
		s.TrustedHost = change.GetTrustedHost()
	}
	for _, step := range []func(*pb.Settings, *pb.SettingsChange) error{
		applyPatterns, r.applyExposure, applyRules, applyDenyHosts, applyModelRuntimes, applyForwards, r.applyNetwork,
	} {
		if err := step(s, change); err != nil {
			return nil, err
		}
	}
	s.Limits, err = applyLimits(s.GetLimits(), change.GetLimits())
	return s, err
}

func applyPatterns(s *pb.Settings, change *pb.SettingsChange) error {
	for _, pattern := range slices.Concat(change.GetHide(), change.GetUnhide()) {
		if pattern == "" || !doublestar.ValidatePattern(pattern) {
			return fault.New(fault.InvalidArgument, "%q is not a pattern", pattern).WithHint("write one like *.secret or config/local/**")
		}
	}
	for _, pattern := range change.GetHide() {
		s.Hide, s.Unhide = with(s.GetHide(), pattern), without(s.GetUnhide(), pattern)
	}
	for _, pattern := range change.GetUnhide() {
		if slices.Contains(s.GetHide(), pattern) {
			s.Hide = without(s.GetHide(), pattern)
		} else {
			s.Unhide = with(s.GetUnhide(), pattern)
		}
	}
	if len(s.GetHide())+len(s.GetUnhide()) > maxPatterns {
		return tooMany(maxPatterns, "patterns")
	}
	return nil
}

func (r *Registry) applyExposure(s *pb.Settings, change *pb.SettingsChange) error {
	for _, path := range change.GetUnexpose() {
		if !slices.Contains(s.GetExpose(), path) {
			path = Resolve(path)
		}
		if !slices.Contains(s.GetExpose(), path) {
			return notSet("%s is not exposed", path)
		}
		s.Expose = without(s.GetExpose(), path)
	}
	for _, path := range change.GetExpose() {
		if _, err := os.Stat(path); err != nil || !filepath.IsAbs(path) {
			return fault.New(fault.NotFound, "there is nothing at %s to expose", path).WithHint("give the whole path of a file or directory")
		}
		path = Resolve(path)
		if why := r.bounds.conflict(path); why != "" {
			return fault.New(fault.Denied, "%s cannot be exposed: it %s", path, why).WithHint("expose only the directory that jobs need")
		}
		s.Expose = with(s.GetExpose(), path)
	}
	return nil
}

func tooMany(most int, what string) error {
	return fault.New(fault.TooLarge, "a workspace has at most %d %s", most, what).WithHint("drop some, or use wider ones")
}

func notSet(format string, args ...any) error {
	return fault.New(fault.NotFound, format, args...).WithHint("`adminctl workspace show` lists the settings")
}

func with(list []string, item string) []string { return append(without(list, item), item) }

func without(list []string, item string) []string {
	return slices.DeleteFunc(list, func(other string) bool { return other == item })
}

func applyLimits(old, change *pb.Limits) (*pb.Limits, error) {
	l := &pb.Limits{
		JobTimeout:    cmp.Or(change.GetJobTimeout(), old.GetJobTimeout()),
		MaxJobTimeout: cmp.Or(change.GetMaxJobTimeout(), old.GetMaxJobTimeout()),
		MemoryBytes:   cmp.Or(change.GetMemoryBytes(), old.GetMemoryBytes()),
		Processes:     cmp.Or(change.GetProcesses(), old.GetProcesses()),
		LiveJobs:      cmp.Or(change.GetLiveJobs(), old.GetLiveJobs()),
		LogBytes:      cmp.Or(change.GetLogBytes(), old.GetLogBytes()),
		HistoryBytes:  cmp.Or(change.GetHistoryBytes(), old.GetHistoryBytes()),
		HistoryAge:    cmp.Or(change.GetHistoryAge(), old.GetHistoryAge()),
	}
	usual, longest := l.GetJobTimeout().AsDuration(), l.GetMaxJobTimeout().AsDuration()
	if usual > longest && change.GetJobTimeout() == nil {
		usual, l.JobTimeout = longest, l.GetMaxJobTimeout()
	}
	switch {
	case min(usual, longest) <= 0:
		return nil, fault.New(fault.InvalidArgument, "a timeout of %s leaves a job no time", min(usual, longest)).WithHint("give one above zero, such as 10m")
	case max(usual, longest) > longestJob:
		return nil, fault.New(fault.InvalidArgument, "a timeout of %s is too long", max(usual, longest)).WithHint("the most is 24h")
	case usual > longest:
		return nil, fault.New(fault.InvalidArgument, "a job timeout of %s is above the workspace's maximum of %s", usual, longest).
			WithHint("give a shorter --job-timeout, or a longer --max-job-timeout")
	case l.GetMemoryBytes() < leastMemory:
		return nil, fault.New(fault.InvalidArgument, "no job runs in %d bytes of memory", l.GetMemoryBytes()).WithHint("the least is 32MiB")
	case l.GetLogBytes() < leastLog:
		return nil, fault.New(fault.InvalidArgument, "a log of %d bytes cannot hold a reply", l.GetLogBytes()).WithHint("the least is 64KiB")
	case l.GetHistoryBytes() < leastHistory || l.GetHistoryAge().AsDuration() <= 0:
		return nil, fault.New(fault.InvalidArgument, "so small or so short a history could undo nothing").WithHint("the least size is 1MiB, and the age must be above zero")
	}
	return l, nil
}
