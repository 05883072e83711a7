// Package toolchain lets jobs run the programs on the operator's PATH, and build
// from the operator's dependency caches, while the rest of the home directory
// stays out of sight.
//
// The operator's environment, start-up files and installed programs are trusted.
// Workspaces and private HOMEs are not, since jobs write them: nothing found in
// one ever decides what a sandbox shows.
package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// Config says whose toolchains to find.
type Config struct {
	Home  string
	State paths.State
	// Environ is the executor's environment, which may be empty.
	Environ []string
}

// Host is the operator's machine. It is safe for concurrent use.
type Host struct {
	goos      string
	home      string
	state     paths.State
	inherited variables
	login     *login

	// asking guards the look at the shell's start-up files, and the count of changes to them.
	asking   sync.Mutex
	startUp  stamps
	startUps int

	mu sync.Mutex
	// provided is keyed by Spec.Dir.
	provided map[string]provided
}

// Detect returns at once, and asks the login shell in the background until ctx ends.
func Detect(ctx context.Context, config Config) *Host { return detect(ctx, runtime.GOOS, config) }

func detect(ctx context.Context, goos string, config Config) *Host {
	h := &Host{goos: goos, home: filepath.Clean(config.Home), state: config.State, inherited: parseVariables(config.Environ)}
	h.login = recallLogin(config.State.LoginPath())
	h.startUp, h.provided = h.stampStartUpFiles(), map[string]provided{}
	go func() {
		defer close(h.login.done)
		h.login.refresh(ctx, h.askLoginShell)
	}()
	return h
}

// Provision adds the operator's toolchains and caches to spec, less the programs with
// the denied names, prepares its private HOME, and returns the environment that its
// jobs start from. What spec shows already counts as exposed by the operator.
func (h *Host) Provision(ctx context.Context, spec *sandbox.Spec, otherWorkspaces, deniedPrograms []string) ([]string, error) {
	startUps := h.askLoginAgain(ctx, append(slices.Clone(otherWorkspaces), spec.Workspace))
	settings, err := h.settings(ctx)
	if err != nil {
		return nil, err
	}
	p := h.plan(settings, *spec, otherWorkspaces, deniedPrograms)
	if err := furnish(spec.HostHome(), p.files); err != nil {
		return nil, err
	}
	h.forgetRemoved()
	h.remember(provided{asked: *spec, denied: deniedPrograms, plan: p, startUps: startUps})
	*spec = p.spec
	return p.env, nil
}

// plan is all that a sandbox gets.
type plan struct {
	spec  sandbox.Spec
	env   []string
	files []homeFile
	// secrets are the files that it hides within what it shows.
	secrets []string
	// inputs are the directories of programs and the settings files that it came from.
	inputs stamps
}

// givesSame leaves out the other workspaces, since a new one is no reason to start a sandbox afresh.
func (p plan) givesSame(other plan) bool {
	return slices.Equal(p.env, other.env) && slices.Equal(p.files, other.files) && slices.Equal(p.secrets, other.secrets) &&
		slices.Equal(p.spec.ReadOnly, other.spec.ReadOnly) && slices.Equal(p.spec.Caches, other.spec.Caches) &&
		slices.Equal(p.spec.DenyPrograms, other.spec.DenyPrograms)
}

func (h *Host) plan(settings variables, spec sandbox.Spec, otherWorkspaces, deniedPrograms []string) plan {
	s := h.survey(settings, append(slices.Clone(otherWorkspaces), spec.Workspace))
	s.jobHome, s.exposed = spec.Home(h.goos), spec.ReadOnly
	outside := slices.DeleteFunc(splitPath(settings["PATH"]), func(dir string) bool { return s.within(dir, spec.Workspace) })
	inputs := stamp(outside)
	path := s.addPath(spec.Workspace)
	s.addCaches()
	s.addCertificates()
	s.addRegistries()
	s.addGitSettings()
	spec.Refusal = refusal(spec.Workspace)
	programs, standIns := s.denyPrograms(deniedPrograms, path, spec.Refusal)
	maps.Copy(inputs, stamp(slices.Concat(s.consulted, s.exposedPath(path))))

	deny := slices.Concat(h.Deny(), s.secrets)
	for _, other := range spellings(otherWorkspaces) {
		// The caller may show a part of another workspace on purpose, such as a linked worktree's git directory.
		wanted := slices.ContainsFunc(spec.ReadOnly, func(shown string) bool { return s.within(shown, other) })
		if !s.within(other, spec.Workspace) && (!wanted || s.visible(other)) {
			deny = append(deny, other)
		}
	}
	spec.ReadOnly = slices.Concat(spec.ReadOnly, s.readOnly())
	spec.Caches = slices.Concat(spec.Caches, s.caches)
	spec.Deny = unique(slices.Concat(spec.Deny, deny))
	spec.DenyPrograms = slices.Concat(spec.DenyPrograms, programs)

	h.addBasics(s.env)
	s.env["PATH"] = strings.Join(slices.Concat(standIns, path), ":")
	return plan{spec: spec, env: s.env.list(), files: s.files, secrets: unique(s.secrets), inputs: inputs}
}

