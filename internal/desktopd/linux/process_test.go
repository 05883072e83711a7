package linux

import (
	"strings"
	"testing"
)

func TestAnAppIsNamedByWhatItRuns(t *testing.T) {
	for _, c := range []struct{ executable, argv, want string }{
		{"/usr/bin/Zenity (deleted)", "calculator --forms", "zenity"},
		{"/usr/bin/python3.11", "python3 -sP /usr/bin/meld a b", "meld"},
		{"/usr/bin/python3.11", "python3 -W ignore /usr/bin/terminator", "python3.11"},
		{"/usr/bin/python3.11", "python3", "python3.11"},
		{"/usr/lib/jvm/bin/java", "java -jar /opt/JOSM.jar", "josm.jar"},
	} {
		if got := appName(c.executable, func() []string { return strings.Fields(c.argv) }); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
