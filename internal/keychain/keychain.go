// Package keychain keeps a service's secret in the macOS Keychain or the Secret Service, through
// the system's own tool. A secret passes only through that tool's standard input and output:
// never through an argument, a file or an error.
package keychain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// MaxSecretBytes leaves room in the 4,096 bytes of a line that `security -i` reads, at two digits a byte.
	MaxSecretBytes = 1800

	owner = "paddock"
	// itemNotFound is how `security` exits for errSecItemNotFound.
	itemNotFound = 44
)

// Keychain is the operator's.
type Keychain struct {
	GOOS    string
	Program string
	Env     []string
}

// Open finds the tool for goos. find looks a program up by its name.
func Open(goos string, env []string, find func(name string) (string, error)) (Keychain, error) {
	if goos == "darwin" {
		return Keychain{GOOS: goos, Program: "/usr/bin/security", Env: env}, nil
	}
	program, err := find("secret-tool")
	if err != nil {
		return Keychain{}, fault.New(fault.Unavailable, "secret-tool, which reaches the Secret Service, is not installed").
			WithHint("the operator can install libsecret-tools (libsecret on Fedora and Arch), or use another --credential")
	}
	return Keychain{GOOS: goos, Program: program, Env: env}, nil
}

// account names the host too, so that a secret never follows a service's name to another one.
func account(s *pb.Service) string {
	base, err := url.Parse(s.GetUrl())
	if err != nil {
		return s.GetName()
	}
	return s.GetName() + "@" + base.Host
}

func attributes(s *pb.Service) []string { return []string{"service", owner, "account", account(s)} }

// Check refuses a secret that a header could not carry. Its error does not quote it.
func Check(secret string) error {
	if secret == "" || len(secret) > MaxSecretBytes || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }) {
		return fault.New(fault.InvalidArgument, "the secret must be one line of 1 to %d printable ASCII characters", MaxSecretBytes).
			WithHint("give the token alone, with no other line")
	}
	return nil
}

// Get returns a service's secret.
func (k Keychain) Get(ctx context.Context, s *pb.Service) (string, error) {
	args := append([]string{"lookup"}, attributes(s)...)
	if k.GOOS == "darwin" {
		args = []string{"find-generic-password", "-s", owner, "-a", account(s), "-w"}
	}
	out, found, err := k.run(ctx, "", args...)
	if err == nil && !found {
		err = fault.New(fault.Unavailable, "the keychain has no secret for the service %s, or is locked", s.GetName()).
			WithHint("the operator can unlock it, or run %s", fault.Command("adminctl", "service", "secret", s.GetName()))
	}
	return strings.TrimSpace(out), err
}

// Set stores a service's secret, in place of any other.
func (k Keychain) Set(ctx context.Context, s *pb.Service, secret string) error {
	if err := Check(secret); err != nil {
		return err
	}
	input, args := secret, storing(s)
	if k.GOOS == "darwin" {
		// The account has no space or quote: the executor has made the name and the host canonical.
		input, args = fmt.Sprintf("add-generic-password -U -s %s -a %s -X %x\n", owner, account(s), secret), []string{"-i"}
	}
	if _, _, err := k.run(ctx, input, args...); err != nil {
		return err
	}
	// `security -i` can succeed although its command failed.
	stored, err := k.Get(ctx, s)
	if err == nil && stored != secret {
		err = fault.New(fault.Unavailable, "the keychain did not take the secret").WithHint("unlock it, and try again")
	}
	return err
}

func storing(s *pb.Service) []string {
	return append([]string{"store", "--label=Paddock: " + account(s)}, attributes(s)...)
}

// Prompts reports whether the tool can ask for the secret itself. The prompt of `security`
// silently keeps the first 128 characters, which is less than some API keys have.
func (k Keychain) Prompts() bool { return k.GOOS != "darwin" }

// Prompt has the tool ask for the secret on a terminal, and store it.
func (k Keychain) Prompt(ctx context.Context, s *pb.Service, tty *os.File) error {
	var said bytes.Buffer
	cmd := exec.CommandContext(ctx, k.Program, storing(s)...)
	cmd.Env, cmd.Stdin, cmd.Stderr = k.Env, tty, &said
	if err := cmd.Run(); err != nil {
		return failed(err, said.String())
	}
	stored, err := k.Get(ctx, s)
	if err != nil {
		return err
	}
	return Check(stored)
}

// Delete forgets a service's secret, if there is one.
func (k Keychain) Delete(ctx context.Context, s *pb.Service) error {
	args := append([]string{"clear"}, attributes(s)...)
	if k.GOOS == "darwin" {
		args = []string{"delete-generic-password", "-s", owner, "-a", account(s)}
	}
	_, _, err := k.run(ctx, "", args...)
	return err
}

func (k Keychain) run(ctx context.Context, input string, args ...string) (out string, found bool, err error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, k.Program, args...)
	cmd.Env, cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = k.Env, "/", strings.NewReader(input), &stdout, &stderr
	// A bus that the tool starts would hold its pipes.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	err = cmd.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return "", false, fault.From(context.Cause(ctx))
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.String(), true, nil
	case exited && k.GOOS == "darwin" && exit.ExitCode() == itemNotFound, exited && k.GOOS != "darwin" && stderr.Len() == 0:
		return "", false, nil
	case input != "" && k.GOOS == "darwin":
		// It may quote the line that it was given.
		stderr.Reset()
	}
	return "", false, failed(err, stderr.String())
}

func failed(err error, said string) error {
	if said = strings.TrimSpace(said); said == "" {
		said = err.Error()
	}
	return fault.New(fault.Unavailable, "the keychain cannot be used: %s", tool.Clip(said, 300)).
		WithHint("it must be running and unlocked, in the operator's login session; where there is none, --credential env:VAR works")
}
