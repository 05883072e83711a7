package oauth

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"paddock/internal/fault/faulttest"
)

// A form that passes has one reading, also for a decoder that ignores letter case.
func FuzzForm(f *testing.F) {
	f.Add("client_id=a", "resource=a&resource=b&code=%C3%A9")
	f.Add("scope=a", "%C5%BFcope=b")
	f.Add("", "a=%ff&b=%")
	f.Fuzz(func(t *testing.T, query, body string) {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		r.URL.RawQuery = query
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if faulttest.Refused(t, parseForm(httptest.NewRecorder(), r)) {
			return
		}
		for name, values := range r.Form {
			if len(values) > 1 && name != "resource" || !utf8.ValidString(strings.Join(values, " ")) {
				t.Errorf("%q is %q", name, values)
			}
			for other := range r.Form {
				if other != name && strings.EqualFold(other, name) {
					t.Errorf("it has both %q and %q", name, other)
				}
			}
		}
	})
}
