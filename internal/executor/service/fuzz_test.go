package service

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/executor/secret"
	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

// A path has one reading, and no spelling of it gets past a deny route.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/items/%37/", "/a/../ADMIN.json/x", "/%252e%252e/admin", "/ａdmin ./", "/a%2Fb;c"} {
		f.Add(seed)
	}
	s := &pb.Service{Methods: []pb.HttpMethod{get}, Allow: []*pb.Route{{Pattern: "/**"}}, Deny: []*pb.Route{{Pattern: "/admin"}}}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Normalise(text)
		if faulttest.Refused(t, err) {
			return
		}
		u, parseErr := url.Parse("https://example.com" + p.Escaped())
		if again, err := Normalise(p.Escaped()); err != nil || again != p || parseErr != nil || u.Host != "example.com" || u.Path != string(p) {
			t.Fatalf("%q is %q, and that %q, %v, %v", text, p, again, err, parseErr)
		}
		lenient := path.Clean(strings.ToLower(norm.NFKC.String(string(p)))) + "/"
		if !faulttest.Refused(t, Judge(s, get, p)) && strings.HasPrefix(lenient, "/admin/") {
			t.Errorf("%q gets past the route", text)
		}
	})
}

// A route that is both allowed and denied is denied.
func FuzzRoute(f *testing.F) {
	f.Add("/repos/*/{a,b}/**", "/repos/x/a/y")
	f.Add("/V[0-9]/é.*", "/V1/é.json")
	f.Add("/[^a-z]*", "/Admin")
	f.Add("/files/*.*", "/files/a.")
	f.Fuzz(func(t *testing.T, route, text string) {
		s := &pb.Service{Allow: []*pb.Route{{Pattern: route}}, Deny: []*pb.Route{{Pattern: route}}}
		p, err := Normalise(text)
		if faulttest.Refused(t, defineRoutes(s)) || err != nil || strings.Count(route, "*")+strings.Count(route, "{") > 8 {
			return
		}
		if Judge(s, get, p) == nil {
			t.Errorf("%q matches %q, and does not deny it", route, p)
		}
	})
}

func FuzzBase(f *testing.F) {
	f.Add(" https://API.example.com:443/v1/../v%32/ ")
	f.Add("http://u:p@[::1]/?a")
	f.Fuzz(func(t *testing.T, text string) {
		if b, err := parseBase(text); !faulttest.Refused(t, err) {
			if again, err := parseBase(b.url.String()); err != nil || !reflect.DeepEqual(again, b) {
				t.Errorf("%q is %v, and that %v, %v", text, b, again, err)
			}
		}
	})
}

// However a server echoes a secret, it is masked.
func FuzzMasker(f *testing.F) {
	f.Add(`p"a/s+s wé<&>`, `{"echo":"`, uint8(7))
	f.Fuzz(func(t *testing.T, value, before string, wrap uint8) {
		const mark = "Zq7Xw9Kj"
		if value = mark + value + mark; !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) || len(value) > 100 || strings.Contains(before, mark[:4]) {
			return
		}
		mask := Login{Secret: value}.Masker()
		quoted, _ := json.Marshal(value)
		for _, echo := range []string{value, string(quoted), url.QueryEscape(value), url.PathEscape(value)} {
			if got := mask(before + echo); strings.Contains(got, mark) {
				t.Errorf("%q became %q", echo, got)
			}
		}
		encoded := base64.StdEncoding.EncodeToString([]byte(before + value))
		at := int(wrap) % len(encoded)
		if got := mask(encoded[:at] + "\r\n" + encoded[at:]); !strings.Contains(got, secret.Masked) {
			t.Errorf("in base64 it stays %q", got)
		}
	})
}

// A call that is allowed stays under the base URL and has no denied parameter, and so does one for a page that the service names.
func FuzzRequest(f *testing.F) {
	f.Add("items/../7?a=b&c[]=", "application/x-www-form-urlencoded", "d=e", `<https://other.example/v1/a,b?page=2>; rel="next"`)
	f.Add("//other.example/?SUDO", "multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=a\r\n\r\n\r\n--b--", "<../../x>;rel=next")
	s := &pb.Service{Url: "https://example.com/v1", Methods: []pb.HttpMethod{pb.HttpMethod_HTTP_METHOD_POST}, Allow: []*pb.Route{{Pattern: "/**"}}, DenyParams: []string{"sudo"}}
	f.Fuzz(func(t *testing.T, target, contentType, body, link string) {
		for range 2 {
			r, err := NewRequest(s, &pb.CallServiceRequest{Method: s.GetMethods()[0], Path: target, ContentType: contentType, Body: body})
			if faulttest.Refused(t, err) {
				return
			}
			seen, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.url().String(), strings.NewReader(body))
			if err != nil {
				t.Fatal(err)
			}
			seen.Header.Set("Content-Type", r.contentType)
			_ = seen.ParseMultipartForm(1 << 20) // It reads the other forms first.
			if seen.URL.Host != "example.com" || !strings.HasPrefix(path.Clean(seen.URL.Path)+"/", "/v1/") || seen.Form.Has("sudo") || seen.Form.Has(methodOverride) {
				t.Errorf("a server sees %s with %v", seen.URL, seen.Form)
			}
			target = r.pagePath(nextLink(link))
		}
	})
}
