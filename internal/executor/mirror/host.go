package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"paddock/internal/executor/git"
	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/unconfined"
)

const (
	maxErrors = 16 << 10
	// maxText bounds output that is read whole, such as a list of refs.
	maxText = 64 << 20
	// grace lets git remove its lock files.
	grace = 200 * time.Millisecond
)

// Host is the operator's own git, which runs unconfined.
type Host struct {
	Program string
	// Env is the operator's environment.
	Env []string
	// Global, unless nil, stands in for the operator's global config. An open mirror keeps it in globalFile.
	Global     []byte
	globalFile string
	// Records is the directory of unconfined.Start.
	Records string
}

// inherited reports whether host git gets one of the operator's variables. Most of git's
// own would name another repository, and the rest would prompt or lead round the tunnel.
func inherited(name string) bool {
	if strings.HasPrefix(name, "GIT_") {
		return strings.HasPrefix(name, "GIT_SSH") || strings.HasPrefix(name, "GIT_SSL_") ||
			slices.Contains([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}, name)
	}
	return !slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssh_askpass"}, strings.ToLower(name))
}

// setting is a key and its value.
type setting = [2]string

// command is one run of host git.
type command struct {
	// gitDir is the only repository that it opens.
	gitDir string
	args   []string
	// transport is the one that it may use.
	transport Transport
	// personal lets it read the operator's config, which settings outrank.
	personal bool
	settings []setting
	stdin    io.Reader
	// read takes the output. Git is ended if it fails.
	read func(io.Reader) error
}

func (h Host) environment(c command) []string {
	env := slices.DeleteFunc(slices.Clone(h.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !inherited(name)
	})
	env = append(env, "LC_ALL=C", "GIT_DIR="+c.gitDir, "GIT_ALLOW_PROTOCOL="+string(c.transport), "GIT_NO_REPLACE_OBJECTS=1",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never")
	var settings []setting
	if c.personal && h.globalFile != "" {
		env = append(slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "GIT_CONFIG_GLOBAL=") }), "GIT_CONFIG_GLOBAL="+h.globalFile)
	} else if !c.personal {
		env = append(env, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1")
		settings = append(settings, setting{"core.attributesFile", os.DevNull})
	}
	settings = append(append(settings, setting{"core.hooksPath", os.DevNull}, setting{"core.fsmonitor", ""}), c.settings...)
	return append(env, git.ConfigEnv(settings)...)
}

// exitError is a git that ran and failed.
type exitError struct {
	code           int
	gitDir, stderr string
}

func (e *exitError) Error() string { return e.Unwrap().Error() }

func (e *exitError) Unwrap() error {
	return fault.New(fault.Unavailable, "git failed in Paddock's mirror (exit %d): %s", e.code, strings.TrimSpace(e.stderr)).
		WithHint("if that lasts, the operator can delete %s, which is only a cache", e.gitDir)
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	return 0
}

// run returns what git wrote to its standard error. Git has no terminal, and all that it
// started is gone when run returns, when the executor dies and when the kill switch is thrown.
func (h Host) run(ctx context.Context, c command) (string, error) {
	var stdin, stdout, stderr pipe
	err := errors.Join(stdin.open(), stdout.open(), stderr.open())
	defer stdin.close()
	defer stdout.close()
	defer stderr.close()
	if err != nil {
		return "", err
	}
	process, err := unconfined.Start(h.Records, sandbox.Command{
		Argv: append([]string{h.Program}, c.args...), Env: h.environment(c), Dir: "/",
		Stdin: stdin.r, Stdout: stdout.w, Stderr: stderr.w,
	})
	stdin.r.Close()
	stdout.w.Close()
	stderr.w.Close()
	if err != nil {
		return "", err
	}
	stop := func() { process.Stop(grace) }
	defer context.AfterFunc(ctx, stop)()

	// Git's exit code says whether these copies went as far as they had to.
	go func() {
		if c.stdin != nil {
			_, _ = io.Copy(stdin.w, c.stdin)
		}
		stdin.w.Close()
	}()
	var said tail
	var listening sync.WaitGroup
	listening.Go(func() { _, _ = io.Copy(&said, stderr.r) })
	if c.read != nil {
		err = c.read(stdout.r)
	}
	if err != nil {
		stop()
	} else {
		_, _ = io.Copy(io.Discard, stdout.r)
	}
	exit := process.Wait()
	listening.Wait()
	switch {
	case ctx.Err() != nil:
		return "", fault.From(context.Cause(ctx))
	case err == nil && exit.Code != 0:
		err = &exitError{exit.Code, c.gitDir, string(said)}
	}
	return string(said), err
}

type pipe struct{ r, w *os.File }

func (p *pipe) open() (err error) {
	p.r, p.w, err = os.Pipe()
	return err
}

func (p *pipe) close() {
	p.r.Close()
	p.w.Close()
}

// output is run for a command whose output is small enough to hold.
func (h Host) output(ctx context.Context, c command) (stdout, stderr string, err error) {
	var out bytes.Buffer
	c.read = func(from io.Reader) error {
		n, err := out.ReadFrom(io.LimitReader(from, maxText+1))
		if n > maxText {
			return fault.New(fault.TooLarge, "git %s printed more than %d MiB", c.args[0], maxText>>20)
		}
		return err
	}
	stderr, err = h.run(ctx, c)
	return strings.TrimSuffix(out.String(), "\n"), stderr, err
}

// tail keeps the last whole lines that are written to it, since git says why it failed at the end.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	if *t = append(*t, data...); len(*t) > maxErrors {
		_, *t, _ = bytes.Cut((*t)[len(*t)-maxErrors:], []byte("\n"))
	}
	return len(data), nil
}
