// Package clients adds Paddock to the settings of local MCP clients. It changes
// only its own entry in a file, and refuses one that it cannot change so.
package clients

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"paddock/internal/fault"
	"paddock/internal/paths"
)

// entryName is Paddock's, among a client's servers.
const entryName = "paddock"

// Server is how a client starts the gateway, as its settings spell it.
type Server struct {
	Type    string   `json:"type,omitempty"  toml:"-"`
	Command string   `json:"command"         toml:"command"`
	Args    []string `json:"args"            toml:"args"`
	Env     *Env     `json:"env,omitempty"   toml:"env,inline,omitempty"`
}

// Env is set for an installation that is not in the usual place.
type Env struct {
	Home string `json:"PADDOCK_HOME" toml:"PADDOCK_HOME"`
}

// Client is one program's settings for all of a user's projects.
type Client struct {
	Name, Title, File string
	// section holds the servers.
	section string
	// typed says that an entry must name its transport.
	typed bool
}

// All lists the clients, with their files on a system.
func All(goos, home string, getenv func(string) string) []Client {
	apps := cmp.Or(getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	if goos == "darwin" {
		apps = filepath.Join(home, "Library", "Application Support")
	}
	return []Client{
		{"claude-desktop", "Claude Desktop", filepath.Join(apps, "Claude", "claude_desktop_config.json"), "mcpServers", false},
		{"claude-code", "Claude Code", filepath.Join(cmp.Or(getenv("CLAUDE_CONFIG_DIR"), home), ".claude.json"), "mcpServers", true},
		{"codex", "Codex", filepath.Join(cmp.Or(getenv("CODEX_HOME"), filepath.Join(home, ".codex")), "config.toml"), "mcp_servers", false},
		{"cursor", "Cursor", filepath.Join(home, ".cursor", "mcp.json"), "mcpServers", true},
		{"vscode", "VS Code", filepath.Join(apps, "Code", "User", "mcp.json"), "servers", true},
	}
}

// Names are those of all the clients.
func Names() (names []string) {
	for _, c := range All("", "", func(string) string { return "" }) {
		names = append(names, c.Name)
	}
	return names
}

// Find takes a name in any letter case, with or without its dash or space.
func Find(all []Client, name string) (Client, error) {
	plain := strings.NewReplacer("-", "", " ", "", "_", "").Replace
	for _, c := range all {
		if strings.EqualFold(plain(c.Name), plain(name)) {
			return c, nil
		}
	}
	return Client{}, fault.New(fault.InvalidArgument, "there is no client %q", name).
		WithHint("name one of %s; for any other, `adminctl demo DIR` prints the settings", strings.Join(Names(), ", "))
}

// Edit returns a file's text with the server in it. An empty text gives a new file.
func (c Client) Edit(saved []byte, server Server) (edited []byte, err error) {
	if c.typed {
		server.Type = "stdio"
	}
	const mark = "\uFEFF"
	text := bytes.TrimPrefix(saved, []byte(mark))
	newline := "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	switch {
	case !utf8.Valid(text):
		err = errors.New("it is not in UTF-8")
	case !utf8.ValidString(strings.Join(append(server.Args, server.Command), "")):
		err = errors.New("it cannot hold a path that is not UTF-8")
	case filepath.Ext(c.File) == ".toml":
		edited, err = editTOML(text, c.section, server, newline)
	default:
		edited, err = editJSON(text, c.section, server, newline)
	}
	if err != nil {
		return nil, fault.New(fault.Conflict, "%s was left as it is: %v", c.File, err).WithHint("correct it, or add what --print shows by hand")
	}
	return slices.Concat(saved[:len(saved)-len(text)], edited), nil
}

// Add saves the server in the client's file, through any link to it, and reports whether that changed the file.
func (c Client) Add(server Server) (changed bool, err error) {
	path, mode := c.File, fs.FileMode(0o600)
	var saved []byte
	if _, err = os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	} else if path, err = filepath.EvalSymlinks(path); err == nil {
		saved, mode, err = readToReplace(path)
	}
	if err == nil {
		var edited []byte
		if edited, err = c.Edit(saved, server); err != nil || bytes.Equal(edited, saved) {
			return false, err
		}
		err = paths.Replace(path, edited, mode)
	}
	if err != nil {
		return false, fault.New(fault.Unavailable, "cannot change %s: %v", c.File, err).WithHint("add what --print shows by hand")
	}
	return true, nil
}

// readToReplace fails on a file that is read-only, which a rename would replace all the same.
func readToReplace(path string) ([]byte, fs.FileMode, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	saved, err := io.ReadAll(io.LimitReader(file, info.Size()))
	return saved, info.Mode().Perm(), err
}
