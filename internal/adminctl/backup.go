package adminctl

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) backupCommand() *cobra.Command {
	return command("backup FILE", "Save the store, history, quarantine, scratch workspaces and signing key in one new file",
		"adminctl backup ~/paddock-2030-01-31.tar.gz",
		func(ctx context.Context, args []string) error {
			file, err := paths.Abs(args[0])
			if err != nil {
				return err
			}
			stop := c.progress.Start("Backing up")
			made, err := c.admin.Backup(ctx, &pb.BackupRequest{File: file})
			if stop(); err != nil {
				return err
			}
			for _, problem := range made.GetProblems() {
				c.log.line("warning: %s", problem)
			}
			return c.done(tool.JSON(made), "%s has %s and %s, in %s. It is not encrypted, so keep it private.", made.GetFile(),
				display.Count(int(made.GetAuditRecords()), "audit record"), display.Count(int(made.GetFiles()), "file"), humanize.IBytes(made.GetBytes()))
		})
}

func (c *cli) restoreCommand() *cobra.Command {
	return command("restore FILE", "Bring back a backup's data, and nothing that was revoked; ends running jobs (needs the passphrase)",
		"adminctl restore ~/paddock-2030-01-31.tar.gz",
		func(ctx context.Context, args []string) error {
			file, err := paths.Abs(args[0])
			if err != nil {
				return err
			}
			if _, err := os.Stat(file); err != nil {
				return fault.New(fault.NotFound, "cannot read the backup: %v", err).WithHint("name a file that `adminctl backup` made")
			}
			passphrase, err := c.passphraseToRestore(ctx)
			if err != nil {
				return err
			}
			report, err := c.restore(ctx, file, passphrase)
			if err != nil {
				return err
			}
			c.showRestored(report)
			return nil
		})
}

// passphraseToRestore cannot leave the asking to the executor, which may be unable to start.
func (c *cli) passphraseToRestore(ctx context.Context) (string, error) {
	_, err := os.Lstat(c.executor.State.Passphrase())
	fresh := errors.Is(err, fs.ErrNotExist)
	var passphrase string
	if fresh {
		passphrase, err = c.newPassphrase(ctx, "No passphrase is set here. New passphrase: ")
	} else {
		passphrase, err = c.passphrase(ctx, c.passphraseFile, "Passphrase: ")
	}
	if errors.Is(err, errNoTerminal) {
		return "", fault.New(fault.Denied, "the passphrase is needed to restore a backup%s", choose(fresh, "; none is set, so the one that you give will be", "")).
			WithHint("run this on a terminal, or add --passphrase-file FILE")
	}
	return passphrase, err
}

func (c *cli) restore(ctx context.Context, file, passphrase string) (*pb.RestoreReport, error) {
	defer c.progress.Start("Restoring")()
	var stdout, stderr bytes.Buffer
	cmd := c.executor.Command("--restore", file)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(passphrase), &stdout, &stderr
	if err := cmd.Start(); err != nil {
		return nil, c.executor.CannotRun(err)
	}
	// It gives up if it has changed nothing yet, and else finishes.
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	err := cmd.Wait()
	var outcome pb.RestoreOutcome
	switch {
	case proto.Unmarshal(stdout.Bytes(), &outcome) != nil || outcome.GetOutcome() == nil:
		return nil, fault.New(fault.Unavailable, "the restore was cut short (%v) %.500s", err, strings.TrimSpace(stderr.String())).
			WithHint("it has either changed nothing or is finished by the next command; `adminctl audit tail` shows which")
	case outcome.GetFault() != nil:
		return nil, fault.FromProto(outcome.GetFault())
	}
	return outcome.GetReport(), nil
}

func (c *cli) showRestored(report *pb.RestoreReport) {
	if c.json {
		c.out.json(tool.JSON(report))
		return
	}
	c.out.line("The backup of %s is restored. What it replaced is kept in %s.", display.When(report.GetBackupCreated()), report.GetReplaced())
	c.out.line("%s", choose(report.GetStoreWasCurrent(),
		"Settings, grants, clients and the audit log stay as they were before the restore.",
		"Nothing here says what was revoked since the backup, so no widening came back, and schedules are paused."))
	for _, what := range report.GetLeftOut() {
		c.out.line("  left out: %s", what)
	}
	if report.GetKilled() {
		c.out.line("The kill switch is thrown. Check `adminctl workspace list`, restart your MCP clients, and then run `adminctl resume`.")
	}
}
