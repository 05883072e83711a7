package reckless

import (
	"testing"

	"paddock/internal/fault"
)

// Nothing that follows hides a harm, and quoted text is never one. Commands are only read.
func FuzzCheck(f *testing.F) {
	for _, seed := range []string{"a=~; sudo -u x env -S 'rm -r' {b,$a}/*", "f(){ f|f& }; f", "cd /; sh <<E\nfind . -delete\nE", "for x in ${y:-z}; do eval \"$(a)\" >/dev/null; done", "declare -a b=(1) c+=2; ((d++))"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		check := func(script string) Finding {
			return Check(Command{Argv: []string{"bash", "-c", script}, Dir: "/home/u/p", Home: "/home/u", WholeEnv: true})
		}
		if found := check(text); found.Harm != "" && found.Unreadable != nil {
			t.Errorf("%q gives %+v", text, found)
		}
		if len(text) < maxScriptBytes/2 && check("rm -rf /usr\n"+text) == (Finding{}) {
			t.Errorf("%q hides what comes before it", text)
		}
		if found := check(fault.Words("echo", text)); found.Harm != "" {
			t.Errorf("echoing %q gives %+v", text, found)
		}
	})
}
