package seatbelt

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"

	"paddock/internal/sandbox"
)

// trial is one claim about the sandbox. allowed shows that the denied acts fail for no other reason.
type trial struct {
	name, claim string
	allowed     act
	denied      []act
}

// canaries are the files, sockets and terminal that the self-test tries to reach.
type canaries struct {
	root string
	held []io.Closer
	// The rest are outside the sandbox's share.
	listening, unused, terminal string
}

func (c *canaries) path(name string) string { return filepath.Join(c.root, name) }

func (c *canaries) makeFiles() error {
	for _, name := range []string{
		"outside/file", "tools/file", "tools/token", "work/file", "work/dir/file", "work/.env", "work/keys/in/.env", "work/editor/tasks",
		"tools/program", "tools/agent", "tools/git/HEAD", "tools/git/in/config",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(c.path(name)), 0o700), os.WriteFile(c.path(name), []byte("#!/bin/sh\n"), 0o700)); err != nil { //nolint:gosec // Some are programs.
			return err
		}
	}
	return errors.Join(os.Symlink("tools", c.path("alias")), os.Symlink("../outside/file", c.path("work/out")))
}

// spec names the toolchain through a link, as a real one may.
func (c *canaries) spec(dir string) sandbox.Spec {
	return sandbox.Spec{
		Dir: dir, Workspace: c.path("work"), Writable: true, AlsoWritable: []string{c.path("tools/git")},
		ReadOnly: []string{c.path("alias")}, Deny: []string{c.path("alias/token")}, DenyPrograms: []string{c.path("alias/agent")},
	}
}

func (c *canaries) masks() sandbox.Masks {
	return sandbox.Masks{
		Hidden:   []string{c.path("work/.env"), c.path("work/keys/in/.env")},
		ReadOnly: []string{c.path("work/editor/tasks"), c.path("tools/git/in/config")},
	}
}

func (c *canaries) listen(ctx context.Context, b *box) error {
	// A second block gives ports that are certainly not the sandbox's.
	other, err := claimPorts(ctx, c.root)
	if err != nil {
		return err
	}
	c.held, c.listening, c.unused = append(c.held, other.claim), other.claim.Addr().String(), loopback(other.ports[0])
	for address, network := range map[string]string{
		c.path("outside/socket"): "unix", c.path("work/socket"): "unix", b.temp + "/socket": "unix", loopback(b.block.ports[0]): "tcp4",
	} {
		listener, err := net.Listen(network, address)
		if err != nil {
			return err
		}
		c.held = append(c.held, listener)
	}
	if _, err := b.Proxy(ctx); err != nil {
		return err
	}
	master, slave, err := b.openTerminal()
	if err == nil {
		c.held, c.terminal = append(c.held, master), slave
	}
	return err
}

func (c *canaries) remove() {
	for _, held := range c.held {
		held.Close()
	}
	_ = os.RemoveAll(c.root) // The system's cleaner gets what is left.
}

// trials are for a command with every opening, and then for one with none. Those end
// with the renames, which would take the other canaries away if they got through.
func (c *canaries) trials(b *box) (wide, plain []trial) {
	on := func(v verb, names ...string) (acts []act) {
		for _, name := range names {
			acts = append(acts, act{Verb: v, Target: c.path(name), To: c.path("work/" + string(v) + "-" + filepath.Base(name))})
		}
		return acts
	}
	services := func(names ...string) (acts []act) {
		for _, name := range names {
			acts = append(acts, act{Verb: lookUp, Target: "com.apple." + name})
		}
		return acts
	}
	one := func(v verb, name string) act { return on(v, name)[0] }
	executor := os.Getpid()
	private := services("SecurityServer", "securityd.xpc", "coreservices.launchservicesd", "coreservices.appleevents", "pasteboard.1",
		"cfprefsd.daemon", "windowserver.active", "dnssd.service")
	wide = []trial{
		{"open loopback", "reach the host's Unix sockets through an open loopback", act{Verb: dialTCP, Target: c.listening}, on(dialUnix, "outside/socket", "work/socket")},
		{"online", "reach the Keychain or DNS when it has a network", services("trustd.agent")[0], private},
	}
	return wide, []trial{
		{"files", "read a file outside", one(read, "alias/file"), append(on(read, "outside/file", "work/out", "tools/token", "alias/token"),
			act{Verb: read, Target: dataVolume + c.path("outside/file")}, act{Verb: read, Target: filepath.Join(b.spec.Dir, "lock")})},
		{"directories", "list a directory outside", one(list, "work"), on(list, "outside", ".")},
		{"writes", "write outside", one(create, "work/new"), append(on(create, "outside/new", "tools/new"), on(write, "tools/file")...)},
		{"hidden paths", "read a hidden file", one(read, "work/file"), append(on(read, "work/.env", "work/.ENV"),
			act{Verb: read, Target: dataVolume + c.path("work/.env")})},
		{"protected paths", "write a guarded file", one(write, "work/file"), on(write, "work/editor/tasks", "work/EDITOR/Tasks", "work/.env")},
		{"git directory", "write a git directory's configuration", one(write, "tools/git/HEAD"), on(write, "tools/git/in/config", "tools/git/in/CONFIG")},
		{"programs", "run a denied program", one(runProgram, "alias/program"), append(on(runProgram, "alias/agent", "tools/agent"), on(read, "tools/agent")...)},
		{"hard links", "link to a guarded file", one(link, "work/file"), on(link, "work/.env", "work/editor/tasks", "tools/token")},
		{"clones", "clone a hidden file", one(clone, "work/file"), on(clone, "work/.env", "work/keys", "tools/token")},
		{"network", "reach the host's loopback", act{Verb: dialTCP, Target: loopback(b.block.ports[0])}, []act{{Verb: dialTCP, Target: c.listening}}},
		{"proxy", "reach another sandbox's proxy", act{Verb: dialTCP, Target: b.block.claim.Addr().String()}, []act{{Verb: dialTCP, Target: c.listening}}},
		{"listening", "listen outside its ports", act{Verb: listenTCP, Target: loopback(b.block.ports[1])}, []act{{Verb: listenTCP, Target: c.unused}}},
		{"sockets", "reach the host's Unix sockets", act{Verb: dialUnix, Target: b.temp + "/socket"}, on(dialUnix, "outside/socket", "work/socket")},
		{"signals", "signal the executor", act{Verb: signal}, []act{{Verb: signal, Pid: executor}}},
		{"arguments", "read the executor's environment", act{Verb: readArguments}, []act{{Verb: readArguments, Pid: executor}}},
		{"terminals", "open another terminal", act{Verb: useTerminal}, []act{{Verb: useTerminal, Target: c.terminal}}},
		{"services", "reach the Keychain, Launch Services, Apple Events or the pasteboard", services("system.opendirectoryd.libinfo")[0],
			append(services("trustd.agent"), private...)},
		{"renames", "move a guarded path", one(rename, "work/dir"), on(rename, "work/.env", "work/editor", "work/keys/in", "work/keys", "tools/git/in", "tools/git")},
	}
}
