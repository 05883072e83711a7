// Package docs checks that the manual names only what exists.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	root = os.DirFS("..")

	fenced   = regexp.MustCompile("(?s)```.*?```")
	link     = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug  = regexp.MustCompile(`[^\w -]`)
	testName = regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w*)`")
	testFunc = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w*)\(`)
	makeCall = regexp.MustCompile("(?m)(?:^|`)make ([a-z-]+)")
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(root, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	names, err := fs.Glob(root, pattern)
	if err != nil || len(names) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return names
}

func pages(t *testing.T) []string {
	t.Helper()
	return append(glob(t, "*.md"), glob(t, "docs/*.md")...)
}

func captures(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, page), ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.ContainsFunc(captures(heading, read(t, target)), func(title string) bool {
				return strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(title), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(read(t, "README.md"), "## Documentation")
	for _, page := range glob(t, "docs/*.md") {
		if !strings.Contains(table, "("+page+")") {
			t.Errorf("the README's table lacks %s", page)
		}
	}
}

func TestEveryNamedTestAndTargetExists(t *testing.T) {
	var tests []string
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, "_test.go") {
			tests = append(tests, captures(testFunc, read(t, name))...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages(t) {
		for _, name := range captures(testName, read(t, page)) {
			if !slices.Contains(tests, name) {
				t.Errorf("%s names %s, which is no test", page, name)
			}
		}
		for _, target := range captures(makeCall, read(t, page)) {
			if !strings.Contains(read(t, "Makefile"), "\n"+target+":") {
				t.Errorf("%s names make %s, which is no target", page, target)
			}
		}
	}
}
