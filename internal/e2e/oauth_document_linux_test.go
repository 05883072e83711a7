package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"paddock/internal/e2e/rig"
	"paddock/internal/e2e/signin"
	"paddock/internal/ingress"
)

// Only on Linux can a test make Go trust a certificate of its own, through SSL_CERT_FILE.
func TestAClientWithAMetadataDocumentAndAKey(t *testing.T) {
	t.Parallel()
	key, stranger := rig.Must(rsa.GenerateKey(rand.Reader, 2048)), rig.Must(rsa.GenerateKey(rand.Reader, 2048))
	var fetches atomic.Int32
	host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		const document = `{"client_id":"https://%s%s","client_name":"Hosted","redirect_uris":[%q],"jwks_uri":"https://%[1]s/keys",` +
			`"token_endpoint_auth_method":"private_key_jwt","token_endpoint_auth_methods_supported":[%[4]s]}`
		switch r.URL.Path {
		case "/keys":
			_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}})
		case "/signs", "/borrowed":
			fmt.Fprintf(w, document, r.Host, "/signs", signin.Callback, `"private_key_jwt"`)
		case "/either":
			fmt.Fprintf(w, document, r.Host, "/either", signin.Callback, `"none","private_key_jwt"`)
		case "/huge":
			fmt.Fprint(w, strings.Repeat(" ", 1<<20))
		default:
			http.Redirect(w, r, "/signs", http.StatusFound)
		}
	}))
	defer host.Close()
	r := rig.New(t)
	r.Env = append(r.Env, "SSL_CERT_FILE="+r.Write(filepath.Join(r.Home, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw}))))
	passphrase, g := r.SetPassphrase(), r.Serve()
	page := func(path string) string {
		return authorize(g, signin.NewAttempt(host.URL+path, signin.Callback).Params).Body
	}

	wantIn(t, page("/signs"), "--add-metadata-host")
	wantEqual(t, fetches.Load(), 0)
	r.Admin("gateway", "set", "--add-metadata-host", host.Listener.Addr().String(), passphrase)
	wantIn(t, page("/borrowed"), "another client_id")
	wantIn(t, page("/moved"), "status 302")
	wantIn(t, page("/huge"), "bytes")
	wantIn(t, page("/a/../signs"), "plain path")

	signed := func(form url.Values, with *rsa.PrivateKey, change func(*jwt.Claims)) url.Values {
		id := form.Get("client_id")
		claims := jwt.Claims{Issuer: id, Subject: id, Audience: jwt.Audience{g.Issuer() + ingress.TokenPath}, ID: rand.Text(), Expiry: jwt.NewNumericDate(time.Now().Add(time.Minute))}
		change(&claims)
		signer := rig.Must(jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: with}, nil))
		form = rig.Must(url.ParseQuery(form.Encode()))
		form.Set("client_assertion", rig.Must(jwt.Signed(signer).Claims(claims).Serialize()))
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		return form
	}
	asIs := func(*jwt.Claims) {}
	consent := func(path string) url.Values {
		attempt := signin.NewAttempt(host.URL+path, signin.Callback)
		_, code := r.Pair()
		return attempt.Exchange(rig.Must(g.Post(ingress.ConsentPath, attempt.Consent(code))).Location().Get("code"))
	}

	exchange := consent("/signs")
	for _, form := range []url.Values{
		exchange, signed(exchange, stranger, asIs),
		signed(exchange, key, func(c *jwt.Claims) { c.Audience = jwt.Audience{"https://other.test"} }),
		signed(exchange, key, func(c *jwt.Claims) { c.Subject = "another" }),
		signed(exchange, key, func(c *jwt.Claims) { c.Expiry = jwt.NewNumericDate(time.Now().Add(-time.Hour)) }),
		signed(exchange, key, func(c *jwt.Claims) { c.Expiry = nil }),
		signed(exchange, key, func(c *jwt.Claims) { c.ID = "" }),
	} {
		wantEqual(t, rig.Must(g.Token(form)).Error, "invalid_client")
	}
	used := signed(exchange, key, asIs)
	tokens := rig.Must(g.Token(with(used, "client_id")))
	wantEqual(t, g.Accepts(tokens.Access), true)
	refresh := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {tokens.Refresh}, "client_id": exchange["client_id"]}
	wantIn(t, rig.Must(g.Token(with(signed(refresh, key, asIs), "client_assertion", used.Get("client_assertion")))).Description, "used before")
	wantEqual(t, rig.Must(g.Token(signed(refresh, key, asIs))).Error, "")

	// A client that may do either is held to what it did first, and one that never signs needs its host no more.
	plain, signing := rig.Must(g.Token(consent("/either"))), rig.Must(g.Token(signed(consent("/either"), key, asIs)))
	wantEqual(t, g.Refresh(host.URL+"/either", signing.Refresh).Error, "invalid_client")
	host.Close()
	r.Admin("stop")
	wantEqual(t, g.Refresh(host.URL+"/either", plain.Refresh).Error, "")
	wantEqual(t, rig.Must(g.Token(signed(refresh, key, asIs))).Error, "temporarily_unavailable")
}
