package jobs

import (
	"cmp"
	"context"
	"regexp"
	"sync"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

var shellName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_.-]+$`) })

// RunInShell handles shell_run.
func (s Service) RunInShell(ctx context.Context, request *pb.RunInShellRequest) (*pb.JobReply, error) {
	c, name, command := call.From(ctx), cmp.Or(request.GetShell(), "default"), request.GetCommand()
	switch {
	case !shellName().MatchString(name):
		return nil, fault.New(fault.InvalidArgument, "%q cannot name a shell", name).WithHint("it is a name of your choice, such as build, and not a program's path")
	case command == "" && !request.GetReset_():
		return nil, fault.New(fault.InvalidArgument, `argument "command" is missing or empty`).WithHint("only reset can do without one")
	}
	goal, err := newGoal(request.GetUntil(), request.GetUntilPort())
	if err != nil {
		return nil, err
	}
	spec, err := specify(ctx, c, &pb.RunJobRequest{Command: cmp.Or(command, ":"), TimeoutMs: request.GetTimeoutMs()})
	if err != nil {
		return nil, err
	}
	program := toolchain.LastingShell(name == "bash")
	if program == "" {
		return nil, fault.New(fault.Unavailable, "this machine has neither zsh nor bash").WithHint("use job_run, or the operator can install one")
	}
	j, lost, err := s.Table.RunInShell(ctx, job.ShellSpec{Spec: spec, Name: name, Program: program, Command: command, Reset: request.GetReset_(), Attend: c.Attend})
	if err != nil {
		return nil, err
	}
	return s.follow(ctx, j, goal, request.WaitMs, request.GetMaxBytes(), lost)
}
