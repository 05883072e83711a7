package toolchain

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
)

// Operator runs programs unconfined, as the operator's own terminal would.
type Operator struct {
	Host *Host
	// Workspaces lists the directories that jobs can write.
	Workspaces func() []string
	// Withheld, if set, names variables that Environ leaves out.
	Withheld func() []string
}

// Environ is the executor's environment with the operator's usual PATH, less
// Paddock's own settings and any entry that a job could have written.
func (o Operator) Environ(ctx context.Context) ([]string, error) {
	env, _, err := o.survey(ctx)
	if o.Withheld != nil {
		for _, name := range o.Withheld() {
			delete(env, name)
		}
	}
	return env.list(), err
}

// Program finds a program on that PATH which no job can have written.
func (o Operator) Program(ctx context.Context, name string) (string, error) {
	env, s, err := o.survey(ctx)
	if err != nil {
		return "", err
	}
	for _, dir := range splitPath(env["PATH"]) {
		if resolved, ok := s.resolve(filepath.Join(dir, name)); ok && isProgram(resolved) {
			return filepath.Join(dir, name), nil
		}
	}
	return "", fault.New(fault.Unavailable, "%s is not installed outside the workspaces", name).WithHint("the operator can install it")
}

// ProgramAt gives the link-free path of a program, unless a job can have written it or a link on the way.
func (o Operator) ProgramAt(path string) (resolved string, ok bool) {
	resolved, ok = o.Host.survey(o.Host.settingsNow(), o.Workspaces()).resolve(path)
	return resolved, ok && isProgram(resolved)
}

func (o Operator) survey(ctx context.Context) (variables, *survey, error) {
	settings, err := o.Host.settings(ctx)
	if err != nil {
		return nil, nil, err
	}
	s, env := o.Host.survey(settings, o.Workspaces()), variables{"HOME": o.Host.home}
	for name, value := range settings {
		if !strings.HasPrefix(name, "PADDOCK_") {
			env[name] = value
		}
	}
	env["PATH"] = strings.Join(slices.DeleteFunc(splitPath(env["PATH"]), func(dir string) bool {
		_, ok := s.resolve(dir)
		return !ok
	}), ":")
	return env, s, nil
}
