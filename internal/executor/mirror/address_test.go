package mirror

import (
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/executor/git/gittest"
	"paddock/internal/fault"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestAnAddressHasOneForm(t *testing.T) {
	for given, want := range map[string]string{
		"https://Forge.Example:443/Team/app.git/":     "https://forge.example/Team/app.git",
		"HTTPS://me:hunter2@forge.example:8443/a%20b": "https://forge.example:8443/a%20b",
		"https://hunter2@forge.example/@team/café":    "https://forge.example/@team/caf%C3%A9",
		"http://[::1]:080/app":                        "http://[::1]/app",
		"git+ssh://git@Alias:22/~me/app.git":          "ssh://git@Alias:22/~me/app.git",
		"git@forge.example:team/app.git":              "git@forge.example:team/app.git",
		"git@[::1]:/srv/app":                          "git@[::1]:/srv/app",
		"file:///srv/my%20app.git/":                   "/srv/my app.git",
		"/srv/x/../a:b.git":                           "/srv/a:b.git",
	} {
		if got, err := ParseAddress(given); err != nil || got.String() != want {
			t.Errorf("%s: got %s, %v", given, got, err)
		}
	}
}

func TestAnAddressThatCouldMisleadIsRefusedUnquoted(t *testing.T) {
	for _, given := range []string{
		"", "app.git", "../app", "-oProxyCommand=x:app", "host:-app", "ssh://-oProxyCommand=x/app", "ssh://-x@host/app", "ssh://host",
		"ext::sh -c x", "fd::3", "https::https://host/app", "git://host/app", "ftp://host/app", "made-up://host/app", "file://host/app",
		"ssh://good/x@[evil]/app", "ssh://good/x%40%5bevil%5d/app", "good:@[evil]:app", "/srv/@[x]/app", "ssh://a%2f@host/app",
		"ssh://me:hunter2@host/app", "me:hunter2@host:app", "https://me:hunter2/x@host/app", "https://me:1/hunter2@host/app", "https://hunter2/x@host/app",
		"https://host/app?token=hunter2", "https://host/app#hunter2", `https://good\@evil/app`, "https://host/good/../evil", "https://host/good/%2e%2e/evil",
		"https:///app", "https://host:0/app", "https://host:65536/app", "https://bücher.example/app", "https://host/app\n", "https://host/\u202eapp",
		"file:///srv/%0aapp", "https://host/" + strings.Repeat("a", maxURL),
	} {
		got, err := ParseAddress(given)
		if !fault.Is(err, fault.InvalidArgument) || strings.Contains(fault.From(err).Line(), "hunter2") {
			t.Errorf("%q: got %s, %v", given, got, err)
		}
	}
}

func TestAnyAddressIsStableAndShowsNoPassword(t *testing.T) {
	repository := gittest.Dir(t)
	gittest.Git(t, repository, "init", "-q", "--bare")
	pieces := rapid.SampledFrom(strings.Fields(`host Host.example [::1] git@ : :22 :443 / / / app .git .. . - ~ @ [ ] % %20 %2f %40 :: ? é`))
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.SampledFrom([]string{"", "/", "git@host:", "ssh://", "ssh://host", "file:///", "https://", "http://me:hunter2@host", "https://hunter2@host/"}).Draw(t, "start")
		address, err := ParseAddress(start + strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "rest"), ""))
		if err != nil {
			return
		}
		if again, err := ParseAddress(address.String()); err != nil || again.String() != address.String() || again.Host != address.Host || again.Port != address.Port {
			t.Fatalf("%s became %s, %v", address, again, err)
		}
		if shown := fmt.Sprintf("%v %#v %s", address, address, address.redact(address.withCredentials())); strings.Contains(shown, "hunter2") {
			t.Fatal(shown)
		}
		if address.Transport != SSH && address.Transport != File {
			return
		}
		// With --diag-url git says how it reads a URL, and connects to nothing.
		cmd := exec.Command("git", "fetch-pack", "--diag-url", address.String())
		cmd.Env = []string{"GIT_DIR=" + repository}
		out, _ := cmd.CombinedOutput()
		want := "path=" + address.String() + "\n"
		if address.Transport == SSH {
			want = address.Host + "\nDiag: port="
		}
		if !strings.Contains(string(out), "protocol="+string(address.Transport)) || !strings.Contains(string(out), want) {
			t.Fatalf("git reads %s as:\n%s", address, out)
		}
	})
}
