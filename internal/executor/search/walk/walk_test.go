package walk

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"paddock/internal/executor/tools/tooltest"
)

// files returns the chosen files of a walk.
func files(f *tooltest.Fixture, options Options) ([]string, error) {
	w, err := Open(f.Ctx, f.Dir, options)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	var paths []string
	for entry, ok := w.Next(); ok; entry, ok = w.Next() {
		if entry.Chosen && entry.Type.IsRegular() {
			paths = append(paths, entry.Path())
		}
	}
	return paths, nil
}

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", append([]string{"-c", "core.ignoreCase=false"}, args...)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("git %v: %v", args, err)
	}
	return string(out)
}

var ignoreFiles = rapid.Custom(func(t *rapid.T) string {
	segment := rapid.SampledFrom([]string{
		"*", "**", "a", "b", "ab", "x", "*.o", "a*", "*b", "?", "??", "***", "*a**", "[ab]", "[!a]", "[^a-b]*", "[a-]", "[]x]", "[[:alpha:]]", "[[:a]", "[a/]", "[a",
		`\a`, `\*`, `\!x`, `\#x`, "#x", "!x", `x\ `, "x ", "{a,b}", `\[ab]`, "",
	})
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "!", "/", "!/"}).Draw(t, "start") +
			strings.Join(rapid.SliceOfN(segment, 1, 3).Draw(t, "segments"), "/") +
			rapid.SampledFrom([]string{"", "", "", "/", "  ", "/ ", "\r", `\`}).Draw(t, "end")
	})
	return rapid.SampledFrom([]string{"", "\uFEFF"}).Draw(t, "BOM") + strings.Join(rapid.SliceOfN(line, 0, 6).Draw(t, "lines"), "\n")
})

func TestAgreesWithGit(t *testing.T) {
	tree := map[string]string{}
	for _, dir := range []string{"", "a", "b", "a/a", "a/b", "b/ab", "a/b/a"} {
		for _, name := range []string{"x", "x ", "x.o", "bb", "-", "]", "*", "!x", "#x", "{a,b}", "[ab]"} {
			tree[path.Join(dir, name)] = ""
		}
	}
	f := tooltest.New(t, tree)
	git(t, f.Root, "init", "-q")
	for range 3 {
		rapid.Check(t, func(r *rapid.T) {
			for _, name := range []string{".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore"} {
				f.Write(name, ignoreFiles.Draw(r, name))
			}
			want := strings.FieldsFunc(git(t, f.Root, "ls-files", "-z", "--others", "--exclude-standard"), func(c rune) bool { return c == 0 })
			for _, start := range []string{"", "a/b/"} {
				inside := slices.DeleteFunc(slices.Clone(want), func(p string) bool { return !strings.HasPrefix(p, start) })
				if start != "" && len(inside) == 0 {
					continue // The start may itself be ignored, and then it is walked anyway.
				}
				got, err := files(f, Options{Path: start})
				slices.Sort(got)
				if err != nil || !slices.Equal(got, inside) {
					r.Fatalf("from %q: %v %s", start, err, cmp.Diff(inside, got))
				}
			}
		})
	}
}

func TestWhatIsVisited(t *testing.T) {
	f := tooltest.New(t, map[string]string{
		".gitignore": "out/\n*.log\n", ".ignore": "*.tmp\n", "a.tmp": "", "out/a": "", "out/a.log": "",
		".git/HEAD": "", ".git/a.log": "", "sub/.git": "gitdir: ../.git/modules/sub", "sub/a.log": "", "sub/a.tmp": "",
		"to-sub": "-> sub", "z/cafe\u0301/a": "",
	})
	for _, c := range []struct {
		options Options
		want    string
	}{
		{Options{}, ".gitignore .ignore sub/.git sub/a.log z/cafe\u0301/a"},
		{Options{Depth: 1}, ".gitignore .ignore"},
		{Options{Glob: "*.log", IncludeIgnored: true}, "out/a.log sub/a.log"},
		{Options{Path: "out"}, "out/a"},
		{Options{Path: "out/a.log", Glob: "*.go"}, "out/a.log"},
		{Options{Path: ".git"}, ".git/HEAD .git/a.log"},
		{Options{Path: "to-sub"}, "sub/.git sub/a.log"},
		{Options{Path: f.Path("z"), Glob: "z/café/*"}, "z/cafe\u0301/a"},
	} {
		if got, err := files(f, c.options); err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %q, %v; want %s", c.options, got, err, c.want)
		}
	}
}

func TestGlobPrunes(t *testing.T) {
	f := tooltest.New(t, map[string]string{"lib/a.go": "", "src/a.go": "", "src/deep/a.go": ""})
	w, err := Open(f.Ctx, f.Dir, Options{Glob: "src/*.go"})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	var met []string
	for entry, ok := w.Next(); ok; entry, ok = w.Next() {
		met = append(met, entry.Path())
	}
	if diff := cmp.Diff([]string{"lib", "src", "src/a.go", "src/deep"}, met); diff != "" {
		t.Error(diff)
	}
}
