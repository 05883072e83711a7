package ssh

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"paddock/internal/fault"
	"paddock/internal/unconfined"
)

// withConfig returns the real ssh, reading only this configuration. With -G it connects nowhere.
func withConfig(t *testing.T, config string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "ssh")
	for path, content := range map[string]string{program: "#!/bin/sh\nexec ssh -F \"$0.config\" \"$@\"\n", program + ".config": config} {
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return program
}

func TestAJobGetsNoForwardingAndKeepsHostKeyChecking(t *testing.T) {
	program := withConfig(t, "HostName 127.0.0.1\nPort 2200\nStrictHostKeyChecking yes\nBatchMode no\nForwardAgent yes\nForwardX11 yes\n"+
		"LocalForward 8000 127.0.0.1:80\nTunnel yes\nControlPath /tmp/shared\nStdinNull yes\nSessionType none\nForkAfterAuthentication yes\n")
	client, err := Configure(t.Context(), program, os.Environ(), unconfined.Host{User: "me", Name: "build"})
	if err != nil || client.HostName != "127.0.0.1" || client.Port != 2200 {
		t.Fatalf("got %+v and %v", client, err)
	}
	settings := func(args ...string) string {
		listed, err := exec.Command(program, slices.Concat([]string{"-G"}, args)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return "\n" + string(listed)
	}
	operators, jobs := settings("build"), settings(client.Argv[1:]...)
	for _, setting := range []string{
		"batchmode no", "forwardagent yes", "forwardx11 yes", "localforward", "tunnel point", "controlpath",
		"stdinnull yes", "sessiontype none", "forkafterauthentication yes",
	} {
		if !strings.Contains(operators, "\n"+setting) || strings.Contains(jobs, "\n"+setting) {
			t.Errorf("%q should hold for the operator, and not for a job", setting)
		}
	}
	if !strings.Contains(jobs, "\nstricthostkeychecking true") || !strings.Contains(jobs, "\nuser me\n") {
		t.Errorf("a job's settings are:%s", jobs)
	}
}

func TestABrokenConfigurationIsNamed(t *testing.T) {
	_, err := Configure(t.Context(), withConfig(t, "Nonsense yes\n"), os.Environ(), unconfined.Host{Name: "build"})
	if !fault.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "nonsense") {
		t.Errorf("got %v", err)
	}
}
