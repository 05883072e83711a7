// Package repo handles git_read and git_write.
//
// The arguments, the tree and the history are untrusted. The sandbox keeps git from
// hidden and protected files, but git would fail on them halfway, and it alone
// decides what is tracked. So each write is worked out and judged before it counts.
package repo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/executor/git"
	"paddock/internal/executor/git/allow"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// Service implements pb.GitServiceServer.
type Service struct {
	Operator toolchain.Operator
}

// session is one call's dealings with git. A path called rel is relative to the
// workspace; one that git prints is relative to the top of the working tree.
type session struct {
	*allow.Command
	runner     *git.Runner
	guard      *guard.Guard
	view       *guard.View
	settings   *git.Settings
	workspace  *pb.Workspace
	repository *pb.Repository
	// prefix leads from the top to the workspace. It is empty, or ends in a slash.
	prefix string
	// cwd is rel.
	cwd   string
	notes []string
}

func (service Service) open(ctx context.Context, runner *git.Runner, g *guard.Guard, ws *pb.Workspace, command *allow.Command, cwd string) (*session, error) {
	s := &session{Command: command, runner: runner, guard: g, workspace: ws}
	var err error
	if s.repository, err = runner.Pinned(); err != nil {
		return nil, err
	}
	if top := s.repository.GetWorkTree(); top != ws.GetPath() {
		s.prefix = strings.TrimPrefix(ws.GetPath()[len(top):], "/") + "/"
	}
	if s.settings, err = service.settings(ctx, s.repository); err != nil {
		return nil, err
	}
	if s.view, err = g.Sync(ctx); err != nil {
		return nil, err
	}
	return s, s.enter(cwd)
}

func (service Service) settings(ctx context.Context, repository *pb.Repository) (*git.Settings, error) {
	environ, err := service.Operator.Environ(ctx)
	if err != nil {
		return nil, err
	}
	return git.ReadSettings(repository, environ)
}

// enter sets cwd. Git is told its repository, so in a nested one it would silently act on the outer.
func (s *session) enter(cwd string) error {
	root := s.workspace.GetPath()
	rel, ok := s.locate(cwd)
	if ok {
		dir, err := filepath.EvalSymlinks(s.abs(rel) + "/.")
		if err != nil {
			return fault.New(fault.NotFound, "cwd %q is no directory of the workspace", cwd).WithHint("file_list shows them")
		}
		rel, ok = s.locate(dir)
	}
	if !ok || paths.Within(s.abs(rel), s.repository.GetCommonDir()) {
		return fault.New(fault.Denied, "cwd %q is outside the workspace's working tree", cwd).WithHint("give a directory in %s", root)
	}
	if verdict := s.view.ClassifyDir(rel); rel != "." && verdict.Class == guard.Hidden {
		return refusal(rel, verdict)
	}
	for dir := rel; dir != "."; dir = filepath.Dir(dir) {
		if s.exists(dir + "/.git") {
			return fault.New(fault.Denied, "%q is a nested repository or a submodule, and the git tools serve only the workspace's own", dir).
				WithHint("run git there with job_run, or the operator can make it a workspace with %s", fault.Command("adminctl", "workspace", "add", s.abs(dir)))
		}
	}
	s.cwd = rel
	return nil
}

// locate makes a path from cwd rel, by its spelling alone, and reports whether it stays in the workspace.
func (s *session) locate(path string) (rel string, inside bool) {
	rel = filepath.Join(".", s.cwd, path)
	if filepath.IsAbs(path) {
		rel, _ = filepath.Rel(s.workspace.GetPath(), path) // Both are absolute.
	}
	return rel, filepath.IsLocal(rel)
}

func (s *session) abs(rel string) string { return filepath.Join(s.workspace.GetPath(), rel) }

func (s *session) exists(rel string) bool {
	_, err := os.Lstat(s.abs(rel))
	return err == nil
}

// inGitDir reports whether git has left a file of this name, as it does for a command that has stopped.
func (s *session) inGitDir(name string) bool {
	_, err := os.Lstat(filepath.Join(s.repository.GetGitDir(), name))
	return err == nil
}

// git prepares a command that writes nothing.
func (s *session) git(args ...string) git.Command {
	return git.Command{Args: args, Dir: s.abs(s.cwd), Masks: new(s.view.GitMasks()), OwnMasks: s.view.IsFenced(), Settings: s.settings, Timeout: tool.MaxWait}
}

// ask runs a command that must succeed, and returns its output without the last newline.
func (s *session) ask(ctx context.Context, env []string, args ...string) (string, error) {
	command := s.git(args...)
	command.Env = env
	out, err := s.runner.Output(ctx, command)
	return strings.TrimSuffix(out, "\n"), err
}

// try is ask for a command that exits with 1 when it has no answer.
func (s *session) try(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	command := s.git(args...)
	command.Stdout, command.MaxOutput = &out, tool.MaxReplyBytes
	result, err := s.runner.Run(ctx, command)
	if err == nil && result.Code > 1 {
		err = result.Failure()
	}
	return strings.TrimSuffix(out.String(), "\n"), err
}

// records splits what git printed with -z.
func records(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

func (s *session) note(format string, args ...any) {
	s.notes = append(s.notes, strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD"))
}

// some quotes the first few of a list.
func some(names []string) string {
	const most = 5
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%q", tool.Clip(name, 120)))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-most)
	}
	return strings.Join(quoted, ", ")
}

func refusal(rel string, verdict guard.Verdict) error {
	return fault.New(fault.Denied, "%q is %s: %s", rel, verdict.Class, verdict.Reason).WithHint("%s", verdict.Hint)
}

// is reports whether the command has one of the names.
func (s *session) is(names ...string) bool { return slices.Contains(names, s.Name) }

// opened is open for the call's own site.
func (service Service) opened(ctx context.Context, command *allow.Command, cwd string) (*session, error) {
	c := call.From(ctx)
	return service.open(ctx, c.Git, c.Guard, c.Workspace, command, cwd)
}
