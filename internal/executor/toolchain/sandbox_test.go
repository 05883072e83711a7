package toolchain

import (
	"archive/zip"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
)

func TestMain(m *testing.M) {
	native.RunHelper()
	os.Exit(m.Run())
}

// jobs starts the real sandbox, and returns a way to run a command in it.
func (f *fixture) jobs(h *Host) func(command string) (output string, code int) {
	f.t.Helper()
	spec, env := f.provision(h)
	box, err := native.Start(f.t.Context(), spec)
	must(f.t, err)
	f.t.Cleanup(func() {
		must(f.t, box.Close())
		// An overlay leaves a directory that its owner cannot enter.
		must(f.t, exec.Command("chmod", "-R", "u+rwX", spec.Dir).Run())
	})
	return func(command string) (string, int) {
		r, w, err := os.Pipe()
		must(f.t, err)
		defer r.Close()
		process, err := box.Start(f.t.Context(), sandbox.Command{
			Argv: []string{Shell(), "-c", command}, Env: env.list(), Dir: spec.Workspace, Stdout: w, Stderr: w,
		})
		w.Close()
		must(f.t, err)
		output, err := io.ReadAll(r)
		must(f.t, err)
		exit := process.Wait()
		if exit.Strays > 0 {
			f.t.Errorf("%s left %d processes", command, exit.Strays)
		}
		return string(output), exit.Code
	}
}

// fetchModule puts a module in a cache the way that an operator would have.
func (f *fixture) fetchModule(cache string) {
	f.t.Helper()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	file, err := w.Create("example.test/dep@v1.0.0/dep.go")
	must(f.t, err)
	_, err = io.WriteString(file, "package dep\n\nconst Name = \"from the cache\"\n")
	must(f.t, err)
	must(f.t, w.Close())
	proxy := f.t.TempDir()
	versions := proxy + "/example.test/dep/@v/"
	f.add(versions+"v1.0.0.mod: module example.test/dep\n", versions+`v1.0.0.info: {"Version":"v1.0.0"}`)
	must(f.t, os.WriteFile(versions+"v1.0.0.zip", archive.Bytes(), 0o644))
	get := exec.Command("go", "get", "example.test/dep@v1.0.0")
	get.Dir = f.spec().Workspace
	get.Env = append(os.Environ(), "GOMODCACHE="+cache, "GOPROXY=file://"+proxy, "GOSUMDB=off", "GOFLAGS=-modcacherw")
	if output, err := get.CombinedOutput(); err != nil {
		f.t.Fatalf("%v: %s", err, output)
	}
}

func TestThisMachinesToolchainsWorkInTheSandbox(t *testing.T) {
	f := newFixture(t, runtime.GOOS,
		"~/work/app/go.mod: module app\n\ngo 1.21\n",
		"~/work/app/app.go: package app\n\nimport \"example.test/dep\"\n\nconst Name = dep.Name\n",
		`~/work/app/package.json: {"scripts":{"test":"node -p 6*7"}}`)
	cache := f.expand("~/modules")
	f.fetchModule(cache)
	home, err := paths.Home()
	must(t, err)
	environ := append(os.Environ(), "GOMODCACHE="+cache, "GOPROXY=off", "SHELL=/usr/bin/false")
	run := f.jobs(Detect(t.Context(), Config{Home: home, State: paths.State(f.expand("~/state")), Environ: environ}))
	// Linking a test would compile much of the standard library; the end-to-end tests do that.
	for command, want := range map[string]string{
		"go build && go doc example.test/dep.Name":  "from the cache",
		"go get example.test/absent || echo failed": "failed",
		"npm test": "42",
		"python3 -m venv --without-pip v && v/bin/python -c 'import sys; print(sys.prefix)'": "/app/v",
		`f=$(mktemp) && echo made >"$f" && cat "$f"`:                                         "made",
		"zsh -c 'cat <<END\nhere\nEND'":                                                      "here",
		"git --version":                                                                      "git version",
	} {
		if output, code := run(command); code != 0 || !strings.Contains(output, want) {
			t.Errorf("%s: exit %d: %s", command, code, output)
		}
	}
}

func TestTheRestOfHomeIsOutOfReach(t *testing.T) {
	canaries := words("~/notes, ~/.ssh/id, ~/.local/share/diary, ~/foo/data, ~/foo/bin/.env, ~/.cargo/credentials.toml, ~/work/other/file, ~/state/file")
	f := newFixture(t, runtime.GOOS, "~/.local/bin/foo -> ~/now/bin/foo", "~/now -> foo", "~/foo/lib/text: from lib",
		"~/foo/bin/foo*: #!/bin/sh\ncat '~/now/lib/text'", "~/.cargo/registry/cache/crate: from the cache")
	for _, canary := range canaries {
		f.add(canary + ": canary")
	}
	run := f.jobs(f.host("PATH=~/.local/bin:~/foo/bin:~"))
	if output, _ := run(`foo; cat "$HOME/.cargo/registry/cache/crate"`); output != "from libfrom the cache" {
		t.Errorf("got %q", output)
	}
	for _, canary := range canaries {
		if output, _ := run("cat '" + f.expand(canary) + "'"); strings.Contains(output, "canary") {
			t.Errorf("a job read %s", canary)
		}
	}
	run(f.expand(`echo changed | tee '~/foo/lib/text' "$HOME/.cargo/registry/cache/crate"`))
	for _, name := range words("foo/lib/text, .cargo/registry/cache/crate") {
		if text, _ := os.ReadFile(filepath.Join(f.home, name)); !strings.HasPrefix(string(text), "from") {
			t.Errorf("a job changed %s", name)
		}
	}
}
