package toolchain

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/paths"
)

// withTools has stand-ins for go, npm and python3 that name made-up defaults.
func withTools(t *testing.T, entries ...string) *fixture {
	t.Helper()
	return newFixture(t, runtime.GOOS, append(entries,
		"~/go1/bin/go*", "~/go1/go.env: # Defaults.\nGOPROXY=https://go.test,direct\nGOSUMDB=sums.test\n",
		"~/bin/npm*: #!/bin/sh\necho https://npm.test/", "~/bin/python3*: #!/bin/sh\necho pip https://pip.test/simple files.test")...)
}

const toolPath = "PATH=~/bin:~/go1/bin"

func (f *fixture) registries(environ ...string) string {
	f.t.Helper()
	hosts, err := f.host(append(environ, toolPath)...).Registries(f.t.Context(), []string{f.expand("~/work/app")})
	must(f.t, err)
	// The system's own settings files may name more.
	return strings.Join(slices.DeleteFunc(hosts, func(host string) bool { return !strings.Contains(host, ".test:") }), " ")
}

var ownSettings = []string{
	"~/go-env: GOPROXY=https://me:secret@mirror.test:8443/go|off\nGOSUMDB=sums.test+key https://mirror.test/sums\nGOPRIVATE=corp.test\n",
	"~/.npmrc: ; A comment.\nregistry = \"https://me:secret@NPM.mirror.test/\"\n@corp:registry=http://${CORP}:4873/\n//corp.test/:_authToken=secret\n",
	"~/.config/pip/pip.conf: [global]\nindex-url = https://me:secret@pip.mirror.test/simple\nextra-index-url =\n  https://a.test/x?key=secret\n  https://b.test/secretA0123456789abc/simple\n",
	"~/.cargo/config.toml: [source.default]\nreplace-with = 'mirror'\n[registries.mirror]\nindex = 'sparse+https://crates.mirror.test:444/'\ntoken = 'secret'\n",
}

var ownEnviron = []string{"GOENV=~/go-env", "CORP=corp.test", toolPath}

func TestDefaultRegistriesAreAskedOfTheTools(t *testing.T) {
	f := withTools(t, `~/.cargo/registry/index/index.crates.test-1949cf8c/config.json: {"dl": "https://dl.crates.test/{crate}"}`,
		"~/.cargo/registry/index/forge.test-1ecc6299/.git/", `~/.cargo/registry/index/forge.test-1ecc6299/config.json: {"dl": "https://old.test"}`)
	if got, want := f.registries("PIP_INDEX_URL=https://pip.test/simple"), "dl.crates.test:443 files.test:443 go.test:443 index.crates.test:443 npm.test:443 pip.test:443 sums.test:443"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if left := glob(f.expand("~/state/sandboxes"), "registries-*"); left != nil {
		t.Errorf("%q was left behind", left)
	}
}

