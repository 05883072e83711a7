package jobs

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

func TestHintsForRealDenials(t *testing.T) {
	f := newFixture(t)
	const commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m x"
	f.check(exec.Command("git", "init", "-q", f.path(".")).Run())
	f.check(os.WriteFile(f.path(".env"), []byte("x"), 0o600))
	f.check(os.WriteFile(f.path(".envrc"), []byte("x"), 0o600))
	if reply := f.sh(commit + " && cat .env && echo y > .envrc"); reply.GetExitCode() != 0 || reply.GetHint() != "" {
		t.Fatalf("with nothing masked: %v", reply)
	}
	f.check(f.Box.Mask(t.Context(), sandbox.Masks{Hidden: []string{f.path(".env")}, ReadOnly: []string{f.path(".git"), f.path(".envrc")}}))
	for command, want := range map[string]string{
		commit:                      "the operator commits",
		"cat .env":                  f.path(".env"),
		"echo y > .envrc":           f.path(".envrc"),
		"rm -f .envrc":              f.path(".envrc"),
		"touch /usr/paddock-canary": "only to $HOME and $TMPDIR",
		"no-such-program":           "--expose",
	} {
		reply := f.sh(command)
		if reply.GetState() != exited || reply.GetExitCode() == 0 || !strings.Contains(reply.GetHint(), want) {
			t.Errorf("%s: got %v, want a hint with %q", command, reply, want)
		}
	}
}

func TestCallerWithoutTheWriteScopeIsToldSo(t *testing.T) {
	record := &pb.Job{State: exited, ExitCode: new(int32(1)), WorkspacePath: "/w", Cwd: "/w"}
	if got := diagnose(record, false, "touch: cannot touch 'x': Read-only file system"); !strings.Contains(got, "--scopes") {
		t.Errorf("got %q", got)
	}
}

func TestDiagnose(t *testing.T) {
	const none = ""
	for _, c := range []struct {
		printed  string
		code     int32
		readOnly bool
		want     string
	}{
		{"fatal: Unable to create '/w/.git/index.lock': Operation not permitted", 128, false, "the operator commits"},
		{"fatal: Unable to create '/main/.git/worktrees/w/index.lock': Read-only file system", 128, false, "the operator commits"},
		{"touch: /etc/x: Operation not permitted\ndone", 0, false, "outside the workspace"},
		{"OSError: [Errno 30] Read-only file system: '/usr/lib/x'", 1, false, "outside the workspace"},
		{"Error: EROFS: read-only file system, open '/opt/x'", 1, false, "outside the workspace"},
		{"zsh:1: operation not permitted: /etc/x", 1, false, "outside the workspace"},
		{"mkdir: cannot create directory ‘out’: Read-only file system", 1, true, "`adminctl workspace set /w --read-only=false`"},
		{"open .env: permission denied", 1, false, "`adminctl workspace explain /w /w/sub/.env`"},
		{"cat: '$(boom) x': Permission denied", 1, false, "explain /w '/w/sub/$(boom) x'`"},
		{"cat: '\x1b[2J': Permission denied", 1, false, "explain /w PATH`"},
		{"curl: (6) Could not resolve host: example.com", 6, false, "no network"},
		{"dial tcp 192.0.2.1:443: connect: operation not permitted", 1, false, "no network"},
		{"npm error code EAI_AGAIN", 1, false, "no network"},
		{"make: cargo: command not found", 2, false, "--expose DIR"},
		{"bash: ./run.sh: Permission denied", 126, false, "chmod"},
		{"cat: /home/me/notes: No such file or directory", 1, false, "--expose PATH"},
		{"cat: notes: No such file or directory", 1, false, none},
		{"--- FAIL: TestAdd", 1, false, none},
		{"docs mention command not found", 0, false, none},
		{`errors.go:12: return errors.New("permission denied")`, 0, false, none},
		{"ok 3 - reports permission denied", 0, false, none},
	} {
		record := &pb.Job{State: exited, ExitCode: &c.code, WorkspacePath: "/w", Cwd: "/w/sub", ReadOnly: c.readOnly}
		if got := diagnose(record, true, "İ first\n"+c.printed+"\n"); !strings.Contains(got, c.want) || c.want == none && got != "" {
			t.Errorf("%q: got %q, want %q", c.printed, got, c.want)
		}
	}
}
