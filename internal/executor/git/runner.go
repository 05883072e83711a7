// Package git runs git on repositories without trusting them.
//
// A repository's config can name programs, so every git process that opens one
// runs in a sandbox, with those settings overridden and with the git directory that
// was pinned at registration. The few files that the package reads itself are only parsed.
package git

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

const (
	timeLimit = 15 * time.Second
	// grace lets a cancelled write take its lock files away.
	grace      = 2 * time.Second
	maxMemory  = 4 << 30
	maxThreads = 512
)

// Config is what a Runner needs.
type Config struct {
	// Repository is nil for a workspace that is in none. The runner then serves only repositories nested in it.
	Repository *pb.Repository
	// SandboxDir is the Spec.Dir of the runner's first sandbox. The others add a suffix to it.
	Workspace, SandboxDir string
	Deny                  []string
	// Locate finds a git that lies in no workspace, and what a sandbox must show for it to run.
	Locate func(ctx context.Context) (program string, readOnly []string, err error)
}

// Runner runs git for one workspace. Its sandboxes live only while they are in use. It is safe for concurrent use.
type Runner struct {
	config Config
	// bare serves the guard, which must ask git before there are masks.
	bare   *room
	masked [WriteTree + 1]*room
}

// NewRunner starts nothing yet.
func NewRunner(config Config) *Runner {
	r := &Runner{config: config}
	r.bare = newRoom(&r.config, "", WriteNothing)
	for write, suffix := range [...]string{WriteNothing: "-read", WriteData: "-data", WriteTree: "-tree"} {
		r.masked[write] = newRoom(&r.config, suffix, Write(write))
	}
	return r
}

// Write is what a command may change.
type Write int

// The kinds of Write.
const (
	WriteNothing Write = iota
	// WriteData is objects, refs, logs, the index and the state of a merge; never config or hooks.
	WriteData
	// WriteTree is that, and the workspace less its masks.
	WriteTree
)

// Command is one run of git.
type Command struct {
	// Repository is one nested in the workspace, or nil for the pinned one.
	Repository *pb.Repository
	Args       []string
	// Dir is where git starts, if not at the top of the workspace or of a nested repository.
	Dir   string
	Stdin io.Reader
	// Stdout takes the output. Git is ended, with `too_large`, if that passes MaxOutput bytes.
	Stdout    io.Writer
	MaxOutput int64
	// Timeout is 15 seconds if it is zero.
	Timeout time.Duration
	// NoWorkTree marks a command that reads only the git directory, and prints paths
	// from the top of the repository. It works even if the sandbox does not show that top.
	NoWorkTree bool
	// Masks are the guard's. A write needs them, and so does a command whose output a caller sees.
	Masks *sandbox.Masks
	// OwnMasks says that they are stricter than others', so no other command may run beside it and lift them.
	OwnMasks bool
	// Write other than WriteNothing needs Lock to be held.
	Write Write
	// Settings are the operator's, of which git gets those that name no program.
	Settings *Settings
	// NoChildren makes each git that this one runs do nothing.
	NoChildren bool
	// Env adds variables.
	Env []string
}

// Result is how git ended.
type Result struct {
	Code   int
	Stderr string
}

// Failure is the error for a command that should have succeeded, or nil if it did.
func (r Result) Failure() error {
	if r.Code == 0 {
		return nil
	}
	return fault.New(fault.Unavailable, "git failed on the repository (exit %d): %s", r.Code, r.Stderr).
		WithHint("if the repository is sound, the operator can run `adminctl doctor`")
}

// Run runs git to its end. A non-zero exit is a Result, not an error.
func (r *Runner) Run(ctx context.Context, command Command) (Result, error) {
	repository, err := r.verify(command.Repository)
	if err != nil {
		return Result{}, err
	}
	return r.runIn(ctx, repository, command)
}

// Output runs a command that must succeed, and returns what it printed.
func (r *Runner) Output(ctx context.Context, command Command) (string, error) {
	var out strings.Builder
	command.Stdout, command.MaxOutput = &out, cmp.Or(command.MaxOutput, maxListing)
	result, err := r.Run(ctx, command)
	return out.String(), cmp.Or(err, result.Failure())
}

