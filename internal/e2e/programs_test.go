package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"

	"paddock/internal/e2e/rig"
	"paddock/internal/manual"
	"paddock/internal/paths"
)

func TestEveryDaemonExplainsItself(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	version := strings.TrimPrefix(r.Admin("--version"), paths.Adminctl)
	for _, page := range []manual.Page{manual.Gateway, manual.Executor, manual.Desktopd} {
		wantEqual(t, r.Run(page.Program, "--version"), page.Program+version)
		wantEqual(t, r.Run(page.Program, "--help"), page.Help())
		// Flags are read from the left, so --help is reached only if all before it are right.
		if out, err := r.Command(page.Program, "--nonsense", "--help").CombinedOutput(); err == nil {
			t.Errorf("%s takes any flag: %s", page.Program, out)
		}
		for _, command := range page.Commands {
			var words []string
			for _, example := range command.Examples {
				words = rig.Must(shell.Fields(example, nil))
				wantIn(t, r.Run(words[0], append(words[1:], "--help")...), page.Program)
			}
			for _, option := range command.Options {
				flag, _, takesValue := strings.Cut(option.Term, " ")
				args := slices.Concat(words[1:], []string{flag})
				if takesValue {
					args = append(args, "1")
				}
				out, _ := r.Command(words[0], append(args, "--help")...).CombinedOutput()
				wantNotIn(t, string(out), "not defined", "unknown flag", "cannot use the arguments")
			}
		}
	}
	wantEqual(t, r.Exists(string(r.State)), false)
}

func TestAnInstallationOutlastsAHomebrewUpgrade(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	built, brew := r.Bin, filepath.Join(r.Home, "brew")
	opt := filepath.Join(r.Mkdir(filepath.Join(brew, "opt")), "paddock")
	r.Bin = r.Mkdir(filepath.Join(brew, "bin"))
	pour := func(version string) {
		keg := "../Cellar/paddock/" + version
		r.Run("ln", "-sfn", keg, opt)
		for _, name := range paths.Programs {
			r.Run("cp", filepath.Join(built, name), r.Mkdir(filepath.Join(r.Bin, keg, "bin")))
			r.Run("ln", "-sf", keg+"/bin/"+name, r.Bin)
		}
	}
	pour("1.0.0")
	r.Admin("setup", "cursor", "--workspace", r.Workspace)
	for _, written := range []string{r.Read(filepath.Join(r.Home, ".cursor/mcp.json")), r.Admin("install", "--print")} {
		wantIn(t, written, filepath.Join(opt, "bin", paths.Gateway))
		wantNotIn(t, written, "Cellar")
	}
	open := r.Connect()
	open.ShellOK("true")
	before := r.ExecutorPID()

	pour("1.1.0")
	r.Must(os.RemoveAll(filepath.Join(brew, "Cellar/paddock/1.0.0")))
	r.Admin("stop")
	open.ShellOK("true")
	wantEqual(t, r.ExecutorPID() != before, true)
	r.Bin = filepath.Join(opt, "bin")
	r.Connect().ShellOK("true")
}
