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

func TestASecretIsMaskedAcrossLinesAndWhollyEscaped(t *testing.T) {
	const secret = "Zq8vK2mXw9LpR4tYb7NcE5hJ"
	mask, encoded := Login{Secret: secret}.Masker(), base64.StdEncoding.EncodeToString([]byte(secret))
	escaped := ""
	for _, b := range []byte(secret) {
		escaped += "%" + hex.EncodeToString([]byte{b})
	}
	for _, echo := range []string{encoded[:9] + "\n" + encoded[9:], encoded[:20] + `\r\n` + encoded[20:], escaped} {
		if got := mask("a%20\n" + echo + "\n" + echo); got != "a%20\n[masked]\n[masked]" {
			t.Errorf("%q is left as %q", echo, got)
		}
	}
	if got := (Login{User: secret, Secret: "x-oauth-basic"}).Masker()("user " + secret); got != "user [masked]" {
		t.Errorf("a token given as the user is left as %q", got)
	}
}

func TestAResponseIsReadInItsCharset(t *testing.T) {
	r, err := NewRequest(define(t, &pb.Service{}), &pb.CallServiceRequest{Path: "/"})
	if err != nil {
		t.Fatal(err)
	}
	for kind, body := range map[string]string{
		"text/plain; charset=iso-8859-1": "\xe9 key", "application/json; charset=latin1": "\xe9 key", "text/plain; charset=unknown": "é key",
		"text/html; charset=iso-8859-1": "é key", "text/xml; charset=utf-16": "\xfe\xff\x00\xe9\x00 \x00k\x00e\x00y",
	} {
		got := response{status: 200, header: map[string][]string{"Content-Type": {kind}}, body: []byte(body)}
		if reply := got.reply(r, Login{Secret: "key"}.Masker()); reply.GetBody() != "é [masked]" {
			t.Errorf("%s: %v", kind, reply)
		}
	}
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
