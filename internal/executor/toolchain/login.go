package toolchain

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"paddock/internal/paths"
)

// loginTimeout bounds each of the two tries, so that both fit in a job's first wait.
const loginTimeout = 8 * time.Second

// login is what the operator's login shell said, in this run or an earlier one.
type login struct {
	file string
	done chan struct{}

	mu       sync.Mutex
	settings variables
	err      error
}

func recallLogin(file string) *login {
	l := &login{file: file, done: make(chan struct{})}
	if text, err := os.ReadFile(file); err == nil {
		if settings := parseVariables(strings.Split(string(text), "\n")); settings["PATH"] != "" {
			l.settings = settings
		}
	}
	return l
}

func (l *login) refresh(ctx context.Context, ask func(context.Context) (variables, error)) {
	settings, err := ask(ctx)
	l.mu.Lock()
	if l.err = err; err == nil {
		l.settings = settings
	}
	l.mu.Unlock()
	if err == nil {
		l.remember(settings)
	}
}

// remember keeps the settings for the next start, less their secrets and what lasts only as long as the session.
func (l *login) remember(settings variables) {
	remembered := maps.Clone(settings)
	maps.DeleteFunc(remembered, func(name, _ string) bool { return slices.Contains(sessionVariables, name) })
	for _, name := range urlVariables {
		delete(remembered, name)
		remembered.add(variables{name: withoutSecrets(settings[name])})
	}
	// A failure to remember costs the next start a wait, and nothing else.
	_ = paths.Replace(l.file, []byte(strings.Join(remembered.list(), "\n")+"\n"), 0o600)
}

func (l *login) wait(ctx context.Context) error {
	select {
	case <-l.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *login) known() variables {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settings
}

func (l *login) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (h *Host) askLoginShell(ctx context.Context) (variables, error) {
	shell := h.inherited["SHELL"]
	if !filepath.IsAbs(shell) || !isProgram(shell) {
		shell = accountShell(ctx, h.goos)
	}
	// Most version managers are set up only in an interactive shell. But that is
	// also where start-up files ask questions or become a terminal multiplexer.
	session := h.session(ctx)
	settings, err := h.askShell(ctx, shell, session, loginTimeout, "-i", "-c")
	if err != nil {
		return h.askShell(ctx, shell, session, loginTimeout, "-c")
	}
	return settings, nil
}

func accountShell(ctx context.Context, goos string) string {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	lookup, fallback := exec.CommandContext(ctx, "/usr/bin/getent", "passwd", strconv.Itoa(os.Getuid())), Shell()
	if goos == "darwin" {
		lookup, fallback = exec.CommandContext(ctx, "/usr/bin/id", "-P"), "/bin/zsh"
	}
	entry, _ := lookup.Output() // With no entry, the fallback serves.
	fields := strings.Split(strings.TrimSpace(string(entry)), ":")
	if shell := fields[len(fields)-1]; filepath.IsAbs(shell) && isProgram(shell) {
		return shell
	}
	return fallback
}

func (h *Host) askShell(ctx context.Context, shell string, session variables, timeout time.Duration, flags ...string) (variables, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	// Every shell, fish and csh too, can run one single-quoted sh command. The mark tells its lines from chatter.
	mark := rand.Text()
	var script strings.Builder
	script.WriteString("echo")
	for _, name := range settingNames() {
		fmt.Fprintf(&script, `; printf "%s%%s\n" "%s=$%[2]s"`, mark, name)
	}
	cmd := exec.CommandContext(ctx, shell, append(flags, fmt.Sprintf("/bin/sh -c '%s; echo %s'", &script, mark))...)
	cmd.Args[0] = "-" + filepath.Base(shell) // As login(1) does it; csh takes -l only by itself.
	cmd.Dir = h.home
	// The shell is not confined, and the inherited PATH may lead into a workspace.
	env := variables{"HOME": h.home, "SHELL": shell, "TERM": "dumb", "PATH": strings.Join(systemPath, ":")}
	env.add(variables{"USER": h.userName(), "LOGNAME": h.userName(), "ZDOTDIR": h.inherited["ZDOTDIR"], "XDG_CONFIG_HOME": h.inherited["XDG_CONFIG_HOME"]})
	env.add(session)
	cmd.Env = env.list()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	// Something that the start-up files left running may hold the pipe open.
	context.AfterFunc(ctx, func() { output.Close() })
	settings := readMarked(output, mark)
	late := ctx.Err() != nil
	cancel()
	_ = cmd.Wait() // Only the answer matters.
	switch {
	case settings["PATH"] != "":
		return settings, nil
	case late:
		return nil, fmt.Errorf("%s did not answer within %s", shell, timeout)
	}
	return nil, fmt.Errorf("%s ended without running a command", shell)
}

// readMarked collects the variables on marked lines, up to the mark by itself.
func readMarked(output io.Reader, mark string) variables {
	var lines []string
	for reader := bufio.NewReaderSize(output, 128<<10); ; {
		line, _, err := reader.ReadLine()
		if err != nil {
			return nil
		}
		if rest, ok := strings.CutPrefix(string(line), mark); ok {
			if rest == "" {
				return parseVariables(lines)
			}
			lines = append(lines, rest)
		}
	}
}
