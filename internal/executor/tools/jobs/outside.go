package jobs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"paddock/internal/executor/call"
	"paddock/internal/executor/egress"
	"paddock/internal/executor/job"
	"paddock/internal/executor/job/reckless"
	"paddock/internal/executor/job/ssh"
	"paddock/internal/executor/runtimes"
	"paddock/internal/executor/secret"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/tool"
	"paddock/internal/unconfined"
)

const (
	// remoteHome stands for a home directory whose name is not known here.
	remoteHome = "/home/~"
	// summaryBytes of each part of a command are shown to the operator.
	summaryBytes = 1000
)

// startTrusted starts a job on this machine with the operator's own authority.
func (s Service) startTrusted(ctx context.Context, c *call.Call, spec job.Spec) (*job.Job, error) {
	if !slices.Contains(c.Scopes, pb.Scope_SCOPE_WRITE) {
		return nil, fault.New(fault.Denied, "trusted-host needs the scope write, since nothing would keep the job from writing").
			WithHint("leave profile out, or the operator can add write to --scopes in the client's configuration")
	}
	if err := checkTrusted(c.Workspace); err != nil {
		return nil, err
	}
	env, err := s.Operator.Environ(ctx)
	if err != nil {
		return nil, err
	}
	home, _ := sandbox.LookupEnv(env, "HOME")
	spec.Env, spec.Profile, spec.Permitted = append(env, spec.Env...), pb.JobProfile_JOB_PROFILE_TRUSTED_HOST, checkTrusted
	if err := checkHarm(c.Workspace, reckless.Command{Argv: spec.Argv, Env: spec.Env, Dir: spec.Dir, Home: home, WholeEnv: true, Stdin: spec.Stdin}); err != nil {
		return nil, err
	}
	spec.Launch = func(ctx context.Context, command sandbox.Command) (job.Launched, error) {
		// The job is in the table by now, so whoever turns the setting off after this finds it there.
		if err := checkTrusted(s.Current(c.Workspace.GetId())); err != nil {
			return job.Launched{}, err
		}
		// What a sandboxed job has left for the host to run must be in quarantine first.
		if _, err := c.Guard.Sync(ctx); err != nil {
			return job.Launched{}, err
		}
		launched, err := s.launch(command, func() {})
		launched.Listening = sandbox.ListeningOnHost
		return launched, err
	}
	return s.Table.Start(ctx, spec)
}

func checkTrusted(ws *pb.Workspace) error {
	set := func(flag string) string { return fault.Command("adminctl", "workspace", "set", ws.GetPath(), flag) }
	switch settings := ws.GetSettings(); {
	case !settings.GetTrustedHost():
		return fault.New(fault.Denied, "the workspace %s runs jobs only in the sandbox", ws.GetName()).
			WithHint("leave profile out, or the operator can hand jobs their whole account with %s", set("--trusted-host"))
	case settings.GetReadOnly():
		return fault.New(fault.Denied, "the workspace %s is read-only, which nothing would hold a trusted-host job to", ws.GetName()).
			WithHint("leave profile out, or the operator can run %s", set("--read-only=false"))
	}
	return nil
}

func checkHarm(ws *pb.Workspace, command reckless.Command) error {
	command.Banned, _ = runtimes.Denied(ws.GetSettings().GetModelRuntimes())
	switch found := reckless.Check(command); {
	case found.Harm != "":
		return fault.New(fault.Denied, "the command would %s, so none of it was run", found.Harm).
			WithHint("no setting allows this; if it is really meant, the operator can run it in a terminal")
	case found.Banned != "":
		return fault.New(fault.Denied, "%s is a model runtime, which jobs may not run", found.Banned).
			WithHint("the operator can allow it with %s", fault.Command("adminctl", "workspace", "set", ws.GetPath(), "--remove-model-runtime", found.Banned))
	case found.Unreadable != nil:
		return fault.New(fault.InvalidArgument, "the command has a syntax error, so none of it was run: %s", tool.Clip(found.Unreadable.Error(), 200)).
			WithHint("outside the sandbox, a command must parse as bash")
	}
	return nil
}

