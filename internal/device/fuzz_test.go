package device

import (
	"encoding/pem"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/fault/faulttest"
)

func FuzzRelay(f *testing.F) {
	for _, seed := range []string{" Relay.example.com:8443/ ", "http://relay.example.com", "[::1]", "AAAAA-BBBBB-CCCCC-DDDDD"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		origin, err := ParseRelay(text)
		if faulttest.Refused(t, err) {
			return
		}
		host, _, splitErr := net.SplitHostPort(Address(origin))
		if again, err := ParseRelay(origin); err != nil || again != origin || !strings.HasPrefix(origin, "https://") || splitErr != nil || host != Host(origin) {
			t.Errorf("%q gives %q at %s, and that %q, %v", text, origin, Address(origin), again, err)
		}
	})
}

// Authorities go to the confined gateway, so a key in the same file must stay behind.
func FuzzAuthorities(f *testing.F) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	both, err := EncodeCertificate(server.TLS.Certificates[0])
	if err != nil {
		f.Fatal(err)
	}
	f.Add(both)
	f.Add("\uFEFF" + strings.ReplaceAll(both, "\n", " \r\n "))
	path := filepath.Join(f.TempDir(), "ca.pem")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		found, err := ReadAuthorities(path)
		if faulttest.Refused(t, err) && text == both {
			t.Fatal(err)
		}
		for rest := []byte(found); len(rest) > 0; {
			var block *pem.Block
			if block, rest = pem.Decode(rest); block == nil || block.Type != "CERTIFICATE" {
				t.Fatalf("it kept %q", found)
			}
		}
	})
}

// The confined gateway writes the keys, and the operator pastes the records into a zone.
func FuzzCAA(f *testing.F) {
	f.Add("ca.example", "https://ca.example/acct/1")
	f.Add(`a" b`, "c;\n")
	f.Fuzz(func(t *testing.T, issuer, account string) {
		for _, record := range (Pairing{Relay: "https://r.example", URL: "https://a.r.example"}).CAA(Keys{Issuer: issuer, AccountURI: account}) {
			if strings.Count(record, `"`) != 2 || strings.Count(record, ";") != 1 || strings.ContainsAny(record, "\\\r\n") {
				t.Errorf("the record is %q", record)
			}
		}
	})
}
