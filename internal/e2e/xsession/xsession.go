// Package xsession runs a desktop of its own for tests and benchmarks: Xvfb, a
// session bus with the accessibility bus, and a window manager.
package xsession

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jezek/xgb"
)

// busConfig lets the bus start the accessibility bus and nothing else, such as portals.
const busConfig = `<busconfig><type>session</type><listen>unix:path=%s</listen><servicedir>%s</servicedir>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`

func init() { xgb.Logger = log.New(io.Discard, "", 0) }

// Session is a running desktop.
type Session struct {
	Display, BusAddress string
	// Env puts a program in the session.
	Env []string
	// Manager is the window manager's process.
	Manager *os.Process

	command func(string, ...string) *exec.Cmd
	started []*exec.Cmd
}

// Start makes its programs with command. dir is empty, has a short path, and is private to their user.
func Start(dir string, command func(program string, args ...string) *exec.Cmd) (_ *Session, err error) {
	s := &Session{command: command, Env: []string{
		"XDG_RUNTIME_DIR=" + dir, "LANG=C.UTF-8", "GSETTINGS_BACKEND=memory", "GDK_BACKEND=x11", "GIO_USE_VFS=local", "GDK_GL=disable",
	}}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	number, err := s.firstLine("Xvfb", "-displayfd", "1", "-screen", "0", "1600x1000x24", "-nolisten", "tcp", "-noreset", "-extension", "GLX")
	if err != nil {
		return nil, err
	}
	s.Display = ":" + number
	s.Env = append(s.Env, "DISPLAY="+s.Display)

	const service = "org.a11y.Bus.service"
	config := filepath.Join(dir, "bus.conf")
	if err := errors.Join(
		os.Symlink(filepath.Join("/usr/share/dbus-1/services", service), filepath.Join(dir, service)),
		os.WriteFile(config, fmt.Appendf(nil, busConfig, filepath.Join(dir, "bus"), dir), 0o644), //nolint:gosec // Another user reads it.
	); err != nil {
		return nil, err
	}
	if s.BusAddress, err = s.firstLine("dbus-daemon", "--config-file", config, "--nofork", "--print-address"); err != nil {
		return nil, err
	}
	s.Env = append(s.Env, "DBUS_SESSION_BUS_ADDRESS="+s.BusAddress)
	if _, err = s.firstLine("openbox", "--sm-disable", "--startup", "echo up"); err == nil {
		s.Manager = s.started[len(s.started)-1].Process
	}
	return s, err
}

// Command prepares a program to run in the session.
func (s *Session) Command(program string, args ...string) *exec.Cmd {
	cmd := s.command(program, args...)
	cmd.Env = slices.Concat(cmd.Env, s.Env)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	return cmd
}

// Run starts a Command, which Close will end together with its children.
func (s *Session) Run(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w; tools/setup.sh installs what the desktop needs", err)
	}
	s.started = append(s.started, cmd)
	return nil
}

// firstLine starts a program that prints a line once it is ready.
func (s *Session) firstLine(program string, args ...string) (string, error) {
	cmd := s.Command(program, args...)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = s.Run(cmd)
	}
	if err != nil {
		return "", err
	}
	defer time.AfterFunc(time.Minute, func() { out.Close() }).Stop()
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("%s did not come up: %w", program, err)
	}
	return strings.TrimSpace(line), nil
}

// Close ends all that the session started. None has been waited for, so each group's id is still its own.
func (s *Session) Close() {
	for _, cmd := range slices.Backward(s.started) {
		group := -cmd.Process.Pid
		_ = syscall.Kill(group, syscall.SIGTERM)
		_ = syscall.Kill(group, syscall.SIGCONT)
		force := time.AfterFunc(5*time.Second, func() { _ = syscall.Kill(group, syscall.SIGKILL) })
		_ = cmd.Wait()
		force.Stop()
	}
}
