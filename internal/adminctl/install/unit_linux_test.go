package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestSystemdReadsAUnitsWordsAsText(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "100%u $PATH é", "paddock-gateway")
	unit, err := Manager{OS: "linux", Home: dir, State: awkward}.Render(Daemon{program, []string{"serve", "%h", "$HOME", ";", "a b"}})
	for _, path := range []string{program, unit.Path} {
		if err == nil {
			err = os.MkdirAll(filepath.Dir(path), 0o700)
		}
	}
	if err != nil || os.WriteFile(program, nil, 0o700) != nil || os.WriteFile(unit.Path, []byte(unit.Content), 0o600) != nil {
		t.Fatal(err)
	}
	verify := func(level string) string {
		cmd := exec.Command("systemd-analyze", "--user", "--man=no", "verify", unit.Path)
		cmd.Env = []string{"HOME=" + dir, "XDG_RUNTIME_DIR=" + dir, "SYSTEMD_LOG_LEVEL=" + level, "LANG=C.UTF-8"}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}
	if complaints := verify("info"); strings.Contains(complaints, unit.Name) {
		t.Error(complaints)
	}
	// At this level it prints the unit as it has understood it, with a shell's quoting.
	parsed := verify("debug")
	for _, want := range []string{
		"Environment: PADDOCK_HOME=" + awkward + "\n", "Restart: always",
		`Command Line: "` + strings.ReplaceAll(program, "$", `\$`) + `" serve %h "\$HOME" ";" "a b"` + "\n",
	} {
		if !strings.Contains(parsed, want) {
			_, dump, _ := strings.Cut(parsed, "-> Unit ")
			t.Errorf("want %q in\n%s", want, dump)
		}
	}
}
