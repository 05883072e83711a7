//go:build release

// Package release tests what `make dist` and `make install` give a stranger. `make test-release` runs it.
package release

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

const (
	version = "1.2.3"
	host    = runtime.GOOS + "_" + runtime.GOARCH
	base    = "https://example.com/paddock/releases/download/v" + version + "/"
)

var platformList = flag.String("platforms", host, "the Makefile's PLATFORMS, which must include this machine's")

// platforms are those that begin with a prefix, such as "darwin_".
func platforms(prefix string) []string {
	return slices.DeleteFunc(strings.Fields(*platformList), func(platform string) bool { return !strings.HasPrefix(platform, prefix) })
}

// run is for the suite's own user, who has the Go toolchain and its caches.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	var stderr strings.Builder
	// An outer make passes its variables on in these.
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "MAKEFLAGS=", "PREFIX=", "DESTDIR="), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, out, &stderr)
	}
	return string(out)
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %.2000s", part, text)
		}
	}
}

func wantEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%v\nwant\n%v", got, want)
	}
}

func read(path ...string) string { return string(rig.Must(os.ReadFile(filepath.Join(path...)))) }

// publish commits the working tree to a repository of its own, with a tag, and returns its URL.
func publish(t *testing.T) string {
	t.Helper()
	const checkout = "../../.."
	origin := t.TempDir()
	for name := range strings.SplitSeq(run(t, checkout, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if info, err := os.Stat(filepath.Join(checkout, name)); err == nil && info.Mode().IsRegular() {
			to := filepath.Join(origin, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, rig.Must(os.ReadFile(filepath.Join(checkout, name))), info.Mode())); err != nil {
				t.Fatal(err)
			}
		}
	}
	// From here on the developer's signing, hooks and line endings have no say. The checkout may have needed their safe.directory.
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	run(t, origin, "sh", "-ec", "git init -q; git add -A; git -c user.name=Tests -c user.email=tests@example.com commit -qm release; git tag v"+version)
	return "file://" + origin
}

// makeDist runs a shell command that clones $1 into $2, and builds there.
func makeDist(t *testing.T, url, name, cloning string) (clone string) {
	t.Helper()
	clone = filepath.Join(t.TempDir(), name)
	run(t, "", "sh", "-ec", cloning+`; cd "$2"; make dist HOMEPAGE=https://example.com/paddock REGISTRY_NAME=com.example/paddock PLATFORMS="$3"`,
		"sh", url, clone, *platformList)
	return clone
}

func TestRelease(t *testing.T) {
	url := publish(t)
	clone := makeDist(t, url, "paddock", `umask 022; git clone -q "$1" "$2"`)
	dist := filepath.Join(clone, "dist")
	sums := read(dist, "SHA256SUMS")

	t.Run("the checksums cover every file", func(t *testing.T) {
		want := []string{"paddock.rb", "server.json", "paddock_" + version + ".mcpb"}
		for _, platform := range platforms("") {
			want = append(want, "paddock_"+version+"_"+platform+".tar.gz")
			if arch, ok := strings.CutPrefix(platform, "linux_"); ok {
				want = append(want, "paddock_"+version+"_"+arch+".deb")
			} else {
				want = append(want, "paddock-desktop_"+version+"_"+platform+".zip")
			}
		}
		slices.Sort(want)
		wantEqual(t, run(t, dist, "shasum", "-a", "256", "--strict", "-c", "SHA256SUMS"), strings.Join(want, ": OK\n")+": OK\n")
		wantEqual(t, len(rig.Must(os.ReadDir(dist))), len(want)+1)
	})
	t.Run("from the archive", func(t *testing.T) { testArchive(t, dist) })
	t.Run("from a clone", func(t *testing.T) { testClone(t, clone) })
	t.Run("notices", func(t *testing.T) { testNotices(t, dist) })
	t.Run("app", func(t *testing.T) { testApp(t, dist) })
	t.Run("deb", func(t *testing.T) { testDeb(t, dist) })
	t.Run("formula", func(t *testing.T) { testFormula(t, dist) })
	t.Run("bundle", func(t *testing.T) { testBundle(t, dist) })
	t.Run("registry", func(t *testing.T) { testListing(t, dist) })
	t.Run("a later build elsewhere has the same bytes", func(t *testing.T) {
		// A level for this machine's own processor would have the release's tools compiled again.
		level := map[string]string{"amd64": "GOARM64=v9.0", "arm64": "GOAMD64=v3"}[runtime.GOARCH]
		other := makeDist(t, url, "another place/é",
			`umask 077; export TZ=Pacific/Auckland LC_ALL=C `+level+`; git clone -q --depth 1 --branch v`+version+` "$1" "$2"`)
		wantEqual(t, read(other, "dist/SHA256SUMS"), sums)
	})
}

func sum(dir, name string) string {
	return fmt.Sprintf("%x", sha256.Sum256(rig.Must(os.ReadFile(filepath.Join(dir, name)))))
}

