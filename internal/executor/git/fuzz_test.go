package git

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Git is the reference: where both read a file, they find the same settings. What is written reads back.
func FuzzConfig(f *testing.F) {
	f.Add("\uFEFF[Core] bare\r\n[remote \"a\\\"b\"]url = \" x\\\ny\"\\t ;c\n[a.B]c=#\n")
	f.Add("[include]\n\tpath = a\\q")
	f.Fuzz(func(t *testing.T, text string) {
		settings, err := ParseConfig([]byte(text))
		if again, err := ParseConfig(FormatConfig(settings)); err != nil || !slices.Equal(again, settings) {
			t.Fatalf("%q became %q: %v", settings, again, err)
		}
		if err != nil {
			return
		}
		cmd := exec.Command("git", "config", "--no-includes", "--file", "-", "--list", "-z")
		cmd.Dir, cmd.Stdin, cmd.Env = "/", strings.NewReader(text), []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}
		listed, err := cmd.Output()
		if _, refused := errors.AsType[*exec.ExitError](err); refused {
			return
		}
		var ours, theirs []string
		// Before 2.45, git turns white space within a value into spaces.
		spaced := strings.NewReplacer("\t", " ", "\r", " ").Replace
		for _, s := range settings {
			ours = append(ours, spaced(strings.Replace(s.Key(), "*", s.Subsection, 1)+"\n"+s.Value))
		}
		for record := range strings.FieldsFuncSeq(string(listed), func(r rune) bool { return r == 0 }) {
			if !strings.Contains(record, "\n") {
				record += "\ntrue"
			}
			theirs = append(theirs, spaced(record))
		}
		if !slices.Equal(ours, theirs) {
			t.Errorf("%q is %q, and to git %q: %v", text, ours, theirs, err)
		}
	})
}

func FuzzRecords(f *testing.F) {
	f.Add("100644 a 0\tb\x00\x00c\nd\x00unfinished", uint8(3))
	f.Fuzz(func(t *testing.T, listing string, size uint8) {
		var got []string
		r := &records{each: func(record string) { got = append(got, record) }}
		for piece := range slices.Chunk([]byte(listing), int(size)+1) {
			_, _ = r.Write(piece)
		}
		if want := strings.Split(listing, "\x00"); !slices.Equal(got, want[:len(want)-1]) {
			t.Errorf("%q is split into %q", listing, got)
		}
	})
}
