package runtimes

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

func TestTheOperatorChangesTheList(t *testing.T) {
	programs, hosts := Denied(nil)
	if !slices.Contains(programs, "claude") || !slices.Contains(hosts, "api.openai.com") || len(programs)+len(hosts) != len(builtIn) {
		t.Errorf("by default: %q and %q", programs, hosts)
	}
	settings := &pb.ModelRuntimes{Added: []string{"mine", "*.models.test", "codex"}, Removed: []string{"claude", "api.openai.com"}}
	programs, hosts = Denied(settings)
	if all := slices.Concat(programs, hosts); len(all) != len(builtIn) || slices.Contains(all, "claude") || slices.Contains(all, "api.openai.com") ||
		!slices.Contains(programs, "mine") || !slices.Contains(hosts, "*.models.test") {
		t.Errorf("with changes: %q and %q", programs, hosts)
	}
	settings.Allowed = true
	if programs, hosts = Denied(settings); programs != nil || hosts != nil {
		t.Errorf("when allowed: %q and %q", programs, hosts)
	}
}

func TestCanonical(t *testing.T) {
	cases := map[string]string{"My-Agent": "My-Agent", "API.Models.Test.": "api.models.test", "*.Models.test": "*.models.test"}
	for _, entry := range builtIn {
		cases[entry] = entry
	}
	for given, want := range cases {
		if got, err := Canonical(given); got != want || BuiltIn(got) != slices.Contains(builtIn, given) {
			t.Errorf("%q became %q, %v", given, got, err)
		}
	}
	for _, bad := range []string{"", ".", "..", "-x", "/bin/agent", "a b", "agent\n", "https://models.test", "models.test:443", "192.0.2.1", "*", "a.**.test", "a.*", "modèles.test"} {
		if got, err := Canonical(bad); !fault.Is(err, fault.InvalidArgument) || fault.From(err).Hint == "" {
			t.Errorf("%q became %q, %v", bad, got, err)
		}
	}
}

func TestACanonicalEntryStaysSoAndIsOneFileName(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		entry, err := Canonical(rapid.StringOfN(rapid.RuneFrom([]rune("aZ9.*/- \x00K")), 0, 6, -1).Draw(r, "entry"))
		if err != nil {
			return
		}
		if again, _ := Canonical(entry); again != entry || strings.ContainsAny(entry, "/ \x00") || entry[0] == '.' {
			r.Errorf("%q became %q", entry, again)
		}
	})
}
