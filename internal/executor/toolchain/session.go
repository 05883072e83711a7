package toolchain

import (
	"context"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
)

// sessionVariables lead to the operator's ssh agent and keyring. A client that starts
// the executor usually drops them. No job gets them, and they are not remembered.
var sessionVariables = []string{"SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"}

// session is what a terminal would start with. An executor with another HOME than the account's is no part of it.
func (h *Host) session(ctx context.Context) variables {
	found := variables{}
	if account, err := user.Current(); err == nil && filepath.Clean(account.HomeDir) == h.home {
		found = askSession(ctx, h.goos, "/")
	}
	for _, name := range sessionVariables {
		found.add(variables{name: h.inherited[name]})
	}
	return found
}

// askSession asks the service manager of the system that is installed at root.
func askSession(ctx context.Context, goos, root string) variables {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout/4)
	defer cancel()
	found := variables{}
	ask := func(program string, args ...string) string {
		cmd := exec.CommandContext(ctx, filepath.Join(root, program), args...)
		cmd.Env, cmd.Dir = found.list(), "/"
		answer, _ := cmd.Output() // With no service manager, there is no session.
		return strings.TrimSpace(string(answer))
	}
	var agent string
	if goos == "darwin" {
		agent = ask("bin/launchctl", "getenv", "SSH_AUTH_SOCK")
	} else if dir := filepath.Join(root, "run/user", strconv.Itoa(os.Getuid())); isDir(dir) {
		found["XDG_RUNTIME_DIR"] = dir
		if bus := filepath.Join(dir, "bus"); exists(bus) {
			found["DBUS_SESSION_BUS_ADDRESS"] = "unix:path=" + bus
		}
		agent = parseVariables(strings.Split(ask("usr/bin/systemctl", "--user", "show-environment"), "\n"))["SSH_AUTH_SOCK"]
	}
	if filepath.IsAbs(agent) {
		found["SSH_AUTH_SOCK"] = agent
	}
	return found
}
