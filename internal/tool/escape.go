package tool

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// invisible are the letters and marks that draw nothing, such as the Hangul filler.
var invisible = []*unicode.RangeTable{unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector}

// Escape spells out what is not a visible character, except those in keep, so
// that the text cannot move a terminal's cursor, reorder a line or forge another.
// Escaping it again changes nothing.
func Escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if (unicode.IsGraphic(r) && r != utf8.RuneError && !unicode.In(r, invisible...)) || strings.ContainsRune(keep, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}
