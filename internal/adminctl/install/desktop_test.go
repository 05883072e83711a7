package install

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"howett.net/plist"

	"paddock/internal/paths"
)

func TestTheAppKeepsItsSignerAcrossUpgrades(t *testing.T) {
	var signers []string
	m := Manager{OS: "darwin", State: paths.State(t.TempDir()), Run: func(_ context.Context, argv ...string) (string, error) {
		signer := argv[len(argv)-2]
		if signers = append(signers, signer); signer == "Nobody" {
			return "no identity found", errors.New("exit status 1")
		}
		return "", nil
	}}
	built := filepath.Join(t.TempDir(), paths.Desktopd)
	for _, step := range []struct{ version, signer, installed string }{{"1", "", "1"}, {"2", "Mine", "2"}, {"3", "Nobody", "2"}, {"4", "", "4"}} {
		if err := os.WriteFile(built, []byte(step.version), 0o755); err != nil {
			t.Fatal(err)
		}
		err := m.Bundle(t.Context(), built, step.signer)
		if got, _ := os.ReadFile(m.Desktopd(built).Program); string(got) != step.installed || (err != nil) != (step.signer == "Nobody") {
			t.Errorf("%+v: the app holds %q, %v", step, got, err)
		}
	}
	if got := strings.Join(signers, " "); got != "- Mine Nobody Mine" {
		t.Errorf("signed as %s", got)
	}

	var info struct{ CFBundleIdentifier, CFBundleExecutable string }
	written, _ := os.ReadFile(filepath.Join(m.bundle(), "Contents", "Info.plist"))
	if _, err := plist.Unmarshal(written, &info); err != nil || info.CFBundleExecutable != paths.Desktopd {
		t.Errorf("%+v, %v", info, err)
	}
	var agent struct {
		ProgramArguments, AssociatedBundleIdentifiers []string
		LimitLoadToSessionType                        string
	}
	unit, _ := m.Render(m.Desktopd(built))
	if _, err := plist.Unmarshal([]byte(unit.Content), &agent); err != nil || agent.LimitLoadToSessionType != "Aqua" ||
		agent.AssociatedBundleIdentifiers[0] != info.CFBundleIdentifier || !strings.HasPrefix(agent.ProgramArguments[0], m.bundle()) {
		t.Errorf("%+v, %v", agent, err)
	}
}

func TestTheDesktopUnitFollowsTheSessionAndSparesApps(t *testing.T) {
	m := Manager{OS: "linux"}
	unit, err := m.Render(m.Desktopd("/opt/" + paths.Desktopd))
	for _, want := range []string{"\nKillMode=process\n", "\nPartOf=graphical-session.target\n", "\nWantedBy=graphical-session.target\n"} {
		if err != nil || !strings.Contains(unit.Content, want) {
			t.Errorf("want %q in:\n%s%v", want, unit.Content, err)
		}
	}
}
