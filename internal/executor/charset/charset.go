// Package charset turns a file's bytes into text and back.
//
// Nothing is guessed: a byte order mark selects the charset, else the name that
// the caller gave, else it is UTF-8. A mark is an ordinary character here, U+FEFF.
package charset

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"paddock/internal/fault"
)

// BOM is the byte order mark, as text.
const BOM = "\uFEFF"

// Charset is a way to store text.
type Charset struct {
	// Family is the lowercase name, whether or not there is a mark.
	Family string
	// Marked is set when a file starts with BOM.
	Marked bool
	// Assumed is set for UTF-8 that nobody asked for, which bytes may prove wrong.
	Assumed bool
	codec   encoding.Encoding
}

const familyUTF8 = "utf-8"

// unicodes are the charsets that a mark selects. UTF-32's mark starts with UTF-16's, so it comes first.
var unicodes = []struct {
	family, mark string
	codec        encoding.Encoding
}{
	{familyUTF8, "\xEF\xBB\xBF", unicode.UTF8},
	{"utf-32le", "\xFF\xFE\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"utf-32be", "\x00\x00\xFE\xFF", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"utf-16le", "\xFF\xFE", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"utf-16be", "\xFE\xFF", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// IsBase64 reports whether an `encoding` argument asks for raw bytes instead of a charset.
func IsBase64(name string) bool { return squeeze(name) == "base64" }

// Lookup finds a charset by an IANA or WHATWG name, or by one that Name returns.
func Lookup(name string) (Charset, error) {
	if name == "" {
		return Charset{Family: familyUTF8, Assumed: true, codec: unicode.UTF8}, nil
	}
	short := squeeze(name)
	switch short {
	case "utf16", "utf32", "utf16bom", "utf32bom":
		short = strings.TrimSuffix(short, "bom") + "lebom"
	case "utf8sig":
		short = "utf8bom"
	case "ascii": // WHATWG would read it as windows-1252.
		name = "us-ascii"
	case "cp932":
		name = "shift_jis"
	}
	family, marked := strings.CutSuffix(short, "bom")
	for _, u := range unicodes {
		if squeeze(u.family) == family {
			return Charset{Family: u.family, Marked: marked, codec: u.codec}, nil
		}
	}
	for _, spelling := range []string{name, strings.ReplaceAll(name, "_", "-"), short} {
		codec, _ := ianaindex.IANA.Encoding(spelling)
		if codec == nil {
			codec, _ = htmlindex.Get(spelling)
		}
		if canonical, err := ianaindex.MIME.Name(codec); err == nil {
			if strings.HasPrefix(canonical, "UTF-") {
				return Lookup(canonical)
			}
			return Charset{Family: strings.ToLower(canonical), codec: codec}, nil
		}
	}
	return Charset{}, fault.New(fault.InvalidArgument, "the encoding %q is not a known charset", name).
		WithHint("name one such as utf-8, latin1, windows-1252, shift_jis or utf-16le")
}

func squeeze(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// ForFile is the charset of a file that starts with head, given that the caller named c.
func (c Charset) ForFile(head []byte) Charset {
	for _, u := range unicodes {
		if bytes.HasPrefix(head, []byte(u.mark)) {
			return Charset{Family: u.family, Marked: true, Assumed: c.Assumed && u.family == familyUTF8, codec: u.codec}
		}
	}
	c.Marked = false
	return c
}

// Name is what a reply calls the charset.
func (c Charset) Name() string {
	if c.Marked {
		return c.Family + "-bom"
	}
	return c.Family
}

// IsUTF8 reports whether a file's bytes are its text.
func (c Charset) IsUTF8() bool { return c.Family == familyUTF8 }

// Reader decodes r. Bytes that the charset does not define become U+FFFD.
func (c Charset) Reader(r io.Reader) io.Reader { return c.codec.NewDecoder().Reader(r) }

// Decode returns the text of raw. For UTF-8 that is raw itself, valid or not.
func (c Charset) Decode(raw []byte) ([]byte, error) {
	if c.IsUTF8() {
		return raw, nil
	}
	return c.codec.NewDecoder().Bytes(raw)
}

// Encode returns the bytes of text, and fails if the charset cannot hold it.
func (c Charset) Encode(text []byte) ([]byte, error) {
	if c.IsUTF8() {
		return text, nil
	}
	raw, taken, err := transform.Bytes(c.codec.NewEncoder(), text)
	if err != nil {
		r, _ := utf8.DecodeRune(text[taken:])
		return nil, fault.New(fault.InvalidArgument, "%s cannot hold the character %#U", c.Family, r).
			WithHint("leave it out, or rewrite the file with file_write and encoding utf-8")
	}
	return raw, nil
}

// Walker finds where places in a file's text lie in its bytes.
type Walker struct {
	decoder       transform.Transformer
	raw, scratch  []byte
	inRaw, inText int
}

// Walk starts at the beginning of raw.
func (c Charset) Walk(raw []byte) *Walker {
	return &Walker{decoder: c.codec.NewDecoder(), raw: raw, scratch: make([]byte, 32<<10)}
}

// Offset is the offset in the bytes of a character boundary in the text. Calls must ascend.
func (w *Walker) Offset(inText int) int {
	for w.inText < inText {
		// A decoder stops at the last character that fits, which is how it is made to stop at inText.
		made, taken, _ := w.decoder.Transform(w.scratch[:min(inText-w.inText, len(w.scratch))], w.raw[w.inRaw:], true)
		if taken == 0 {
			break
		}
		w.inText += made
		w.inRaw += taken
	}
	return w.inRaw
}
