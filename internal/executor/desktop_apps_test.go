package executor

import (
	"path"
	"slices"
	"strings"
	"testing"
)

func TestAppsAreSortedByWhatTheyGiveAway(t *testing.T) {
	for want, apps := range map[string]string{
		"refused": "KeePassXC com.1password.1password com.apple.Passwords com.apple.systempreferences com.apple.SecurityAgent pinentry-gnome3 " +
			"gnome-control-center polkit-gnome-authentication-agent-1 xdg-dbus-proxy paddock.desktopd ../zenity -b *",
		"host": "com.apple.Terminal gnome-terminal-server xterm code com.microsoft.VSCode com.apple.TextEdit gvim nautilus com.apple.finder " +
			"com.raycast.macos rofi python3.11",
		"plain": "zenity com.apple.calculator gimp-2.10 com.apple.Preview gtk3-widget-factory",
	} {
		for name := range strings.FieldsSeq(apps) {
			got := "plain"
			if app, err := grantableApp(name); err != nil {
				got = "refused"
			} else if strings.Contains(describeAppAccess(app, accessControl)[0], "full host access") {
				got = "host"
			}
			if got != want {
				t.Errorf("%s is %s, want %s", name, got, want)
			}
		}
	}
	for _, class := range slices.Concat(refusedApps, hostApps) {
		for pattern := range strings.FieldsSeq(class.patterns) {
			if _, err := path.Match(pattern, ""); err != nil || pattern != strings.ToLower(pattern) {
				t.Errorf("%s can match nothing", pattern)
			}
		}
	}
}
