package service

import (
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// Path is decoded, begins with a slash, and has no empty or dot segment. It may end with a slash, which some servers require.
type Path string

// Normalise reads a path as it stands in a URL. It refuses whatever servers and proxies read in different ways.
func Normalise(escaped string) (Path, error) {
	refuse := func(why string) *fault.Error {
		return invalid("the path %+q %s", tool.Clip(escaped, 200), why).WithHint("give a plain path under the service's base URL, such as /items/7")
	}
	var kept []string
	directory := false
	for raw := range strings.SplitSeq(escaped, "/") {
		segment, err := url.PathUnescape(raw)
		directory = segment == "" || segment == "." || segment == ".."
		switch {
		case err != nil:
			return "", refuse("has a % that begins no escape").WithHint("write a percent sign as %%25")
		case segment == ".." && len(kept) == 0:
			return "", refuse("leads out of the service")
		case segment == "..":
			kept = kept[:len(kept)-1]
		case directory:
		case ambiguous(segment):
			return "", refuse("has what servers read in different ways: an encoded /, ? or #, a backslash, a semicolon, a control character, a double escape or a segment of dots")
		default:
			kept = append(kept, segment)
		}
	}
	if directory {
		kept = append(kept, "")
	}
	return Path("/" + strings.Join(kept, "/")), nil
}

// ambiguous holds for a segment that some server would split, cut short, drop or decode again.
func ambiguous(segment string) bool {
	plain := norm.NFKC.String(segment)
	return !utf8.ValidString(segment) || strings.ContainsAny(plain, `/\;?#`) || strings.ContainsFunc(plain, unicode.IsControl) ||
		strings.Trim(plain, ". ") == "" || hasEscape(plain)
}

func hasEscape(text string) bool {
	for _, after := range strings.Split(text, "%")[1:] {
		if len(after) >= 2 && strings.Trim(after[:2], "0123456789abcdefABCDEF") == "" {
			return true
		}
	}
	return false
}

// Escaped is the path as it stands in a URL.
func (p Path) Escaped() string { return (&url.URL{Path: string(p)}).EscapedPath() }
