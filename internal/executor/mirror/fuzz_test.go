package mirror

import (
	"strings"
	"testing"
	"unicode/utf8"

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

// Whatever git and a server print around the URL's password, it is not passed on.
func FuzzComplaints(f *testing.F) {
	f.Add("fatal: unable to access 'https://user:", "@example.com/a/'\rremote: \xff")
	f.Add("password=", "\nerror: Authentication failed")
	const password = "Zq7Xw9Kj"
	address, err := ParseAddress("https://user:" + password + "@example.com/a")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		err := Link{Address: address}.explain(before + password + after)
		if !faulttest.Refused(t, err) || strings.Contains(err.Error(), password) || !utf8.ValidString(err.Error()) {
			t.Errorf("it says %q", err)
		}
	})
}
