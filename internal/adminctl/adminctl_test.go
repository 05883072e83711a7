package adminctl

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"paddock/internal/e2e/rig"
	"paddock/internal/local"
	"paddock/internal/paths"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			home, state := filepath.Join(env.WorkDir, "home"), filepath.Join(env.WorkDir, "state")
			env.Setenv("HOME", home)
			env.Setenv("PADDOCK_HOME", state)
			env.Setenv("BIN", rig.BinDir())
			env.Setenv("PATH", rig.BinDir()+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Defer(func() { stop(t, state) })
			return os.MkdirAll(home, 0o755)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"capture": capture, "eventually": eventually, "freeze": freeze, "port": port},
	})
}

func stop(t *testing.T, state string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), local.Patience)
	defer cancel()
	if _, err := (local.Executor{State: paths.State(state)}).Stop(ctx); err != nil {
		t.Error(err)
	}
}

// capture NAME PATTERN sets a variable to the pattern's first group in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// eventually COMMAND... runs a command until it succeeds.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(local.Patience); ts.Exec(args[0], args[1:]...) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("it never succeeded")
		}
	}
}

// port NAME sets a variable to a free port of the loopback.
func port(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	defer listener.Close()
	ts.Setenv(args[0], strings.TrimPrefix(listener.Addr().String(), "127.0.0.1:"))
}

// freeze hangs the script's executor.
func freeze(ts *testscript.TestScript, _ bool, _ []string) {
	executor := local.Executor{State: paths.State(ts.Getenv("PADDOCK_HOME"))}
	pid, _, err := executor.Holder()
	if pid == 0 {
		ts.Fatalf("no executor is running (%v)", err)
	}
	ts.Check(syscall.Kill(pid, syscall.SIGSTOP))
	// Its threads run on for a moment after the signal is sent.
	for {
		ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
		conn, err := executor.Dial(ctx, executor.State.AdminSocket())
		cancel()
		if err != nil {
			return
		}
		conn.Close()
	}
}

// The state directory cannot be made, so no command gets far, and each must say so in JSON.
func TestEveryCommand(t *testing.T) {
	t.Setenv("PADDOCK_HOME", filepath.Join(os.DevNull, "state"))
	manual, err := os.ReadFile("../../docs/adminctl.md")
	if err != nil {
		t.Fatal(err)
	}
	walk(newCLI().root(), func(cmd *cobra.Command) {
		name := cmd.CommandPath()
		run := func(args ...string) ([]byte, error) {
			return exec.Command(filepath.Join(rig.BinDir(), paths.Adminctl), append(strings.Fields(name)[1:], args...)...).Output()
		}
		failsInJSON := func(args ...string) {
			if out, err := run(append(args, "--json")...); err == nil || !json.Valid(out) {
				t.Errorf("%s %q: %v, %s", name, args, err, out)
			}
		}
		if help, err := run("--help"); err != nil || cmd.Short == "" || !strings.Contains(string(help), "--json") {
			t.Errorf("%s --help: %v, %s", name, err, help)
		}
		failsInJSON("--nonsense")
		for args := []string{"a", "b", "c"}; len(args) > 0; args = args[1:] {
			failsInJSON(args...)
		}
		if cmd.HasSubCommands() {
			return
		}
		failsInJSON()
		if !strings.Contains(string(manual), "`"+strings.TrimPrefix(name, "adminctl ")) {
			t.Errorf("%s is not in the manual", name)
		}
	})
}
