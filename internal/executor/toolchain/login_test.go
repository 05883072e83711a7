package toolchain

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"paddock/internal/pb"
)

func TestABareStartGetsTheLoginShellsPath(t *testing.T) {
	const rc = ": printf 'PATH=/wrong, no newline'; read answer; echo oops >&2; sleep 60 &\nexport PATH=\"~/py/shims:$PATH\" PYENV_ROOT='~/py' TOKEN=secret"
	for shell, file := range map[string]string{"bash": "~/.bash_profile", "zsh": "~/.zshrc", "sh": "~/.profile"} {
		t.Run(shell, func(t *testing.T) {
			program, err := exec.LookPath(shell)
			must(t, err)
			f := newFixture(t, "linux", file+rc, "~/py/shims/")
			_, env := f.provision(f.host("SHELL=" + program))
			f.expectEnv(env, "PYENV_ROOT=~/py", "TOKEN=")
			if got := f.ownPath(env); got != "~/py/shims" {
				t.Errorf("PATH has %q", got)
			}
			if saved, err := os.ReadFile(f.expand("~/state/login-path")); err != nil || strings.Contains(string(saved), "secret") {
				t.Errorf("remembered %q, %v", saved, err)
			}
		})
	}
}

func TestOnlyAFirstBareStartWaits(t *testing.T) {
	f := newFixture(t, "linux", "~/hang*: #!/bin/sh\nexec sleep 60", "~/login/bin/", "~/own/bin/")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	spec := f.spec()
	if _, err := f.host("SHELL=~/hang", "PATH=/usr/bin:~/.local/bin").Provision(ctx, &spec, nil, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a first bare start got %v", err)
	}
	check := func(path, want string) {
		h := f.host("SHELL=~/hang", "PATH="+path)
		if _, env := f.provision(h); f.ownPath(env) != want || h.login.failure() != nil {
			t.Errorf("from %s, PATH is %s after %v", path, env["PATH"], h.login.failure())
		}
	}
	check("~/own/bin", "~/own/bin")
	f.add("~/state/login-path: PATH=~/login/bin\n")
	check("/usr/bin", "~/login/bin")
	check("~/own/bin", "~/own/bin:~/login/bin")
}

func TestAHungShellIsGivenUp(t *testing.T) {
	f := newFixture(t, "linux", "~/hang*: #!/bin/sh\nyes")
	_, err := f.host().askShell(t.Context(), f.expand("~/hang"), nil, 50*time.Millisecond, "-c")
	if err == nil || !strings.Contains(err.Error(), "did not answer") {
		t.Errorf("got %v", err)
	}
}

func TestStartUpFilesThatLeaveAnInteractiveShell(t *testing.T) {
	f := newFixture(t, "linux", "~/.profile: export PATH=\"~/x/bin:$PATH\"; case $- in *i*) exec false;; esac", "~/x/bin/")
	if _, env := f.provision(f.host("SHELL=/bin/sh")); f.ownPath(env) != "~/x/bin" {
		t.Errorf("PATH is %s", env["PATH"])
	}
}

func TestTheLoginShellRunsNothingFromTheInheritedPath(t *testing.T) {
	f := newFixture(t, "linux", "~/.profile: uname > '~/said'", "~/work/app/bin/uname*: #!/bin/sh\necho planted")
	must(t, f.host("SHELL=/bin/sh", "PATH=~/work/app/bin:/usr/bin:/bin").login.wait(t.Context()))
	if said, _ := os.ReadFile(f.expand("~/said")); len(said) == 0 || strings.Contains(string(said), "planted") {
		t.Errorf("uname said %q", said)
	}
}

func TestOnlyTheOperatorsProgramsGetTheAgent(t *testing.T) {
	f := newFixture(t, "linux", "~/.profile: export SSH_AUTH_SOCK='~/agent'")
	h := f.host("SHELL=/bin/sh")
	environ, err := Operator{Host: h, Workspaces: func() []string { return nil }}.Environ(t.Context())
	must(t, err)
	f.expectEnv(parseVariables(environ), "SSH_AUTH_SOCK=~/agent")
	_, env := f.provision(h)
	f.expectEnv(env, "SSH_AUTH_SOCK=")
	f.expectEnv(recallLogin(h.state.LoginPath()).known(), "SSH_AUTH_SOCK=")
}

func TestNoJobChoosesTheOperatorsProgram(t *testing.T) {
	f := newFixture(t, "linux", "~/opt/real*", "~/opt/data", "~/work/app/own*", "~/state/own*", "~/work/app/link -> ~/opt/real",
		"~/direct -> opt/real", "~/through -> work/app/link", "~/into -> work/app/own")
	o := Operator{Host: f.host(), Workspaces: func() []string { return []string{f.expand("~/work/app")} }}
	if got, ok := o.ProgramAt(f.expand("~/direct")); !ok || got != f.expand("~/opt/real") {
		t.Errorf("got %q, %t", got, ok)
	}
	for _, path := range words("~/through, ~/into, ~/work/app/link, ~/state/own, ~/opt/data, ~/opt, opt/real") {
		if got, ok := o.ProgramAt(f.expand(path)); ok {
			t.Errorf("%s gives %q", path, got)
		}
	}
}

func TestTheServiceManagerNamesTheSession(t *testing.T) {
	runtimeDir := "~/run/user/" + strconv.Itoa(os.Getuid())
	f := newFixture(t, "linux", "~/bin/launchctl*: #!/bin/sh\necho /listeners", "~/usr/bin/systemctl*: #!/bin/sh\necho A=b; echo \"SSH_AUTH_SOCK=$XDG_RUNTIME_DIR/ssh\"")
	f.expectEnv(askSession(t.Context(), "darwin", f.home), "SSH_AUTH_SOCK=/listeners")
	f.expectEnv(askSession(t.Context(), "linux", f.home), "SSH_AUTH_SOCK=")
	f.add(runtimeDir + "/bus")
	f.expectEnv(askSession(t.Context(), "linux", f.home), "SSH_AUTH_SOCK="+runtimeDir+"/ssh", "DBUS_SESSION_BUS_ADDRESS=unix:path="+runtimeDir+"/bus", "A=")
}

func TestTheAccountHasAShell(t *testing.T) {
	if shell := accountShell(t.Context(), "linux"); !isProgram(shell) {
		t.Errorf("got %q", shell)
	}
}

func TestCheckNamesWhatIsWrong(t *testing.T) {
	f := newFixture(t, "linux")
	for _, check := range f.host("SHELL=/bin/sh").Check(t.Context()) {
		if check.GetHealth() != pb.Health_HEALTH_OK {
			t.Errorf("got %v", check)
		}
	}
	for _, check := range f.host("PATH=~").Check(t.Context())[:2] {
		if check.GetHealth() != pb.Health_HEALTH_WARNING || check.GetRemedy() == "" {
			t.Errorf("got %v", check)
		}
	}
}
