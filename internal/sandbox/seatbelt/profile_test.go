package seatbelt

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	home  = "/Users/op"
	work  = home + "/code/app"
	state = home + "/Library/Paddock"
	temp  = "/private/tmp/paddock-1"
)

func samplePolicy() policy {
	return policy{
		shown:     []string{home + "/.cargo", home + "/.ssh/bin", "/opt/homebrew/bin"},
		denied:    []string{home + "/.cargo/credentials.toml", home + "/.ssh", "/usr/local/var", state},
		workspace: []string{work}, private: []string{state + "/sandboxes/a/home", temp}, writable: true,
		own:   []string{state + "/sandboxes/a/running/1"},
		masks: masks{hidden: []string{work + "/api/v1/.env", work + "/keys"}, readOnly: []string{work + "/.git"}},
		ports: []int{33000, 33001},
	}
}

func modelOf(pol policy) *model {
	return parseModel(compile(pol).arguments())
}

func TestProfile(t *testing.T) {
	const (
		reading = "file-read-data file-read-xattr file-clone process-exec"
		writing = "file-write-data file-write-create file-write-unlink file-write-mode file-write-xattr file-link"
		network = "network-outbound network-bind network-inbound"
	)
	m := modelOf(samplePolicy())
	for _, c := range []struct {
		ops             string
		allowed, denied []string
	}{
		{reading,
			[]string{work + "/a.go", work + "/.git/HEAD", work + "/keys2", "/usr/bin/cc", home + "/.cargo/bin/cargo", state + "/sandboxes/a/home/x", state + "/sandboxes/a/running/1", temp + "/x"},
			[]string{home, home + "/notes", work + "2", work + "/api/v1/.env", work + "/keys", work + "/keys/id", home + "/.cargo/credentials.toml", home + "/.ssh/bin/x",
				"/usr/local/var/db", state + "/paddock.db", state + "/sandboxes/a/running/guard", state + "/sandboxes/b/home", "/private/tmp/x", "/Library/Keychains/k", "/dev/ttys001", "/dev/disk0"}},
		{writing,
			[]string{work + "/a.go", work + "/api/v1/a.go", work + "/.gitignore", state + "/sandboxes/a/home/x", temp + "/x"},
			[]string{work + "/.git", work + "/.git/hooks/x", work + "/api/v1/.env", work + "/keys/new", home + "/.cargo/bin/cargo", "/usr/local/bin/x",
				home + "/Library/LaunchAgents/x", state + "/sandboxes/a/running/1", "/private/tmp/x", "/dev/ttys001"}},
		{"file-write-unlink", []string{work + "/api/v2"}, []string{work, work + "/api", work + "/api/v1", temp, state + "/sandboxes/a/home"}},
		{"file-read-metadata", []string{home, state, "/opt", work + "/keys"}, []string{home + "/notes", home + "/.ssh", work + "/keys/id", home + "/.cargo/credentials.toml"}},
		{network, []string{"127.0.0.1:33001", temp + "/s"}, []string{"127.0.0.1:33002", "192.0.2.1:33000", state + "/run/admin/sock", work + "/s", "/private/var/run/mDNSResponder"}},
		{"signal process-info-pidinfo", []string{"same-sandbox"}, []string{"others"}},
		{"sysctl-read", []string{"hw.ncpu", "sysctl.proc_translated"}, []string{"kern.procargs2", "kern.proc.all"}},
		{"mach-lookup", []string{"com.apple.logd"}, []string{"com.apple.SecurityServer", "com.apple.coreservices.launchservicesd", "com.apple.pasteboard.1", "com.apple.trustd.agent"}},
		{"system-fcntl", []string{"3"}, []string{"80", "110"}},
		{"lsopen appleevent-send job-creation user-preference-read nvram-get iokit-get-properties", nil, []string{"any"}},
	} {
		for op := range strings.FieldsSeq(c.ops) {
			for _, subject := range slices.Concat(c.allowed, c.denied) {
				names := []string{subject}
				if filepath.IsAbs(subject) {
					names = append(names, dataVolume+subject)
				}
				for _, name := range names {
					if want := slices.Contains(c.allowed, subject); m.allows(request{op: op, subject: name}) != want {
						t.Errorf("%s %s: allowed is %t", op, name, !want)
					}
				}
			}
		}
	}
}

