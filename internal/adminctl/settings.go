package adminctl

import (
	"errors"
	"strconv"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/paths"
	"paddock/internal/pb"
)

var errEmpty = errors.New("it is empty")

// settingsFlags declares the flags of a workspace's settings, which fill in the returned change.
func settingsFlags(flags *pflag.FlagSet) *pb.SettingsChange {
	change := &pb.SettingsChange{}
	limits := func() *pb.Limits {
		if change.Limits == nil {
			change.Limits = &pb.Limits{}
		}
		return change.Limits
	}
	flags.SortFlags = false
	flags.BoolFunc("read-only", "refuse every change; --read-only=false allows them again", func(text string) error {
		readOnly, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("it must be true or false")
		}
		change.ReadOnly = &readOnly
		return nil
	})
	flags.Func("expires", "end all access after `DURATION`, such as 8h or 7d, or never", func(text string) error {
		if text == "never" {
			change.ExpiresIn = durationpb.New(0)
			return nil
		}
		return setDuration(&change.ExpiresIn, text)
	})
	flags.StringArrayVar(&change.Hide, "hide", nil, "make the files that match `GLOB` unreadable")
	flags.StringArrayVar(&change.Unhide, "unhide", nil, "take back a --hide, or exempt `GLOB` from the default hiding")
	flags.Func("expose", "let jobs read `PATH`, outside the workspace", appendPath(&change.Expose))
	flags.Func("unexpose", "take back the --expose of `PATH`", appendPath(&change.Unexpose))
	flags.Func("job-timeout", "end a job that names no timeout after `DURATION`", func(text string) error {
		return setDuration(&limits().JobTimeout, text)
	})
	flags.Func("max-job-timeout", "the longest `DURATION` that a job may ask for", func(text string) error {
		return setDuration(&limits().MaxJobTimeout, text)
	})
	flags.Func("memory", "the memory of one job, a `SIZE` such as 2GiB", func(text string) (err error) {
		limits().MemoryBytes, err = parseSize(text)
		return err
	})
	flags.Func("processes", "at most `N` processes in one job", func(text string) (err error) {
		limits().Processes, err = parseCount(text)
		return err
	})
	flags.Func("live-jobs", "at most `N` jobs at once", func(text string) (err error) {
		limits().LiveJobs, err = parseCount(text)
		return err
	})
	flags.Func("log-size", "keep `SIZE` of one job's output", func(text string) (err error) {
		limits().LogBytes, err = parseSize(text)
		return err
	})
	return change
}

func setDuration(target **durationpb.Duration, text string) error {
	d, err := parseDuration(text)
	*target = durationpb.New(d)
	return err
}

func appendPath(list *[]string) func(string) error {
	return func(text string) error {
		if text == "" {
			return errEmpty
		}
		path, err := paths.Abs(text)
		*list = append(*list, path)
		return err
	}
}
