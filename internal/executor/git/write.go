package git

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// turns has a channel of one place for each common directory, which several workspaces may share.
var turns sync.Map

func (r *Runner) turn() chan struct{} {
	stored, _ := turns.LoadOrStore(r.config.Repository.GetCommonDir(), make(chan struct{}, 1))
	return stored.(chan struct{})
}

// Lock waits for the repository's other writes. unlock may be called more than once.
func (r *Runner) Lock(ctx context.Context) (unlock func(), err error) {
	turn := r.turn()
	select {
	case turn <- struct{}{}:
		end := r.noteSpan()
		return sync.OnceFunc(func() {
			end()
			<-turn
		}), nil
	case <-ctx.Done():
		return nil, fault.From(ctx.Err())
	}
}

// isData reports whether an entry of a git directory is one that a write may change.
func isData(name string) bool {
	switch name = strings.TrimSuffix(name, ".lock"); name {
	case "objects", "refs", "reftable", "logs", "packed-refs", "packed-refs.new", "sequencer":
		return true
	}
	// HEAD, MERGE_MSG and the rest of a command's state are named in capitals.
	return strings.HasPrefix(name, "index") || strings.HasPrefix(name, "sharedindex.") || name == strings.ToUpper(name)
}

// writeMasks swaps the guard's mask on the git directory for masks on all in it but the data.
// The directory itself must take new files, since git changes a file by renaming its lock.
func writeMasks(repository *pb.Repository, given sandbox.Masks) (sandbox.Masks, error) {
	inGit := func(path string) bool { return paths.Within(path, repository.CommonDir) }
	masks := sandbox.Masks{
		Hidden:   given.Hidden,
		ReadOnly: slices.DeleteFunc(slices.Clone(given.ReadOnly), inGit),
		// A scrubbed log could not be added to, and no write prints one.
		Scrubbed: slices.DeleteFunc(slices.Clone(given.Scrubbed), func(file sandbox.Scrubbed) bool {
			return paths.Within(file.Path, repository.CommonDir+"/logs") || paths.Within(file.Path, repository.GitDir+"/logs") || file.Path == repository.GitDir+"/FETCH_HEAD"
		}),
	}
	if !exists(repository.GitDir, "HEAD") {
		return masks, nil // It is about to be made.
	}
	worktrees := filepath.Join(repository.CommonDir, "worktrees")
	dirs := []string{repository.CommonDir}
	if repository.GitDir != repository.CommonDir {
		dirs = append(dirs, worktrees, repository.GitDir)
	}
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return masks, err
		}
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); !slices.Contains(dirs, path) && (dir == worktrees || !isData(entry.Name())) {
				masks.ReadOnly = append(masks.ReadOnly, path)
			}
		}
	}
	// These would redirect git or be run by it. Where masks go by name, as on macOS, they cannot be made either.
	for _, name := range []string{"hooks", "commondir", "config.worktree"} {
		masks.ReadOnly = append(masks.ReadOnly, filepath.Join(repository.CommonDir, name), filepath.Join(repository.GitDir, name))
	}
	// It can name other repositories to read objects from.
	if info := filepath.Join(repository.CommonDir, "objects", "info"); realPath("", info) == info {
		masks.ReadOnly = append(masks.ReadOnly, info)
	}
	return masks, nil
}

// Init makes a repository at the top of the workspace, with no template and so no hooks.
func (r *Runner) Init(ctx context.Context, command Command) (Result, error) {
	gitDir := filepath.Join(r.config.Workspace, ".git")
	command.Args = slices.Concat([]string{"-c", "advice.defaultBranchName=false", "init", "--template="}, command.Args)
	command.Write, command.Masks = WriteTree, &sandbox.Masks{}
	return r.runIn(ctx, &pb.Repository{WorkTree: r.config.Workspace, GitDir: gitDir, CommonDir: gitDir}, command)
}

// Draft is the index while it is being changed. It holds git's own lock, so that
// the operator's git keeps out, and none of it counts before Keep.
type Draft struct {
	// Env makes a command use it.
	Env         []string
	index, lock string
}

// Draft locks the index, and waits a little if the operator's git has it. Keep or Discard must follow.
func (r *Runner) Draft(ctx context.Context) (*Draft, error) {
	index := filepath.Join(r.config.Repository.GetGitDir(), "index")
	d := &Draft{Env: []string{"GIT_INDEX_FILE=" + index + ".paddock"}, index: index, lock: index + ".lock"}
	for deadline := time.Now().Add(grace); ; time.Sleep(10 * time.Millisecond) {
		lock, err := os.OpenFile(d.lock, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		switch {
		case err == nil:
			_, err = fmt.Fprintf(lock, lockOwner, os.Getpid())
			if err := errors.Join(err, lock.Close(), d.clear(), copyIndex(index, d.path())); err != nil {
				d.Discard()
				return nil, err
			}
			return d, nil
		case !errors.Is(err, fs.ErrExist):
			return nil, err
		case abandoned(d.lock) && os.Remove(d.lock) == nil:
		case ctx.Err() != nil || time.Now().After(deadline):
			return nil, fault.New(fault.Conflict, "another git process holds %s", d.lock).
				WithHint("try again; if no git is running, the operator can delete that file")
		}
	}
}

// lockOwner is what a draft writes in the lock.
const lockOwner = "paddock %d\n"

// abandoned reports whether a lock is a draft's, of an executor that has died.
func abandoned(lock string) bool {
	var pid int
	_, err := fmt.Sscanf(string(readSmall(lock)), lockOwner, &pid)
	return err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}

func (d *Draft) path() string { return d.index + ".paddock" }

func (d *Draft) clear() error {
	return errors.Join(os.RemoveAll(d.path()), os.RemoveAll(d.path()+".lock"))
}

// Keep makes the draft the index.
func (d *Draft) Keep() error {
	if err := os.Rename(d.path(), d.index); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Discard unlocks the index. Call it once, after Keep too.
func (d *Draft) Discard() {
	// The next draft names whatever is left.
	_, _ = d.clear(), os.Remove(d.lock)
}

// copyIndex keeps the file's time, by which git knows the entries whose own time proves nothing.
func copyIndex(from, to string) error {
	source, err := os.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close(), os.Chtimes(to, time.Time{}, info.ModTime()))
}

// Rehearsal gives masked commands that write nothing a copy of the index and a place for
// new objects, so that they can work out what a write would do. end deletes both.
func (r *Runner) Rehearsal(ctx context.Context) (env []string, end func(), err error) {
	room, name := r.masked[WriteNothing], rand.Text()
	if _, _, err := room.acquire(ctx); err != nil {
		return nil, nil, err
	}
	dir := filepath.Join(room.spec.HostHome(), name)
	end = func() {
		_ = os.RemoveAll(dir) // The sandbox's next start clears what is left.
		room.release()
	}
	if err := errors.Join(os.MkdirAll(dir+"/objects", 0o700), copyIndex(r.config.Repository.GetGitDir()+"/index", dir+"/index")); err != nil {
		end()
		return nil, nil, err
	}
	// The list is split at colons, except within C's quotes.
	objects := []byte{'"'}
	for _, c := range []byte(r.config.Repository.GetCommonDir() + "/objects") {
		objects = append(objects, `\`+strconv.FormatInt(0o1000+int64(c), 8)[1:]...)
	}
	return []string{
		"GIT_INDEX_FILE=" + room.inside(name+"/index"), "GIT_OBJECT_DIRECTORY=" + room.inside(name+"/objects"),
		"GIT_ALTERNATE_OBJECT_DIRECTORIES=" + string(objects) + `"`,
	}, end, nil
}
