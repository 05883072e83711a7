package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"paddock/internal/fault"
	"paddock/internal/paths"
)

const (
	// For some seconds after a bootout, launchd refuses to bootstrap the same label.
	bootstrapTries = 16
	// notLoaded and noSuchService are how launchctl says that there was nothing to boot out.
	notLoaded, noSuchService = 3, 113
	commandTimeout           = 30 * time.Second
)

// Manager is the service manager of one user, for one installation.
type Manager struct {
	OS         string
	UID        int
	Home       string
	ConfigHome string
	State      paths.State
	// Run runs launchctl, systemctl or codesign. Its error is an *exec.ExitError if that exited with another status than zero.
	Run func(ctx context.Context, argv ...string) (output string, err error)
	// Pause lies between two tries.
	Pause time.Duration
}

// Find returns this machine's.
func Find(state paths.State) (Manager, error) {
	home, err := paths.Home()
	return Manager{
		OS: runtime.GOOS, UID: os.Getuid(), Home: home, ConfigHome: os.Getenv("XDG_CONFIG_HOME"), State: state, Pause: 500 * time.Millisecond,
		Run: func(ctx context.Context, argv ...string) (string, error) {
			if _, limited := ctx.Deadline(); !limited {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, commandTimeout)
				defer cancel()
			}
			output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput()
			return string(output), err
		},
	}, err
}

// run takes the given exit statuses for success.
func (m Manager) run(ctx context.Context, fine []int, argv ...string) error {
	output, err := m.Run(ctx, argv...)
	if exit, ok := errors.AsType[*exec.ExitError](err); err == nil || ok && slices.Contains(fine, exit.ExitCode()) {
		return nil
	}
	hint := "services need a login session with a systemd user manager; `adminctl up` runs the daemons without one"
	if m.OS == "darwin" {
		hint = "agents need you to be logged in at the Mac's screen; `adminctl up` runs the daemons without that"
	}
	return fault.New(fault.Unavailable, "%s failed (%v): %.300s", fault.Command(argv...), err, strings.Join(strings.Fields(output), " ")).WithHint("%s", hint)
}

func (m Manager) systemctl(ctx context.Context, units []Unit, words ...string) error {
	for _, unit := range units {
		words = append(words, unit.Name)
	}
	return m.run(ctx, nil, append([]string{"systemctl", "--user"}, words...)...)
}

func (m Manager) domain() string { return fmt.Sprintf("gui/%d", m.UID) }

// Has reports whether a program's service has a file.
func (m Manager) Has(program string) bool {
	_, err := os.Stat(m.place(program).Path)
	return err == nil
}

// Installed lists the services that have one.
func (m Manager) Installed() (units []Unit) {
	for _, program := range daemons {
		if m.Has(program) {
			units = append(units, m.place(program))
		}
	}
	return units
}

// Install makes these the only services, and starts each afresh. With no service manager to talk to, it writes nothing.
func (m Manager) Install(ctx context.Context, units []Unit) error {
	probe := []string{"systemctl", "--user", "show-environment"}
	if m.OS == "darwin" {
		probe = []string{"launchctl", "print", m.domain()}
	}
	if err := m.run(ctx, nil, probe...); err != nil {
		return err
	}
	unwanted := slices.DeleteFunc(m.Installed(), func(old Unit) bool {
		return slices.ContainsFunc(units, func(unit Unit) bool { return unit.Name == old.Name })
	})
	if err := m.Uninstall(ctx, unwanted); err != nil {
		return err
	}
	for _, unit := range units {
		if err := os.MkdirAll(filepath.Dir(unit.Path), 0o700); err != nil {
			return err
		}
		if err := paths.Replace(unit.Path, []byte(unit.Content), 0o644); err != nil {
			return err
		}
	}
	if m.OS == "darwin" {
		if err := m.Stop(ctx, units); err != nil {
			return err
		}
		return m.Start(ctx, units)
	}
	if err := m.systemctl(ctx, nil, "daemon-reload"); err != nil {
		return err
	}
	if err := m.systemctl(ctx, units, "enable"); err != nil {
		return err
	}
	return m.systemctl(ctx, units, "restart")
}

// Uninstall stops services and removes their files.
func (m Manager) Uninstall(ctx context.Context, units []Unit) (err error) {
	switch {
	case len(units) == 0:
		return nil
	case m.OS == "darwin":
		err = m.Stop(ctx, units)
	default:
		err = m.systemctl(ctx, units, "disable", "--now")
	}
	// With its file gone, one that could not be stopped at least does not come back.
	for _, unit := range units {
		err = errors.Join(err, os.Remove(unit.Path))
	}
	if m.OS != "darwin" && err == nil {
		err = m.systemctl(ctx, nil, "daemon-reload")
	}
	return err
}

// Start loads the services that are not running.
func (m Manager) Start(ctx context.Context, units []Unit) (err error) {
	if m.OS != "darwin" && len(units) > 0 {
		return m.systemctl(ctx, units, "start")
	}
	for _, unit := range units {
		for range bootstrapTries {
			if err = m.run(ctx, nil, "launchctl", "bootstrap", m.domain(), unit.Path); err == nil || m.running(ctx, unit) {
				err = nil
				break
			}
			time.Sleep(m.Pause)
		}
		if err != nil {
			break
		}
	}
	return err
}

// running tells an agent that was loaded all along from one that is still on its way out, which `print` also knows.
func (m Manager) running(ctx context.Context, unit Unit) bool {
	output, err := m.Run(ctx, "launchctl", "print", m.domain()+"/"+unit.Name)
	return err == nil && strings.Contains(output, "state = running")
}

// Stop unloads services until Start or the next login. launchd waits for a daemon that hangs, and systemd does not.
func (m Manager) Stop(ctx context.Context, units []Unit) (err error) {
	if m.OS != "darwin" && len(units) > 0 {
		return m.systemctl(ctx, units, "stop", "--no-block")
	}
	for _, unit := range slices.Backward(units) {
		err = errors.Join(err, m.run(ctx, []int{notLoaded, noSuchService}, "launchctl", "bootout", m.domain()+"/"+unit.Name))
	}
	return err
}
