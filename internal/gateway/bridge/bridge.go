// Package bridge speaks MCP: it lists the catalogue's tools, turns each call
// into a typed request for the executor, and turns the answer into a result.
//
// It names no tool and decides nothing. Scopes only shorten the list here; a
// call outside them still goes to the executor, which refuses and records it.
package bridge

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"google.golang.org/protobuf/proto"

	"paddock/internal/pb"
	"paddock/internal/tool"
	"paddock/internal/version"
)

const (
	receiptKey = "paddock/receipt"
	// The list changes only with the build or the scopes.
	listLifetime = time.Hour

	instructions = "Paddock works on files and runs commands inside the operator's workspaces. " +
		"Paths are relative to the workspace. Commands run in a sandbox. " +
		"A reply's first line is JSON and the rest is its body, verbatim; a failure has error, message and hint. " +
		"Only the operator can widen a limit, with adminctl. workspace_info states the limits and any notices."
)

// Config connects a bridge to the executor. Both functions get the context of
// one request, from which a transport with several callers tells them apart.
type Config struct {
	Scopes func(context.Context) []pb.Scope
	Call   func(context.Context, *tool.Tool, proto.Message) tool.Answer
}

// Bridge is an MCP server for every revision of the protocol, with no transport of its own.
type Bridge struct {
	config Config
	server *server.MCPServer
}

// New makes a bridge. It does not contact the executor.
func New(config Config) (*Bridge, error) {
	b := &Bridge{config: config}
	// A tool filter would also turn a call outside the scopes into "no such tool".
	hooks := &server.Hooks{}
	hooks.AddAfterListTools(func(ctx context.Context, _ any, _ *mcp.ListToolsRequest, result *mcp.ListToolsResult) {
		scopes := config.Scopes(ctx)
		result.Tools = slices.DeleteFunc(slices.Clone(result.Tools), func(listed mcp.Tool) bool {
			t, err := tool.Named(listed.Name)
			return err != nil || !slices.Contains(scopes, t.GetScope())
		})
	})
	b.server = server.NewMCPServer("paddock", version.Name,
		server.WithToolCapabilities(false),
		server.WithInstructions(instructions),
		server.WithCacheHints(listLifetime.Milliseconds(), mcp.CacheScopePrivate),
		server.WithHooks(hooks),
		server.WithRecovery(),
	)

	var scopes []pb.Scope
	for _, t := range tool.All() {
		scopes = append(scopes, t.GetScope())
	}
	listings, err := tool.Listings(scopes)
	if err != nil {
		return nil, err
	}
	for _, listing := range listings {
		t, err := tool.Named(listing.Name)
		if err != nil {
			return nil, err
		}
		b.server.AddTool(describe(listing), func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return result(b.call(ctx, t, request.Params)), nil
		})
	}
	return b, nil
}

func describe(listing tool.Listing) mcp.Tool {
	hints := listing.Annotations
	return mcp.Tool{
		Name: listing.Name, Description: listing.Description, RawInputSchema: listing.InputSchema,
		Annotations: mcp.ToolAnnotation{
			ReadOnlyHint: &hints.ReadOnly, DestructiveHint: &hints.Destructive,
			IdempotentHint: &hints.Idempotent, OpenWorldHint: &hints.OpenWorld,
		},
	}
}

// argumentsKey holds the arguments that a transport took out of a message.
// mcp-go would scan them seven times, and copy them into maps that nothing reads.
type argumentsKey struct{}

func (b *Bridge) call(ctx context.Context, t *tool.Tool, params mcp.CallToolParams) tool.Answer {
	arguments := []byte(params.RawArguments)
	if detached, _ := ctx.Value(argumentsKey{}).([]byte); detached != nil {
		arguments = detached
	}
	request, err := t.Decode(arguments)
	if err != nil {
		return tool.Failed(err)
	}
	if params.Meta != nil && params.Meta.ProgressToken != nil {
		defer b.reportProgress(ctx, params.Meta.ProgressToken)()
	}
	return b.config.Call(ctx, t, request)
}

func result(answer tool.Answer) *mcp.CallToolResult {
	r := mcp.NewToolResultText(answer.Text())
	r.IsError = answer.Err != nil
	if image := answer.Image(); image != nil {
		r.Content = append(r.Content, mcp.NewImageContent(base64.StdEncoding.EncodeToString(image.GetData()), image.GetMimeType()))
	}
	if answer.Receipt != nil {
		r.Meta = &mcp.Meta{AdditionalFields: map[string]any{receiptKey: json.RawMessage(tool.JSON(answer.Receipt))}}
	}
	return r
}
