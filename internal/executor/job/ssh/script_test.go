package ssh

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

// feed gives a script to a shell as sshd would: in a session of its own, with the input open until the shell exits.
func feed(shell, home, script string, cut bool) (string, int) {
	cmd := exec.Command(shell)
	var output bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.SysProcAttr = home, &output, &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return "", -1
	}
	_, _ = io.WriteString(input, script) // The output tells.
	if cut {
		input.Close()
	}
	_ = cmd.Wait()
	return output.String(), cmd.ProcessState.ExitCode()
}

func TestEverythingStaysText(t *testing.T) {
	home := t.TempDir()
	pieces := []string{"'", `"`, `\`, `\c`, `\0`, "1", "$(echo x)", "`", "\n", "\r", " ", "é", "%s", "!", "*", "}", ";", "-"}
	text := func(t *rapid.T, name string, more ...string) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(append(more, pieces...)), 1, 8).Draw(t, name), "")
	}
	rapid.Check(t, func(t *rapid.T) {
		dir, word, value, stdin := text(t, "dir"), text(t, "word"), text(t, "value"), text(t, "stdin", "\x00", strings.Repeat("aé", inputBytes/2))
		if err := os.MkdirAll(filepath.Join(home, dir), 0o700); err != nil {
			t.Fatal(err)
		}
		command := Command{
			Argv: []string{"sh", "-c", `printf '%s|' "${PWD##*/}" "$0" "$V" >&2; cat; exit 3`, word},
			Env:  []string{"V=" + value}, Dir: rapid.SampledFrom([]string{"", "~/", home + "/"}).Draw(t, "from") + dir, Stdin: stdin,
		}
		got, code := feed(rapid.SampledFrom([]string{"sh", "bash"}).Draw(t, "shell"), home, command.Script(), false)
		if want := dir + "|" + word + "|" + value + "|" + stdin; got != want || code != 3 {
			t.Fatalf("got %.200q and %d, want %.200q", got, code, want)
		}
	})
}

func TestNothingRunsInTheWrongPlaceOrInPart(t *testing.T) {
	home, command := t.TempDir(), Command{Line: "touch ran"}
	script := command.Script()
	feed("sh", home, script[:len(script)-2], true)
	command.Dir = "missing"
	if got, code := feed("sh", home, command.Script(), false); code != 126 || !strings.Contains(got, "missing") {
		t.Errorf("got %q and %d", got, code)
	}
	if _, err := os.Stat(filepath.Join(home, "ran")); err == nil {
		t.Fatal("the command ran")
	}
	feed("sh", home, script, false)
	if _, err := os.Stat(filepath.Join(home, "ran")); err != nil {
		t.Error(err)
	}
}
