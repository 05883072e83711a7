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
	longestJob  = 24 * time.Hour
	leastMemory = 32 << 20
	leastLog    = 64 << 10
	maxPatterns = 256
)

func defaultSettings() *pb.Settings {
	return &pb.Settings{Limits: &pb.Limits{
		JobTimeout:    durationpb.New(30 * time.Minute),
		MaxJobTimeout: durationpb.New(longestJob),
		MemoryBytes:   8 << 30,
		Processes:     1024,
		LiveJobs:      32,
		LogBytes:      16 << 20,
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
	if err := applyPatterns(s, change); err != nil {
		return nil, err
	}
	if err := r.applyExposure(s, change); err != nil {
		return nil, err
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
		return fault.New(fault.TooLarge, "a workspace has at most %d patterns", maxPatterns).WithHint("use wider ones")
	}
	return nil
}

func (r *Registry) applyExposure(s *pb.Settings, change *pb.SettingsChange) error {
	for _, path := range change.GetUnexpose() {
		if !slices.Contains(s.GetExpose(), path) {
			path = Resolve(path)
		}
		if !slices.Contains(s.GetExpose(), path) {
			return fault.New(fault.NotFound, "%s is not exposed", path).WithHint("`adminctl workspace show` lists what is")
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
	}
	usual, longest := l.GetJobTimeout().AsDuration(), l.GetMaxJobTimeout().AsDuration()
	if usual > longest && change.GetJobTimeout() == nil {
		usual, l.JobTimeout = longest, l.GetMaxJobTimeout()
	}
	switch {
	case usual <= 0 || usual > longest || longest > longestJob:
		return nil, fault.New(fault.InvalidArgument, "a job timeout of %s with a greatest one of %s is out of range", usual, longest).
			WithHint("both are above zero, --job-timeout is at most --max-job-timeout, and that is at most %s", longestJob)
	case l.GetMemoryBytes() < leastMemory:
		return nil, fault.New(fault.InvalidArgument, "no job runs in %d bytes of memory", l.GetMemoryBytes()).WithHint("the least is 32MiB")
	case l.GetLogBytes() < leastLog:
		return nil, fault.New(fault.InvalidArgument, "a log of %d bytes cannot hold a reply", l.GetLogBytes()).WithHint("the least is 64KiB")
	}
	return l, nil
}

// widenings names each thing that after allows and before did not.
func widenings(before, after *pb.Settings) (widened []string) {
	note := func(is bool, what string) {
		if is {
			widened = append(widened, what)
		}
	}
	adds := func(from, to []string) bool {
		return slices.ContainsFunc(to, func(item string) bool { return !slices.Contains(from, item) })
	}
	note(before.GetReadOnly() && !after.GetReadOnly(), "make a read-only workspace writable")
	note(before.GetExpires() != nil && (after.GetExpires() == nil || after.GetExpires().AsTime().After(before.GetExpires().AsTime())),
		"extend a workspace's time")
	note(adds(after.GetHide(), before.GetHide()) || adds(before.GetUnhide(), after.GetUnhide()), "unhide files")
	note(adds(before.GetExpose(), after.GetExpose()), "expose a path to jobs")
	note(!proto.Equal(lower(before.GetLimits(), after.GetLimits()), after.GetLimits()), "raise a limit")
	return widened
}

// restrictsFiles reports whether a default workspace over the same files would get round the settings.
func restrictsFiles(s *pb.Settings) bool {
	return s.GetReadOnly() || s.GetExpires() != nil || len(s.GetHide()) > 0
}

// withoutWidenings is what both s and the default settings allow.
func withoutWidenings(s *pb.Settings) *pb.Settings {
	return &pb.Settings{
		ReadOnly: s.GetReadOnly(), Expires: s.GetExpires(), Hide: s.GetHide(),
		Limits: lower(s.GetLimits(), defaultSettings().GetLimits()),
	}
}

func lower(a, b *pb.Limits) *pb.Limits {
	return &pb.Limits{
		JobTimeout:    durationpb.New(min(a.GetJobTimeout().AsDuration(), b.GetJobTimeout().AsDuration())),
		MaxJobTimeout: durationpb.New(min(a.GetMaxJobTimeout().AsDuration(), b.GetMaxJobTimeout().AsDuration())),
		MemoryBytes:   min(a.GetMemoryBytes(), b.GetMemoryBytes()),
		Processes:     min(a.GetProcesses(), b.GetProcesses()),
		LiveJobs:      min(a.GetLiveJobs(), b.GetLiveJobs()),
		LogBytes:      min(a.GetLogBytes(), b.GetLogBytes()),
	}
}
