// Package mirror keeps a bare repository between a workspace and its remotes.
//
// The workspace's repository is untrusted, so only sandboxed git opens it, and only
// packs cross to the mirror, where every object is checked. The mirror and the operator's
// config are trusted: host git, which holds the operator's credentials, opens nothing else.
// A mirror is a cache. Deleting it loses only what was known of the remotes.
package mirror

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
)

// Refs maps the full names of refs to the ids of their objects.
type Refs map[string]string

// Mirror is one use of a workspace's mirror. Any number may be open at once.
type Mirror struct {
	host   Host
	dir    string
	gitDir string
	inUse  *os.File
}

// Open makes the mirror in dir if there is none. format is sha1 or sha256.
func Open(ctx context.Context, host Host, dir, format string) (_ *Mirror, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	m := &Mirror{host: host, dir: dir, gitDir: filepath.Join(dir, format+".git")}
	opening, err := m.lock(ctx, "opening")
	if err != nil {
		return nil, err
	}
	defer opening.Close()
	if m.inUse, err = os.OpenFile(filepath.Join(dir, "in-use"), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, err
	}
	if _, missing := os.Stat(m.gitDir); missing != nil {
		err = m.create(ctx, format)
	} else if unix.Flock(int(m.inUse.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		err = m.tidy(ctx)
	}
	if err == nil {
		err = unix.Flock(int(m.inUse.Fd()), unix.LOCK_SH)
	}
	if err == nil && host.Global != nil {
		// Named like a lock, so that tidy removes one that a crash has left.
		m.host.globalFile = filepath.Join(m.gitDir, "global-"+rand.Text()+".lock")
		err = os.WriteFile(m.host.globalFile, host.Global, 0o600)
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close ends this use.
func (m *Mirror) Close() {
	if m.host.globalFile != "" {
		_ = os.Remove(m.host.globalFile) // Failing that, tidy does.
	}
	m.inUse.Close()
}

// lock waits for a lock that lasts until the file is closed.
func (m *Mirror) lock(ctx context.Context, name string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(m.dir, name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return file, nil
		}
		if errors.Is(err, unix.EWOULDBLOCK) {
			select {
			case <-time.After(10 * time.Millisecond):
				continue
			case <-ctx.Done():
				err = fault.From(context.Cause(ctx))
			}
		}
		file.Close()
		return nil, err
	}
}

func (m *Mirror) create(ctx context.Context, format string) error {
	fresh := m.gitDir + ".new"
	if err := os.RemoveAll(fresh); err != nil {
		return err
	}
	if _, err := m.host.run(ctx, command{gitDir: fresh, args: []string{"init", "--quiet", "--bare", "--template=", "--object-format=" + format}}); err != nil {
		return err
	}
	return os.Rename(fresh, m.gitDir)
}

// tidy runs while nothing else uses the mirror. It removes what an interrupted git left, and joins packs.
func (m *Mirror) tidy(ctx context.Context) error {
	const manyPacks = 50
	packs := 0
	err := filepath.WalkDir(m.gitDir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
			return err
		case strings.HasSuffix(path, ".pack"):
			packs++
		case strings.HasSuffix(path, ".lock"), filepath.Dir(path) == filepath.Join(m.gitDir, "objects", "pack") &&
			(strings.HasPrefix(entry.Name(), "tmp_") || strings.HasSuffix(path, ".keep")):
			return os.Remove(path) //nolint:gosec // No job can reach the mirror.
		}
		return nil
	})
	if err == nil && packs > manyPacks {
		_, err = m.git(ctx, "", "gc", "--quiet")
	}
	return err
}

// git runs a command that stays within the mirror, and returns its output.
func (m *Mirror) git(ctx context.Context, stdin string, args ...string) (string, error) {
	out, _, err := m.host.output(ctx, command{gitDir: m.gitDir, args: args, stdin: strings.NewReader(stdin)})
	return out, err
}

// digest makes a name that is valid in a ref on any file system.
func digest(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

// seenAs is the name under which the mirror records a ref of a remote.
// Only the remote's answers are written there, so no job can forge them.
func seenAs(remote Address, ref string) string {
	return "refs/seen/" + digest(remote.String()) + strings.TrimPrefix(ref, "refs")
}

// Seen is the remote's branches and tags as they were at the last fetch or push.
func (m *Mirror) Seen(ctx context.Context, remote Address) (Refs, error) {
	out, err := m.git(ctx, "", "for-each-ref", "--format=%(objectname) refs/%(refname:lstrip=3)", seenAs(remote, "refs/"))
	return ParseRefs(out), err
}

// ParseRefs reads lines that each hold an id and a name.
func ParseRefs(text string) Refs {
	refs := Refs{}
	for line := range strings.Lines(text) {
		if at := strings.IndexAny(line, " \t"); at > 0 {
			refs[strings.TrimSuffix(line[at+1:], "\n")] = line[:at]
		}
	}
	return refs
}

// Contains reports whether commit is tip or one of its ancestors.
func (m *Mirror) Contains(ctx context.Context, tip, commit string) (bool, error) {
	_, err := m.git(ctx, "", "merge-base", "--is-ancestor", commit, tip)
	if exitCode(err) == 1 {
		return false, nil
	}
	return err == nil, err
}

// revisions is the input of a command that walks from tips and stops at what any of the others reach.
func revisions(tips Refs, others ...Refs) string {
	var lines strings.Builder
	for _, id := range tips {
		lines.WriteString(id + "\n")
	}
	for _, refs := range others {
		for _, id := range refs {
			lines.WriteString("^" + id + "\n")
		}
	}
	return lines.String()
}
