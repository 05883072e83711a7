package toolchain

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestCachesAreShownWithoutTheirCredentials(t *testing.T) {
	caches := words("~/go/pkg/mod/cache/download/a, ~/.cargo/registry/cache/a, ~/.cargo/git/db/a, ~/.npm/_cacache/content-v2/a, ~/.m2/repository/a, ~/.gradle/caches/modules-2/a")
	secrets := words("~/go/pkg/mod/cache/vcs/a/config, ~/.cargo/credentials.toml, ~/.npmrc, ~/.npm/_logs/a, ~/.m2/settings.xml, ~/.gradle/gradle.properties, ~/.config/go/env")
	for _, goos := range systems {
		f := newFixture(t, goos, append(caches, secrets...)...)
		spec, env := f.provision(f.host("AWS_SECRET_ACCESS_KEY=x", "GOPROXY=https://me:x@proxy.test", "LANG=de_DE.UTF-8", "TZ=UTC"))
		f.expect(spec, true, caches...)
		f.expect(spec, false, secrets...)
		f.expectEnv(env, "AWS_SECRET_ACCESS_KEY=", "HOME=", "LANG=de_DE.UTF-8", "TZ=UTC", "PAGER=cat")
		if proxy := env["GOPROXY"]; !strings.HasPrefix(proxy, "file:///") || !strings.HasSuffix(proxy, "/op%20%5B1%5D/go/pkg/mod/cache/download,https://proxy.test") {
			t.Errorf("%s: GOPROXY is %s", goos, proxy)
		}
		for _, name := range words(".cargo/registry/cache/a, .npm/_cacache/content-v2/a") {
			if !exists(filepath.Join(spec.HostHome(), name)) {
				t.Errorf("%s: the private HOME has no %s", goos, name)
			}
		}
		args, err := exec.Command("/bin/sh", "-c", `. "$0"; printf '%s\n' "$@"`, filepath.Join(spec.HostHome(), ".mavenrc"), "verify").Output()
		if err != nil || !strings.Contains(string(args), f.expand("=~/.m2/repository\n")) || !strings.HasSuffix(string(args), "\nverify\n") {
			t.Errorf("%s: mvn gets %q, %v", goos, args, err)
		}

		must(t, os.RemoveAll(f.expand("~/.npm")))
		f.provision(f.host())
		must(t, os.MkdirAll(filepath.Join(spec.HostHome(), ".npm/_cacache/content-v2"), 0o755))
	}
}

func TestGoSettingsMoveTheModuleCache(t *testing.T) {
	for _, c := range []struct{ environ, saved, want string }{
		{want: "~/go/pkg/mod"},
		{saved: "GOPATH=~/a:~/b\n", want: "~/a/pkg/mod"},
		{environ: "GOPATH=~/b", saved: "GOPATH=~/a\n", want: "~/b/pkg/mod"},
		{environ: "GOPATH=~/b", saved: "GOMODCACHE=~/a\n", want: "~/a"},
		{environ: "GOMODCACHE=~"},
		{environ: "GOMODCACHE=~/work/other"},
	} {
		f := newFixture(t, "linux", "~/go/pkg/mod/", "~/a/pkg/mod/", "~/b/pkg/mod/", "~/.config/go/env: "+c.saved)
		_, env := f.provision(f.host(c.environ, "GOPROXY=off"))
		if f.expectEnv(env, "GOMODCACHE="+c.want); c.want == "" {
			f.expectEnv(env, "GOPROXY=off")
		}
	}
}

func TestMiseKeepsItsVersionsAndNotItsTokens(t *testing.T) {
	f := newFixture(t, "linux", "~/.local/share/mise/shims/", "~/.config/mise/config.toml: [env]\r\nTOKEN = 'x'\r\n[tools]\r\nnode = '22'\r\n[settings]\r\n")
	spec, _ := f.provision(f.host("PATH=~/.local/share/mise/shims"))
	if text, err := os.ReadFile(filepath.Join(spec.HostHome(), ".config/mise/config.toml")); string(text) != "[tools]\r\nnode = '22'\r\n" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestMiseKeepsVersionsAfterAMarkAndInTables(t *testing.T) {
	const tools = "[tools]\nnode = '22'\n[tools.python]\nversion = '3.13'\n"
	f := newFixture(t, "linux", "~/.local/share/mise/shims/", "~/.config/mise/config.toml: \ufeff"+tools+"[env]\nTOKEN = 'x'\n")
	spec, _ := f.provision(f.host("PATH=~/.local/share/mise/shims"))
	if text, err := os.ReadFile(filepath.Join(spec.HostHome(), ".config/mise/config.toml")); string(text) != tools {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestWhatAJobLeftInItsHomeIsNotFollowed(t *testing.T) {
	const home = "~/state/sandboxes/one/home"
	f := newFixture(t, "linux", "~/.cargo/registry/", "~/outside/file: kept",
		home+"/.config -> ~/outside", home+"/.cargo -> ../../../../outside", home+"/.mavenrc -> ~/outside/file", home+"/mine: kept")
	f.provision(f.host())
	must(t, os.Chmod(f.expand(home+"/.config"), 0))
	f.provision(f.host())
	entries, _ := os.ReadDir(f.expand("~/outside"))
	if text, _ := os.ReadFile(f.expand("~/outside/file")); len(entries) != 1 || string(text) != "kept" {
		t.Errorf("outside has %v, and %q", entries, text)
	}
	for _, name := range words("/.cargo/registry, /.config/go/telemetry/mode, /mine") {
		if !exists(f.expand(home + name)) {
			t.Errorf("the private HOME has no %s", name)
		}
	}
}
