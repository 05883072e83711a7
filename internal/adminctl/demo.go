package adminctl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/clients"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const demoScript = `echo "Hello from a sandbox on $(uname -s), in $PWD"`

func (c *cli) demoCommand() *cobra.Command {
	return command("demo [DIR]", "Register a workspace, run one sandboxed command in it, and print client configuration",
		"adminctl demo ~/src/shop\nadminctl demo", c.demo)
}

func (c *cli) demo(ctx context.Context, args []string) error {
	w, err := c.demoWorkspace(ctx, args)
	if err != nil {
		return err
	}
	if err := c.offerPassphrase(ctx); err != nil {
		return err
	}
	gateway, err := c.gateway("--workspace", w.GetPath())
	if err != nil {
		return err
	}
	output, err := runJob(ctx, gateway, demoScript)
	if err != nil {
		return err
	}
	config, err := clients.Usual.Edit(nil, gateway)
	if err != nil {
		return err
	}
	if c.json {
		c.out.json(marshal(struct {
			Workspace  json.RawMessage `json:"workspace"`
			Output     string          `json:"output"`
			Config     json.RawMessage `json:"config"`
			ClaudeCode string          `json:"claude_code"`
			Codex      string          `json:"codex"`
			Shell      []string        `json:"shell"`
		}{tool.JSON(w), output, config, addCommand("claude", gateway), addCommand("codex", gateway), shellSetup(gateway)}))
		return nil
	}
	c.out.line("The workspace %s is at %s.", w.GetName(), w.GetPath())
	c.out.block("\nThrough " + paths.Gateway + ", in the sandbox:\n$ " + demoScript + "\n" + output)
	c.out.block("\nPaddock is ready. For Claude Desktop, Cursor and most other clients:\n\n")
	c.out.json(bytes.TrimSpace(config))
	c.out.block("\nFor Claude Code:")
	// Its default scope is the directory in which the command is pasted.
	c.out.line("  %s", addCommand("claude", gateway, "--scope", "user"))
	c.out.block("\nFor Codex:")
	c.out.line("  %s", addCommand("codex", gateway))
	c.out.block("\nOr have it added for you, to " + oneOf(clients.Names()) + ":")
	c.out.line("  %s", fault.Words(paths.Adminctl, "setup", "CLIENT", "--workspace", w.GetPath()))
	if setup := shellSetup(gateway); len(setup) > 0 {
		c.out.block("\nPaddock's hints name `adminctl`. So that your shell finds this one, run this or add it to its profile:")
		for _, line := range setup {
			c.out.line("  %s", line)
		}
	}
	return nil
}

// shellSetup is the commands after which `adminctl` reaches the same executor as the server.
func shellSetup(s clients.Server) []string {
	lines, dir := []string{}, filepath.Dir(s.Command)
	found, _ := exec.LookPath(paths.Adminctl)
	found, _ = filepath.EvalSymlinks(found)
	if own, _ := paths.Program(paths.Adminctl); found != own {
		lines = append(lines, "export PATH="+fault.Words(dir)+`:"$PATH"`)
	}
	if s.Env != nil {
		lines = append(lines, "export PADDOCK_HOME="+fault.Words(s.Env.Home))
	}
	return lines
}

func (c *cli) demoWorkspace(ctx context.Context, args []string) (*pb.Workspace, error) {
	request := &pb.AddWorkspaceRequest{Scratch: len(args) == 0}
	if request.GetScratch() {
		registered, err := c.workspaces(ctx)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(registered, func(w *pb.Workspace) bool {
			return w.GetScratch() && !expired(w) && !w.GetSettings().GetReadOnly()
		}); i >= 0 {
			return registered[i], nil
		}
	} else {
		var err error
		if request.Directory, err = paths.Abs(args[0]); err != nil {
			return nil, err
		}
	}
	reply, err := c.admin.AddWorkspace(ctx, request)
	return reply.GetWorkspace(), err
}

func (c *cli) offerPassphrase(ctx context.Context) error {
	status, err := c.admin.GetStatus(ctx, &pb.GetStatusRequest{})
	if err != nil || status.GetPassphraseSet() {
		return err
	}
	if c.passphraseFile != "" {
		return c.setPassphrase(ctx, "")
	}
	if !c.json && c.terminal.present() {
		c.log.line("Widening a limit needs a passphrase, so that a model cannot do it for you.")
		answer, err := c.terminal.ask(ctx, "Set one now? [Y/n] ")
		if err != nil {
			return err
		}
		if !strings.HasPrefix(strings.ToLower(strings.TrimSpace(answer)), "n") {
			if err = c.setPassphrase(ctx, ""); err == nil || errors.Is(err, errCancelled) {
				return err
			}
			// A slip of the fingers is no reason to leave the rest undone.
			c.report(fault.From(err))
		}
	}
	c.log.line("No passphrase is set. Set one with `adminctl passphrase set`.")
	return nil
}

// addCommand is the shell command that adds the server to a client. Claude Code and Codex spell it alike.
func addCommand(client string, s clients.Server, options ...string) string {
	words := append([]string{client, "mcp", "add", "paddock"}, options...)
	if s.Env != nil {
		words = append(words, "--env", "PADDOCK_HOME="+s.Env.Home)
	}
	return fault.Words(slices.Concat(words, []string{"--", s.Command}, s.Args)...)
}

// runJob does what a client does, and returns the output of a job that succeeded.
func runJob(ctx context.Context, s clients.Server, script string) (string, error) {
	cmd := exec.CommandContext(ctx, s.Command, s.Args...)
	cmd.Stdin = strings.NewReader(
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"adminctl","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"job_run","arguments":{"command":` + string(marshal(script)) + "}}}\n")
	lines, err := cmd.Output()
	if err != nil {
		return "", demoFailed("%s failed: %v", paths.Gateway, err)
	}
	_, last, _ := bytes.Cut(lines, []byte("\n"))
	var reply struct {
		Result struct{ Content []struct{ Text string } }
	}
	if json.Unmarshal(last, &reply) != nil || len(reply.Result.Content) == 0 {
		return "", demoFailed("%s answered %s", paths.Gateway, tool.Clip(string(last), 300))
	}
	first, output, _ := strings.Cut(reply.Result.Content[0].Text, "\n")
	var job struct {
		Message, Hint string
		ExitCode      *int `json:"exit_code"`
	}
	if json.Unmarshal([]byte(first), &job) == nil && job.ExitCode != nil && *job.ExitCode == 0 {
		return output, nil
	}
	if job.Message != "" && job.Hint != "" {
		return "", demoFailed("the sandboxed command was refused: %s", job.Message).WithHint("%s", job.Hint)
	}
	return "", demoFailed("the sandboxed command failed: %s %s", first, output)
}

func demoFailed(format string, args ...any) *fault.Error {
	return fault.New(fault.Unavailable, format, args...).WithHint("run `adminctl doctor`")
}
