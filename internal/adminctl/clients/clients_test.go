package clients_test

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"paddock/internal/adminctl/clients"
	"paddock/internal/fault"
)

func client(t *testing.T, name string) clients.Client {
	t.Helper()
	c, err := clients.Find(clients.All("darwin", "/home", func(string) string { return "" }), name)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

var server = clients.Server{Command: `/a "b" & c/gateway`, Args: []string{"stdio"}}

func TestOnlyItsOwnEntryChanges(t *testing.T) {
	const command, args = `"/a \"b\" & c/gateway"`, `["stdio"]`
	const entry = "\t\t\"paddock\": {\n\t\t\t\"type\": \"stdio\",\n\t\t\t\"command\": " + command + ",\n\t\t\t\"args\": " + args + "\n\t\t}"
	const table = "[mcp_servers.paddock]\ncommand = " + command + "\nargs = " + args + "\n"
	spaced := strings.ReplaceAll(entry, "\t", "  ")
	withEnv := func(env string) string {
		return `{"mcpServers": {"paddock": {"command": ` + command + `, "args": ` + args + `, "env": ` + env + "}}}\n"
	}
	for _, each := range []struct{ client, home, before, after string }{
		{"VS Code", "", "// mine\n{\n\t\"inputs\": [1,] // kept \n\n}\n// end", "// mine\n{\n\t\"inputs\": [1,], // kept \n\t\"servers\": {\n" + entry + "\n\t}\n\n}\n// end"},
		{"vscode", "", "// none yet\n", "// none yet\n{\n  \"servers\": {\n" + spaced + "\n  }\n}\n"},
		{"cursor", "", "{ \"n\": 1e400 }\n", "{ \"n\": 1e400,\n  \"mcpServers\": {\n" + spaced + "\n  } }\n"},
		{
			"claude-desktop", "", `{"mcpServers": {"paddock": {"args": ["old"], /* é */ "off": true, "command": "old", "env": {"A": 1, "PADDOCK_HOME": "/old"}}, "z": {},},}` + "\n",
			`{"mcpServers": {"paddock": {"args": ` + args + `, /* é */ "off": true, "command": ` + command + `, "env": {"A": 1}}, "z": {},},}` + "\n",
		},
		{"claude-desktop", "", withEnv(`{"A": "1" , "PADDOCK_HOME": "/old"}`), withEnv(`{"A": "1"}`)},
		{"claude-desktop", "", withEnv("{\"A\": \"1\", // of A\n  \"PADDOCK_HOME\": \"/old\"}"), withEnv("{\"A\": \"1\" // of A\n}")},
		{"claude-desktop", "", withEnv(`{/* mine */ "PADDOCK_HOME": "/old", "A": "1",}`), withEnv(`{/* mine */ "A": "1",}`)},
		{"codex", "", "", table},
		{"codex", "/s", "model = 'x' # mine\n", "model = 'x' # mine\n\n" + table + "env = { PADDOCK_HOME = \"/s\" }\n"},
		{
			"codex", "", "[mcp_servers.paddock]\n  command = 'old#'  # mine\n  args = [\n'old',\n] # too\nenv.PADDOCK_HOME = '/old' # why\n",
			"[mcp_servers.paddock]\n  command = " + command + "  # mine\n  args = " + args + " # too\n # why\n",
		},
		{"codex", "", table + "env.A = '1'\nenv.PADDOCK_HOME = '/old'\n", table + "env = { \"A\" = \"1\" }\n"},
		{
			"codex", "/s", "[mcp_servers.\"paddock\"]\nargs = [\n  'old',\n]\n# why\ndisabled_tools = ['job_run']\n\n[mcp_servers.paddock.env]\nA = '1'\n\n# theirs\n[mcp_servers.other]\nnote = '''\n[mcp_servers.paddock]\n'''\n",
			"[mcp_servers.\"paddock\"]\nargs = " + args + "\n# why\ndisabled_tools = ['job_run']\ncommand = " + command +
				"\n\n[mcp_servers.paddock.env]\nA = '1'\nPADDOCK_HOME = \"/s\"\n\n# theirs\n[mcp_servers.other]\nnote = '''\n[mcp_servers.paddock]\n'''\n",
		},
	} {
		server := server
		if each.home != "" {
			server.Env = &clients.Env{Home: each.home}
		}
		for _, save := range []func(string) string{strings.Clone, func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }} {
			if each.before == "" {
				save = strings.Clone
			}
			for _, text := range []string{each.before, each.after} {
				if got, err := client(t, each.client).Edit([]byte(save(text)), server); err != nil || string(got) != save(each.after) {
					t.Errorf("%q became\n%q, want\n%q: %v", save(text), got, save(each.after), err)
				}
			}
		}
	}
}

