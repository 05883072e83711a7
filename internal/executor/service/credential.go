package service

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"paddock/internal/executor/secret"
	"paddock/internal/pb"
)

// shortestEncoding keeps a very short secret's encodings from matching ordinary words.
const shortestEncoding = 8

// Login is a credential's value, for one call. The zero value sends and masks nothing.
type Login struct {
	User, Secret string
}

func (l Login) basic() string { return l.User + ":" + l.Secret }

func (l Login) sign(header http.Header, c *pb.Credential) {
	switch c.GetScheme() {
	case pb.AuthScheme_AUTH_SCHEME_BEARER:
		header.Set("Authorization", "Bearer "+l.Secret)
	case pb.AuthScheme_AUTH_SCHEME_TOKEN:
		header.Set("Authorization", "Token "+l.Secret)
	case pb.AuthScheme_AUTH_SCHEME_BASIC:
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(l.basic())))
	case pb.AuthScheme_AUTH_SCHEME_HEADER:
		header.Set(c.GetHeader(), l.Secret)
	default:
	}
}

// Masker returns a function that replaces the secret as servers echo it: plain, in hex, in base64
// at any offset, and each of those wrapped over lines or with the escapes of URLs, JSON and HTML.
func (l Login) Masker() func(string) string {
	if l.Secret == "" {
		return func(text string) string { return text }
	}
	basic := base64.RawStdEncoding.EncodeToString([]byte(l.basic()))
	// Forges take a token as the user's name, with this for a password.
	if l.Secret == "x-oauth-basic" && l.User != "" {
		l.Secret = l.User
	}
	digits := hex.EncodeToString([]byte(l.Secret))
	encodings := []string{basic, digits, strings.ToUpper(digits)}
	for _, alphabet := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			// Only the characters that the secret's own bits decide.
			padded := strings.Repeat(" ", offset) + l.Secret
			encodings = append(encodings, alphabet.EncodeToString([]byte(padded))[(offset*8+5)/6:len(padded)*8/6])
		}
	}
	// One pattern each, since a pattern that begins with a literal is found many times faster.
	patterns := []*regexp.Regexp{anySpelling(l.Secret)}
	for _, encoded := range encodings {
		if len(encoded) >= shortestEncoding {
			patterns = append(patterns, anySpelling(encoded))
		}
	}
	return func(text string) string {
		for _, pattern := range patterns {
			text = pattern.ReplaceAllLiteralString(text, secret.Masked)
		}
		return maskUnfolded(text, patterns)
	}
}

// maskUnfolded masks what the patterns find only in the unfolded text.
func maskUnfolded(text string, patterns []*regexp.Regexp) string {
	plain := unfold(text, func(int) {})
	for _, pattern := range patterns {
		if len(plain) == len(text) {
			break
		}
		matches := pattern.FindAllIndex(plain, -1)
		if matches == nil {
			continue
		}
		var starts []int
		unfold(text, func(start int) { starts = append(starts, start) })
		var out strings.Builder
		done := 0
		for _, match := range matches {
			out.WriteString(text[done:starts[match[0]]] + secret.Masked)
			last := starts[match[1]-1]
			_, size, _ := unfoldOne(text[last:])
			done = last + size
		}
		text = out.String() + text[done:]
		plain = unfold(text, func(int) {})
	}
	return text
}

// unfold drops the line breaks that wrap base64, and decodes percent escapes. It reports where each byte that it keeps began.
func unfold(text string, kept func(start int)) []byte {
	plain := make([]byte, 0, len(text))
	for i := 0; i < len(text); {
		b, size, keep := unfoldOne(text[i:])
		if keep {
			plain = append(plain, b)
			kept(i)
		}
		i += size
	}
	return plain
}

func unfoldOne(text string) (b byte, size int, keep bool) {
	switch {
	case text[0] == '\n', text[0] == '\r':
		return 0, 1, false
	case strings.HasPrefix(text, `\n`), strings.HasPrefix(text, `\r`):
		return 0, 2, false
	case text[0] == '%' && len(text) >= 3:
		if decoded, err := hex.DecodeString(text[1:3]); err == nil {
			return decoded[0], 3, true
		}
	}
	return text[0], 1, true
}

// anySpelling matches text with any of its punctuation escaped.
func anySpelling(text string) *regexp.Regexp {
	var pattern strings.Builder
	for _, r := range text {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			pattern.WriteRune(r)
			continue
		}
		var percent strings.Builder
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&percent, `%%(?:25)*%02x`, b)
		}
		literal := regexp.QuoteMeta(string(r))
		if r == ' ' {
			literal = `[ +]`
		}
		fmt.Fprintf(&pattern, `(?:(?i:%s|\\+u%04x|\\+x%02[2]x|&#0*%[2]d;|&#x0*%[2]x;|&[a-z]{2,6};)|\\*%s)`, percent.String(), r, literal)
	}
	return regexp.MustCompile(pattern.String())
}
