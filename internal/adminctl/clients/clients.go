// Package clients adds Paddock to the settings of local MCP clients. It changes
// only the command of its own entry in a file, and refuses one that it cannot change so.
package clients

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"paddock/internal/fault"
	"paddock/internal/paths"
)

// Client is one program's settings for all of a user's projects.
type Client struct {
	Name, Title, File string
	// section holds the servers.
	section string
	// typed says that an entry must name its transport.
	typed bool
	// expands says that ${NAME} in a path stands for a variable.
	expands bool
}

// Usual has the form that most clients take, and no file of its own.
var Usual = Client{Title: "A client", section: "mcpServers"}

// All lists the clients, with their files on a system.
func All(goos, home string, getenv func(string) string) []Client {
	apps := getenv("XDG_CONFIG_HOME")
	if goos == "darwin" {
		apps = filepath.Join(home, "Library", "Application Support")
	} else if !filepath.IsAbs(apps) {
		apps = filepath.Join(home, ".config")
	}
	return []Client{
		{"claude-desktop", "Claude Desktop", filepath.Join(apps, "Claude", "claude_desktop_config.json"), "mcpServers", false, false},
		{"claude-code", "Claude Code", filepath.Join(cmp.Or(getenv("CLAUDE_CONFIG_DIR"), home), ".claude.json"), "mcpServers", true, true},
		{"codex", "Codex", filepath.Join(cmp.Or(getenv("CODEX_HOME"), filepath.Join(home, ".codex")), "config.toml"), "mcp_servers", false, false},
		{"cursor", "Cursor", filepath.Join(home, ".cursor", "mcp.json"), "mcpServers", true, true},
		{"vscode", "VS Code", filepath.Join(apps, "Code", "User", "mcp.json"), "servers", true, true},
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

// Add saves the server in the client's file, through any link to it. It reports whether that
// changed the file, and the arguments that the entry had.
func (c Client) Add(server Server) (changed bool, oldArgs []string, err error) {
	cannot := func(err error) error {
		return fault.New(fault.Unavailable, "cannot change %s: %v", c.File, err).WithHint("add what --print shows by hand")
	}
	path, err := filepath.Abs(c.File)
	if err != nil {
		return false, nil, cannot(err)
	}
	// A link may lead to a file that is yet to be made.
	path = paths.Trace(path, nil).End
	saved, info, err := read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, nil, cannot(err)
	}
	edited, oldArgs, err := c.edit(saved, server)
	if err != nil || bytes.Equal(edited, saved) {
		return false, oldArgs, err
	}
	mode := fs.FileMode(0o600)
	if info == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	} else {
		mode, err = info.Mode().Perm(), replaceable(info)
	}
	if err == nil {
		err = paths.Replace(path, edited, mode)
	}
	if err != nil {
		return false, nil, cannot(err)
	}
	return true, oldArgs, nil
}

func read(path string) ([]byte, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	} else if !info.Mode().IsRegular() {
		return nil, nil, errors.New("it is not a regular file")
	}
	saved, err := os.ReadFile(path)
	return saved, info, err
}

// replaceable refuses what a rename would go ahead with, and spoil.
func replaceable(info fs.FileInfo) error {
	switch stat := info.Sys().(*syscall.Stat_t); {
	case info.Mode()&0o200 == 0:
		return errors.New("it is read-only")
	case int(stat.Uid) != os.Geteuid():
		return errors.New("it belongs to another user")
	case stat.Nlink > 1:
		return errors.New("it has another name, a hard link, which would keep the old text")
	}
	return nil
}
