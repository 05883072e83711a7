package gateway

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"paddock/internal/e2e/rig"
	"paddock/internal/local"
	"paddock/internal/paths"
)

const (
	listTools = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}` + "\n"
	writeFile = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"file_write","arguments":{"path":"a","content":"x"}}}` + "\n"
)

func TestMain(m *testing.M) { rig.Main(m) }

func shim(state paths.State, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(rig.BinDir(), paths.Gateway), append([]string{"stdio"}, args...)...)
	cmd.Env = append(os.Environ(), "PADDOCK_HOME="+string(state))
	return cmd
}

func TestPipedCalls(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	dir, state := t.TempDir(), paths.State(t.TempDir())
	defer func() {
		if _, err := (local.Executor{State: state}).Stop(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	missing := filepath.Join(dir, "missing")
	for _, test := range []struct {
		args           []string
		stdout, stderr string
	}{
		{[]string{"--workspace", missing}, "missing", "missing"},
		{[]string{"--workspace", dir, "--scopes", "read"}, `\"error\":\"denied\"`, ""},
		{[]string{"--workspace", dir, missing}, `"audit_hash"`, "missing"},
	} {
		var stderr strings.Builder
		cmd := shim(state, test.args...)
		cmd.Stdin, cmd.Stderr = strings.NewReader(writeFile), &stderr
		stdout, err := cmd.Output()
		if err != nil || !strings.Contains(string(stdout), test.stdout) || !strings.Contains(stderr.String(), test.stderr) {
			t.Errorf("%q: %v\n%s%s", test.args, err, stdout, &stderr)
		}
	}
}

func TestListsToolsAndEndsWithNoExecutor(t *testing.T) {
	state := paths.State(t.TempDir())
	starting := flock.New(state.StartLock())
	if err := starting.Lock(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = starting.Unlock() }()

	for _, ending := range []string{"a signal", "a closed output"} {
		cmd := shim(state, "--workspace", t.TempDir())
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(stdin, writeFile+listTools)
		if line, err := bufio.NewReader(stdout).ReadString('\n'); !strings.Contains(line, "inputSchema") {
			t.Errorf("got %q, %v", line, err)
		}
		if ending == "a signal" {
			_ = cmd.Process.Signal(syscall.SIGTERM)
		} else {
			_ = stdout.Close()
			_, _ = io.WriteString(stdin, listTools)
		}
		if err := cmd.Wait(); err != nil {
			t.Errorf("after %s: %v", ending, err)
		}
	}
}
