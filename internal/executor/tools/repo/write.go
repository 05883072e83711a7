package repo

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/git"
	"paddock/internal/executor/git/allow"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/tool"
)

// writeLimit is long, since a checkout that is cut short leaves the tree half changed.
const writeLimit = 10 * time.Minute

// writer is a session that holds the repository's lock.
type writer struct {
	*session
	// head is the commit before the write, or "" on an unborn branch. base is that, or else the empty tree.
	head, base string
	// approved is the digest that the operator has approved, if any. Otherwise a write that needs one sets held.
	approved string
	held     *call.Need

	result git.Result
	output clipped
}

// clipped keeps the start of what is written to it.
type clipped struct {
	text  []byte
	total int
}

func (c *clipped) Write(data []byte) (int, error) {
	c.text, c.total = append(c.text, data[:min(len(data), tool.DefaultReplyBytes-len(c.text))]...), c.total+len(data)
	return len(data), nil
}

// WriteGit runs a command that changes the repository.
func (service Service) WriteGit(ctx context.Context, request *pb.WriteGitRequest) (*pb.WriteGitResponse, error) {
	command, err := allow.Write(request.GetArgs())
	if err != nil {
		return nil, err
	}
	if command.Name == "init" {
		return service.init(ctx, command, request.GetCwd())
	}
	c := call.From(ctx)
	var reply *pb.WriteGitResponse
	var held *call.Need
	attempt := func(ctx context.Context, runner *git.Runner, g *guard.Guard) error {
		unlock, err := runner.Lock(ctx)
		if err != nil {
			return err
		}
		defer unlock()
		w := &writer{}
		if held != nil {
			w.approved = held.Values[1]
		}
		if w.session, err = service.open(ctx, runner, g, c.Workspace, command, request.GetCwd()); err != nil {
			return err
		}
		var act *history.Act
		if !w.is("add", "commit", "branch", "tag") {
			if act, err = c.History.Begin(ctx, c.Origin); err != nil {
				return err
			}
			act.Describe("", "git "+w.Name)
		}
		reply, err = w.write(ctx)
		if act.End(); reply != nil && act.Summary() != nil {
			history.Fill(reply, act.Summary())
			reply.Output = tool.Clip(reply.GetOutput(), tool.BodyBudget(0, len(reply.GetNote())+len(tool.JSON(act.Summary()))+freeText))
		}
		held = w.held
		return err
	}
	if err := attempt(ctx, c.Git, c.Guard); err != nil || held == nil {
		return reply, err
	}
	hold, err := c.Grants.Require(ctx, *held)
	if err != nil {
		return nil, err
	}
	defer hold.Release()
	// A live job could write its own contents to a path while that is unmasked.
	err = c.Alone(attempt)
	return reply, err
}

func (w *writer) write(ctx context.Context) (*pb.WriteGitResponse, error) {
	if w.prefix != "" && !w.is("add", "commit", "restore", "reset", "rm", "mv") {
		return nil, w.partOnly("git_write runs only add, commit, mv, reset, restore and rm in it")
	}
	if w.inGitDir("MERGE_AUTOSTASH") && w.is("commit", "merge") {
		return nil, fault.New(fault.Conflict, "the merge in progress holds the operator's own changes in an automatic stash").WithHint("the operator can finish or abort it")
	}
	var err error
	if w.head, err = w.headNow(ctx); err != nil {
		return nil, err
	}
	if w.base = w.head; w.head == "" {
		if w.base, err = w.emptyTree(ctx); err != nil {
			return nil, err
		}
	}
	switch w.Name {
	case "add", "restore", "reset", "rm":
		err = w.stage(ctx)
	case "commit":
		err = w.commit(ctx)
	case "branch":
		err = w.branch(ctx)
	case "tag":
		err = w.tag(ctx)
	default:
		err = w.changeTree(ctx)
	}
	if err != nil || w.held != nil {
		return nil, err
	}
	w.noteHooks()
	reply := w.reply()
	// The write has happened, whether or not this can be learned.
	reply.Head, _ = w.headNow(ctx)
	return reply, nil
}

