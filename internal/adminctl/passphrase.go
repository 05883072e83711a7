package adminctl

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/unicode/norm"

	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

const maxPassphraseFile = 4096

func (c *cli) passphraseCommand() *cobra.Command {
	var currentFile string
	set := command("set", "Set or change the passphrase; --passphrase-file holds the new one",
		"adminctl passphrase set\nadminctl passphrase set --passphrase-file new.txt --current-passphrase-file old.txt",
		func(ctx context.Context, _ []string) error {
			if err := c.setPassphrase(ctx, currentFile); err != nil {
				return err
			}
			return c.done([]byte(`{"passphrase_set":true}`), "The passphrase is set.")
		})
	set.Flags().StringVar(&currentFile, "current-passphrase-file", "", "read the passphrase that is being replaced from `FILE`")
	return group("passphrase", "Manage the passphrase that every widening needs", set,
		command("reset", "Forget a lost passphrase, and take back everything that was widened",
			"adminctl passphrase reset", c.resetPassphrase))
}

func (c *cli) setPassphrase(ctx context.Context, currentFile string) error {
	status, err := c.admin.GetStatus(ctx, &pb.GetStatusRequest{})
	if err != nil {
		return err
	}
	if status.GetPassphraseSet() {
		current, err := c.passphrase(ctx, currentFile, "Current passphrase: ")
		if errors.Is(err, errNoTerminal) {
			return fault.New(fault.Denied, "changing the passphrase needs the current one").
				WithHint("run this on a terminal, or add --current-passphrase-file FILE; if it is lost, run `adminctl passphrase reset`")
		} else if err != nil {
			return err
		}
		ctx = socket.WithPassphrase(ctx, current)
	}
	next, err := c.newPassphrase(ctx, "New passphrase: ")
	if errors.Is(err, errNoTerminal) {
		return fault.New(fault.InvalidArgument, "there is no terminal to type the passphrase on").WithHint("add --passphrase-file FILE")
	} else if err != nil {
		return err
	}
	_, err = c.admin.SetPassphrase(ctx, &pb.SetPassphraseRequest{NewPassphrase: []byte(next)})
	return err
}

// newPassphrase reads one from --passphrase-file, or twice from the terminal.
func (c *cli) newPassphrase(ctx context.Context, prompt string) (string, error) {
	next, err := c.passphrase(ctx, c.passphraseFile, prompt)
	if err != nil || c.passphraseFile != "" {
		return next, err
	}
	again, err := c.passphrase(ctx, "", "New passphrase, again: ")
	if err == nil && again != next {
		err = fault.New(fault.InvalidArgument, "the two passphrases differ").WithHint("run the command again")
	}
	return next, err
}

// passphrase reads one from file, or from the terminal if none is named.
func (c *cli) passphrase(ctx context.Context, file, prompt string) (text string, err error) {
	if file != "" {
		text, err = readPassphraseFile(file)
	} else {
		text, err = c.askSecret(ctx, prompt)
	}
	// Space around it cannot be seen, in a file or at the prompt.
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = fault.New(fault.InvalidArgument, "the passphrase is empty").WithHint("give one of several words")
	}
	// Keyboards and editors differ in how they write an accent.
	return norm.NFC.String(text), err
}

func readPassphraseFile(path string) (string, error) {
	text, err := readTextFile(path, maxPassphraseFile)
	switch {
	case err != nil:
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		err = errors.New("the file is not in UTF-8, and has no byte order mark")
	case bytes.ContainsAny(bytes.TrimSpace(text), "\r\n"):
		err = errors.New("the file has more than one line")
	default:
		return string(text), nil
	}
	return "", fault.New(fault.InvalidArgument, "cannot read the passphrase: %v", err).WithHint("name a file that holds only the passphrase")
}

func (c *cli) resetPassphrase(ctx context.Context, _ []string) error {
	if !c.terminal.present() {
		return fault.New(fault.Denied, "a reset must be confirmed on a terminal").WithHint("run `adminctl passphrase reset` on one")
	}
	c.log.line("This stops the executor and its jobs, forgets the passphrase and takes back everything that was widened.")
	answer, err := c.terminal.ask(ctx, `Type "reset" to go on: `)
	if err != nil {
		return err
	}
	if strings.TrimSpace(answer) != "reset" {
		return errCancelled
	}
	ctx, cancel := context.WithTimeout(ctx, local.Patience)
	defer cancel()
	// Otherwise a connected client would start the next executor at once.
	unlock, err := c.executor.LockStart(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := c.executor.Stop(ctx); err != nil {
		return err
	}
	output, err := c.executor.Command("--reset-passphrase").CombinedOutput()
	_, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case local.Refused(err):
		return local.ErrRunning
	case ran:
		return fault.New(fault.Unavailable, "the reset failed: %s", strings.TrimSpace(string(output))).WithHint("run `adminctl doctor`")
	case err != nil:
		return c.executor.CannotRun(err)
	}
	return c.done([]byte(`{"passphrase_set":false}`), "The passphrase is forgotten. Set a new one with `adminctl passphrase set`.")
}
