package install

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"howett.net/plist"

	"paddock/internal/fault/faulttest"
)

// An argument comes back whole from a launchd file, and stays one quoted word of a systemd one.
func FuzzUnit(f *testing.F) {
	f.Add(`a "b" \ %h $HOME </string>&é`)
	f.Add("a\nExecStartPost=b")
	f.Fuzz(func(t *testing.T, argument string) {
		daemon := Daemon{Program: "/bin/paddock-gateway", Args: []string{argument}}
		agent, err := Manager{OS: "darwin", Home: "/h", State: "/s"}.Render(daemon)
		// XML has no place for these two.
		if faulttest.Refused(t, err) || strings.ContainsAny(argument, "\uFFFE\uFFFF") {
			return
		}
		var read struct{ ProgramArguments []string }
		if _, err := plist.Unmarshal([]byte(agent.Content), &read); err != nil || !slices.Equal(read.ProgramArguments, []string{daemon.Program, argument}) {
			t.Errorf("launchd reads %q: %v", read.ProgramArguments, err)
		}
		unit, err := Manager{OS: "linux", Home: "/h", State: "/s"}.Render(daemon)
		_, rest, _ := strings.Cut(unit.Content, `ExecStart=:"/bin/paddock-gateway" `)
		word, _, _ := strings.Cut(rest, "\n")
		if back, _ := strconv.Unquote(word); err != nil || back != strings.ReplaceAll(argument, "%", "%%") {
			t.Errorf("systemd gets %s: %v", word, err)
		}
	})
}