func (w *writer) reply() *pb.WriteGitResponse {
	note := tool.Clip(strings.Join(w.notes, "; "), 2000)
	budget := tool.BodyBudget(0, len(tool.JSON(&pb.WriteGitResponse{Note: note}))+freeText)
	stderr := diagnostics(w.result.Stderr, budget/2)
	text, taken := readable(w.output.text, budget-len(stderr))
	if taken < w.output.total {
		note = strings.TrimPrefix(note+"; git's output is cut short", "; ")
	}
	return &pb.WriteGitResponse{ExitCode: new(int32(w.result.Code)), Note: note, Output: joinOutput(text, stderr)}
}

func (w *writer) headNow(ctx context.Context) (string, error) {
	return w.try(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
}

func (w *writer) emptyTree(ctx context.Context) (string, error) {
	return w.ask(ctx, nil, "hash-object", "-t", "tree", "--stdin")
}

// resolve gives the id of the commit that a caller named.
func (w *writer) resolve(ctx context.Context, name string) (string, error) {
	if name == "-" {
		name = "@{-1}"
	}
	// Git exits with 128 for a reflog that is too short.
	var out strings.Builder
	command := w.git("rev-parse", "--quiet", "--verify", name+"^{commit}")
	command.Stdout, command.MaxOutput = &out, tool.MaxReplyBytes
	result, err := w.runner.Run(ctx, command)
	id := strings.TrimSpace(out.String())
	if err == nil && (result.Code != 0 || strings.Trim(id, "0123456789abcdef") != "") {
		err = fault.New(fault.NotFound, "%q names no commit", tool.Clip(name, 200)).WithHint("git_read lists them with branch -a, log or stash list")
	}
	return id, err
}

// writing prepares a command that writes the git directory's data.
func (w *writer) writing(env []string, args ...string) git.Command {
	command := w.git(args...)
	command.Write, command.Env, command.Timeout = git.WriteData, env, writeLimit
	command.Stdout, command.MaxOutput = io.Discard, math.MaxInt64
	return command
}

// run runs the command whose outcome is the reply.
func (w *writer) run(ctx context.Context, command git.Command) (err error) {
	w.output = clipped{}
	command.Stdout = &w.output
	w.result, err = w.runner.Run(ctx, command)
	w.result.Stderr = w.withoutMaskWarnings(w.result.Stderr)
	return err
}

// mayCommit refuses to make a commit that the operator's own git would not make so.
func (w *writer) mayCommit(signedBy ...string) error {
	for _, key := range signedBy {
		if w.settings.Bool(key) {
			return fault.New(fault.Denied, "%s requires signing, which git_write does not support", key).
				WithHint("the operator can run the command, or turn signing off here with %s", fault.Command("git", "-C", w.workspace.GetPath(), "config", key, "false"))
		}
	}
	for _, part := range []string{"name", "email"} {
		given := cmp.Or(w.settings.Get("user."+part), w.settings.Get("committer."+part), w.settings.Getenv("GIT_COMMITTER_"+strings.ToUpper(part)))
		if given == "" && (part == "name" || w.settings.Getenv("EMAIL") == "") {
			return fault.New(fault.Unavailable, "the operator's git has no user.%s, and commits carry it", part).
				WithHint("the operator can set it with %s", fault.Command("git", "config", "--global", "user."+part, strings.ToUpper(part)))
		}
	}
	return nil
}

// without gives the masks less those that cover any of the paths.
func (w *writer) without(rels []string) *sandbox.Masks {
	masks := w.view.GitMasks()
	masks.ReadOnly = slices.DeleteFunc(slices.Clone(masks.ReadOnly), func(mask string) bool {
		return slices.ContainsFunc(rels, func(rel string) bool { return beneath(w.abs(rel), mask) })
	})
	return &masks
}
