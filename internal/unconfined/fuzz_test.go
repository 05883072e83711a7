package unconfined

import (
	"cmp"
	"strings"
	"testing"

	"paddock/internal/fault"
	"paddock/internal/fault/faulttest"
)

// No part of a host can be an option of ssh, or syntax in a ProxyCommand.
func FuzzHost(f *testing.F) {
	for _, seed := range []string{"a@b@Build-1:022", "[::ffff:127.0.0.1]:22", "-oProxyCommand=x", "a\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		host, err := ParseHost(text)
		if faulttest.Refused(t, err) {
			return
		}
		if again, err := ParseHost(host.String()); err != nil || again != host {
			t.Errorf("%+v became %+v: %v", host, again, err)
		}
		for _, word := range []string{cmp.Or(host.User, "unset"), host.Name} {
			if strings.HasPrefix(word, "-") || strings.Contains(word, "%") || fault.Words(word) != word {
				t.Errorf("%q has the part %q", text, word)
			}
		}
	})
}
