package paths

import (
	"os"
	"path/filepath"
)

// LastingProgram is Program by a path that outlasts an upgrade, for a settings file or a later start.
func LastingProgram(name string) (string, error) {
	program, err := Program(name)
	return outsideCellar(program), err
}

// outsideCellar turns Homebrew's PREFIX/Cellar/FORMULA/VERSION/bin/NAME, which an upgrade
// deletes, into PREFIX/opt/FORMULA/bin/NAME, which it points at the new version.
func outsideCellar(program string) string {
	bin := filepath.Dir(program)
	formula := filepath.Dir(filepath.Dir(bin))
	cellar := filepath.Dir(formula)
	link := filepath.Join(filepath.Dir(cellar), "opt", filepath.Base(formula))
	if _, err := os.Readlink(link); err != nil || filepath.Base(cellar) != "Cellar" {
		return program
	}
	return filepath.Join(link, filepath.Base(bin), filepath.Base(program))
}
