// Package ssh runs a command on another machine through the operator's own ssh,
// whose configuration says how to reach a host and whether to trust its key.
//
// The command, its directory, variables and input are the caller's, and stay text:
// none is an argument of ssh, and none is read by the remote user's login shell.
package ssh

import (
	"bytes"
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/tool"
	"paddock/internal/unconfined"
)

const (
	// Failed is ssh's own exit status when it could not connect, or lost the connection.
	Failed = 255
	// DefaultPort holds unless the host or the configuration names another.
	DefaultPort = 22

	configPatience = 10 * time.Second
)

// options come before the configuration, and so win over it. None touches the checking of host keys.
var options = []string{
	"BatchMode=yes", "RequestTTY=no", "EscapeChar=none", "RemoteCommand=none", "PermitLocalCommand=no",
	"ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "Tunnel=no",
	// A shared connection brings its own forwardings, and outlives the job.
	"ControlPath=none",
	"ConnectTimeout=20", "ServerAliveInterval=30",
}

// newerOptions are given only to an ssh that lists them, since any other would refuse to start.
var newerOptions = []string{"stdinnull=no", "forkafterauthentication=no", "sessiontype=default", "gssapidelegatecredentials=no"}

// Client is the operator's ssh, set up for one host.
type Client struct {
	// Argv and Env run a shell on the host, which reads a Script.
	Argv, Env []string
	// HostName and Port are where the configuration leads.
	HostName string
	Port     uint16
}

// Configure asks ssh how it would reach a host. It does not connect.
func Configure(ctx context.Context, program string, env []string, host unconfined.Host) (*Client, error) {
	var args []string
	for _, option := range options {
		args = append(args, "-o", option)
	}
	if host.User != "" {
		args = append(args, "-l", host.User)
	}
	if host.Port != 0 {
		args = append(args, "-p", strconv.Itoa(int(host.Port)))
	}
	// The ssh of a jump host does not inherit batch mode.
	client := &Client{Env: slices.Concat(env, []string{"SSH_ASKPASS_REQUIRE=never"})}

	ctx, cancel := context.WithTimeout(ctx, configPatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, slices.Concat(args, []string{"-G", "--", host.Name})...)
	var complaint bytes.Buffer
	cmd.Env, cmd.Dir, cmd.Stderr, cmd.WaitDelay = client.Env, "/", &complaint, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	listed, err := cmd.Output()
	if err != nil {
		return nil, fault.New(fault.Unavailable, "ssh cannot read its configuration (%v): %s", err, tool.Clip(strings.TrimSpace(complaint.String()), 300)).
			WithHint("the operator can check it with %s", fault.Command("ssh", "-G", host.Name))
	}
	settings := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[name] = value
	}
	for _, option := range newerOptions {
		if name, _, _ := strings.Cut(option, "="); settings[name] != "" {
			args = append(args, "-o", option)
		}
	}
	port, _ := strconv.ParseUint(settings["port"], 10, 16) // Zero is no destination, and is refused as one.
	client.HostName, client.Port = settings["hostname"], uint16(port)
	client.Argv = slices.Concat([]string{program}, args, []string{"--", host.Name, "exec /bin/sh"})
	return client, nil
}
