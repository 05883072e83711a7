package install

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"howett.net/plist"

	"paddock/internal/paths"
)

// awkward has all that is syntax in a plist or a unit.
const awkward = `/it's "50%h" of $HOME & <b>\n;é]]>`

func TestAPlistHoldsItsWordsAsText(t *testing.T) {
	m := Manager{OS: "darwin", Home: "/Users/ada", State: awkward}
	unit, err := m.Render(Daemon{awkward + "/paddock-gateway", []string{"serve", awkward}})
	if err != nil {
		t.Fatal(err)
	}
	type agent struct {
		Label, ProcessType, StandardErrorPath string
		ProgramArguments                      []string
		EnvironmentVariables                  map[string]string
		RunAtLoad, KeepAlive                  bool
	}
	var got agent
	if format, err := plist.Unmarshal([]byte(unit.Content), &got); err != nil || format != plist.XMLFormat {
		t.Fatalf("%v in\n%s", err, unit.Content)
	}
	if diff := cmp.Diff(agent{
		strings.TrimSuffix(filepath.Base(unit.Path), ".plist"), "Interactive", awkward + "/paddock-gateway.service.log",
		[]string{awkward + "/paddock-gateway", "serve", awkward}, map[string]string{"PADDOCK_HOME": awkward}, true, true,
	}, got); diff != "" {
		t.Error(diff)
	}
	m.State = paths.DefaultState(m.OS, m.Home)
	if usual := m.place(paths.Gateway); usual.Path != "/Users/ada/Library/LaunchAgents/paddock.gateway.plist" || usual.Name == unit.Name {
		t.Errorf("two installations are %v and %s", usual, unit.Name)
	}
	for _, m.OS = range []string{"darwin", "linux"} {
		if _, err := m.Render(Daemon{"/bin/paddock-gateway", []string{"a\nExecStartPre=/bin/true"}}); err == nil {
			t.Errorf("%s took a line break", m.OS)
		}
	}
}

func TestEachManagerIsToldWhatToDo(t *testing.T) {
	for goos, want := range map[string]string{
		"linux": `show-environment; daemon-reload; enable E G; restart E G
stop --no-block E G
start E G
show-environment; disable --now G; daemon-reload; daemon-reload; enable E; restart E
disable --now E; daemon-reload`,
		"darwin": `print gui/501; bootout gui/501/G; bootout gui/501/E; bootstrap gui/501 E; print gui/501/E; bootstrap gui/501 E; bootstrap gui/501 G
bootout gui/501/G; bootout gui/501/E
bootstrap gui/501 E; bootstrap gui/501 G
print gui/501; bootout gui/501/G; bootout gui/501/E; bootstrap gui/501 E
bootout gui/501/E`,
	} {
		var told []string
		m, refusals := Manager{OS: goos, UID: 501, Home: t.TempDir(), State: "/state"}, 1
		executor, _ := m.Render(Daemon{Program: "/bin/paddock-executor"})
		gateway, _ := m.Render(Daemon{Program: "/bin/paddock-gateway"})
		short := strings.NewReplacer("systemctl --user ", "", "launchctl ", "", executor.Path, "E", gateway.Path, "G", executor.Name, "E", gateway.Name, "G")
		m.Run = func(context.Context, ...string) (string, error) { return "no bus", errors.New("failed") }
		if err := m.Install(t.Context(), []Unit{executor}); err == nil || len(m.Installed()) > 0 {
			t.Errorf("%s with no manager: %v, %v", goos, err, m.Installed())
		}
		m.Run = func(_ context.Context, argv ...string) (string, error) {
			told = append(told, short.Replace(strings.Join(argv, " ")))
			if argv[1] == "bootout" {
				return "", exec.Command("sh", "-c", "exit 3").Run()
			} else if argv[1] == "bootstrap" && refusals > 0 {
				refusals--
				return "", exec.Command("sh", "-c", "exit 5").Run()
			}
			return "", nil
		}
		var got []string
		for _, step := range []func() error{
			func() error { return m.Install(t.Context(), []Unit{executor, gateway}) },
			func() error { return m.Stop(t.Context(), m.Installed()) },
			func() error { return m.Start(t.Context(), m.Installed()) },
			func() error { return m.Install(t.Context(), []Unit{executor}) },
			func() error { return m.Uninstall(t.Context(), m.Installed()) },
		} {
			if err := step(); err != nil {
				t.Fatal(err)
			}
			got, told = append(got, strings.Join(told, "; ")), nil
		}
		if diff := cmp.Diff(want, strings.Join(got, "\n")); diff != "" || len(m.Installed()) > 0 {
			t.Errorf("%s left %v:\n%s", goos, m.Installed(), diff)
		}
	}
}