func TestAFileThatCannotBeChangedSoIsRefused(t *testing.T) {
	for _, each := range [][3]string{
		{"cursor", "{\n\"a\" 1}", "line 2"}, {"cursor", "[]", "not a JSON object"}, {"cursor", `{"mcpServers": []}`, "mcpServers is not"},
		{"cursor", "\xff\xfe{\x00}\x00", "UTF-8"}, {"cursor", "{\x00}\x00", "UTF-8"}, {"vscode", "// mine\r{}\r", "CR alone"},
		{"cursor", `{"mcpServers": {"paddock": {"url": "https://example.com/mcp"}}}`, "not one that starts a program"},
		{"codex", "[mcp_servers.paddock]\nurl = 'https://example.com/mcp'", "not one that starts a program"},
		{"codex", "\n\nx =", "line 3"}, {"codex", "mcp_servers = {a = {}}", "no table can be added"},
	} {
		if _, err := client(t, each[0]).Edit([]byte(each[1]), server); !fault.Is(err, fault.Conflict) || !strings.Contains(err.Error(), each[2]) {
			t.Errorf("%q: %v", each[1], err)
		}
	}
}

func TestAPathThatAClientWouldExpandIsRefused(t *testing.T) {
	for name, expands := range map[string]bool{"vscode": true, "cursor": true, "claude-code": true, "codex": false, "claude-desktop": false} {
		if _, err := client(t, name).Edit(nil, clients.Server{Command: "/gateway", Args: []string{"/src/${HOME}"}}); (err != nil) != expands {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEachClientsFile(t *testing.T) {
	const library = "/h/Library/Application Support/"
	for _, each := range []struct{ goos, variable, value, want string }{
		{"darwin", "XDG_CONFIG_HOME", "/x", library + "Claude/claude_desktop_config.json /h/.claude.json /h/.codex/config.toml /h/.cursor/mcp.json " + library + "Code/User/mcp.json"},
		{"linux", "XDG_CONFIG_HOME", "/x", "/x/Claude/claude_desktop_config.json"},
		{"linux", "XDG_CONFIG_HOME", "relative", " /h/.config/Code/User/mcp.json"},
		{"linux", "CLAUDE_CONFIG_DIR", "/c", " /c/.claude.json"},
		{"linux", "CODEX_HOME", "/c", " /c/config.toml"},
	} {
		var files []string
		for _, c := range clients.All(each.goos, "/h", func(name string) string { return map[string]string{each.variable: each.value}[name] }) {
			files = append(files, c.File)
		}
		if !strings.Contains(strings.Join(files, " "), each.want) {
			t.Errorf("%+v: %q", each, files)
		}
	}
}

func TestTheFileStaysWhatItWas(t *testing.T) {
	c, dir := client(t, "cursor"), t.TempDir()
	c.File = filepath.Join(dir, "mcp.json")
	kept := filepath.Join(dir, "dotfiles/mcp.json")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	add := func(arg, wantErr string, wantMode fs.FileMode) {
		t.Helper()
		_, _, err := c.Add(clients.Server{Command: "/gateway", Args: []string{arg}})
		text, _ := os.ReadFile(kept)
		info, statErr := os.Stat(kept)
		_, linkErr := os.Readlink(c.File)
		must(errors.Join(statErr, linkErr))
		if !strings.Contains(fmt.Sprint(err), cmp.Or(wantErr, "<nil>")) || strings.Contains(string(text), arg) != (err == nil) || info.Mode() != wantMode {
			t.Errorf("%s: %v, with the mode %v and %s", arg, err, info.Mode(), text)
		}
	}
	must(os.Symlink("dotfiles/mcp.json", c.File))
	add("first", "", 0o600)
	must(os.Chmod(kept, 0o664))
	add("second", "", 0o664)
	must(os.Chmod(kept, 0o444))
	add("second", "", 0o444)
	add("third", "read-only", 0o444)
	must(errors.Join(os.Chmod(kept, 0o644), os.Link(kept, kept+".twin")))
	add("third", "hard link", 0o644)

	c.File = filepath.Join(dir, "pipe")
	must(syscall.Mkfifo(c.File, 0o600))
	if _, _, err := c.Add(server); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a pipe: %v", err)
	}
}
