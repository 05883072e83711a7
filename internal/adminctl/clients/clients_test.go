package clients_test

import (
	"strings"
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

var server = clients.Server{Command: `/a "b"/gateway`, Args: []string{"stdio"}}

func TestOnlyItsOwnEntryChanges(t *testing.T) {
	const entry = "\t\t\"paddock\": {\n\t\t\t\"type\": \"stdio\",\n\t\t\t\"command\": \"/a \\\"b\\\"/gateway\",\n\t\t\t\"args\": [\n\t\t\t\t\"stdio\"\n\t\t\t]\n\t\t}"
	const table = "[mcp_servers.paddock]\ncommand = '/a \"b\"/gateway'\nargs = ['stdio']\n"
	for _, each := range []struct{ client, before, after string }{
		{"VS Code", "// mine\n{\n\t\"inputs\": [1,] // kept\n}\n", "// mine\n{\n\t\"inputs\": [1,], // kept\n\t\"servers\": {\n" + entry + "\n\t}\n}\n"},
		{"vscode", "{\n\t\"servers\": {\n\t\t\"paddock\": {\"old\": 1}, /* é */\n\t\t\"z\": {},\n\t},\n}", "{\n\t\"servers\": {\n" + entry + ", /* é */\n\t\t\"z\": {},\n\t},\n}"},
		{"vscode", "// none yet\n", "// none yet\n{\n  \"servers\": {\n" + strings.ReplaceAll(entry, "\t", "  ") + "\n  }\n}\n"},
		{"codex", "", table},
		{"codex", "model = 'x' # mine\n", "model = 'x' # mine\n\n" + table},
		{
			"codex", "[mcp_servers.\"paddock\"]\nargs = [\n  'old',\n]\n[mcp_servers.paddock.env]\nA = '1'\n\n# theirs\n[mcp_servers.other]\nnote = '''\n[mcp_servers.paddock]\n'''\n",
			table + "\n# theirs\n[mcp_servers.other]\nnote = '''\n[mcp_servers.paddock]\n'''\n",
		},
	} {
		for _, save := range []func(string) string{strings.Clone, func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }} {
			if each.before == "" {
				save = strings.Clone
			}
			for _, text := range []string{each.before, each.after} {
				if got, err := client(t, each.client).Edit([]byte(save(text)), server); err != nil || string(got) != save(each.after) {
					t.Errorf("%q became %q: %v", save(text), got, err)
				}
			}
		}
	}
}

func TestAFileThatCannotBeChangedSoIsRefused(t *testing.T) {
	for _, each := range [][3]string{
		{"cursor", "{\n\"a\" 1}", "line 2"}, {"cursor", "[]", "not a JSON object"}, {"cursor", `{"mcpServers": []}`, "mcpServers is not"},
		{"cursor", "\xff\xfe{\x00}\x00", "UTF-8"}, {"codex", "\n\nx =", "line 3"}, {"codex", "mcp_servers = {a = {}}", "no table can be added"},
	} {
		if _, err := client(t, each[0]).Edit([]byte(each[1]), server); !fault.Is(err, fault.Conflict) || !strings.Contains(err.Error(), each[2]) {
			t.Errorf("%q: %v", each[1], err)
		}
	}
}
