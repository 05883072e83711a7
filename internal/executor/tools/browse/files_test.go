package browse

import "testing"

func TestADownloadGetsAPlainName(t *testing.T) {
	for name, want := range map[string]string{
		"Über uns.tar.gz": "Über uns.tar.gz", "../../x": "_.._x", ".envrc": "envrc", "-rf": "rf", "..": "download", "a\u202egpj.sh\n": "a_gpj.sh_",
	} {
		if got := plainName(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}
