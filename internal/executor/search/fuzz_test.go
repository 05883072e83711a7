package search

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/fault/faulttest"
)

// Package regexp is the reference, but for accents, which match in either form here.
func FuzzSearch(f *testing.F) {
	f.Add(`^\s*(foo|ba[rz])+\b.*;$`, "x\n  foobar();\r\nBAZ;", true)
	f.Add(`ж{2}|\Bk$`, "жж\n\nok", false)
	f.Fuzz(func(t *testing.T, expression, text string, ignoreCase bool) {
		p, err := Compile(expression, Syntax{IgnoreCase: ignoreCase})
		if faulttest.Refused(t, err) || !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\uFEFF") ||
			!norm.NFD.IsNormalString(text) || strings.ContainsFunc(text+expression, func(r rune) bool { return unicode.IsMark(r) || unicode.Is(unicode.Hangul, r) }) || !norm.NFD.IsNormalString(expression) {
			return
		}
		if ignoreCase {
			expression = "(?i)" + expression
		}
		re, err := regexp.Compile(expression)
		if err != nil {
			t.Fatalf("only the reference refuses it: %v", err)
		}
		var got, want []int64
		for i, line := range slices.Collect(strings.Lines(text)) {
			if re.MatchString(strings.TrimSuffix(strings.TrimSuffix(line, "\r\n"), "\n")) {
				want = append(want, int64(i+1))
			}
		}
		_, err = p.Scanner(1, 40).Scan(t.Context(), strings.NewReader(text), int64(len(text)), Position{}, func(line Line) bool {
			if line.Match {
				got = append(got, line.Line)
			}
			return utf8.ValidString(line.Text) && !strings.ContainsAny(line.Text, "\n\r\x1b")
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q in %q: got lines %v, want %v: %v", expression, text, got, want, err)
		}
	})
}
