package secret

import (
	"strings"
	"testing"
)

// A token is masked whatever stands around it, and no part of it is shown while it is being printed.
func FuzzMask(f *testing.F) {
	f.Add("curl -u a:b password='", "' https://a:b@c/", uint8(9))
	f.Add("-----BEGIN RSA PRIVATE KEY-----\\n", "\n-----END", uint8(30))
	f.Add("mysql -p", "eyJ", uint8(0))
	const body = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
	const token = "ghp" + "_" + body
	f.Fuzz(func(t *testing.T, before, after string, printed uint8) {
		text := before + " " + token + " " + after
		if strings.Contains(before+after, body[:8]) {
			return
		}
		if masked := Mask(text); strings.Contains(masked, body[:8]) {
			t.Errorf("%q became %q", text, masked)
		}
		end := -1
		for _, span := range Find([]byte(text)) {
			if span.From <= end || span.To <= span.From || span.To > len(text) {
				t.Errorf("the span %v after %d", span, end)
			}
			end = span.To
		}
		if at := Pending([]byte(before + " " + token[:4+int(printed)%len(body)])); at > len(before)+1 {
			t.Errorf("after %q, %d bytes are shown", before, at)
		}
	})
}
