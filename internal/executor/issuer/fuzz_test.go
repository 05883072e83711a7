package issuer

import (
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// A redirect that passes is one that a browser takes to the allowed host, and matching another changes at most a loopback port.
func FuzzRedirect(f *testing.F) {
	f.Add("https://Client.example:443/cb?a=b", "https://client.example/cb")
	f.Add("http://127.0.0.1/cb", "http://127.0.0.1:5000/cb")
	f.Add("http://[::1]:1", "http://[::1]:2/")
	f.Add(`https://other.example\@client.example/`, "javascript://client.example/%0a")
	settings := &pb.RemoteSettings{RedirectHosts: []string{"client.example", loopbackEntry}}
	allowed := regexp.MustCompile(`(?i)^(https://client\.example\.?|https?://(localhost|127\.[\d.]+|\[[\da-f:.]+\]))(:\d*)?([/?][!-~]*)?$`)
	f.Fuzz(func(t *testing.T, registered, asked string) {
		if faulttest.Refused(t, checkRedirect(settings, registered)) {
			return
		}
		if !allowed.MatchString(registered) {
			t.Errorf("%q may be registered", registered)
		}
		if sameRedirect(registered, asked) && (!allowed.MatchString(asked) || asked != registered && strings.Contains(allowed.FindStringSubmatch(asked)[1], "example")) {
			t.Errorf("%q passes for %q", asked, registered)
		}
	})
}

// A client that is accepted can be stored and shown, and holds no key but a public one.
func FuzzClient(f *testing.F) {
	f.Add(`{"client_name":" A\n\u202eb","redirect_uris":["https://client.example/"],"grant_types":["authorization_code"]}`)
	f.Add(`{"redirect_uris":["a"],"token_endpoint_auth_method":"private_key_jwt","jwks":{"keys":[{"kty":"oct","k":"AA"},{"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		client, err := parseClient([]byte(text))
		if faulttest.Refused(t, err) {
			return
		}
		if _, err := proto.Marshal(client); err != nil || tool.Escape(client.GetName(), "") != client.GetName() || len(client.GetName()) > maxNameBytes+len("…") {
			t.Errorf("%v: %v", client, err)
		}
		keys, _ := parseKeys(client.GetJwks())
		for _, key := range keys {
			if !key.IsPublic() || !key.Valid() {
				t.Errorf("it has the key %+v", key)
			}
		}
	})
}
