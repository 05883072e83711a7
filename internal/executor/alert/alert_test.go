package alert

import (
	"slices"
	"strings"
	"testing"
)

func TestAMessageStaysText(t *testing.T) {
	m := message{"-title", `" & (do shell script "x") & <a href="y">\033`}
	if mac := command("darwin", m); !slices.Equal(mac[len(mac)-3:], []string{"--", m.title, m.body}) || strings.Count(strings.Join(mac, " "), "shell") != 1 {
		t.Errorf("macOS: %q", mac)
	}
	want := []string{"--", m.title, `" &amp; (do shell script "x") &amp; &lt;a href="y"&gt;\\033`}
	if linux := command("linux", m); !slices.Equal(linux[len(linux)-3:], want) {
		t.Errorf("Linux: %q", linux)
	}
}
