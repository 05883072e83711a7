package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"paddock/internal/paths"
)

const internal = "paddock/internal/"

// sides are the trust boundaries. Each binary is its own side and the shared packages.
var sides = []string{"executor", "gateway", "desktopd", "adminctl"}

// soleUsers are the libraries that one package alone may import.
var soleUsers = []struct{ library, user, why string }{
	{"go.etcd.io/bbolt", "executor/store", "one writer keeps the audit chain in order"},
	{"github.com/zitadel/oidc", "gateway/oauth", "the executor reaches OAuth's verdicts without it"},
	{"github.com/creack/pty", "executor/job", "a terminal lasts as long as its job"},
	{"github.com/charmbracelet/x/vt", "executor/job/screen", "it is fed what jobs print, so its panics must be caught"},
	{"github.com/godbus/dbus", "desktopd/linux/atspi", "only desktopd reaches the desktop"},
	{"github.com/jezek/xgb", "desktopd/linux/x11", "only desktopd reaches the desktop"},
	{"github.com/mark3labs/mcp-go", "gateway/bridge", "tools know nothing of MCP"},
	{"github.com/hashicorp/yamux", "gateway/tunnel", "both ends of a tunnel have one definition"},
	{"github.com/go-rod/rod", "executor/browser", "one package checks what a browser says"},
}

// deciders judge authority. Mechanisms, which are the executor's other packages, must not ask them.
var deciders = []string{"executor/auth", "executor/issuer", "executor/grant", "executor/replay", "executor/audit"}

// testOnly must not ship.
var testOnly = []string{"testing", "pgregory.net/rapid", "github.com/rogpeppe/go-internal", "paddock/internal/e2e"}

func sideOf(pkg string) string {
	for _, side := range sides {
		if paths.Within(pkg, internal+side) || pkg == "paddock/cmd/"+side {
			return side
		}
	}
	return ""
}

// brokenRule says why pkg may not import imported in a binary for goos, or is empty.
func brokenRule(goos, pkg, imported string) string {
	within := func(prefix string) bool { return paths.Within(imported, prefix) }
	if !strings.HasPrefix(pkg, "paddock/") {
		return ""
	}
	for _, rule := range soleUsers {
		if within(rule.library) && pkg != internal+rule.user {
			return rule.why
		}
	}
	switch {
	case sideOf(imported) != "" && sideOf(imported) != sideOf(pkg):
		return "no side imports another, and shared packages import none"
	case imported == internal+"executor/grant" && pkg == internal+"executor/tools/info": // It only describes them.
	case imported == internal+"executor/auth" && pkg == internal+"executor/issuer": // It makes the remote callers.
	case slices.Contains(deciders, strings.TrimPrefix(imported, internal)) && pkg != internal+"executor":
		return "only the pipeline decides and records"
	case slices.ContainsFunc(testOnly, within):
		return "it is for tests"
	case goos == "linux" && within("github.com/ebitengine/purego"):
		return "it makes a Linux binary dynamically linked"
	}
	return ""
}

func TestImportRules(t *testing.T) {
	t.Parallel()
	if brokenRule("linux", internal+"gateway", internal+"executor/store") == "" {
		t.Fatal("the rules let the gateway open the store")
	}
	for _, goos := range []string{"linux", "darwin"} {
		for _, side := range sides {
			list := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "paddock/cmd/"+side)
			list.Env = append(os.Environ(), "GOOS="+goos, "CGO_ENABLED=0")
			out, err := list.Output()
			if err != nil || !strings.Contains(string(out), internal+side) {
				t.Fatalf("listing %s for %s: %v", side, goos, err)
			}
			if side != "executor" && (strings.Contains(string(out), "go.etcd.io/bbolt") || strings.Contains(string(out), internal+"executor")) {
				t.Errorf("%s on %s links the store or policy code", side, goos)
			}
			for line := range strings.Lines(string(out)) {
				packages := strings.Fields(line)
				for _, imported := range packages[1:] {
					if why := brokenRule(goos, packages[0], imported); why != "" {
						t.Errorf("%s on %s: %s imports %s, but %s", side, goos, packages[0], imported, why)
					}
				}
			}
		}
	}
}
