package linux

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// programDirs are all that Launch looks in. PATH could lead into a workspace, where a job can write.
var programDirs = []string{"/usr/local/bin", "/usr/bin", "/bin", "/usr/games", "/snap/bin"}

var interpreter = regexp.MustCompile(`^(python|pypy|perl|ruby|gjs|gjs-console|java|mono|mono-sgen|dotnet|electron|wish)[0-9.]*$`)

// Identify gives nothing for a process that hides its executable, as password managers do.
func (*Seat) Identify(pid int) string {
	executable, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	if err != nil {
		return ""
	}
	return appName(executable, func() []string {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return strings.Split(string(line), "\x00")
	})
}

// appName is the executable's name. An interpreter runs many apps, so there it is the script's, where that is plain to see.
func appName(executable string, argv func() []string) string {
	name := strings.ToLower(filepath.Base(strings.TrimSuffix(executable, " (deleted)")))
	if !interpreter.MatchString(name) {
		return name
	}
	for _, arg := range argv()[1:] {
		switch {
		case slices.Contains([]string{"-m", "-jar", "-s", "-u", "-E", "-I", "-P", "-B", "-O", "-Es", "-sP", "-w"}, arg):
		case arg == "" || arg[0] == '-':
			// What follows may be the option's value.
			return name
		default:
			return strings.ToLower(filepath.Base(arg))
		}
	}
	return name
}

// Launch starts the program with no argument, in a session of its own, so that it outlives desktopd.
func (*Seat) Launch(_ context.Context, app string) error {
	for _, dir := range programDirs {
		program, err := exec.LookPath(filepath.Join(dir, filepath.Base(app)))
		if err != nil {
			continue
		}
		cmd := exec.Command(program)
		cmd.Dir, _ = os.UserHomeDir()
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if err := cmd.Start(); err != nil {
			return errLaunch(app, err.Error())
		}
		go func() { _ = cmd.Wait() }()
		return nil
	}
	return errLaunch(app, "it is not in "+strings.Join(programDirs, ", "))
}
