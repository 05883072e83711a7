package runtimes_test

import (
	"strings"
	"testing"

	"paddock/internal/executor/egress"
	"paddock/internal/executor/runtimes"
	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

// An entry that names a host must be one that the proxy can read, or it would refuse everything.
func FuzzEntry(f *testing.F) {
	for _, seed := range []string{"API.example.com.", "*.a-*.example", "some-program", "a/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		entry, err := runtimes.Canonical(text)
		if faulttest.Refused(t, err) {
			return
		}
		if again, err := runtimes.Canonical(entry); err != nil || again != entry || strings.ContainsAny(entry, "/\x00") {
			t.Errorf("%q is %q, and that %q, %v", text, entry, again, err)
		}
		_, hosts := runtimes.Denied(&pb.ModelRuntimes{Added: []string{entry}})
		for _, host := range hosts {
			if _, err := egress.ParseEntry(host); err != nil {
				t.Error(err)
			}
		}
	})
}
