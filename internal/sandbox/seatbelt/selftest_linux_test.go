package seatbelt

import (
	"os"
	"slices"
	"strings"
	"testing"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

const confinesNothing = `while [ "$1" != -- ]; do shift; done; shift; exec "$@"`

func (mac *fakeMac) unhealthy(t *testing.T, health pb.Health) (names []string) {
	t.Helper()
	for _, check := range mac.m.probe(t.Context(), mac.root()+"/doctor") {
		if check.GetHealth() != pb.Health_HEALTH_OK && check.GetRemedy() == "" {
			t.Errorf("no remedy: %v", check)
		}
		if check.GetHealth() == health {
			names = append(names, strings.TrimPrefix(check.GetName(), "sandbox "))
		}
	}
	return names
}

func expectUnavailable(t *testing.T, err error, cause string) {
	t.Helper()
	if !fault.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), cause) || fault.From(err).Hint == "" {
		t.Errorf("got %v, want unavailable with %q and a hint", err, cause)
	}
}

func TestTheProfilePassesTheSelfTestUnderTheModel(t *testing.T) {
	mac := newFakeMac(t)
	for _, check := range mac.m.probe(t.Context(), mac.Spec.Dir) {
		if check.GetHealth() != pb.Health_HEALTH_OK {
			t.Error(check)
		}
	}
	entries, _ := os.ReadDir(mac.Root)
	if i := slices.IndexFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), tempPrefix) }); i >= 0 {
		t.Errorf("%s was left behind", entries[i].Name())
	}
}

func TestALauncherThatConfinesNothingFailsEveryProbe(t *testing.T) {
	mac := newFakeMac(t)
	mac.replaceLauncher(confinesNothing)
	_, err := mac.m.start(t.Context(), mac.Spec)
	expectUnavailable(t, err, "a job can read a file outside")
	if held := mac.unhealthy(t, pb.Health_HEALTH_OK); !slices.Equal(held, []string{"sandbox"}) {
		t.Errorf("these passed: %q", held)
	}
}

func TestEachFlawIsFoundByItsProbe(t *testing.T) {
	for name, op := range map[string]string{
		"hard links": "file-link", "clones": "file-clone", "renames": "file-write-unlink", "signals": "signal",
		"arguments": "process-info-pidinfo", "programs": "process-exec", "listening": "network-bind",
	} {
		mac := newFakeMac(t)
		mac.flaw(`(allow ` + op + ` (regex #"."))`)
		if got := mac.unhealthy(t, pb.Health_HEALTH_FAILED); !slices.Equal(got, []string{name}) {
			t.Errorf("with %s allowed, %q failed", op, got)
		}
	}
}

func TestAFlawThatOpeningsShareIsFoundInBothProfiles(t *testing.T) {
	for flaw, want := range map[string][]string{
		`(allow mach-lookup (regex #"."))`:                           {"services", "online"},
		`(allow mach-lookup (global-name "com.apple.trustd.agent"))`: {"services"},
		`(allow network-outbound (local tcp "localhost:*"))`:         {"network", "proxy", "sockets", "open loopback"},
		`(allow file-write-data (regex #"/config$"))`:                {"git directory"},
	} {
		mac := newFakeMac(t)
		mac.flaw(flaw)
		if got := mac.unhealthy(t, pb.Health_HEALTH_FAILED); !slices.Equal(got, want) {
			t.Errorf("with %s, %q failed", flaw, got)
		}
	}
}

func TestAStricterSandboxIsOnlyAWarning(t *testing.T) {
	mac := newFakeMac(t)
	mac.flaw(`(deny file-link (regex #"."))`)
	if got := mac.unhealthy(t, pb.Health_HEALTH_WARNING); !slices.Equal(got, []string{"hard links"}) {
		t.Errorf("%q warned", got)
	}
	mac.Open().Allows("true")

	missing := act{Verb: read, Target: mac.Path("missing")}
	if check := mac.m.judge(trial{allowed: missing, denied: []act{missing}}, "no such file", []string{"no such file"}); !failed(check) {
		t.Errorf("a probe that shows nothing gave %v", check)
	}
}

func TestAPassHoldsForOneBuildAndUntilDoctorFindsABreach(t *testing.T) {
	mac := newFakeMac(t)
	mac.Open()
	mac.flaw(`(allow signal (target others))`)
	mac.Open().Allows("true")

	mac.kernel.osBuild = "25B2"
	_, err := mac.Box.Start(t.Context(), mac.Shell("true"))
	expectUnavailable(t, err, "signal the executor")

	mac.flaw("")
	mac.Allows("true")
	mac.flaw(`(allow signal (target others))`)
	mac.unhealthy(t, pb.Health_HEALTH_FAILED)
	_, err = mac.Box.Start(t.Context(), mac.Shell("true"))
	expectUnavailable(t, err, "signal the executor")
}