func TestEachOpeningAllowsOnlyItsOwn(t *testing.T) {
	const git = home + "/code/main/.git"
	for name, c := range map[string]struct {
		open            func(*policy)
		allowed, denied []request
	}{
		"proxy": {func(pol *policy) { pol.proxy = 33015 },
			[]request{{op: "network-outbound", subject: "127.0.0.1:33015"}},
			[]request{{op: "network-bind", subject: "127.0.0.1:33015"}, {op: "network-outbound", subject: "192.0.2.1:33015"}}},
		"loopback": {func(pol *policy) { pol.openLoopback = true },
			[]request{{op: "network-outbound", subject: "127.0.0.1:5432"}, {op: "network-inbound", subject: "127.0.0.1:3000"}},
			[]request{{op: "network-outbound", subject: "192.0.2.1:443"}, {op: "network-outbound", subject: state + "/run/admin/sock"}}},
		"online": {func(pol *policy) { pol.online = true },
			[]request{{op: "mach-lookup", subject: "com.apple.trustd.agent"}},
			[]request{{op: "mach-lookup", subject: "com.apple.SecurityServer"}, {op: "network-outbound", subject: "192.0.2.1:443"}}},
		"also writable": {func(pol *policy) {
			pol.alsoWritable, pol.denied = []string{git}, append(pol.denied, filepath.Dir(git), git+"/token")
			pol.masks.readOnly = []string{git + "/a/config"}
		},
			[]request{{op: "file-write-create", subject: git + "/a/index"}, {op: "file-read-data", subject: git + "/a/config"}},
			[]request{{op: "file-write-data", subject: git + "/a/config"}, {op: "file-write-unlink", subject: git + "/a"}, {op: "file-write-unlink", subject: git},
				{op: "file-read-data", subject: git + "/token"}, {op: "file-read-data", subject: git + "ignore"}}},
	} {
		pol := samplePolicy()
		before := modelOf(pol)
		c.open(&pol)
		after := modelOf(pol)
		for _, r := range c.allowed {
			if before.allows(r) || !after.allows(r) {
				t.Errorf("%s does not decide %v", name, r)
			}
		}
		for _, r := range c.denied {
			if after.allows(r) {
				t.Errorf("%s allows %v", name, r)
			}
		}
	}
}

func TestAnEmptyPolicyGrantsOnlyTheSystem(t *testing.T) {
	m := modelOf(policy{workspace: []string{work}})
	if !m.allows(request{op: "file-read-data", subject: work + "/a"}) {
		t.Error("the workspace cannot be read")
	}
	for _, r := range []request{{op: "file-write-data", subject: work + "/a"}, {op: "file-read-data", subject: home}, {op: "network-outbound", subject: "127.0.0.1:80"}} {
		if m.allows(r) {
			t.Errorf("%v is allowed", r)
		}
	}
}

func TestTheModelKnowsThatANamedAllowBeatsAWildcardDeny(t *testing.T) {
	m := parseModel([]string{"-p", `(version 1) (allow file-read-data (subpath "/a")) (deny file-read* (subpath "/a/b"))`, "--"})
	if !m.allows(request{op: "file-read-data", subject: "/a/b"}) {
		t.Error("the later deny won")
	}
}

func TestNoNameChangesTheProfilesText(t *testing.T) {
	masking := func(name string) policy {
		pol := samplePolicy()
		pol.masks = masks{hidden: []string{work + "/x" + name + "/.env"}}
		return pol
	}
	plain := compile(masking("")).text.String()
	piece := rapid.SampledFrom([]string{`"`, `\`, ")", "(allow default)", "\n", ";", "=", " -DP0=", "%s", "\xff", "é", "*", "#"})
	rapid.Check(t, func(r *rapid.T) {
		pol := masking(strings.Join(rapid.SliceOf(piece).Draw(r, "name"), ""))
		m, file := modelOf(pol), pol.masks.hidden[0]
		if compile(pol).text.String() != plain {
			r.Error("the text differs")
		}
		if m.allows(request{op: "file-read-data", subject: file}) || !m.allows(request{op: "file-read-data", subject: file + ".example"}) {
			r.Error("the mask is misplaced")
		}
	})
}

func TestEveryMaskHoldsAmongOthers(t *testing.T) {
	path := rapid.Custom(func(r *rapid.T) string {
		return work + "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab"}), 1, 4).Draw(r, "path"), "/")
	})
	rapid.Check(t, func(r *rapid.T) {
		pol := samplePolicy()
		pol.masks = masks{hidden: rapid.SliceOfN(path, 0, 40).Draw(r, "hidden"), readOnly: rapid.SliceOfN(path, 0, 5).Draw(r, "read-only")}
		m, file := modelOf(pol), path.Draw(r, "file")
		guarded := slices.Concat(pol.masks.hidden, pol.masks.readOnly)
		for op, denied := range map[string]bool{
			"file-read-data":    beneathAny(file, pol.masks.hidden),
			"file-write-data":   beneathAny(file, guarded),
			"file-link":         beneathAny(file, guarded),
			"file-write-unlink": beneathAny(file, guarded) || slices.Contains(ancestors(guarded), file),
		} {
			if m.allows(request{op: op, subject: file}) == denied {
				r.Errorf("%s %s: allowed is %t", op, file, denied)
			}
		}
		if pol.upholds(masks{hidden: []string{file}}) != beneathAny(file, pol.masks.hidden) || pol.upholds(masks{readOnly: []string{file}}) != beneathAny(file, guarded) {
			r.Errorf("upholds disagrees with the profile about %s", file)
		}
	})
}
