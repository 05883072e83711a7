package toolchain

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/paths"
)

func words(text string) []string { return strings.Split(text, ", ") }

var pathCases = []struct {
	name, files, path string
	// environ and env are the executor's and the job's. jobPath is path unless it is set.
	environ, env, jobPath string
	shown, hidden         string
}{
	{name: "own bin", files: "~/bin/tool*, ~/lib/notes, ~/.local/bin/x*, ~/.local/share/diary/a, ~/bin/.env", path: "~/bin:~/.local/bin",
		shown: "~/bin/tool, ~/.local/bin/x", hidden: "~/lib/notes, ~/.local/share/diary/a, ~/bin/.env"},
	{name: "home and shared directories", files: "~/tool*, ~/Downloads/x*, ~/.local/y*, ~/up -> ~, ~/bin/", path: "~:~/..:/:~/Downloads:~/.local:~/up:.:bin::~/bin",
		jobPath: "~/bin", shown: "~/bin", hidden: "~/tool, ~/Downloads/x, ~/.local/y, ~/up/tool"},
	{name: "unknown prefix", files: "~/foo/bin/foo*, ~/foo/lib/a.so, ~/foo/share/b, ~/foo/data/db", path: "~/foo/bin",
		shown: "~/foo/bin/foo, ~/foo/lib/a.so, ~/foo/share/b", hidden: "~/foo/data/db"},
	{name: "projects", files: "~/p/a/bin/run*, ~/p/a/lib/x.rb, ~/p/a/Gemfile, ~/p/m/.git/, ~/p/m/b/bin/run*, ~/p/m/b/lib/x, ~/p/c/go.mod, ~/p/c/c*, ~/p/c/main.go",
		path: "~/p/a/bin:~/p/m/b/bin:~/p/c", shown: "~/p/a/bin/run, ~/p/m/b/bin/run, ~/p/c/c", hidden: "~/p/a/lib/x.rb, ~/p/m/b/lib/x, ~/p/c/main.go"},
	{name: "dotfiles repository", files: "~/.git/, ~/foo/bin/foo*, ~/foo/lib/a", path: "~/foo/bin", shown: "~/foo/lib/a", hidden: "~/.git"},
	{name: "links", files: "~/bin/a -> ../p/a/bin/a, ~/p/a/bin/a*, ~/p/a/bin/b*, ~/p/a/lib/x, ~/p/a/.git/, ~/bin/d -> ~/Documents, ~/bin/n -> ~/Documents/n, ~/Documents/n, ~/bin/loop -> loop",
		path: "~/bin", shown: "~/p/a/bin/a", hidden: "~/p/a/bin/b, ~/p/a/lib/x, ~/Documents/n"},
	{name: "link through a link", files: "~/bin/z -> ~/z/current/bin/z, ~/z/current -> v1, ~/z/v1/bin/z*, ~/z/v1/lib/a, ~/z/log", path: "~/bin",
		shown: "~/z/current/bin/z, ~/z/current/lib/a, ~/z/v1/lib/a", hidden: "~/z/log"},
	{name: "pipx and uv", files: "~/.local/bin/ruff -> ~/.local/share/pipx/venvs/ruff/bin/ruff, ~/.local/share/pipx/venvs/ruff/bin/ruff*, ~/.local/share/pipx/venvs/ruff/pyvenv.cfg, " +
		"~/.local/share/pipx/venvs/ruff/bin/python -> ~/py/bin/python3, ~/py/bin/python3*, ~/py/lib/os.py, ~/.local/bin/uv*, ~/.local/share/uv/python/a, ~/.local/share/uv/credentials/c",
		path: "~/.local/bin", env: "UV_PYTHON_INSTALL_DIR=~/.local/share/uv/python",
		shown: "~/.local/share/pipx/venvs/ruff/pyvenv.cfg, ~/py/lib/os.py, ~/.local/share/uv/python/a", hidden: "~/.local/share/uv/credentials/c, ~/.local/share/pipx/logs"},
	{name: "user installs", files: "~/.local/lib/python3.12/a.py, ~/.local/lib/other, ~/.local/bin/tsc -> ../lib/node_modules/ts/bin/tsc, ~/.local/lib/node_modules/ts/bin/tsc*",
		path: "~/.local/bin", env: "PYTHONUSERBASE=~/.local", shown: "~/.local/lib/python3.12/a.py, ~/.local/lib/node_modules/ts/lib", hidden: "~/.local/lib/other"},
	{name: "pyenv, moved", files: "~/py/shims/python*, ~/py/versions/3/", path: "~/py/shims", environ: "PYENV_ROOT=~/py", env: "PYENV_ROOT=~/py", shown: "~/py/versions/3", hidden: "~/x"},
	{name: "a root that is home", files: "~/bin/x*, ~/versions/a", path: "~/bin", environ: "RBENV_ROOT=~, PYENV_ROOT=~", env: "PYENV_ROOT=", shown: "~/bin/x", hidden: "~/versions/a"},
	{name: "unused manager", files: "~/bin/x*, ~/.pyenv/shims/", path: "~/bin", env: "PYENV_ROOT=", shown: "~/bin/x", hidden: "~/.pyenv/shims"},
	{name: "rustup", files: "~/.cargo/bin/rustup*, ~/.cargo/credentials.toml, ~/.cargo/config.toml, ~/.rustup/toolchains/a", path: "~/.cargo/bin",
		env: "RUSTUP_HOME=~/.rustup, CARGO_HOME=", shown: "~/.rustup/toolchains/a", hidden: "~/.cargo/credentials.toml, ~/.cargo/config.toml"},
	{name: "nvm", files: "~/.nvm/versions/node/v22/bin/node*, ~/.nvm/versions/node/v22/etc/npmrc", path: "~/.nvm/versions/node/v22/bin",
		env: "NVM_DIR=~/.nvm", shown: "~/.nvm/versions/node/v22/lib", hidden: "~/.nvm/versions/node/v22/etc/npmrc"},
	{name: "fnm", files: "~/.local/state/fnm_multishells/1 -> ~/.local/share/fnm/node-versions/v22/installation, ~/.local/share/fnm/node-versions/v22/installation/bin/node*",
		path:  "~/.local/state/fnm_multishells/1/bin",
		shown: "~/.local/share/fnm/node-versions/v22/installation/lib", hidden: "~/.local/state/x"},
	{name: "volta, asdf, rbenv", files: "~/.volta/bin/, ~/.volta/tools/a, ~/.asdf/shims/, ~/.tool-versions, ~/.rbenv/shims/, ~/.rbenv/versions/3, ~/.rbenv/vars",
		path: "~/.volta/bin:~/.asdf/shims:~/.rbenv/shims", env: "VOLTA_HOME=~/.volta, ASDF_DATA_DIR=~/.asdf, RBENV_ROOT=~/.rbenv",
		shown: "~/.volta/tools/a, ~/.asdf/installs, ~/.tool-versions, ~/.rbenv/versions/3", hidden: "~/.rbenv/vars"},
	{name: "sdkman", files: "~/.sdkman/candidates/java/21/bin/java*, ~/.sdkman/candidates/java/current -> 21", path: "~/.sdkman/candidates/java/current/bin",
		environ: "JAVA_HOME=~/.sdkman/candidates/java/current", env: "JAVA_HOME=~/.sdkman/candidates/java/current", shown: "~/.sdkman/candidates/java/21/conf", hidden: "~/.sdkman/var"},
	{name: "bun, deno, pnpm", files: "~/.bun/bin/bun*, ~/.bun/install/global/a, ~/.deno/bin/deno*, ~/Library/pnpm/pnpm*, ~/Library/Mail/a", path: "~/.bun/bin:~/.deno/bin:~/Library/pnpm",
		shown: "~/.bun/install/global/a, ~/.deno/bin/deno, ~/Library/pnpm/global", hidden: "~/Library/Mail/a"},
	{name: "conda", files: "~/mc/condabin/conda*, ~/mc/conda-meta/, ~/mc/.condarc", path: "~/mc/condabin", shown: "~/mc/envs/a", hidden: "~/mc/.condarc"},
	{name: "Homebrew", files: "~/brew/.git/, ~/brew/bin/brew*, ~/brew/Cellar/a, ~/brew/opt/a, ~/brew/var/postgres", path: "~/brew/bin",
		shown: "~/brew/Cellar/a, ~/brew/opt/a", hidden: "~/brew/var/postgres"},
	{name: "Go", files: "~/go-x/bin/go*, ~/go-x/VERSION, ~/go-x/pkg/tool/, ~/go-x/src/runtime/, ~/go/bin/gopls*, ~/go/src/mine/a.go, ~/sdk/go1.24/a, ~/sdk/keys",
		path: "~/go-x/bin:~/go/bin", shown: "~/go-x/src/runtime, ~/go/bin/gopls, ~/sdk/go1.24/a", hidden: "~/go/src/mine/a.go, ~/sdk/keys"},
	{name: "closed places", files: "~/work/other/bin/x*, ~/.ssh/bin/y*, ~/state/bin/z*, ~/bin/x -> ~/work/other/bin/x, ~/bin/y -> ../.ssh/bin/y, ~/bin/aws/config, ~/.aws -> bin/aws",
		path: "~/work/other/bin:~/.ssh/bin:~/state/bin:~/bin", jobPath: "~/bin", shown: "~/bin", hidden: "~/work/other/bin/x, ~/.ssh/bin/y, ~/state/bin/z, ~/bin/aws/config"},
	{name: "links that a job can write", files: "~/foo/bin/foo*, ~/foo/lib/a, ~/work/app/bin/foo -> ~/foo/bin/foo, ~/work/app/tools -> ~/foo/bin, ~/bin/foo -> ~/work/app/bin/foo, ~/in -> ~/work/app/tools",
		path: "~/work/app/bin:~/work/app/tools:~/work/app/.venv/bin:~/in:~/bin", jobPath: "~/work/app/bin:~/work/app/tools:~/work/app/.venv/bin:~/bin", shown: "~/bin", hidden: "~/foo/bin/foo, ~/foo/lib/a"},
	{name: "a store beneath a linked directory", files: "~/real/x*, ~/real/aws/config, ~/.aws -> real/aws, ~/alias -> real, ~/bin/x -> ~/alias/x, ~/pe -> real", path: "~/bin:~/pe", environ: "PYENV_ROOT=~/pe",
		shown: "~/pe/x", hidden: "~/pe/aws/config, ~/real/aws/config"},
}

