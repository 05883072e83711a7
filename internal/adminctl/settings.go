package adminctl

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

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
	flags.BoolFunc("read-only", "refuse every change; --read-only=false allows them again", setSwitch(&change.ReadOnly))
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
	networkFlags(flags, change)
	flags.BoolFunc("trusted-host", "let a job ask to run outside the sandbox; =false takes that back", setSwitch(&change.TrustedHost))
	ruleFlags(flags, change)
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
	flags.Func("history-size", "let earlier contents, for undo, take `SIZE`", func(text string) (err error) {
		limits().HistoryBytes, err = parseSize(text)
		return err
	})
	flags.Func("history-age", "keep a change for `DURATION`", func(text string) error { return setDuration(&limits().HistoryAge, text) })
	return change
}

func networkFlags(flags *pflag.FlagSet, change *pb.SettingsChange) {
	flags.Func("network", "replace where jobs may connect: off, or a `LIST` of public, packages and HOST[:PORT]", appendList(&change.Network))
	flags.Func("deny-host", "refuse `HOST[:PORT]` in every mode, and under any grant", appendList(&change.DenyHosts))
	flags.Func("undeny-host", "take back the --deny-host of `HOST[:PORT]`", appendList(&change.UndenyHosts))
	flags.Func("forward", "serve a job's port on your loopback: `JOBPORT[:HOSTPORT]`", func(text string) (err error) {
		forward := &pb.Forward{}
		change.Forward = append(change.Forward, forward)
		jobPort, hostPort, differ := strings.Cut(text, ":")
		if forward.JobPort, err = parsePort(jobPort); err == nil && differ {
			forward.HostPort, err = parsePort(hostPort)
		}
		return err
	})
	flags.Func("unforward", "take back the --forward of `JOBPORT`", func(text string) error {
		port, err := parsePort(text)
		change.Unforward = append(change.Unforward, port)
		return err
	})
	flags.BoolFunc("allow-model-runtimes", "let jobs use agent programs and model APIs; =false takes that back", setSwitch(&change.AllowModelRuntimes))
	flags.Func("add-model-runtime", "count the program or host `NAME` as a model runtime", appendList(&change.AddModelRuntimes))
	flags.Func("remove-model-runtime", "stop counting `NAME` as one", appendList(&change.RemoveModelRuntimes))
}

func ruleFlags(flags *pflag.FlagSet, change *pb.SettingsChange) {
	appendRule := func(list *[]*pb.Rule, verdict pb.Verdict) func(string) error {
		return func(text string) error {
			name, pattern, hasPattern := strings.Cut(text, ":")
			// An unset shell variable must not turn a rule about a path into one about every call.
			if name == "" || (hasPattern && pattern == "") {
				return errors.New("it must be TOOL or TOOL:PATTERN, such as job_run or 'file_*:docs/**'")
			}
			*list = append(*list, &pb.Rule{Verdict: verdict, Tool: name, Path: pattern})
			return nil
		}
	}
	declare := func(verdict pb.Verdict, usage string) {
		flags.Func(tool.Name(verdict), usage, appendRule(&change.Rules, verdict))
	}
	declare(pb.Verdict_VERDICT_ALLOW, "let the calls that match `TOOL[:PATTERN]` run without asking")
	declare(pb.Verdict_VERDICT_ASK, "hold the calls that match `TOOL[:PATTERN]` for your approval")
	declare(pb.Verdict_VERDICT_DENY, "refuse the calls that match `TOOL[:PATTERN]`")
	flags.Func("drop-rule", "remove the rule for `TOOL[:PATTERN]`", appendRule(&change.DropRules, pb.Verdict_VERDICT_UNSPECIFIED))
}
