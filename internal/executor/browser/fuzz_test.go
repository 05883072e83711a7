package browser

import (
	"bufio"
	"context"
	"encoding/json"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/cdp"

	"paddock/internal/fault/faulttest"
)

// Only the web is ever opened, and only the loopback attached to.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{" localhost:3000/a ", "HTTPS://u@example.com/%", "file:///etc", "view-source:http://a", "http://[::ffff:127.0.0.1]:9222/", "390 × 844"} {
		f.Add(seed)
	}
	web := regexp.MustCompile(`^((?i:https?)://|about:blank$)`)
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := CheckURL(text); !faulttest.Refused(t, err) && (!web.MatchString(address) || !mayShow(address)) {
			t.Errorf("%q opens %q", text, address)
		}
		if endpoint, err := CanonicalEndpoint(text); !faulttest.Refused(t, err) {
			if again, _ := CanonicalEndpoint(endpoint); again != endpoint || !netip.MustParseAddrPort(endpoint).Addr().IsLoopback() {
				t.Errorf("%q is %q, and that %q", text, endpoint, again)
			}
		}
		if to, ok := destinationOf("https://example.com/" + text); !ok || to.String() != "example.com:443" {
			t.Errorf("the path %q leads to %s", text, to)
		}
		if v, err := ParseViewport(text); !faulttest.Refused(t, err) && text != "" && (min(v.width, v.height) < 100 || max(v.width, v.height) > 4096) {
			t.Errorf("%q is %v", text, v)
		}
	})
}

// A modifier in front adds that modifier, and the key stays the one that it was.
func FuzzChord(f *testing.F) {
	for _, seed := range []string{"Shift+Tab", "ctrl++", "F12", "up", "é", "f+1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, ok := parseChord(text)
		if held, heldOK := parseChord("Alt+" + text); heldOK != ok || ok && (c.name == "" || held.modifiers != c.modifiers|alt || len(c.name) == 1 && held.code != c.code) {
			t.Errorf("%q is %+v, and with Alt %+v", text, c, held)
		}
	})
}

// rod's client panics on what it cannot decode, so it gets nothing else from the pipe.
func FuzzFrames(f *testing.F) {
	f.Add(`{"method":"a","params":{}}` + "\x00" + `{"id":1,"result":{}}` + "\x00" + `{"id":1073741825}` + "\x00" + `{"id":2,"error":{"code":1}}` + "\x00{")
	f.Add(`{"id":1,"error":7}` + "\x00")
	f.Fuzz(func(t *testing.T, frames string) {
		ctx, end := context.WithCancelCause(t.Context())
		defer end(nil)
		c := &conn{ctx: ctx, end: end, link: pipe{from: bufio.NewReaderSize(strings.NewReader(frames), 16)}, handle: func(cdp.Event) {}}
		for {
			message, err := c.Read()
			if faulttest.Refused(t, err) {
				if ctx.Err() == nil {
					t.Error("the browser was not ended")
				}
				return
			}
			var answer cdp.Response
			if err := json.Unmarshal(message, &answer); err != nil || answer.ID == 0 || !strings.Contains("\x00"+frames, "\x00"+string(message)+"\x00") {
				t.Fatalf("it passed on %q: %v", message, err)
			}
		}
	})
}
