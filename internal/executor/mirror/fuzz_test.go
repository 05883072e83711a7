package mirror

import (
	"strings"
	"testing"

	"paddock/internal/fault/faulttest"
)

// What the operator approves is what git is given: it has one form, is no option, and holds no password.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"HTTPS://u:p%40@Example.com:443/a b.git/", "git@example.com:a/b", "ssh://u@[::1]:22/a", "file:///a/%2e%2e/b", "ext::sh -c x", "-oX=y:a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := ParseAddress(text)
		if faulttest.Refused(t, err) || len(text) > maxURL/3 {
			return
		}
		again, err := ParseAddress(a.String())
		if withLogin, loginErr := ParseAddress(a.withCredentials()); loginErr != nil || withLogin.String() != a.String() {
			t.Errorf("%q is %s, and with its login %s, %v", text, a, withLogin, loginErr)
		}
		if a.user = nil; err != nil || again != a || strings.HasPrefix(a.String(), "-") || strings.HasPrefix(a.Host, "-") || IsPath(a.String()) != (a.Transport == File) {
			t.Errorf("%q is %#v, and that %#v, %v", text, a, again, err)
		}
	})
}

func FuzzRefs(f *testing.F) {
	f.Add("refs/heads/é", "\nref: x\tHEAD\nnone")
	f.Fuzz(func(t *testing.T, name, others string) {
		if got := ParseRefs(others + "\nabc\t" + name + "\n"); got[name] != "abc" && !strings.Contains(name, "\n") {
			t.Errorf("%q is not in %q", name, got)
		}
	})
}
