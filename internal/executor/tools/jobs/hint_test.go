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
	f.check(os.Mkdir(f.path("app"), 0o700))
	f.check(os.WriteFile(f.path("app/my key"), []byte("x"), 0o600))
	f.check(os.WriteFile(f.path("log"), []byte("touch: cannot touch 'x': Read-only file system\nbash: x: Permission denied\nnpm error code ENOTCACHED\n"), 0o600))
	if reply := f.sh(commit + " && mv app web && mv web app && tar cf /dev/zero app && cat .env && echo y > .envrc"); reply.GetExitCode() != 0 || reply.GetHint() != "" {
		t.Fatalf("with nothing masked: %v", reply)
	}
	f.check(f.Box.Mask(t.Context(), sandbox.Masks{Hidden: []string{f.path(".env"), f.path("app/my key")}, ReadOnly: []string{f.path(".git"), f.path(".envrc")}}))
	for command, want := range map[string]string{
		commit:                      "git_write",
		"git add log && git push":   "git_push",
		"git -C . pull /nowhere":    "git_fetch",
		"mv app web":                f.path("app") + "`",
		"tar cf /dev/zero app":      f.path("app/my key"),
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
	for command, hinted := range map[string]bool{
		"cat log": false, "cat log 2>&1 | head": false, "grep touch log": false, "grep -Hn 'npm error' log 2>/dev/null": false, "echo git push": false,
		"cat .env; true": true, "cd . && touch /usr/paddock-canary | tail": true, "echo y > .envrc; true": true, commit + " 2>&1 | tail": true,
	} {
		if reply := f.sh(command); reply.GetExitCode() != 0 || (reply.GetHint() != "") != hinted {
			t.Errorf("%s: got %v, want a hint: %v", command, reply, hinted)
		}
	}
}

func TestCallerWithoutTheWriteScopeIsToldSo(t *testing.T) {
	record := &pb.Job{State: exited, ExitCode: new(int32(1)), WorkspacePath: "/w", Cwd: "/w"}
	if got := (circumstances{job: record}).diagnose("touch: cannot touch 'x': Read-only file system"); !strings.Contains(got, "--scopes") {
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
		{"fatal: Unable to create '/w/.git/index.lock': Operation not permitted", 128, false, "git_write"},
		{"fatal: Unable to create '/main/.git/worktrees/w/index.lock': Read-only file system", 128, false, "git_write"},
		{"touch: /etc/x: Operation not permitted", 1, false, "outside the workspace"},
		{"mv: rename app to web: Operation not permitted", 1, false, "explain /w /w/sub/app`"},
		{"mv: cannot move 'a' to '/usr/a': Read-only file system", 1, false, "outside the workspace"},
		{"OSError: [Errno 16] Device or resource busy: 'app' -> 'web'", 1, false, "explain /w /w/sub/app`"},
		{"Error: EBUSY: resource busy or locked, rename 'app' -> 'web'", 1, false, "explain /w /w/sub/app`"},
		{"rename app web: device or resource busy", 1, false, "explain /w /w/sub/app`"},
		{"tar: a: Cannot change ownership to uid 7, gid 7: Operation not permitted", 2, false, "--no-same-owner"},
		{"tar (child): /srv/a.tgz: Cannot open: No such file or directory", 2, false, "--expose PATH"},
		{"ERROR: Could not find a version that satisfies the requirement x (from versions: none)", 1, false, "`adminctl workspace set /w --network packages`"},
		{"npm error code ENOTCACHED", 1, false, "--network packages"},
		{"main.go:3:8: module lookup disabled by GOPROXY=off", 1, false, "--network packages"},
		{"  attempting to make an HTTP request, but --offline was specified", 101, false, "--network packages"},
		{"git@example.com: Permission denied (publickey).", 255, false, none},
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
		{"Paddock denies this; see --allow-model-runtimes", 126, false, "`adminctl workspace set /w --allow-model-runtimes`"},
		{"bash: ./run.sh: Permission denied", 126, false, "chmod"},
		{"cat: /home/me/notes: No such file or directory", 1, false, "--expose PATH"},
		{"cat: notes: No such file or directory", 1, false, none},
		{"--- FAIL: TestAdd", 1, false, none},
		{"docs mention command not found", 0, false, none},
		{`errors.go:12: return errors.New("permission denied")`, 0, false, none},
		{"ok 3 - reports permission denied", 0, false, none},
	} {
		record := &pb.Job{State: exited, ExitCode: &c.code, WorkspacePath: "/w", Cwd: "/w/sub", ReadOnly: c.readOnly}
		if got := (circumstances{job: record, mayWrite: true}).diagnose("İ first\n" + c.printed + "\n"); !strings.Contains(got, c.want) || c.want == none && got != "" {
			t.Errorf("%q: got %q, want %q", c.printed, got, c.want)
		}
	}
}

func TestHintsFitWhereTheJobRan(t *testing.T) {
	const printed = "npm error code ENOTCACHED\n"
	record := &pb.Job{State: exited, ExitCode: new(int32(0)), Command: "CI=1 npm ci | tail"}
	if got := (circumstances{job: record}).diagnose(printed); !strings.Contains(got, "--network packages") {
		t.Errorf("offline: %q", got)
	}
	if got := (circumstances{job: record, online: true}).diagnose(printed); got != "" {
		t.Errorf("online: %q", got)
	}
	record.Profile = pb.JobProfile_JOB_PROFILE_TRUSTED_HOST
	if got := (circumstances{job: record}).diagnose(printed); got != "" {
		t.Errorf("outside the sandbox: %q", got)
	}
}