// startRemote starts a job on an ssh host, under a grant that it holds to its end.
func (s Service) startRemote(ctx context.Context, c *call.Call, request *pb.RunJobRequest, spec job.Spec) (*job.Job, error) {
	host, err := unconfined.ParseHost(request.GetHost())
	switch {
	case err != nil:
		return nil, err
	case request.GetProfile() != pb.JobProfile_JOB_PROFILE_UNSPECIFIED:
		return nil, fault.New(fault.InvalidArgument, "give at most one of host and profile").WithHint("profile is for a job on this machine; one on a host has no sandbox")
	case request.GetPty():
		return nil, fault.New(fault.InvalidArgument, "a job on an ssh host has no terminal").WithHint("leave pty out, and give its input in stdin")
	case request.GetUntilPort() != 0:
		return nil, errNoPort
	case strings.HasPrefix(spec.Argv[0], "-"):
		return nil, fault.New(fault.InvalidArgument, "argv[0] starts with a dash").WithHint("it names the program to run; put ./ before such a name")
	case strings.ContainsRune(request.GetCwd(), 0):
		return nil, fault.New(fault.InvalidArgument, "cwd cannot hold a NUL character")
	}
	command := ssh.Command{Line: request.GetCommand(), Argv: spec.Argv, Env: spec.Env, Dir: request.GetCwd(), Stdin: spec.Stdin}
	// What can refuse the job without running ssh comes before the operator is asked.
	if err := cmp.Or(
		checkHarm(c.Workspace, reckless.Command{Argv: spec.Argv, Env: spec.Env, Dir: command.WorkDir(remoteHome), Home: remoteHome, Stdin: spec.Stdin}),
		checkAlias(c.Workspace, host),
		s.Table.Check(&spec),
	); err != nil {
		return nil, err
	}
	program, err := s.Operator.Program(ctx, "ssh")
	if err != nil {
		return nil, err
	}
	env, err := s.Operator.Environ(ctx)
	if err != nil {
		return nil, err
	}
	hold, err := c.Grants.Require(ctx, call.Need{
		Kind: pb.GrantKind_GRANT_KIND_SSH, Values: []string{host.String()},
		Summary: func(context.Context) ([]string, error) { return summarise(host, request), nil },
	})
	if err != nil {
		return nil, err
	}
	spec.Host, spec.Dir, spec.Stdin, spec.HoldStdin = host.String(), command.Dir, command.Script(), true
	// leadsTo is the host as ssh's configuration resolves it, once that is known.
	var leadsTo atomic.Pointer[unconfined.Host]
	permitted := func(ws *pb.Workspace) error {
		if resolved := leadsTo.Load(); resolved != nil {
			return cmp.Or(checkAlias(ws, host), checkDestination(ws, *resolved))
		}
		return checkAlias(ws, host)
	}
	spec.Permitted = permitted
	spec.Launch = func(ctx context.Context, local sandbox.Command) (job.Launched, error) {
		// Only now, since the configuration may have ssh look the name up, or run a command with it.
		client, err := ssh.Configure(ctx, program, env, host)
		if err != nil {
			return job.Launched{}, err
		}
		leadsTo.Store(&unconfined.Host{Name: client.HostName, Port: client.Port})
		if err := permitted(s.Current(c.Workspace.GetId())); err != nil {
			return job.Launched{}, err
		}
		select {
		case <-hold.Ended:
			return job.Launched{}, call.ErrGrantEnded
		default:
		}
		local.Argv, local.Env, local.Dir = client.Argv, client.Env, "/"
		launched, err := s.launch(local, hold.Release)
		launched.Revoked = hold.Ended
		return launched, err
	}
	j, err := s.Table.Start(ctx, spec)
	if err != nil {
		hold.Refund()
		hold.Release()
	}
	return j, err
}

// checkAlias passes a name that no deny list could hold, since ssh's configuration may know it.
func checkAlias(ws *pb.Workspace, host unconfined.Host) error {
	if err := checkDestination(ws, host); !fault.Is(err, fault.InvalidArgument) {
		return err
	}
	return nil
}

func checkDestination(ws *pb.Workspace, host unconfined.Host) error {
	to, err := egress.ParseDestination(net.JoinHostPort(host.Name, strconv.Itoa(int(cmp.Or(host.Port, ssh.DefaultPort)))))
	if err != nil {
		return err
	}
	return egress.Check(ws.GetSettings(), to)
}

func summarise(host unconfined.Host, request *pb.RunJobRequest) []string {
	lines := []string{
		fmt.Sprintf("run a command on %s over your ssh; the grant allows any command there, not only this one", host),
		"the first command to ask: " + tool.Clip(masked(request), summaryBytes),
		"directory: " + tool.Clip(cmp.Or(request.GetCwd(), "~"), summaryBytes),
	}
	if names := slices.Sorted(maps.Keys(request.GetEnv())); len(names) > 0 {
		lines = append(lines, "variables: "+tool.Clip(strings.Join(names, " "), summaryBytes))
	}
	if size := len(request.GetStdin()); size > 0 {
		lines = append(lines, fmt.Sprintf("input, %d bytes: %s", size, tool.Clip(secret.Mask(tool.Prefix(request.GetStdin(), 16*summaryBytes)), summaryBytes)))
	}
	return lines
}

// launch runs a command unconfined, and calls ended once it has.
func (s Service) launch(command sandbox.Command, ended func()) (job.Launched, error) {
	process, err := unconfined.Start(s.HostDir, command)
	if err != nil {
		return job.Launched{}, err
	}
	return job.Launched{Process: process, Settle: func() []string {
		ended()
		if count := process.Survivors(); count > 0 {
			return []string{fmt.Sprintf("%d of its processes could not be ended, and may still run as another user", count)}
		}
		return nil
	}}, nil
}
