package toolchain

import (
	"maps"
	"reflect"
	"strings"
	"testing"
	"unicode"
)

// A job is told of a registry, and never of its password.
func FuzzWithoutSecrets(f *testing.F) {
	f.Add("a/b,c", "/simple|direct")
	f.Add("@:#?", ":8443/@scope")
	f.Fuzz(func(t *testing.T, password, rest string) {
		const mark = "zqxwkj"
		if strings.ContainsFunc(password, func(r rune) bool { return unicode.IsSpace(r) || r == 0 }) || strings.Contains(password, "://") || strings.Contains(rest, mark) {
			return
		}
		if got := withoutSecrets("https://user:" + mark + password + mark + "@registry.example" + rest); strings.Contains(got, mark) {
			t.Errorf("it became %q", got)
		}
	})
}

// Line ends make no difference, and no value of an npmrc can begin another line of the one that is written.
func FuzzSettings(f *testing.F) {
	f.Add("registry = \"https://a.example\" \n@b:registry=c ; d\n[global]\nindex-url: e\n# f\n  g\n[install]\ncert=h")
	f.Fuzz(func(t *testing.T, text string) {
		read := func(text string) []variables {
			return []variables{parseNpmrc([]byte(text)), parsePipSection([]byte(text), "global")}
		}
		got := read(text)
		if crlf := read(strings.ReplaceAll(text, "\n", "\r\n")); !reflect.DeepEqual(got, crlf) || strings.ContainsAny(strings.Join(got[0].list(), ""), "\r\n") {
			t.Errorf("%q is %q, and with CRLF %q", text, got, crlf)
		}
	})
}

// Nothing that a start-up file prints passes for a variable.
func FuzzLoginOutput(f *testing.F) {
	f.Add("PATH=/planted\nmark", "/bin=a")
	f.Fuzz(func(t *testing.T, noise, value string) {
		if strings.Contains(noise, "MARK") || strings.ContainsAny(value, "\r\n") || len(value) > 64<<10 {
			return
		}
		if got := readMarked(strings.NewReader(noise+"\nMARKPATH=/"+value+"\nMARK\nMARKLATE=1\n"), "MARK"); !maps.Equal(got, variables{"PATH": "/" + value}) {
			t.Errorf("it found %q", got)
		}
	})
}