// doWork is the main job, by the rig's user with the programs in r.Bin.
func doWork(r *rig.Rig) {
	t := r.T
	t.Helper()
	for _, program := range paths.Programs {
		wantIn(t, r.Run(program, "--version"), program+" "+version+"\n")
	}
	if r.Run("id", "-u") == "0\n" {
		t.Error("the rig's user is root")
	}
	private := r.Write(filepath.Join(r.Home, "diary"), "private")
	c := r.Connect()
	c.OK(&pb.WriteFileRequest{Path: "answer.sh", Content: new("echo $((6 * 7))\n")})
	wantIn(t, c.ShellOK("sh answer.sh; cat "+private+" 2>/dev/null || echo confined"), "42\nconfined\n")
	wantEqual(t, r.Run("cat", private), "private")
	wantEqual(t, r.Read("answer.sh"), "echo $((6 * 7))\n")
	wantIn(t, r.Admin("audit", "verify"), "intact")
}

// filesIn lists a tree.
func filesIn(t *testing.T, dir string) string {
	t.Helper()
	return run(t, dir, "sh", "-c", "find . -type f | sort")
}

func testArchive(t *testing.T, dist string) {
	t.Helper()
	r := rig.New(t)
	name := "paddock_" + version + "_" + host
	run(t, dist, "cp", name+".tar.gz", r.Home)
	r.Run("tar", "-xzf", name+".tar.gz")
	script, prefix := filepath.Join(r.Home, name, "install.sh"), filepath.Join(r.Home, ".local")
	fails := func(want string, args ...string) {
		t.Helper()
		if out, err := r.Command("env", args...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%q: %v: %s", args, err, out)
		}
	}
	fails("cannot write to /usr", "PREFIX=/usr", script)
	fails("is not installed", script, "uninstall")
	theirs := r.Write(filepath.Join(prefix, "bin/adminctl"), "some other program")
	fails("did not put it there", script)
	r.Must(os.Rename(theirs, theirs+"-other"))

	wantIn(t, r.Run(script), "not on your PATH")
	r.Bin = filepath.Join(prefix, "bin")
	doWork(r)
	// An upgrade, while the executor runs, drops what is no longer shipped.
	r.Must(os.Remove(filepath.Join(r.Home, name, "share/doc/paddock/SECURITY.md")))
	r.Run(script)
	if r.Connect().ShellOK("true"); r.Exists(filepath.Join(prefix, "share/doc/paddock/SECURITY.md")) {
		t.Error("a file of the old version is left")
	}

	for _, program := range paths.Programs {
		page := filepath.Join(prefix, "share/man/man1", program+".1")
		run(t, "", "mandoc", "-T", "lint", "-W", "warning", page)
		wantIn(t, run(t, "", "mandoc", "-T", "html", page), "--version", "PADDOCK_HOME", "For example:")
	}
	r.Run("bash", "-n", filepath.Join(prefix, "share/bash-completion/completions/adminctl"))
	r.Run("zsh", "-n", filepath.Join(prefix, "share/zsh/site-functions/_adminctl"))

	service := rig.AdminJSON[struct {
		Services []struct{ Path, Content string }
	}](r, "install", "--print").Services[0]
	r.Write(service.Path, service.Content)
	fails("adminctl uninstall", script, "uninstall")
	r.Must(os.Remove(service.Path))
	r.Run(script, "uninstall")
	wantEqual(t, filesIn(t, prefix), "./bin/adminctl-other\n")
}

func testClone(t *testing.T, clone string) {
	t.Helper()
	r := rig.New(t)
	prefix := filepath.Join(r.Home, "my programs/it's (é)")
	run(t, clone, "make", "install", "PREFIX="+prefix)
	staged := t.TempDir()
	run(t, clone, "make", "install", "DESTDIR="+staged, "PREFIX=/opt/paddock")
	files := filesIn(t, prefix)
	wantIn(t, files, "share/man/man1/adminctl.1", "share/doc/paddock/"+notices, "share/doc/paddock/deploy/apparmor/paddock-bwrap")
	wantEqual(t, filesIn(t, filepath.Join(staged, "opt/paddock")), files)
	r.Bin = filepath.Join(prefix, "bin")
	doWork(r)
	run(t, clone, "make", "uninstall", "PREFIX="+prefix)
	wantEqual(t, filesIn(t, prefix), "")
	// Without make, the toolchain knows the tag. The other settings are make's, so that nothing is compiled again.
	run(t, clone, "env", "CGO_ENABLED=0", "go", "build", "-tags=grpcnotrace,no_otel", "-ldflags=-s -w", "-trimpath", "-buildvcs=true", "-o", staged, "./cmd/desktopd")
	wantIn(t, run(t, "", filepath.Join(staged, "desktopd"), "--version"), " "+version+"\n")
}
