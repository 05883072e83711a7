package tool

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

func FuzzEscape(f *testing.F) {
	f.Add("a\x1b[2J\u202e\u3164\xff\"\\n", uint8(3))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		escaped := Escape(text, "")
		if !utf8.ValidString(escaped) || strings.ContainsFunc(escaped, func(r rune) bool { return !unicode.IsGraphic(r) }) || Escape(escaped, "") != escaped {
			t.Errorf("%q became %q", text, escaped)
		}
		if start := Prefix(escaped, int(limit)); !utf8.ValidString(start) || len(start) > int(limit) || len(start) <= min(len(escaped), int(limit))-utf8.UTFMax {
			t.Errorf("%d bytes of %q are %q", limit, escaped, start)
		}
	})
}

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"90s", "1.5d12h", "106751d24h", "NaNd", "-1s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseDuration(text)
		if want, wantErr := time.ParseDuration(text); !strings.Contains(text, "d") && (err == nil && got != want || (err == nil) != (wantErr == nil && want > 0)) {
			t.Errorf("got %v, %v; the library gives %v, %v", got, err, want, wantErr)
		}
		if longer, longerErr := ParseDuration("1d" + text); err == nil && (got <= 0 || longerErr == nil && longer-got != Day) {
			t.Errorf("got %v, and with a day in front %v", got, longer)
		}
	})
}

func FuzzScopes(f *testing.F) {
	f.Add("read, Write,read")
	f.Add("unspecified,")
	f.Fuzz(func(t *testing.T, list string) {
		scopes, err := ParseScopes(list)
		if faulttest.Refused(t, err) {
			return
		}
		for _, scope := range scopes {
			if again, err := ParseScopes(Name(scope)); scope == 0 || err != nil || !slices.Equal(again, []pb.Scope{scope}) {
				t.Errorf("%q gave %v, whose name gives %v, %v", list, scope, again, err)
			}
		}
	})
}

func FuzzSize(f *testing.F) {
	for _, seed := range []string{"1.5 GiB", "1,5GB", "16EiB", "-1"} {
		f.Add(seed)
	}
	form := regexp.MustCompile(`^\d*\.?\d*[^\d,]*$`)
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil && !form.MatchString(text) {
			t.Errorf("%q is taken for %d", text, size)
		}
	})
}