func TestPathShowsToolchainsAndNoMore(t *testing.T) {
	for _, goos := range systems {
		for _, c := range pathCases {
			t.Run(goos+"/"+c.name, func(t *testing.T) {
				f := newFixture(t, goos, words(c.files)...)
				spec, env := f.provision(f.host(append(words(c.environ), "PATH="+c.path)...))
				f.expect(spec, true, words(c.shown)...)
				f.expect(spec, false, append(words(c.hidden), "~", "~/.local", "~/.local/share")...)
				f.expectEnv(env, words(c.env)...)
				want := c.jobPath
				if want == "" {
					want = c.path
				}
				if got := f.ownPath(env); got != want {
					t.Errorf("PATH has %s, want %s", got, want)
				}
			})
		}
	}
}

func TestNoPathOrLinkShowsAClosedPlace(t *testing.T) {
	dirs := words("~, ~/.., ~/bin, ~/.local, ~/.local/bin, ~/.local/share, ~/.ssh, ~/.config, ~/.config/gh, ~/state, ~/work, ~/work/app, ~/work/other, ~/foo, ~/foo/bin, ~/foo/lib")
	f := newFixture(t, "linux")
	for _, dir := range dirs {
		f.add(dir + "/run*")
	}
	rapid.Check(t, func(r *rapid.T) {
		place := rapid.SampledFrom(dirs)
		names := slices.Clone(dirs)
		for _, name := range words("bin, lib, share, link") {
			link := place.Draw(r, "in") + "/" + name
			if os.Symlink(f.expand(place.Draw(r, "to")+rapid.SampledFrom([]string{"", "/run", "/.."}).Draw(r, "end")), f.expand(link)) == nil {
				defer func() { must(t, os.Remove(f.expand(link))) }()
				names = append(names, link)
			}
		}
		path := rapid.SliceOfN(rapid.SampledFrom(names), 1, 5).Draw(r, "path")
		spec, _ := f.provision(f.host("PATH=~/foo/bin:" + strings.Join(path, ":")))
		f.expect(spec, true, "~/foo/bin/run")
		f.expect(spec, false, words("~, ~/.local/share, ~/.config, ~/.ssh/run, ~/.config/gh/run, ~/state/run, ~/work/other/run")...)
	})
}

