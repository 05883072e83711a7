package toolchain

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"paddock/internal/paths"
	"paddock/internal/sandbox"
)

func TestAJobsRepositoryHasTheOperatorsNameAndIgnores(t *testing.T) {
	f := newFixture(t, runtime.GOOS, "~/.gitconfig: [user]\r\nname = \"Zoë \\\"Z\\\" O\"\r\nsigningKey = secret\r\n[include]\r\npath = dots/more\r\n",
		"~/dots/more: [user]\nemail = zoe@example.test\n[core]\nexcludesFile = ~/dots/ignore\n[http]\nextraHeader = secret\n", "~/dots/ignore: *.swp\n")
	run := f.jobs(f.host(toolPath))
	output, _ := run(`cd "$TMPDIR" && git init -q . && touch a a.swp && git add . && git commit -qm x && git log --format='%an %ae' --name-only; git config -l`)
	if !strings.Contains(output, "Zoë \"Z\" O zoe@example.test\n\na\n") || strings.Contains(output, "a.swp") || strings.Contains(output, "secret") {
		t.Errorf("got %s", output)
	}
}

func TestGitSettingsThatAJobCanWriteShowNothing(t *testing.T) {
	for included, shown := range map[string]bool{"~/work/other/config": false, "~/dots/config": true} {
		f := newFixture(t, "linux", "~/.gitconfig: [include]\npath = "+included, included+": [core]\nexcludesFile = ~/diary", "~/diary: private")
		if spec, _ := f.provision(f.host()); exists(spec.HostHome()+"/.paddock/gitignore") != shown {
			t.Errorf("with %s, shown is %t", included, !shown)
		}
	}
}

func TestJobsTrustWhatTheOperatorTrusts(t *testing.T) {
	block := func(kind string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(kind)}))
	}
	f := newFixture(t, runtime.GOOS, "~/corp.pem: "+block("PRIVATE KEY")+block("CERTIFICATE"))
	run := f.jobs(f.host(toolPath, "NODE_EXTRA_CA_CERTS=~/corp.pem"))
	if output, _ := run(`cat "$NODE_EXTRA_CA_CERTS"`); output != block("CERTIFICATE") {
		t.Errorf("got %q", output)
	}
	bundles, _ := run(`cat /etc/ssl/cert.pem /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem`)
	if !x509.NewCertPool().AppendCertsFromPEM([]byte(bundles)) {
		t.Errorf("a job sees none of the system's authorities: %.300s", bundles)
	}
}

func TestWhatIsExposedIsOnThePath(t *testing.T) {
	f := newFixture(t, "linux", "~/Downloads/a*", "~/work/other/tools/bin/b*", "~/sdk/bin/c*", "~/loose/d*", "~/data/file", "~/bin/")
	h := f.host("PATH=~/Downloads:~/work/other/tools/bin:~/bin")
	if _, env := f.provision(h); f.ownPath(env) != "~/bin" {
		t.Errorf("PATH has %s", f.ownPath(env))
	}
	f.exposed = words("~/Downloads, ~/work/other/tools, ~/sdk, ~/loose, ~/data")
	if _, env := f.provision(h); f.ownPath(env) != "~/Downloads:~/work/other/tools/bin:~/bin:~/sdk/bin:~/loose" {
		t.Errorf("once exposed, PATH has %s", f.ownPath(env))
	}
}

func TestASandboxIsOutdatedOnlyByWhatWouldChangeIt(t *testing.T) {
	f := newFixture(t, "linux", "~/.profile: PATH=\"~/bin:$PATH\"", "~/bin/", "~/new/bin/", "~/.bashrc -> work/other/rc", "~/work/other/rc")
	f.denied = []string{"agent"}
	h := f.host("SHELL=/bin/sh")
	f.provision(h)
	for i, c := range []struct {
		entry, touched string
		outdated       bool
	}{
		{"~/bin/tool*", "~/bin", false},
		{"~/bin/agent*", "~/bin", true},
		{"~/.npmrc: registry=https://npm.test", "~/.npmrc", true},
		{"~/.profile: PATH=\"~/bin:$PATH\" # The same.", "~/.profile", false},
		{"~/.profile: PATH=\"~/new/bin:$PATH\"; echo >> '~/asked'", "~/.profile", true},
		{"~/work/other/rc: # By a job.", "~/work/other/rc", false},
	} {
		f.add(c.entry)
		// The clock that stamps files is too coarse for a test.
		must(t, os.Chtimes(f.expand(c.touched), time.Time{}, time.Unix(int64(1000+i), 0)))
		if got := h.Outdated(t.Context(), f.spec().Dir, []string{f.expand("~/work/other")}); got != c.outdated {
			t.Errorf("after %s, outdated is %t", c.entry, got)
		} else if got {
			f.provision(h)
		}
	}
	if asked, _ := os.ReadFile(f.expand("~/asked")); len(asked) != 1 {
		t.Errorf("the shell ran %d times after the operator's last change", len(asked))
	}
	if _, env := f.provision(h); f.ownPath(env) != "~/new/bin" {
		t.Errorf("PATH has %s", f.ownPath(env))
	}
}

func TestANewSecretInAnInstallationOutdatesASandbox(t *testing.T) {
	const node = "~/.nvm/versions/node/v22"
	f := newFixture(t, "linux", node+"/bin/node*", node+"/lib/", node+"/etc/")
	h := f.host("PATH=" + node + "/bin")
	spec, _ := f.provision(h)
	f.add(node + "/etc/npmrc: //npm.test/:_authToken=secret")
	f.expect(spec, true, node+"/etc/npmrc")
	if !h.Outdated(t.Context(), spec.Dir, []string{f.expand("~/work/other")}) {
		t.Error("the sandbox that shows the token is not outdated")
	}
	spec, _ = f.provision(h)
	f.expect(spec, false, node+"/etc/npmrc")
	f.expect(spec, true, node+"/bin/node")
}

func TestARemovedSandboxIsForgotten(t *testing.T) {
	f := newFixture(t, "linux")
	h := f.host()
	for _, name := range []string{"kept", "removed", "next"} {
		spec := f.spec()
		spec.Dir += name
		_, err := h.Provision(t.Context(), &spec, nil, nil)
		if must(t, err); name == "removed" {
			must(t, os.RemoveAll(spec.Dir))
		}
	}
	if _, kept := h.provided[f.spec().Dir+"kept"]; !kept || len(h.provided) != 2 {
		t.Errorf("%d plans are remembered; that of the first sandbox: %t", len(h.provided), kept)
	}
}

func BenchmarkOutdated(b *testing.B) {
	dir := b.TempDir()
	h := Detect(b.Context(), Config{Home: dir, State: paths.State(dir + "/state"), Environ: append(os.Environ(), "SHELL=/usr/bin/false")})
	spec := sandbox.Spec{Dir: dir + "/state/one", Workspace: dir + "/work"}
	if _, err := h.Provision(b.Context(), &spec, nil, nil); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		h.Outdated(b.Context(), spec.Dir, nil)
	}
}
