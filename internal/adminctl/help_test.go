package adminctl

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
)

// parseLine takes a command line as far as it goes before anything runs, and returns the command's path.
func parseLine(args []string) (string, error) {
	cmd, rest, err := newCLI().root().Find(args)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	if err == nil && cmd.HasSubCommands() {
		err = usageError(cmd, "a command is missing")
	}
	return cmd.CommandPath(), err
}

func TestEveryExampleParses(t *testing.T) {
	for _, wrong := range []string{"workspace lsit", "status --nonsense", "status more", "deny", "audit tail --since soon"} {
		if _, err := parseLine(strings.Fields(wrong)); err == nil {
			t.Errorf("%q parses", wrong)
		}
	}
	variables := &expand.Config{
		Env:      expand.FuncEnviron(func(name string) string { return choose(name == "IFS", " ", "value") }),
		CmdSubst: func(io.Writer, *syntax.CmdSubst) error { return nil },
	}
	walk(newCLI().root(), func(cmd *cobra.Command) {
		shown := false
		syntax.Walk(rig.Must(syntax.NewParser().Parse(strings.NewReader(cmd.Example), "")), func(node syntax.Node) bool {
			if call, ok := node.(*syntax.CallExpr); ok && call.Args[0].Lit() == paths.Adminctl {
				args := rig.Must(expand.Fields(variables, call.Args[1:]...))
				reached, err := parseLine(args)
				if shown = shown || strings.HasPrefix(reached, cmd.CommandPath()); err != nil {
					t.Errorf("%s: the example %q: %v", cmd.CommandPath(), args, err)
				}
			}
			return true
		})
		if !shown {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
	})
}

// onTerminal starts adminctl with one, and returns what reads the screen until the program exits.
func onTerminal(r *rig.Rig, env string, args ...string) io.Reader {
	cmd := r.Command(paths.Adminctl, args...)
	cmd.Env = append(cmd.Env, "TERM=xterm", env)
	screen := rig.Must(pty.Start(cmd))
	r.T.Cleanup(func() {
		screen.Close()
		_ = cmd.Wait() // The tests look at the screen.
	})
	return screen
}

func TestColourIsOnlyForATerminalThatWantsIt(t *testing.T) {
	r := rig.New(t)
	r.Admin("call", "file_write", `{"path":"a","content":"new\n"}`, "--workspace", r.Workspace)
	args := []string{"changes", r.Workspace, "--diff"}
	for env, want := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=0": false, "TERM=dumb": false} {
		screen := onTerminal(r, env, args...)
		shown, _ := io.ReadAll(screen) // Linux ends it with an error.
		if !strings.Contains(string(shown), "+new") || strings.Contains(string(shown), "\x1b[32m") != want {
			t.Errorf("with %s: %q", env, shown)
		}
	}
	if piped := r.Admin(args...); strings.Contains(piped, "\x1b") {
		t.Errorf("in a pipe: %q", piped)
	}
}

func TestProgressShowsWhileTheExecutorIsBusy(t *testing.T) {
	r := rig.New(t)
	r.Admin("status")
	r.Must(syscall.Kill(r.ExecutorPID(), syscall.SIGSTOP))
	quiet := onTerminal(r, "A=", "audit", "verify", "--json")
	screen := onTerminal(r, "A=", "audit", "verify")
	reader := bufio.NewReader(screen)
	for frame := ""; !strings.Contains(frame, "Verifying the chain, 2s"); {
		frame = rig.Must(reader.ReadString('\r'))
	}
	r.Must(syscall.Kill(r.ExecutorPID(), syscall.SIGCONT))
	if rest, _ := io.ReadAll(reader); !strings.Contains(string(rest), "\x1b[KThe chain of") {
		t.Errorf("the result did not replace the progress: %q", rest)
	}
	if shown, _ := io.ReadAll(quiet); !json.Valid(shown) {
		t.Errorf("with --json: %q", shown)
	}
}