func (h *Host) addBasics(env variables) {
	lang := "C.UTF-8"
	if h.goos == "darwin" {
		lang = "en_US.UTF-8"
	}
	if inherited := h.inherited["LANG"]; strings.HasSuffix(strings.ReplaceAll(strings.ToLower(inherited), "-", ""), ".utf8") {
		lang = inherited
	}
	name := h.userName()
	env.add(variables{
		"LANG": lang, "TZ": h.inherited["TZ"], "TERM": "dumb", "USER": name, "LOGNAME": name, "SHELL": Shell(),
		"PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0",
		// Python holds back what it writes to a pipe, so a server would seem never to start.
		"PYTHONUNBUFFERED": "1",
	})
}

func (h *Host) userName() string {
	if name := cmp.Or(h.inherited["USER"], h.inherited["LOGNAME"]); name != "" {
		return name
	}
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return filepath.Base(h.home)
}

// Deny lists the credential stores and Paddock's state, each also by its name without links.
func (h *Host) Deny() []string {
	return spellings(append(paths.CredentialStores(h.home), string(h.state), string(paths.DefaultState(h.goos, h.home))))
}

// Check reports, for doctor, where jobs get their PATH and what is left off it.
func (h *Host) Check(ctx context.Context) []*pb.Check {
	shell := &pb.Check{Name: "login shell", Health: pb.Health_HEALTH_OK, Detail: "its PATH is added to the executor's"}
	if err := cmp.Or(h.login.wait(ctx), h.login.failure()); err != nil {
		shell.Health, shell.Detail = pb.Health_HEALTH_WARNING, "its PATH is unknown: "+err.Error()
		shell.Remedy = "let the shell's start-up files finish without a terminal, or run `adminctl stop` and then `adminctl up` in a terminal"
	}

	s := h.survey(h.settingsNow(), nil)
	path := s.addPath("")
	tools := &pb.Check{Name: "toolchains", Health: pb.Health_HEALTH_OK, Detail: "jobs get PATH=" + strings.Join(path, ":")}
	if len(s.refused) > 0 {
		tools.Health = pb.Health_HEALTH_WARNING
		tools.Detail += fmt.Sprintf("; left off because they hold more than programs: %s", strings.Join(s.refused, ", "))
		tools.Remedy = "move those programs to a directory of their own, such as ~/bin"
	}
	return []*pb.Check{shell, tools, h.checkGit(ctx)}
}

// Shell is the shell that runs a job's command.
func Shell() string { return cmp.Or(systemProgram("bash"), "/bin/sh") }

// LastingShell is zsh where there is one, unless bash is preferred. It is empty with neither.
func LastingShell(preferBash bool) string {
	if bash := systemProgram("bash"); preferBash && bash != "" {
		return bash
	}
	return cmp.Or(systemProgram("zsh"), systemProgram("bash"))
}

func systemProgram(name string) string {
	for _, dir := range []string{"/bin/", "/usr/bin/"} {
		if isProgram(dir + name) {
			return dir + name
		}
	}
	return ""
}

// spellings returns the paths, and after each its name without links where that differs.
func spellings(list []string) []string {
	var all []string
	for _, path := range list {
		all = append(all, path)
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			all = append(all, resolved)
		}
	}
	return unique(all)
}

// unique drops repeats and keeps the order.
func unique(list []string) []string {
	seen := make(map[string]bool, len(list))
	return slices.DeleteFunc(list, func(item string) bool {
		repeat := seen[item]
		seen[item] = true
		return repeat
	})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
