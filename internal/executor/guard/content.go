package guard

import (
	"bytes"
	"regexp"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxRead bounds what the guard reads of one file.
const maxRead = 4 << 20

var (
	publicBlock = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[A-Z0-9 ]*(CERTIFICATE|CERTIFICATE REQUEST|PUBLIC KEY|PUBLIC KEY BLOCK|CRL|PARAMETERS|PKCS7)-----`)
	})
	// A value that starts with $ names a variable, and is no secret itself.
	loginSetting = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(_auth|_authtoken|_password|npmauthtoken|npmauthident)["']?[ \t]*[=: ][ \t]*["']?[^$\s"'=:]|://[^/\s@$]+@|PRIVATE KEY`)
	})
)

// holdsSecret judges a file whose name leaves the matter open. content is its start, and whole says that there is no more.
func holdsSecret(kind secrecy, content []byte, whole bool) bool {
	if kind == secretIfKey && bytes.HasPrefix(content, []byte("PK\x03\x04")) {
		return false // A Keynote deck is a zip archive.
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil || !whole {
		return true
	}
	if kind == secretIfToken {
		return loginSetting().Match(text)
	}
	// A key may be raw bytes or hex, so only what is known to be public is shown.
	blocks := bytes.Split(text, []byte("-----BEGIN "))[1:]
	for _, block := range blocks {
		if !publicBlock().Match(block) {
			return true
		}
	}
	return len(blocks) == 0
}
