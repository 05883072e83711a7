package device_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"paddock/internal/device"
	"paddock/internal/e2e/testca"
	"paddock/internal/paths"
)

func TestParseRelay(t *testing.T) {
	for text, want := range map[string]string{
		"relay.example.com": "https://relay.example.com", "HTTPS://Relay.Example.com:443/": "https://relay.example.com", "relay.test:8443": "https://relay.test:8443",
		"http://relay.test": "", "https://192.0.2.1": "", "https://[::1]": "", "https://relay.test/x": "", "https://a:b@relay.test": "", "relay.test.": "", "": "",
		"3OSOD-STTGN-QMNGE-6IWWS": "",
	} {
		if got, err := device.ParseRelay(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestARelaysAnswerIsNotTrusted(t *testing.T) {
	secret := strings.Repeat("A", 20)
	for answer, good := range map[device.Issued]bool{
		{Label: "laptop", Credential: secret}: true, {Label: "bank.test/", Credential: secret}: false,
		{Label: "laptop\n", Credential: secret}: false, {Label: "laptop", Credential: secret + "\r\nX: " + secret}: false, {}: false,
	} {
		relay := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"label":%q,"credential":%q}`, answer.Label, answer.Credential)
		}))
		if p, err := (device.Pairing{Relay: relay.URL}).Trade(t.Context(), relay.Client().Transport, secret); (err == nil) != good || p.Paired() != good {
			t.Errorf("%q: got %+v, %v", answer, p, err)
		}
		relay.Close()
	}
}

func TestCAATakesOnlyPlainValues(t *testing.T) {
	p := device.Pairing{Relay: "https://relay.test", URL: "https://a.relay.test"}
	for uri, want := range map[string]int{"https://ca.test/acct/1": 2, `https://ca.test/"; x`: 0, "https://ca.test/1\n": 0, "": 0} {
		if got := p.CAA(device.Keys{Issuer: "ca.test", AccountURI: uri}); len(got) != want {
			t.Errorf("%q: got %q", uri, got)
		}
	}
}

func TestLoadCertificate(t *testing.T) {
	load := func(text, host string) error {
		file := filepath.Join(t.TempDir(), "both.pem")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := device.LoadCertificate(file, file, host)
		return err
	}
	alone, text, _ := testca.SelfSigned(time.Hour, "a.test")
	_, expired, _ := testca.SelfSigned(-time.Minute, "a.test")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, wide, "\ufeff" + text, strings.ReplaceAll(text, "\n", " \r\n  ")} {
		if err := load(saved, "a.test"); err != nil {
			t.Error(err)
		}
	}
	for want, err := range map[string]error{"expired": load(expired, "a.test"), "not b.test": load(text, "b.test"), "key": load(alone, "a.test")} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestForgetWhileTheGatewayWrites(t *testing.T) {
	t.Setenv("PADDOCK_HOME", t.TempDir())
	state, err := paths.FindState()
	if err != nil {
		t.Fatal(err)
	}
	for range 50 {
		if err := (device.Pairing{URL: "https://a.relay.test"}).Save(state); err != nil {
			t.Fatal(err)
		}
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			for i := 0; i < 20 && os.WriteFile(device.KeysFile(state), nil, 0o600) == nil; {
				i++
			}
		}()
		err := device.Forget(state)
		<-stopped
		if _, left := os.Stat(state.Device()); err != nil || left == nil {
			t.Fatalf("the directory is left: %v", err)
		}
	}
}
