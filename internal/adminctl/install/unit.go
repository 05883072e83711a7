// Package install runs Paddock's daemons as services of the operator's own
// user: launchd agents on macOS, and systemd user units on Linux.
//
// The OS is a parameter, so any host can test both.
package install

import (
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"path/filepath"
	"strings"
	"text/template"
	"unicode"
	"unicode/utf8"

	"paddock/deploy"
	"paddock/internal/fault"
	"paddock/internal/paths"
)

// Daemon is one of Paddock's programs, as a service runs it.
type Daemon struct {
	// Program is an absolute path.
	Program string
	Args    []string
}

// daemons are the programs that can be services, in the order in which they start.
var daemons = []string{paths.Executor, paths.Desktopd, paths.Gateway}

// Unit is a daemon's service file.
type Unit struct {
	// Name is launchd's label, or systemd's unit.
	Name    string `json:"name"`
	Path    string `json:"path"`
	Content string `json:"content,omitempty"`
}

// place names a program's service. Another state directory's services have other names, so that two installations never meet.
func (m Manager) place(program string) Unit {
	name := program
	if m.State != paths.DefaultState(m.OS, m.Home) {
		name += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(m.State)))
	}
	if m.OS == "darwin" {
		name = strings.ReplaceAll(name, "-", ".")
		return Unit{Name: name, Path: filepath.Join(m.Home, "Library", "LaunchAgents", name+".plist")}
	}
	config := m.ConfigHome
	if !filepath.IsAbs(config) {
		config = filepath.Join(m.Home, ".config")
	}
	return Unit{Name: name + ".service", Path: filepath.Join(config, "systemd", "user", name+".service")}
}

// Render is pure.
func (m Manager) Render(d Daemon) (Unit, error) {
	program := filepath.Base(d.Program)
	for _, word := range append([]string{d.Program, string(m.State)}, d.Args...) {
		if !utf8.ValidString(word) || strings.ContainsFunc(word, unicode.IsControl) {
			return Unit{}, fault.New(fault.InvalidArgument, "a service file cannot hold %q", word).WithHint("use a path with no control character")
		}
	}
	source := deploy.Launchd
	if m.OS != "darwin" {
		if source = deploy.Systemd; strings.ContainsAny(d.Program, `"'\`) {
			return Unit{}, fault.New(fault.InvalidArgument, "systemd runs no program with a quote or a backslash in its path, as %s has", d.Program).
				WithHint("move Paddock's programs to another directory")
		}
	}
	unit := m.place(program)
	var text strings.Builder
	err := template.Must(template.New("").Funcs(template.FuncMap{"xml": xmlText, "quote": systemdWord}).Parse(source)).Execute(&text, struct {
		Daemon
		Name, Role, State, Log string
	}{d, unit.Name, strings.TrimPrefix(program, "paddock-"), string(m.State), m.State.ServiceLog(program)})
	unit.Content = text.String()
	return unit, err
}

func xmlText(text string) (string, error) {
	var escaped strings.Builder
	err := xml.EscapeText(&escaped, []byte(text))
	return escaped.String(), err
}

// systemdWord leaves $ alone: Environment expands none, and the colon in ExecStart turns that off.
func systemdWord(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`).Replace(text) + `"`
}
