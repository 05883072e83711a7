package mirror

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"paddock/internal/executor/git"
	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

const (
	// MaxTime bounds one fetch or push.
	MaxTime = 30 * time.Minute
	maxPack = 8 << 30
)

// oldFlaws are what early tools wrote into histories that are still in use. None is a danger to a checkout.
var oldFlaws = []string{
	"zeroPaddedFilemode", "zeroPaddedDate", "badTimezone", "badDate", "badEmail", "badName",
	"missingEmail", "missingNameBeforeEmail", "missingSpaceBeforeDate", "missingSpaceBeforeEmail",
}

// Workspace is the untrusted repository on the mirror's near side.
type Workspace struct {
	Git   *git.Runner
	Guard *guard.Guard
}

// Read runs a sandboxed git that must succeed, and returns its output.
func (w Workspace) Read(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	return w.Git.Output(ctx, git.Command{Args: args, Stdin: stdin, NoWorkTree: true, Timeout: MaxTime, MaxOutput: maxText})
}

// Write is Read for a git that changes objects or refs. The caller holds Git's lock.
func (w Workspace) Write(ctx context.Context, stdin io.Reader, args ...string) error {
	view, err := w.Guard.View(ctx)
	if err == nil {
		_, err = w.Git.Output(ctx, git.Command{Args: args, Stdin: stdin, NoWorkTree: true, Timeout: MaxTime, Write: git.WriteData, Masks: new(view.Masks())})
	}
	return err
}

// Take copies the history of some of the workspace's refs into the mirror, as far as the mirror lacks it.
func (m *Mirror) Take(ctx context.Context, workspace Workspace, tips Refs) error {
	taking, err := m.lock(ctx, "taking")
	if err != nil {
		return err
	}
	defer taking.Close()
	whole := func() error {
		_, err := m.git(ctx, revisions(tips), "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
		return err
	}
	if whole() != nil {
		if err := m.takePack(ctx, workspace, tips); err != nil {
			return err
		}
		if err := whole(); err != nil {
			return err
		}
	}
	var updates strings.Builder
	for name, id := range tips {
		fmt.Fprintf(&updates, "update refs/taken/%s %s\n", digest(name), id)
	}
	_, err = m.git(ctx, updates.String(), "update-ref", "--stdin")
	return err
}

var findObjects = []string{"cat-file", "--batch-check=%(objectname) %(objectname)"}

// found reads the output of findObjects.
func found(out string) Refs {
	ids := ParseRefs(out)
	delete(ids, "missing")
	return ids
}

func (m *Mirror) takePack(ctx context.Context, workspace Workspace, tips Refs) error {
	held, err := m.git(ctx, "", "for-each-ref", "--format=%(objectname)")
	if err != nil {
		return err
	}
	shared, err := workspace.Read(ctx, strings.NewReader(held), findObjects...)
	if err != nil {
		return err
	}
	pack, packWriter := io.Pipe()
	sent := make(chan error, 1)
	go func() {
		result, err := workspace.Git.Run(ctx, git.Command{
			Args:  []string{"pack-objects", "--quiet", "--stdout", "--revs", "--thin", "--delta-base-offset", "--keep-true-parents"},
			Stdin: strings.NewReader(revisions(tips, found(shared))), Stdout: packWriter, MaxOutput: maxPack, NoWorkTree: true, Timeout: MaxTime,
		})
		sent <- cmp.Or(err, result.Failure())
		packWriter.Close()
	}()
	stderr, err := m.host.run(ctx, command{
		gitDir: m.gitDir, stdin: pack,
		args: []string{"index-pack", "--stdin", "--fix-thin", "--strict=" + strings.Join(oldFlaws, "=ignore,") + "=ignore"},
	})
	pack.Close()
	switch sendErr := <-sent; {
	case fault.Is(sendErr, fault.TooLarge):
		return fault.New(fault.TooLarge, "the history that Paddock's mirror lacks is larger than %d GiB", maxPack>>30).
			WithHint("the operator can fetch and push in a terminal")
	case sendErr != nil && !errors.Is(sendErr, io.ErrClosedPipe):
		return sendErr
	case exitCode(err) != 0 && !strings.Contains(stderr, "No space left"):
		return fault.New(fault.InvalidArgument, "the history holds a malformed or unsafe object, or lacks one: %s", strings.TrimSpace(stderr)).
			WithHint("the operator can find it with `git fsck --strict`")
	}
	return err
}

// Give copies the history of tips into the workspace's repository, whose own refs are has. The caller holds its lock.
func (m *Mirror) Give(ctx context.Context, workspace Workspace, tips, has Refs) error {
	shared, err := m.git(ctx, revisions(has), findObjects...)
	if err != nil {
		return err
	}
	_, err = m.host.run(ctx, command{
		gitDir: m.gitDir, stdin: strings.NewReader(revisions(tips, found(shared))),
		args: []string{"pack-objects", "--quiet", "--stdout", "--revs", "--thin", "--delta-base-offset"},
		read: func(from io.Reader) error {
			// Like git's own fetch, this keeps a small pack as loose objects. The header ends with their number.
			const header, few = 12, 100
			pack, args := bufio.NewReader(from), []string{"index-pack", "--stdin", "--fix-thin"}
			start, _ := pack.Peek(header)
			if len(start) < header {
				return nil // The exit code says why.
			}
			if binary.BigEndian.Uint32(start[header-4:]) < few {
				args = []string{"unpack-objects", "-q"}
			}
			return workspace.Write(ctx, pack, args...)
		},
	})
	return err
}