func (r *Runner) runIn(ctx context.Context, repository *pb.Repository, command Command) (Result, error) {
	room, masks := r.bare, sandbox.Masks{}
	if command.Masks != nil {
		room, masks = r.masked[command.Write], *command.Masks
	}
	var own []Setting
	var err error
	if command.Write != WriteNothing {
		if command.Masks == nil || command.Repository != nil {
			return Result{}, errors.New("a git write needs masks, and the pinned repository")
		}
		if masks, err = writeMasks(repository, masks); err != nil {
			return Result{}, err
		}
	}
	if command.Write != WriteNothing || !command.NoWorkTree {
		if own, err = ownSettings(repository); err != nil {
			return Result{}, err
		}
	}
	if command.Settings != nil {
		// Blanked, a driver of the operator's fails, where git would otherwise do without it.
		own = append(own, command.Settings.All...)
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(command.Timeout, timeLimit))
	defer cancel()
	box, program, err := room.acquire(ctx)
	if err != nil {
		return Result{}, err
	}
	defer room.release()
	preferences, err := command.Settings.forSandbox(room, r.config.Workspace)
	if err != nil {
		return Result{}, err
	}

	dir, workTree := r.config.Workspace, repository.WorkTree
	if command.NoWorkTree {
		workTree = dir
	} else if len(workTree) > len(dir) {
		dir = workTree
	}
	if command.OwnMasks {
		room.turn.Lock()
		defer room.turn.Unlock()
	} else {
		room.turn.RLock()
		defer room.turn.RUnlock()
	}
	if command.Masks != nil {
		if err := box.Mask(ctx, masks); err != nil {
			return Result{}, err
		}
	}
	env := environment(program, room.inside(execDir), repository.GitDir, workTree, append(preferences, overrides(own)...))
	if !command.NoChildren {
		env = append(env, "PADDOCK_GIT_DIR="+repository.GitDir)
	}
	return run(ctx, box, sandbox.Command{
		Argv: slices.Concat([]string{program, "--no-pager"}, command.Args),
		Env:  append(env, command.Env...),
		Dir:  cmp.Or(command.Dir, dir), Limits: sandbox.Limits{MemoryBytes: maxMemory, Processes: maxThreads},
	}, command)
}

// Pinned returns the pinned repository, unless there is none, .git no longer leads to it, or git would not find its objects.
func (r *Runner) Pinned() (*pb.Repository, error) {
	repository, err := r.verify(nil)
	if err != nil {
		return nil, err
	}
	objects := repository.CommonDir + "/objects"
	for line := range strings.Lines(string(readSmall(objects + "/info/alternates"))) {
		if dir := strings.TrimSpace(line); dir != "" && dir[0] != '#' && !paths.Within(realPath(objects, dir), r.config.Workspace) {
			return nil, fault.New(fault.Unavailable, "the repository borrows objects from %q, as a clone with --shared or --reference does, and that is outside the workspace", dir).
				WithHint("the operator can copy them in with `git repack -a -d`, and then delete %s/info/alternates", objects)
		}
	}
	return repository, nil
}

// verify refuses a repository whose .git no longer leads where it did.
func (r *Runner) verify(repository *pb.Repository) (*pb.Repository, error) {
	if repository == nil {
		repository = r.config.Repository
	}
	if repository == nil {
		return nil, fault.New(fault.NotFound, "the workspace was in no git repository when it was registered").
			WithHint(`git_write with ["init"] makes one; if there is one by now, the operator can pin it with %s`,
				fault.Command("adminctl", "workspace", "add", r.config.Workspace))
	}
	if now, err := At(repository.WorkTree); err != nil || !proto.Equal(now, repository) {
		return nil, fault.New(fault.Denied, "%s/.git no longer leads to the pinned git directory %s", repository.WorkTree, repository.GitDir).
			WithHint("if the operator changed it, they can pin it again with %s", fault.Command("adminctl", "workspace", "add", r.config.Workspace))
	}
	return repository, nil
}

// Close ends any git that is running.
func (r *Runner) Close() error {
	err := r.bare.close()
	for _, room := range r.masked {
		err = errors.Join(err, room.close())
	}
	return err
}
