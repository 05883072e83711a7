package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
)

func TestSetupGivesAClientAnEntryThatWorks(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t, file := r.T, filepath.Join(r.Home, ".cursor/mcp.json")
		// People keep such files in a repository of their own, and link to them.
		kept := r.Write(filepath.Join(r.Home, "dotfiles/mcp.json"), `{"mcpServers": {"other": {"command": "x"}}}`)
		r.Mkdir(filepath.Dir(file))
		r.Must(os.Symlink(kept, file))
		before := r.Read(kept)
		wantIn(t, r.Admin("setup", "cursor", "--workspace", r.Workspace, "--print"), r.Workspace)
		r.AdminFails("there is no directory", "setup", "cursor", "--workspace", "porject", "--print")
		r.AdminFails("home directory", "setup", "cursor", "--workspace", r.Home)
		r.AdminFails("there is no client", "setup", "emacs", "--workspace", r.Workspace)
		wantEqual(t, r.Read(kept), before)

		r.Admin("setup", "Cursor", "--workspace", r.Workspace, "--scopes", "read,exec")
		wantIn(t, r.Admin("setup", "cursor", "--workspace", "project", "--scopes", "read,exec"), "already")
		var config struct {
			MCPServers struct {
				Other, Paddock struct {
					Command string
					Args    []string
				}
			}
		}
		r.Must(json.Unmarshal([]byte(r.Read(kept)), &config))
		wantEqual(t, config.MCPServers.Other.Command, "x")
		shim := r.Command(config.MCPServers.Paddock.Command, config.MCPServers.Paddock.Args...)
		shim.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"job_run","arguments":{"command":"echo $((6 * 7))"}}}` + "\n")
		wantIn(t, string(rig.Must(shim.Output())), `\n42\n`)

		wantIn(t, r.Admin("setup", "cursor", "--workspace", r.Workspace), "arguments were", "--scopes read,exec")

		apps := map[string]string{"linux": ".config", "darwin": "Library/Application Support"}[runtime.GOOS]
		for client, made := range map[string]string{
			"claude-desktop": apps + "/Claude/claude_desktop_config.json", "claude-code": ".claude.json", "codex": ".codex/config.toml", "vscode": apps + "/Code/User/mcp.json",
		} {
			r.Admin("setup", client, "--workspace", r.Workspace)
			wantIn(t, r.Read(filepath.Join(r.Home, made)), config.MCPServers.Paddock.Command, r.Workspace)
		}
	})
}