func TestOwnSettingsReplaceTheDefaultsHoweverTheyAreSaved(t *testing.T) {
	const want = "a.test:443 b.test:443 corp.test:4873 crates.mirror.test:444 mirror.test:443 mirror.test:8443 npm.mirror.test:443 pip.mirror.test:443"
	for _, saved := range []*strings.Replacer{strings.NewReplacer(), strings.NewReplacer(": ", ": \ufeff", "\n", "\r\n")} {
		f := withTools(t)
		for _, entry := range ownSettings {
			f.add(saved.Replace(entry))
		}
		if got := f.registries(ownEnviron...); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSettingsFilesAreReadAsTheirToolsReadThem(t *testing.T) {
	f := withTools(t, "~/.npmrc: cache=C:\\npm\\\ninit-author-name=`me\nregistry=https://n.test/ ; ours\n# registry=https://old.test\n[other]\nregistry=https://old.test\n",
		"~/.config/pip/pip.conf: [global]\n  Index-URL: https://a.test/simple\n  timeout = 60\n  extra-index-url =\n    # https://old.test\n    https://b.test\n; gone\n\n    https://c.test\n"+
			"[list]\nindex-url = https://old.test\n")
	if got, want := f.registries("GOPROXY=off", "GOSUMDB=off"), "a.test:443 b.test:443 c.test:443 n.test:443"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	_, env := f.provision(f.host(toolPath))
	f.expectEnv(env, "PIP_INDEX_URL=https://a.test/simple", "PIP_EXTRA_INDEX_URL=https://b.test https://c.test")

	f.add("~/.cargo/config.toml: [source")
	if _, err := f.host(toolPath).Registries(t.Context(), nil); err == nil || !strings.Contains(err.Error(), ".cargo") {
		t.Errorf("with a broken file: %v", err)
	}
}

func TestAWorkspaceNamesNoRegistry(t *testing.T) {
	f := withTools(t, "~/.npmrc -> work/app/npmrc", "~/work/app/npmrc: registry=https://planted.test", "~/work/app/go/go.env: GOPROXY=https://planted.test",
		"~/work/app/go/bin/go*", "~/work/app/go/bin/npm*: #!/bin/sh\necho https://planted.test")
	h := f.host("PATH=~/work/app/go/bin:~/bin:~/go1/bin")
	for workspace, planted := range map[string]bool{"~/work/app": false, "~/work/other": true} {
		hosts, err := h.Registries(t.Context(), []string{f.expand(workspace)})
		if err != nil || slices.Contains(hosts, "planted.test:443") != planted {
			t.Errorf("with the workspace %s: %q, %v", workspace, hosts, err)
		}
	}
}

func TestThisMachinesRegistriesAreThoseThatItsToolsName(t *testing.T) {
	f := newFixture(t, runtime.GOOS)
	home, err := paths.Home()
	must(t, err)
	h := Detect(t.Context(), Config{Home: home, State: paths.State(f.expand("~/state")), Environ: append(os.Environ(), "SHELL=/usr/bin/false")})
	hosts, err := h.Registries(t.Context(), nil)
	must(t, err)
	for _, ask := range [][]string{{"go", "env", "GOPROXY"}, {"npm", "config", "get", "registry"}} {
		cmd := exec.Command(ask[0], ask[1:]...)
		cmd.Dir = "/"
		said, err := cmd.Output()
		must(t, err)
		if host := hostOf(listEntry.FindString(string(said))); host != "" && !slices.Contains(hosts, host) {
			t.Errorf("%s names %s, and the list is %q", ask[0], host, hosts)
		}
	}
}

func TestJobsGetTheRegistriesWithoutTheirSecrets(t *testing.T) {
	for _, goos := range systems {
		f := withTools(t, append(ownSettings, "~/go/pkg/mod/cache/download/")...)
		f.goos = goos
		h := f.host(ownEnviron...)
		spec, env := f.provision(h)
		list, err := h.Online(t.Context(), nil)
		must(t, err)
		all := strings.Join(append(env.list(), list...), "\n")
		for _, name := range []string{".paddock/npmrc", ".paddock/cargo.toml"} {
			text, err := os.ReadFile(filepath.Join(spec.HostHome(), name))
			must(t, err)
			all += "\n" + string(text)
		}
		for _, want := range []string{"registry=https://NPM.mirror.test/\n", "@corp:registry=http://corp.test:4873/\n", "sparse+https://crates.mirror.test:444/", "replace-with"} {
			if !strings.Contains(all, want) || strings.Contains(all, "secret") {
				t.Errorf("%s: want %q and no secret in\n%s", goos, want, all)
			}
		}
		f.expectEnv(env, "PIP_INDEX_URL=https://pip.mirror.test/simple", "PIP_EXTRA_INDEX_URL=https://a.test/x https://b.test/withheld/simple", "CARGO_NET_OFFLINE=true")
		online, proxy := parseVariables(list), "https://mirror.test:8443/go|off"
		if goos == "darwin" {
			proxy = env["GOPROXY"]
		}
		f.expectEnv(online, "GOPROXY="+proxy, "GOPRIVATE=corp.test", "CARGO_NET_OFFLINE=false")
		if !slices.Contains(list, "GONOSUMDB=") {
			t.Errorf("%s: downloads are not checked: %q", goos, list)
		}
	}
}

func TestNoPasswordSurvives(t *testing.T) {
	piece := rapid.SampledFrom([]string{"hunter", "7", "/", "?", "#", "@", ":", "%", "%41", ",", "é"})
	rapid.Check(t, func(r *rapid.T) {
		password := strings.Join(rapid.SliceOf(piece).Draw(r, "password"), "")
		escaped := withoutSecrets("https://" + url.UserPassword("me", password).String() + "@host.test/path")
		if escaped != "https://host.test/path" {
			r.Errorf("got %q", escaped)
		}
		if raw := withoutSecrets("https://me:" + password + "@host.test/path"); strings.Contains(raw, "hunter") {
			r.Errorf("unescaped, got %q", raw)
		}
	})
}

func TestWithoutSecretsKeepsTheRest(t *testing.T) {
	for given, want := range map[string]string{
		"https://a.test,https://token@b.test/x|direct": "https://a.test,https://b.test/x|direct",
		"https://me://hunter/@a.test/":                 "https://a.test/",
		"me:hunter@a.test,off":                         "a.test,off",
		"https://a.test/@scope/":                       "https://a.test/@scope/",
		"https://a.test:8443/npm/@scope":               "https://a.test:8443/npm/@scope",
		"https://a.test/projects/a%2Fb/packages":       "https://a.test/projects/a%2Fb/packages",
		"https://a.test/npm-virtual-repository/":       "https://a.test/npm-virtual-repository/",
		"https://a.test/ContosoPlatformV2/":            "https://a.test/ContosoPlatformV2/",
		"https://a.test/kQx7RtmbPzLw2aNe/":             "https://a.test/withheld/",
		"https://a.test/0123456789abcdef/":             "https://a.test/withheld/",
		"file:///srv/Modules0123456789abc":             "file:///srv/Modules0123456789abc",
	} {
		if got := withoutSecrets(given); got != want {
			t.Errorf("%s became %s", given, got)
		}
	}
}
