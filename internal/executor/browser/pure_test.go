package browser

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func outcome(text string, err error) string {
	if err != nil {
		return tool.Name(fault.From(err).Code)
	}
	return text
}

func TestOnlyWebPagesAreOpened(t *testing.T) {
	for text, want := range map[string]string{
		"localhost:3000/a?b": "http://localhost:3000/a?b", "localhost": "http://localhost", "[::1]:80": "http://[::1]:80",
		"site.test/x": "https://site.test/x", " HTTPS://site.test ": "HTTPS://site.test", "about:blank": "about:blank",
		"file:///etc/passwd": "denied", "fi\tle:///etc/passwd": "denied", "chrome://settings": "denied", "about:settings": "denied",
		"data:text/html,x": "denied", "view-source:http://site.test": "denied", "javascript:go()": "denied",
		"/index.html": "invalid_argument", "two words": "invalid_argument",
	} {
		if got := outcome(CheckURL(text)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	for address, want := range map[string]bool{
		"blob:https://site.test/1": true, "about:blank#x": true, "blob:file:///1": false, "chrome-extension://a/b": false, "file:///": false,
	} {
		if mayShow(address) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
}

func TestDestinationsAreThoseThatTheProxySees(t *testing.T) {
	for address, want := range map[string]string{
		"https://site.test/100%": "site.test:443", "ws://a:b@c@site.test:81/": "site.test:81", "http://[::1]/": "[::1]:80", "data:,x": "", "blob:https://site.test/1": "",
	} {
		if to, ok := destinationOf(address); ok != (want != "") || ok && to.String() != want {
			t.Errorf("%s: got %s, %v", address, to, ok)
		}
	}
}

func TestAnEndpointIsOnTheLoopback(t *testing.T) {
	for text, want := range map[string]string{
		"localhost:9222": "127.0.0.1:9222", "http://127.0.0.1:9222/": "127.0.0.1:9222", "[::1]:9222": "[::1]:9222",
		"192.0.2.1:9222": "invalid_argument", "0.0.0.0:9222": "invalid_argument", "localhost": "invalid_argument", "localhost:0": "invalid_argument",
	} {
		if got := outcome(CanonicalEndpoint(text)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestMacOSFindsAppsAndEditsByCommand(t *testing.T) {
	if all := Candidates("darwin", "/Users/ann"); all[0] != "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome" ||
		!slices.Contains(all, "/Users/ann/Applications/Chromium.app/Contents/MacOS/Chromium") {
		t.Errorf("got %q", all)
	}
	for goos, want := range map[string][]string{"darwin": {"selectAll"}, "linux": nil} {
		c, _ := parseChord("Cmd+A")
		if down, _ := c.events(goos); !slices.Equal(down.Commands, want) || down.Text != "" {
			t.Errorf("%s: got %+v", goos, down)
		}
	}
}

func TestChords(t *testing.T) {
	for text, want := range map[string]chord{
		"shift+tab": {key{"Tab", "Tab", 9, ""}, shift}, "Control++": {key{"+", "Equal", 187, "+"}, control}, "Shift+a": {key{"A", "KeyA", 65, "A"}, shift},
		"Down": {key: key{"ArrowDown", "ArrowDown", 40, ""}}, "F5": {key: key{"F5", "F5", 116, ""}}, "é": {key: key{name: "é", text: "é"}},
	} {
		if got, ok := parseChord(text); !ok || got != want {
			t.Errorf("%q: got %+v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "hello", "Control+", "F13", "12", "Hyper+a"} {
		if _, ok := parseChord(text); ok {
			t.Errorf("%q is taken for a key", text)
		}
	}
}

func TestMalformedStepsAreRefused(t *testing.T) {
	const click, wait = pb.PageAction_PAGE_ACTION_CLICK, pb.PageAction_PAGE_ACTION_WAIT
	for want, step := range map[string]*pb.PageStep{
		"":                                      {Action: pb.PageAction_PAGE_ACTION_FILL, Ref: "a1", Text: new("")},
		"needs ref or selector":                 {Action: click},
		"takes only one of ref, selector":       {Action: click, Ref: "a1", Selector: "a"},
		"takes no text":                         {Action: click, Ref: "a1", Text: new("Save")},
		"takes as how only left, right, double": {Action: click, Ref: "a1", How: pb.Manner_MANNER_BACK},
		"needs how":                             {Action: pb.PageAction_PAGE_ACTION_DIALOG},
		"needs ref or selector or text or url":  {Action: wait, Text: new("")},
	} {
		if got := checkStep(step); got != want {
			t.Errorf("%v: got %q, want %q", step, got, want)
		}
	}
}

func TestTilesCoverThePageOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width, height := float64(rapid.IntRange(1, 20000).Draw(t, "width")), float64(rapid.IntRange(1, 100000).Draw(t, "height"))
		_, tiles := tileOf(width, height, 1)
		covered := 0.0
		for tile := 1; tile <= tiles; tile++ {
			area, _ := tileOf(width, height, tile)
			if area.Y != covered || area.Height <= 0 {
				t.Fatalf("tile %d is %+v", tile, area)
			}
			covered += area.Height
		}
		if covered != height {
			t.Fatalf("the tiles end at %v", covered)
		}
	})
}

func TestAPasswordIsHiddenHoweverItIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := "k" + rapid.StringOfN(rapid.SampledFrom([]rune(`xY7 %+"\/é€`)), 3, 20, -1).Draw(t, "value") + "z"
		var p passwords
		p.add(value)
		quoted, _ := json.Marshal(value)
		for _, written := range []string{value, url.QueryEscape(value), url.PathEscape(value), strings.Trim(string(quoted), `"`)} {
			if got := p.hide("(" + written + ")"); got != "("+hiddenPassword+")" {
				t.Fatalf("%q became %q", written, got)
			}
		}
	})
	var p passwords
	p.add("1234", "abc")
	if got := p.hide("abc [ref=a1234] 1234"); got != "abc [ref=a1234] "+hiddenPassword {
		t.Errorf("got %q", got)
	}
	p.add(strings.Repeat("a", 1000) + "b")
	if got := p.hide(strings.Repeat("a", 1<<20) + "b"); !strings.HasSuffix(got, "checked for passwords)") {
		t.Errorf("a text that is costly to check ends in %q", got[len(got)-50:])
	}
}

func TestAPasswordThatACutRunsThroughIsHidden(t *testing.T) {
	var p passwords
	p.add("Correct Horse")
	for text, want := range map[string]string{
		"?p=Correct%20H…": "?p=[password]…", "aCorr…t Horse!": "a[password]…[password]!", "Cor…rse": "Cor…rse", "Correct answer…": "Correct answer…",
	} {
		if got := p.hide(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
