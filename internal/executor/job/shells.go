package job

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// turnWait lets commands that were sent together run one after another.
const turnWait = 2 * time.Second

// ShellSpec is a command for a named shell. Its Launch and Dir are for the shell itself, should one have to start.
type ShellSpec struct {
	Spec
	Name, Program, Command string
	// Reset ends the shell first.
	Reset  bool
	Attend Attend
}

func (s *ShellSpec) owns(record *pb.Job) bool {
	return record.GetShell() == s.Name && record.GetShellJobId() == "" && record.GetCaller() == s.Caller && record.GetWorkspaceId() == s.Workspace.GetId()
}

type shellKey struct{ caller, workspace, name string }

// RunInShell starts a command as a job of its own. If its shell is new, in place of one that was not reset, lost says why.
func (t *Table) RunInShell(ctx context.Context, spec ShellSpec) (j *Job, lost string, err error) {
	if err := t.Check(&Spec{Workspace: spec.Workspace, Timeout: spec.Timeout, inShell: &shell{}}); err != nil {
		return nil, "", err
	}
	s, lost, err := t.findShell(ctx, &spec)
	if err != nil {
		return nil, "", err
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, "", context.Cause(ctx)
	case <-time.After(turnWait):
		var busy string
		for _, other := range t.running(func(record *pb.Job) bool { return record.GetShellJobId() == s.job.Record().GetId() }) {
			busy = other.Record().GetId()
		}
		return nil, "", fault.New(fault.Conflict, "the shell %q is still running job %s", spec.Name, busy).
			WithHint("wait for it with job_read, interrupt it with job_stop, or name another shell")
	}
	release := func() { <-s.turn }
	if s.job.isDone() && s.commands > 0 {
		// The command before this one ended it.
		release()
		spec.Reset = false
		return t.RunInShell(ctx, spec)
	}
	command := s.newCommand(spec.Command)
	run := spec.Spec
	run.streams, run.shellName, run.inShell, run.Dir = command, spec.Name, s, s.directory()
	run.Launch = func(ctx context.Context, _ sandbox.Command) (Launched, error) {
		launched, err := spec.Attend(ctx)
		s.job.forgetBlocked()
		launched.Process, launched.Listening, launched.Blocked, launched.finish = command, s.job.Listening, s.job.Blocked, command.finish
		return launched, err
	}
	run.released = release
	if j, err = t.Start(ctx, run); err != nil {
		release()
		return nil, "", err
	}
	// Until the shell has read the whole line, a typed interrupt would have it run the rest.
	select {
	case <-command.begun:
	case <-j.Done():
	case <-time.After(turnWait):
	}
	return j, lost, nil
}

func (s *shell) directory() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cwd
}

// findShell returns a running shell. Only one call at a time starts or ends it.
func (t *Table) findShell(ctx context.Context, spec *ShellSpec) (_ *shell, lost string, err error) {
	key := shellKey{spec.Caller, spec.Workspace.GetId(), spec.Name}
	live := func() *shell {
		t.mu.Lock()
		defer t.mu.Unlock()
		if s := t.shells[key]; s != nil && s.job.Record().GetState() == pb.JobState_JOB_STATE_RUNNING {
			return s
		}
		return nil
	}
	if s := live(); s != nil && !spec.Reset {
		return s, "", nil
	}
	done := make(chan struct{})
	for other, busy := t.changingShells.LoadOrStore(key, done); busy; other, busy = t.changingShells.LoadOrStore(key, done) {
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, "", context.Cause(ctx)
		}
	}
	defer close(done)
	defer t.changingShells.Delete(key)
	if s := live(); s != nil && !spec.Reset {
		return s, "", nil
	} else if s != nil {
		s.job.end(ending{state: pb.JobState_JOB_STATE_STOPPED, reason: "its shell was reset"}, 0)
		<-s.job.Done()
	}
	all := t.All()
	if last := slices.IndexFunc(all, spec.owns); last >= 0 && !spec.Reset {
		if lost = all[last].GetReason(); lost == "" {
			lost = fmt.Sprintf("it exited with %d", all[last].GetExitCode())
		}
	}

	s, err := openShell(spec.Dir)
	if err != nil {
		return nil, "", cannotOpen(err)
	}
	own := spec.Spec
	own.Argv, own.Env, own.Title = shellArgv(spec.Program), []string{"PS1=", "PS2="}, "the shell "+spec.Name
	own.streams, own.shellName, own.Timeout = s, spec.Name, spec.limits().GetMaxJobTimeout().AsDuration()
	if s.job, err = t.Start(ctx, own); err != nil {
		return nil, "", err
	}
	// Between commands, a change may be a background process's or the operator's.
	s.job.act.Detach()
	t.mu.Lock()
	maps.DeleteFunc(t.shells, func(_ shellKey, old *shell) bool { return old.job.isDone() })
	t.shells[key] = s
	t.mu.Unlock()
	// After a crash, the record is how the next call knows that there was one.
	return s, lost, t.Persist(s.job)
}