func TestMacNamesAreFolded(t *testing.T) {
	f := newFixture(t, "darwin")
	s := f.host().survey(nil, []string{"/Users/jos\u00e9/app"})
	for name, want := range map[string]bool{"/System/Volumes/Data/users/JOSE\u0301/App": true, "/Users/jose/app": false} {
		if s.closed[s.fold(name)] != want {
			t.Errorf("%s: closed is %t", name, !want)
		}
	}
}

func TestAWorktreesGitDirectoryStaysVisible(t *testing.T) {
	f := newFixture(t, "linux", "~/work/other/.git/")
	spec := f.spec()
	spec.ReadOnly = []string{f.expand("~/work/other/.git")}
	_, err := f.host().Provision(t.Context(), &spec, []string{f.expand("~/work/other")}, nil)
	must(t, err)
	f.expect(spec, true, "~/work/other/.git/HEAD")
	f.expect(spec, false, "~/work/other/main.go")
}

func TestXcodeComesBeforeTheShims(t *testing.T) {
	const developer = "~/Xcode.app/Contents/Developer"
	f := newFixture(t, "darwin", developer+"/usr/bin/git*", developer+"/Toolchains/XcodeDefault.xctoolchain/usr/bin/cc*",
		developer+"/Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk/", "~/tmp/")
	h := f.host("PATH=/usr/bin", "DEVELOPER_DIR=~/Xcode.app")
	spec, env := f.provision(h)
	want := f.expand(developer + "/Toolchains/XcodeDefault.xctoolchain/usr/bin:" + developer + "/usr/bin:" + spec.HostHome() + "/.paddock/bin:/usr/bin:")
	if !strings.HasPrefix(env["PATH"], want) {
		t.Errorf("PATH is %s", env["PATH"])
	}
	f.expect(spec, true, "~/Xcode.app/Contents/SharedFrameworks")
	f.expectEnv(env, "SDKROOT="+developer+"/Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk")
	if git, _, err := h.Git(t.Context(), nil); git != f.expand(developer+"/usr/bin/git") {
		t.Errorf("git is %q, %v", git, err)
	}

	for args, prefix := range map[string]string{"": "~/tmp/tmp.", "-d": "~/tmp/tmp.", "-dt job": "~/tmp/job.", "here.XXXXXX": "here."} {
		cmd := exec.Command(filepath.Join(spec.HostHome(), ".paddock/bin/mktemp"), strings.Fields(args)...)
		cmd.Dir, cmd.Env = f.home, []string{f.expand("TMPDIR=~/tmp/")}
		out, err := cmd.Output()
		name := strings.TrimSpace(string(out))
		if err != nil || !strings.HasPrefix(name, f.expand(prefix)) || isDir(name) != strings.HasPrefix(args, "-d") {
			t.Errorf("mktemp %s made %q, %v", args, name, err)
		}
	}
}

func TestGitIsRealAndInNoWorkspace(t *testing.T) {
	f := newFixture(t, "linux", "~/work/app/bin/git*", "~/wrap/git*: #!/bin/sh", "~/shims/git -> mise", "~/shims/mise*",
		"~/bin/git -> ~/work/app/bin/git", "~/g/bin/git*", "~/g/libexec/git-core/")
	h := f.host("PATH=~/work/app/bin:~/wrap:~/shims:~/bin:~/g/bin")
	git, shown, err := h.Git(t.Context(), []string{f.expand("~/work/app")})
	if err != nil || git != f.expand("~/g/bin/git") || !slices.Contains(shown, f.expand("~/g/libexec")) {
		t.Errorf("got %q, %q, %v", git, shown, err)
	}
	if git, _, _ := h.Git(t.Context(), nil); !paths.Within(git, f.expand("~/work/app")) {
		t.Errorf("with no workspace, got %q", git)
	}
	_, _, err = h.Git(t.Context(), []string{f.home, "/usr", "/bin", "/Library", "/Applications"})
	if !fault.Is(err, fault.Unavailable) || fault.From(err).Hint == "" {
		t.Errorf("with no git, got %v", err)
	}
}
