// Package git reads repositories without trusting them.
//
// A repository's config can name programs, so every git process that opens one
// runs in a read-only sandbox, with the git directory that was pinned at
// registration. The few files that the package reads itself are only parsed.
package git

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
)

const (
	idleTime   = 10 * time.Second
	timeLimit  = 15 * time.Second
	maxErrors  = 8 << 10
	maxMemory  = 4 << 30
	maxThreads = 512
)

// Config is what a Runner needs.
type Config struct {
	// Repository is nil for a workspace that is in none. The runner then serves only repositories nested in it.
	Repository *pb.Repository
	// SandboxDir is the Spec.Dir of the runner's own sandbox.
	Workspace, SandboxDir string
	Deny                  []string
	// Locate finds a git that lies in no workspace, and what a sandbox must show for it to run.
	Locate func(ctx context.Context) (program string, readOnly []string, err error)
}

// Runner runs git for one workspace. Its sandbox lives only while it is in use. It is safe for concurrent use.
type Runner struct {
	config Config

	mu      sync.Mutex
	box     sandbox.Box
	program string
	users   int
	idle    *time.Timer
	closed  bool
}

// NewRunner starts nothing yet.
func NewRunner(config Config) *Runner { return &Runner{config: config} }

// Command is one run of git.
type Command struct {
	// Repository is one nested in the workspace, or nil for the pinned one.
	Repository *pb.Repository
	Args       []string
	// Stdout takes the output. Git is ended, with `too_large`, if that passes MaxOutput bytes.
	Stdout    io.Writer
	MaxOutput int64
	// NoWorkTree marks a command that reads only the git directory, and prints paths
	// from the top of the repository. It works even if the sandbox does not show that top.
	NoWorkTree bool
}

// Result is how git ended.
type Result struct {
	Code   int
	Stderr string
}

// Run runs git to its end. A non-zero exit is a Result, not an error.
func (r *Runner) Run(ctx context.Context, command Command) (Result, error) {
	repository, err := r.verify(command.Repository)
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	box, program, err := r.acquire(ctx)
	if err != nil {
		return Result{}, err
	}
	defer r.release()

	dir, workTree := r.config.Workspace, repository.WorkTree
	if command.NoWorkTree {
		workTree = dir
	} else if len(workTree) > len(dir) {
		dir = workTree
	}
	start := sandbox.Command{
		Argv: []string{program, "config", "-z", "--name-only", "--get-regexp", `^filter\.`},
		Env:  environment(program, repository.GitDir, workTree, nil),
		Dir:  dir, Limits: sandbox.Limits{MemoryBytes: maxMemory, Processes: maxThreads},
	}
	if !command.NoWorkTree {
		// Git has no switch for filters, so each one is found and blanked.
		var keys strings.Builder
		if _, err := run(ctx, box, start, &keys, maxSmallFile); err != nil {
			return Result{}, err
		}
		start.Env = environment(program, repository.GitDir, workTree, strings.Split(keys.String(), "\x00"))
	}
	start.Argv = slices.Concat([]string{program, "--no-pager"}, command.Args)
	return run(ctx, box, start, command.Stdout, command.MaxOutput)
}

// verify refuses a repository whose .git no longer leads where it did.
func (r *Runner) verify(repository *pb.Repository) (*pb.Repository, error) {
	if repository == nil {
		repository = r.config.Repository
	}
	if repository == nil {
		return nil, fault.New(fault.NotFound, "the workspace was in no git repository when it was registered")
	}
	if now, err := At(repository.WorkTree); err != nil || !proto.Equal(now, repository) {
		return nil, fault.New(fault.Denied, "%s/.git no longer leads to the pinned git directory %s", repository.WorkTree, repository.GitDir).
			WithHint("if the operator changed it, they can pin it again with %s and then %s",
				fault.Command("adminctl", "workspace", "remove", r.config.Workspace),
				fault.Command("adminctl", "workspace", "add", r.config.Workspace))
	}
	return repository, nil
}

func run(ctx context.Context, box sandbox.Box, start sandbox.Command, stdout io.Writer, limit int64) (Result, error) {
	outRead, outWrite, err := os.Pipe()
	if err != nil {
		return Result{}, err
	}
	defer outRead.Close()
	errRead, errWrite, err := os.Pipe()
	if err != nil {
		outWrite.Close()
		return Result{}, err
	}
	defer errRead.Close()
	start.Stdout, start.Stderr = outWrite, errWrite
	process, err := box.Start(ctx, start)
	outWrite.Close()
	errWrite.Close()
	if err != nil {
		return Result{}, err
	}
	defer context.AfterFunc(ctx, func() {
		process.Stop(0)
		outRead.Close()
		errRead.Close()
	})()

	var stderr strings.Builder
	var outErr error
	var readers sync.WaitGroup
	readers.Go(func() {
		// Diagnostics are kept as far as they can be read.
		_, _ = io.CopyN(&stderr, errRead, maxErrors)
		_, _ = io.Copy(io.Discard, errRead)
	})
	readers.Go(func() {
		if outErr = copyAtMost(stdout, outRead, limit); outErr != nil {
			process.Stop(0)
		}
	})
	exit := process.Wait()
	readers.Wait()
	switch {
	case ctx.Err() != nil:
		return Result{}, fault.From(ctx.Err())
	case outErr != nil:
		return Result{}, outErr
	case exit.Cause != sandbox.NoCause:
		return Result{}, fault.New(fault.Unavailable, "git passed a limit of its sandbox, or the sandbox closed")
	}
	return Result{Code: exit.Code, Stderr: strings.TrimSpace(stderr.String())}, nil
}

func copyAtMost(to io.Writer, from io.Reader, limit int64) error {
	_, err := io.CopyN(to, from, limit)
	if err == nil {
		_, err = io.CopyN(io.Discard, from, 1)
	}
	switch {
	case err == nil:
		return fault.New(fault.TooLarge, "git printed more than %d bytes", limit)
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

func (r *Runner) acquire(ctx context.Context) (sandbox.Box, string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, "", fault.New(fault.Unavailable, "the workspace is closed")
	}
	if r.box != nil {
		select {
		case <-r.box.Done():
			_ = r.closeBox() // It is gone already.
		default:
		}
	}
	if r.box == nil {
		program, readOnly, err := r.config.Locate(ctx)
		if err != nil {
			return nil, "", err
		}
		spec := sandbox.Spec{Dir: r.config.SandboxDir, Workspace: r.config.Workspace, ReadOnly: slices.Clone(readOnly), Deny: r.config.Deny}
		// A linked worktree's own git directory lies within the common one.
		if common := r.config.Repository.GetCommonDir(); common != "" && !paths.Within(common, spec.Workspace) {
			spec.ReadOnly = append(spec.ReadOnly, common)
		}
		box, err := native.Start(ctx, spec)
		if err != nil {
			return nil, "", err
		}
		r.box, r.program = box, program
	}
	r.users++
	return r.box, r.program, nil
}

func (r *Runner) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users--
	if r.idle != nil {
		r.idle.Stop()
	}
	r.idle = time.AfterFunc(idleTime, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.users == 0 {
			_ = r.closeBox() // Nobody is waiting to hear, and the next use starts afresh.
		}
	})
}

func (r *Runner) closeBox() error {
	box := r.box
	if r.box = nil; box == nil {
		return nil
	}
	return box.Close()
}

// Close ends any git that is running.
func (r *Runner) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	return r.closeBox()
}
