package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"paddock/internal/paths"
	"paddock/internal/sandbox"
)

var systems = []string{"linux", "darwin"}

// fixture is an operator's home directory. In its arguments, ~ stands for that directory.
type fixture struct {
	t    *testing.T
	home string
	goos string
	// denied names programs, and exposed is what the operator shows.
	denied, exposed []string
}

func newFixture(t *testing.T, goos string, entries ...string) *fixture {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	f := &fixture{t: t, home: filepath.Join(dir, "op [1]"), goos: goos}
	f.add("~/work/app/", "~/work/other/", "~/state/")
	f.add(entries...)
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) expand(text string) string { return strings.ReplaceAll(text, "~", f.home) }

// add makes "dir/", "link -> target", "program*", "file" or "file: text".
func (f *fixture) add(entries ...string) {
	f.t.Helper()
	for _, entry := range entries {
		entry, text, _ := strings.Cut(f.expand(entry), ": ")
		name, target, isLink := strings.Cut(entry, " -> ")
		must(f.t, os.MkdirAll(filepath.Dir(name), 0o755))
		switch program, isProgram := strings.CutSuffix(name, "*"); {
		case isLink:
			must(f.t, os.Symlink(target, name))
		case isProgram:
			must(f.t, os.WriteFile(program, []byte(text+"\n\n"), 0o755))
		case !strings.HasSuffix(name, "/"):
			must(f.t, os.WriteFile(name, []byte(text), 0o644))
		}
	}
}

// host has a login shell that says nothing, unless environ names another.
func (f *fixture) host(environ ...string) *Host {
	expanded := []string{"SHELL=/usr/bin/false"}
	for _, variable := range environ {
		expanded = append(expanded, f.expand(variable))
	}
	h := detect(f.t.Context(), f.goos, Config{Home: f.home, State: paths.State(f.expand("~/state")), Environ: expanded})
	f.t.Cleanup(func() { <-h.login.done })
	return h
}

func (f *fixture) spec() sandbox.Spec {
	return sandbox.Spec{Dir: f.expand("~/state/sandboxes/one"), Workspace: f.expand("~/work/app"), Writable: true}
}

func (f *fixture) provision(h *Host) (sandbox.Spec, variables) {
	f.t.Helper()
	spec := f.spec()
	for _, dir := range f.exposed {
		spec.ReadOnly = append(spec.ReadOnly, f.expand(dir))
	}
	env, err := h.Provision(f.t.Context(), &spec, []string{f.expand("~/work/other")}, f.denied)
	must(f.t, err)
	return spec, parseVariables(env)
}

func readable(spec sandbox.Spec, path string) bool {
	// A sandbox needs the name to get there, and judges by where it leads.
	for _, name := range spellings([]string{path}) {
		holds := func(dir string) bool { return paths.Within(name, dir) }
		if !slices.ContainsFunc(slices.Concat(spec.ReadOnly, spec.Caches), holds) || slices.ContainsFunc(spec.Deny, holds) {
			return false
		}
	}
	return true
}

func (f *fixture) expect(spec sandbox.Spec, want bool, names ...string) {
	f.t.Helper()
	for _, name := range names {
		if readable(spec, f.expand(name)) != want {
			f.t.Errorf("%s: readable is %t; shown: %q", name, !want, slices.Concat(spec.ReadOnly, spec.Caches))
		}
	}
}

func (f *fixture) expectEnv(env variables, want ...string) {
	f.t.Helper()
	for _, variable := range want {
		if name, value, _ := strings.Cut(f.expand(variable), "="); env[name] != value {
			f.t.Errorf("%s is %q, want %q", name, env[name], value)
		}
	}
}

// ownPath is the part of a PATH that lies in the fixture.
func (f *fixture) ownPath(env variables) string {
	dirs := slices.DeleteFunc(filepath.SplitList(env["PATH"]), func(dir string) bool {
		return filepath.IsAbs(dir) && !paths.Within(dir, f.home) || strings.Contains(dir, ownDir)
	})
	return strings.ReplaceAll(strings.Join(dirs, ":"), f.home, "~")
}
