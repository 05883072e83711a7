package adminctl

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"paddock/internal/adminctl/display"
	"paddock/internal/tool"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{"7d": "168h", "1d12h": "36h", "0.5d": "12h", "90s": "1m30s", "10m": "10m", "1h30m": "1h30m", "50ms": "50ms"} {
		if d, err := tool.ParseDuration(text); err != nil || display.Duration(d) != want {
			t.Errorf("%s: got %s, %v", text, display.Duration(d), err)
		}
	}
	for _, text := range []string{"", "0", "0d", "7", "d", "-1h", "-1d48h", "1d-1h", "NaNd", "1e9d", "106751d24h", "7 days", "never"} {
		if d, err := tool.ParseDuration(text); err == nil {
			t.Errorf("%q passed as %s", text, d)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]uint64{"2GiB": 2 << 30, "500mb": 500e6, "1.5 MiB": 3 << 19, "1,5GB": 0, "0": 0, "-1": 0, "lots": 0} {
		if size, err := parseSize(text); size != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %d, %v", text, size, err)
		}
	}
}

func TestTimes(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2d": "2026-03-08 11:00:00", "2026-03-01": "2026-03-01 22:59:59",
		"2026-03-01 14:30": "2026-03-01 13:30:00", "2026-03-01T14:30:00.250Z": "2026-03-01 14:30:00",
	} {
		if got, err := parseTime(text, now, true); err != nil || got.UTC().Format(time.DateTime) != want {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func TestPassphraseAsEditorsSaveIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "passphrase")
	for _, saved := range []string{"a é", " \ta é\u00a0\n\n", "\r\na é\r", "\uFEFFa é \r\n", "a e\u0301 \n", "\xff\xfea\x00 \x00\xe9\x00 \x00\r\x00\n\x00"} {
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := newCLI().passphrase(t.Context(), file, ""); err != nil || got != "a é" {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
	for saved, cause := range map[string]string{"a \xe9": "not in UTF-8", "a\x00b\x00": "not in UTF-8", "a\r\nb": "more than one line", " \n": "empty"} {
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := newCLI().passphrase(t.Context(), file, ""); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v", saved, err)
		}
	}
}

func TestNothingPrintedControlsTheTerminal(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\x1b[2J", "\r", "\n", "\t", "\x7f", "\u009b", "\x9b", "\u202e", "\u2028", "\U000E0041", "é", `"`, `\`, "a"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		var out strings.Builder
		p := printer{w: &out}
		p.line("%s", text)
		p.table([][]string{{text, text}})
		p.json(marshal(text))
		lines := strings.Split(out.String(), "\n")
		if len(lines) != 4 || strings.ContainsFunc(strings.Join(lines, ""), func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("got %q", lines)
		}
		var decoded string
		if err := json.Unmarshal([]byte(lines[2]), &decoded); err != nil || decoded != string([]rune(text)) {
			t.Fatalf("%s decodes to %q, %v", lines[2], decoded, err)
		}
	})
}
