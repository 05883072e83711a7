package remote

import (
	"flag"
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/executor/git"
	"paddock/internal/executor/git/gittest"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestCanonicalURLDropsCredentials(t *testing.T) {
	if got, err := CanonicalURL("https://me:hunter2@Forge.example:443/app.git/"); got != "https://forge.example/app.git" || err != nil {
		t.Error(got, err)
	}
	if got, err := CanonicalURL("ext::true"); got != "" || err == nil {
		t.Error(got, err)
	}
}

func TestBranchNamesAreGitsOwn(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "b", "é", "/", ".", ".lock", "@", "{", "-", "+", "*", ":", " ", "\n", "~", "["})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(pieces, 0, 4).Draw(t, "name"), "")
		want := exec.Command("git", "check-ref-format", heads+name).Run() == nil && name != "@" && name[0] != '-'
		if validName(name) != want {
			t.Fatalf("%q: want %v", name, want)
		}
	})
}

func TestURLsAreRewrittenAsGitRewritesThem(t *testing.T) {
	dir := gittest.Dir(t)
	gittest.Commit(t, dir, "README")
	text := rapid.SampledFrom([]string{"a:", "a:b", "a:b/c", "b:", "b:c.d"})
	rapid.Check(t, func(rt *rapid.T) {
		settings := []git.Setting{{Section: "remote", Subsection: "origin", Name: "url", Value: text.Draw(rt, "url")}}
		// Git breaks a tie between two rules by the order of their sections.
		taken := map[string]bool{}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"url", "pushurl", "insteadof", "insteadof", "pushinsteadof"}), 0, 5).Draw(rt, "names") {
			s := git.Setting{Section: "remote", Subsection: "origin", Name: name, Value: text.Draw(rt, "value")}
			if strings.HasSuffix(name, "insteadof") {
				s.Section, s.Subsection = "url", text.Draw(rt, "base")
			}
			if !taken[name+s.Value] {
				settings, taken[name+s.Value] = append(settings, s), true
			}
		}
		gittest.Write(t, dir, ".git/config", string(git.FormatConfig(settings)))
		c := config{&git.Settings{All: settings}}
		for flag, push := range map[string]bool{"--no-push": false, "--push": true} {
			if got, want := strings.Join(c.urls("origin", push), "\n"), gittest.Git(t, dir, "remote", "get-url", "--all", flag, "origin"); got != want {
				rt.Fatalf("%s: got %q, want %q", flag, got, want)
			}
		}
	})
}
