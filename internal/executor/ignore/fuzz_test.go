package ignore

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Git itself is the reference.
func FuzzIgnore(f *testing.F) {
	f.Add("\uFEFF*.o\r\n!keep.o\n", "a/keep.o")
	f.Add("a/**/[[:digit:]x-z]\\ \n#b\n", "a/b/1 /c")
	f.Add("/b*/\n!*/\n[!a]?", "bc/de")
	dir := f.TempDir()
	run := func(stdin string, args ...string) error {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Stdin, cmd.Env = dir, strings.NewReader(stdin), []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}
		return cmd.Run()
	}
	if err := run("", "init", "--template="); err != nil {
		f.Fatal(err)
	}
	// Git by accident lets the stars in a**/b cross directories.
	accident := regexp.MustCompile(`[^/*]\*\*+(\\?/|\s|$)`)
	f.Fuzz(func(t *testing.T, text, rel string) {
		names := strings.Split(rel, "/")
		if !fs.ValidPath(rel) || rel[0] == '.' || rel[0] == ':' || !utf8.ValidString(text) || strings.Contains(text+rel, "\x00") || !norm.NFC.IsNormalString(text+"\n"+rel) || len(rel) > 200 || accident.MatchString(text) {
			return
		}
		rules, err := Rules{}.WithGit(0, strings.NewReader(text))
		if err = errors.Join(err, os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
		ignored := false
		for i := range names {
			ignored = ignored || rules.Ignores(names[:i+1], i < len(names)-1)
		}
		if err := run(rel+"\x00", "-c", "core.ignoreCase=false", "check-ignore", "--no-index", "--stdin", "-z"); ignored != (err == nil) {
			t.Errorf("%q on %q: ignored is %v, and git says %v", text, rel, ignored, err)
		}
	})
}
