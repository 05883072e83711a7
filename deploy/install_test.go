package deploy_test

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// account is a home with an unpacked archive in it.
type account struct {
	*testing.T
	home string
}

func newAccount(t *testing.T) account {
	t.Helper()
	home, homeErr := filepath.EvalSymlinks(t.TempDir())
	script, err := os.ReadFile("install.sh")
	a := account{t, home}
	a.must(errors.Join(homeErr, err))
	a.write("archive/install.sh", string(script))
	for _, name := range []string{"bin/adminctl", "share/doc/paddock/README.md", "share/doc/paddock/sample.sh"} {
		a.write("archive/"+name, "")
	}
	return a
}

func (a account) must(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a account) path(name string) string { return filepath.Join(a.home, name) }

func (a account) write(name, content string) {
	a.Helper()
	a.must(errors.Join(os.MkdirAll(filepath.Dir(a.path(name)), 0o700), os.WriteFile(a.path(name), []byte(content), 0o600)))
}

func (a account) run(want, prefix string, args ...string) string {
	a.Helper()
	cmd := exec.Command("sh", append([]string{a.path("archive/install.sh")}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + a.home, "PREFIX=" + a.path(prefix)}
	out, err := cmd.CombinedOutput()
	if !strings.Contains(string(out), want) {
		a.Fatalf("want %q in %s: %v", want, out, err)
	}
	return string(out)
}

// No file of the archive passes `test -x`, as on a file system mounted noexec.
func TestProgramsAreInstalledExecutable(t *testing.T) {
	a := newAccount(t)
	a.run("Installed in", "local")
	for name, want := range map[string]fs.FileMode{"bin/adminctl": 0o755, "share/doc/paddock/sample.sh": 0o755, "share/doc/paddock/README.md": 0o644} {
		info, err := os.Stat(a.path("local/" + name))
		if a.must(err); info.Mode() != want {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
}

func TestTheFindersFilesAreNotInstalled(t *testing.T) {
	a := newAccount(t)
	a.write("archive/bin/.DS_Store", "")
	a.write("local/bin/.DS_Store", "")
	a.run("Installed in", "local")
	a.run("Removed from", "local", "uninstall")
	_, err := os.Stat(a.path("local/bin/.DS_Store"))
	a.must(err)
}

func TestUninstallFindsAServiceHoweverItsPathIsSpelled(t *testing.T) {
	for file, spelled := range map[string]string{
		"Library/LaunchAgents/paddock.executor.plist":   "R&amp;D&#39;s 5%",
		".config/systemd/user/paddock-executor.service": "R&D's 5%%",
	} {
		a := newAccount(t)
		a.must(errors.Join(os.Mkdir(a.path("R&D's 5%"), 0o700), os.Symlink("R&D's 5%", a.path("link"))))
		a.run("Installed in", "link")
		a.write(file, a.path(spelled+"/bin/paddock-executor"))
		a.run("adminctl uninstall", "link", "uninstall")
		a.write(file, a.path("other/bin/paddock-executor"))
		a.run("Removed from", "link", "uninstall")
	}
}

func TestUninstallNamesAnExecutorThatStillRuns(t *testing.T) {
	a := newAccount(t)
	a.run("Installed in", "my programs")
	a.run("Installed in", "other")
	// ps joins the arguments with spaces, so a shell can pass for one.
	executor := exec.Command("sh", "-c", "echo; read -r line")
	executor.Args[0] = a.path("my programs/bin/paddock-executor --on-demand")
	input, inputErr := executor.StdinPipe()
	output, outputErr := executor.StdoutPipe()
	a.must(errors.Join(inputErr, outputErr, executor.Start()))
	defer func() { _, _ = input.Close(), executor.Wait() }()
	_, err := bufio.NewReader(output).ReadByte()
	a.must(err)
	if out := a.run("Removed from", "other", "uninstall"); strings.Contains(out, "kill") {
		t.Errorf("it names another installation's: %s", out)
	}
	a.run(fmt.Sprintf("kill %d\n", executor.Process.Pid), "my programs", "uninstall")
}
