package service

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

const post = pb.HttpMethod_HTTP_METHOD_POST

func define(t rapid.TB, s *pb.Service) *pb.Service {
	t.Helper()
	s.Name, s.Url, s.Credential = "api", "https://api.test/v1", &pb.Credential{Source: pb.CredentialSource_CREDENTIAL_SOURCE_KEYCHAIN}
	defined, err := Define(s, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return defined
}

func TestNormalise(t *testing.T) {
	for given, want := range map[string]Path{
		"": "/", "a": "/a", "//a///b/": "/a/b/", "/a/./b/../c": "/a/c", "/a/%2e%2E/b": "/b", "/a/b/..": "/a/",
		"/%61dmin": "/admin", "/caf%C3%A9 x": "/café x", "/100%25": "/100%", "/.well-known/a...b": "/.well-known/a...b",
		"/..": "", "/a/../../b": "", "/a%2Fb": "", `/a\b`: "", "/a;x/b": "", "/a/..;/b": "", "/%2561": "", "/a%00": "", "/a\r\nX: y": "",
		"/a/.../b": "", "/a/..%20/b": "", "/%ff": "", "/100%": "", "/a#b": "", "/a%3Fb": "", "/a／b": "", "/a/．．/b": "",
	} {
		if got, err := Normalise(given); got != want || (want == "") != fault.Is(err, fault.InvalidArgument) {
			t.Errorf("%q: got %q, %v; want %q", given, got, err, want)
		}
	}
}

func TestWhatIsSentIsWhatWasJudged(t *testing.T) {
	s := define(t, &pb.Service{})
	pieces := rapid.SampledFrom([]string{"/", "/", "/", "a", "B", "é", ".", "..", "%2e", "%2f", "%25", "%", "41", " ", "@", ":", ";", `\`, "#", "*", "．"})
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		r, err := NewRequest(s, &pb.CallServiceRequest{Path: strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "path"), "")})
		if err != nil {
			return
		}
		accepted++
		sent, err := url.Parse(r.url().String())
		if err != nil || sent.Host != "api.test" || sent.Path != "/v1"+string(r.path) || sent.RawQuery+sent.Fragment != "" {
			t.Fatalf("%q is sent as %s: %v", r.path, r.url(), err)
		}
		if again, err := Normalise(r.path.Escaped()); again != r.path {
			t.Fatalf("%q becomes %q: %v", r.path, again, err)
		}
		if slices.ContainsFunc(strings.Split(r.path.bare(), "/"), func(s string) bool { return s == "." || s == ".." }) || strings.Contains(sent.Path, "//") {
			t.Fatalf("%q is not normal", r.path)
		}
	})
	if accepted == 0 {
		t.Error("no path was accepted")
	}
}

// respell writes segments in another way that leads to the same place.
func respell(t *rapid.T, segments []string, anyCase bool) (path string) {
	for _, segment := range segments {
		path += rapid.SampledFrom([]string{"/", "//", "/./", "/x/../", "/%2e/", "/x/%2E%2e/"}).Draw(t, "separator")
		for _, letter := range segment {
			forms := []string{string(letter), fmt.Sprintf("%%%02x", letter)}
			if anyCase {
				forms = append(forms, strings.ToUpper(string(letter)), string(letter-'a'+'ａ'))
			}
			path += rapid.SampledFrom(forms).Draw(t, "letter")
		}
	}
	return path + rapid.SampledFrom([]string{"", "/", "/."}).Draw(t, "end")
}

func TestRoutesAgreeWithAModelUnderAnySpelling(t *testing.T) {
	names := rapid.SampledFrom([]string{"ab", "cd"})
	patterns := rapid.SliceOfN(rapid.SampledFrom([]string{"ab", "cd", "*"}), 1, 3)
	begins := func(path, pattern []string) bool {
		return len(path) >= len(pattern) && slices.EqualFunc(path[:len(pattern)], pattern, func(name, want string) bool { return want == "*" || name == want })
	}
	verdicts := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		allow, deny, path := patterns.Draw(t, "allow"), patterns.Draw(t, "deny"), rapid.SliceOfN(names, 1, 4).Draw(t, "path")
		s := define(t, &pb.Service{
			Allow: []*pb.Route{{Pattern: "/" + strings.Join(allow, "/") + "/**"}}, Deny: []*pb.Route{{Pattern: "/" + strings.Join(deny, "/")}},
		})
		want := begins(path, allow) && !begins(path, deny)
		verdicts[want]++
		if _, err := NewRequest(s, &pb.CallServiceRequest{Path: respell(t, path, false)}); (err == nil) != want {
			t.Fatalf("allowed is %v, but got %v", want, err)
		}
		s.Allow = []*pb.Route{{Pattern: "/**"}}
		if _, err := NewRequest(s, &pb.CallServiceRequest{Path: respell(t, path, true)}); fault.Is(err, fault.Denied) != begins(path, deny) {
			t.Fatalf("denied is %v, but got %v", begins(path, deny), err)
		}
	})
	if len(verdicts) != 2 {
		t.Errorf("only these verdicts came up: %v", verdicts)
	}
}

func TestMethodsRoutesAndParameters(t *testing.T) {
	s := define(t, &pb.Service{
		Preset: pb.Preset_PRESET_FORGEJO, Methods: []pb.HttpMethod{get, post},
		Allow: []*pb.Route{{Method: get, Pattern: "/**"}, {Method: post, Pattern: "/repos/**"}}, Deny: []*pb.Route{{Method: get, Pattern: "/private/"}},
	})
	const form, parts = "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"
	part := func(name string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\nx\r\n--b--\r\n"
	}
	for want, calls := range map[fault.Code][]*pb.CallServiceRequest{
		0: {
			{Path: "/"}, {Path: "/user", Method: head}, {Path: "/administer"}, {Path: "/repos/a/b/collaborators"}, {Path: "/user?page=2"},
			{Path: "/repos/a/b/issues", Method: post, Body: `{"token":"x"}`}, {Path: "/repos/a", Method: post, Body: "a=1", ContentType: form},
			{Path: "/repos/a", Method: post, Body: part("a"), ContentType: parts},
		},
		fault.Denied: {
			{Path: "/user", Method: post}, {Path: "/repos/a", Method: pb.HttpMethod_HTTP_METHOD_DELETE}, {Path: "/private/a", Method: head},
			{Path: "/admin.json"}, {Path: "/admin./users"}, {Path: "/repos/a/b/hooks/1"}, {Path: "/repos/a/b/collaborators/c", Method: post},
			{Path: "/user?%73udo=root"}, {Path: "/user", Query: map[string]string{"SUDO": "root"}}, {Path: "/user?.method=DELETE"},
			{Path: "/repos/a", Method: post, Body: "sudo=root", ContentType: form}, {Path: "/repos/a", Method: post, Body: part("sudo"), ContentType: parts},
			{Path: "/repos/a", Method: post, Body: `{"_method":"DELETE"}`},
		},
		fault.InvalidArgument: {
			{Path: "https://other.test/a"}, {Path: "/user", Body: "x"}, {Path: "/user?a=1;sudo=root"},
			{Path: "/repos/a", Method: post, Body: "x", ContentType: "text/plain\r\nSudo: root"},
		},
		fault.TooLarge: {{Path: "/user", Query: map[string]string{"q": strings.Repeat("x", maxQueryBytes)}}},
	} {
		for _, call := range calls {
			if _, err := NewRequest(s, call); (err != nil || want != 0) && !fault.Is(err, want) {
				t.Errorf("%v: got %v, want %v", call, err, want)
			}
		}
	}
}

func TestADenyListHoldsAsItWasMeant(t *testing.T) {
	s := define(t, &pb.Service{
		Methods: []pb.HttpMethod{get, post}, Deny: []*pb.Route{{Pattern: "/v1/keys"}, {Pattern: "/jobs/7"}, {Pattern: "/a{/b,/c}"}},
		DenyParams: []string{"sudo", " role", "run_as"},
	})
	for _, path := range []string{"/keys/1", "/v1/keys", "/jobs/7:cancel", "/a/c", "/?role=1", "/?sudo%00x=1", "/?[sudo]=1", "/?run+as=1", "/?run[as=1"} {
		if _, err := NewRequest(s, &pb.CallServiceRequest{Path: path}); !fault.Is(err, fault.Denied) {
			t.Errorf("%s: %v", path, err)
		}
	}
	for _, disposition := range []string{"attachment; name=sudo", "form-data; name=a; name=sudo", "form-data; name=a\r\nContent-Disposition: form-data; name=sudo"} {
		body := "--b\r\nContent-Disposition: " + disposition + "\r\n\r\nx\r\n--b--\r\n"
		if _, err := NewRequest(s, &pb.CallServiceRequest{Path: "/", Method: post, Body: body, ContentType: "multipart/form-data; boundary=b"}); err == nil {
			t.Errorf("%q is sent", disposition)
		}
	}
	for _, pattern := range []string{"/users/{id}/tokens", "/users/:id", "/users/<id>", "/a,/b", "/a, /b", "/a /b"} {
		s.Deny = []*pb.Route{{Pattern: pattern}}
		if _, err := Define(s, time.Now()); !fault.Is(err, fault.InvalidArgument) || !strings.Contains(err.Error(), pattern) {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestARedirectStaysWithinTheService(t *testing.T) {
	r, err := NewRequest(define(t, &pb.Service{Deny: []*pb.Route{{Pattern: "/admin"}}}), &pb.CallServiceRequest{Path: "/a"})
	if err != nil {
		t.Fatal(err)
	}
	for location, want := range map[string]bool{
		"/v1/b": true, "https://API.test:443/v1/b?c=d": true, "/v1": true,
		"http://api.test/v1/b": false, "http://api.test:443/v1/b": false, "https://api.test:8443/v1/b": false, "//sub.api.test/v1/b": false,
		"https://api.test@other.test/v1/b": false, "/v10/b": false, "/v1/%2e%2e/b": false, "/v1/admin": false,
	} {
		to, _ := r.url().Parse(location)
		if _, err := r.redirected(to); (err == nil) != want {
			t.Errorf("%s: %v", location, err)
		}
	}
}
