package main

import (
	"strings"
	"testing"

	"paddock/internal/manual"
)

func TestAModuleWithNoLicenceFailsTheBuild(t *testing.T) {
	dir := t.TempDir()
	save := func(name, content string) {
		t.Helper()
		if err := (tree{{path: name, content: []byte(content)}}).write(dir); err != nil {
			t.Fatal(err)
		}
	}
	save("go.mod", "module app\ngo 1.26\nrequire example.com/lib v1.0.0\nreplace example.com/lib => ./lib\n")
	save("main.go", "package main\nfunc main() {}\n")
	save("main_darwin.go", "package main\nimport _ \"example.com/lib/used\"\n")
	save("lib/go.mod", "module example.com/lib\n")
	save("lib/used/used.go", "package used\n")
	save("lib/used/LICENSE.txt", "terms of a part")
	save("lib/unused/LICENSE", "terms of what is not linked")
	save("lib/NOTICE", "a notice")
	save("lib/license.go", "package lib\n")
	save("lib/COPYING", "\n")
	if linked, err := linkedModules(dir, "linux", "amd64", "", []string{"."}); err != nil || len(linked) > 0 {
		t.Errorf("Linux links %v: %v", linked, err)
	}
	linked, err := linkedModules(dir, "darwin", "arm64", "", []string{"."})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := linked["example.com/lib"].texts(); err == nil || !strings.Contains(err.Error(), "example.com/lib v1.0.0 has no licence") {
		t.Errorf("with no licence: %v", err)
	}
	save("lib/Licence.md", "the terms")
	const want = "\n--- COPYING\n\n\n\n--- Licence.md\n\nthe terms\n\n--- NOTICE\n\na notice\n\n--- used/LICENSE.txt\n\nterms of a part\n"
	if got, err := linked["example.com/lib"].texts(); got != want {
		t.Errorf("got %q: %v", got, err)
	}
}

func TestWhatThePublisherSetsStaysText(t *testing.T) {
	good := []string{"-version=1.2.3-rc.1+4.gabc", "-homepage=https://example.com", "-download-base=https://example.com/v1/", "-registry-name=com.example/p", "-maintainer=Zoë <z@example.com>"}
	if err := run(append(good, "check")); err != nil {
		t.Error(err)
	}
	for _, bad := range []string{"-version=v1.2.3", `-homepage=https://example.com/#{x}`, `-download-base=https://example.com/"`, "-download-base=http://example.com", "-registry-name=paddock", "-maintainer=A\nDepends: b <c@d>"} {
		if err := run(append(good, bad, "check")); err == nil {
			t.Errorf("%q is taken", bad)
		}
	}
}

func TestHelpStaysTextInAManPage(t *testing.T) {
	page := release{}.man(manual.Page{Program: "p", Commands: []manual.Command{{Usage: "p", Text: ".so /etc/passwd", Examples: []string{`'a' \fB --b`}}}})
	for _, want := range []string{"\n\\&.so /etc", `\&\(aqa\(aq \efB \-\-b`} {
		if !strings.Contains(string(page), want) {
			t.Errorf("want %q in\n%s", want, page)
		}
	}
}
