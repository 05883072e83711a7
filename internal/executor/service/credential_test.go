package service

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/url"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"paddock/internal/pb"
)

func TestASecretIsMaskedAsServersEchoIt(t *testing.T) {
	quoted := func(text string) string {
		encoded, _ := json.Marshal(text)
		return string(encoded)
	}
	echoes := []func(string) string{
		func(text string) string { return text }, url.QueryEscape, url.PathEscape, html.EscapeString, quoted,
		func(text string) string { return quoted(quoted(text)) },
		func(text string) string { return url.QueryEscape(url.QueryEscape(text)) },
		func(text string) string { return strings.ReplaceAll(quoted(text), "/", `\/`) },
		func(text string) string { return hex.EncodeToString([]byte(text)) },
		func(text string) string { return base64.URLEncoding.EncodeToString([]byte(text)) },
		func(text string) string { return url.QueryEscape(base64.StdEncoding.EncodeToString([]byte(text))) },
	}
	rapid.Check(t, func(t *rapid.T) {
		secret, before := rapid.StringMatching(`[!-~]{12,30}`).Draw(t, "secret"), rapid.StringMatching(`[a-z ]{0,5}`).Draw(t, "before")
		mask := Login{Secret: secret}.Masker()
		for _, echo := range echoes {
			if text := echo(before + secret + "end"); !strings.Contains(mask(text), "[masked]") {
				t.Fatalf("%q is left as %q", text, mask(text))
			}
		}
		if mask("no secret, only words") != "no secret, only words" {
			t.Fatal("other text was masked")
		}
	})
}

func TestPlainHTTPCarriesACredentialOnlyOnTheLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"https://a.test": true, "https://192.168.1.4": true, "http://LOCALHOST:3000": true, "http://127.0.0.1": true, "http://[::1]:8000": true,
		"http://a.test": false, "http://192.168.1.4": false, "http://localhost.a.test": false, "http://a.localhost": false, "http://0.0.0.0": false,
	} {
		s := &pb.Service{Name: "a", Url: address, Credential: &pb.Credential{Source: pb.CredentialSource_CREDENTIAL_SOURCE_GIT}}
		if _, err := Define(s, time.Now()); (err == nil) != want {
			t.Errorf("%s: %v", address, err)
		}
		s.Credential.Source = pb.CredentialSource_CREDENTIAL_SOURCE_NONE
		if _, err := Define(s, time.Now()); err != nil {
			t.Errorf("%s with no credential: %v", address, err)
		}
	}
}
