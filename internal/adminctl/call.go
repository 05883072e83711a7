package adminctl

import (
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) callCommand() *cobra.Command {
	var options *connection
	cmd := command("call TOOL [JSON|-] [DIR...]", "Call a tool as an MCP client would, with arguments in JSON or on standard input",
		`adminctl call file_read '{"path":"go.mod"}'`+"\n"+`echo '{"command":"make test"}' | adminctl call job_run - --workspace shop`,
		func(ctx context.Context, args []string) error {
			answer := c.call(ctx, args[0], args[1:], *options)
			c.showAnswer(answer)
			if answer.Err != nil {
				return errShown
			}
			return nil
		})
	cmd.Use = "call TOOL [JSON|-] [--workspace DIR...]"
	options = connectionFlags(cmd.Flags(), "work in `DIR` (default: the one that the arguments name, else the one around the current directory, else all)")
	return cmd
}

func (c *cli) call(ctx context.Context, name string, words []string, options connection) tool.Answer {
	t, err := tool.Named(name)
	if err != nil {
		return tool.Failed(err)
	}
	var given []string
	for _, word := range words {
		// The flag takes one directory, and the others of `--workspace A B` arrive here.
		if len(options.workspaces) > 0 && word != "-" && !strings.ContainsAny(word, `{"`) {
			options.workspaces = append(options.workspaces, word)
		} else {
			given = append(given, word)
		}
	}
	arguments, err := readArguments(ctx, given)
	if err != nil {
		return tool.Failed(err)
	}
	request, err := t.Decode(arguments)
	if err != nil {
		return tool.Failed(err)
	}
	directories, err := c.callDirectories(ctx, options, request)
	if err != nil {
		return tool.Failed(err)
	}
	session := c.executor.Session(directories, options.scopes, func(problem string) { c.log.line("adminctl: %s", problem) })
	defer session.Close()
	session.Contract = options.contract
	return session.Call(ctx, t, request)
}

func readArguments(ctx context.Context, given []string) ([]byte, error) {
	if len(given) > 1 {
		return nil, fault.New(fault.InvalidArgument, "unexpected argument %q", tool.Clip(given[1], 100)).
			WithHint(`put the JSON in single quotes, as in '{"path": "go.mod"}'`)
	}
	if !slices.Contains(given, "-") {
		return []byte(strings.Join(given, "")), nil
	}
	var arguments []byte
	read := make(chan error, 1)
	go func() {
		var err error
		arguments, err = io.ReadAll(io.LimitReader(os.Stdin, tool.MaxRequestBytes+1))
		read <- err
	}()
	select {
	case err := <-read:
		return bytes.TrimPrefix(arguments, []byte("\uFEFF")), err
	case <-ctx.Done():
		return nil, errCancelled
	}
}

// callDirectories are those of the session. With its scopes they make the caller, to whom jobs belong.
func (c *cli) callDirectories(ctx context.Context, given connection, request proto.Message) (directories []string, err error) {
	if len(given.workspaces) > 0 {
		return c.directories(ctx, given)
	}
	if named, ok := request.(interface{ GetWorkspace() string }); ok && named.GetWorkspace() != "" {
		reply, err := c.admin.GetWorkspace(ctx, &pb.GetWorkspaceRequest{Workspace: named.GetWorkspace()})
		return []string{reply.GetWorkspace().GetPath()}, err
	}

	registered, err := c.workspaces(ctx)
	if err != nil {
		return nil, err
	}
	// A current directory that has been deleted lies in no workspace.
	current, _ := c.resolve(ctx, ".")
	around := ""
	for _, w := range registered {
		directories = append(directories, w.GetPath())
		if paths.Within(current, w.GetPath()) && len(w.GetPath()) > len(around) {
			around = w.GetPath()
		}
	}
	switch {
	case around != "":
		return []string{around}, nil
	case len(directories) == 0:
		return nil, fault.New(fault.NotFound, "there are no workspaces").WithHint("add --workspace DIR, or run `adminctl workspace add DIR`")
	}
	return directories, nil
}

func (c *cli) showAnswer(answer tool.Answer) {
	text, image := answer.Text(), answer.Image()
	first, body, hasBody := strings.Cut(text, "\n")
	if c.json {
		object := withMember([]byte(first), "body", marshal(body))
		if image != nil {
			object = withMember(object, "image", marshal(struct {
				MimeType string `json:"mime_type"`
				Data     []byte `json:"data"`
			}{image.GetMimeType(), image.GetData()}))
		}
		if answer.Receipt != nil {
			object = withMember(object, "receipt", tool.JSON(answer.Receipt))
		}
		c.out.json(object)
		return
	}
	c.out.json([]byte(first))
	if hasBody && isTerminal(os.Stdout) {
		c.out.block(body)
	} else {
		c.out.verbatim(body)
	}
	if image != nil {
		c.log.line("adminctl: the reply has a picture (%s), which --json includes", image.GetMimeType())
	}
}
