// Command gen is a buf plugin. From the tools' rpcs, options and comments it
// writes the tool list that clients get and the tool reference.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

func main() { protogen.Options{}.Run(generate) }

// declared is a tool as its proto file has it.
type declared struct {
	*pb.Tool
	method *protogen.Method
}

func (d declared) mutates() bool { return d.GetEffect() != pb.Effect_EFFECT_READ }

func generate(plugin *protogen.Plugin) error {
	plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL)
	var tools []declared
	for _, file := range plugin.Files {
		for _, service := range file.Services {
			for _, method := range service.Methods {
				if options := tool.Options(method.Desc); options != nil {
					tools = append(tools, declared{options, method})
				}
			}
		}
	}
	slices.SortFunc(tools, func(a, b declared) int { return cmp.Compare(a.GetName(), b.GetName()) })

	listings := make([]tool.Listing, len(tools))
	for i, t := range tools {
		if i > 0 && t.GetName() == tools[i-1].GetName() {
			return fmt.Errorf("two tools are named %s", t.GetName())
		}
		var err error
		if listings[i], err = list(t); err != nil {
			return fmt.Errorf("%s: %w", t.method.Desc.FullName(), err)
		}
	}
	encoded, err := json.MarshalIndent(listings, "", "  ")
	if err != nil {
		return err
	}
	plugin.NewGeneratedFile("internal/tool/tools.json", "").P(string(encoded))
	writeReference(plugin.NewGeneratedFile("docs/tools.md", ""), tools)
	return nil
}

func list(t declared) (tool.Listing, error) {
	if err := check(t); err != nil {
		return tool.Listing{}, err
	}
	input, err := objectSchema(t.method.Input)
	if err != nil {
		return tool.Listing{}, err
	}
	encoded, err := json.Marshal(input)
	return tool.Listing{
		Name:        t.GetName(),
		Description: prose(t.method.Comments),
		InputSchema: encoded,
		Annotations: tool.Annotations{
			ReadOnly:    !t.mutates(),
			Destructive: t.mutates() && t.GetEffect() != pb.Effect_EFFECT_ADDITIVE,
			Idempotent:  !t.mutates() || t.GetEffect() == pb.Effect_EFFECT_IDEMPOTENT,
			OpenWorld:   t.GetReach() == pb.Reach_REACH_OPEN_WORLD || t.GetOpenWorld(),
		},
	}, err
}

func check(t declared) error {
	hasString := func(name protoreflect.Name) bool {
		field := t.method.Input.Desc.Fields().ByName(name)
		return field != nil && field.Kind() == protoreflect.StringKind
	}
	switch {
	case t.GetName() == "" || t.GetScope() == 0 || t.GetEffect() == 0 || t.GetReach() == 0:
		return errors.New("the tool option needs a name, a scope, an effect and a reach")
	case prose(t.method.Comments) == "":
		return errors.New("the rpc needs a comment, which is the tool's description")
	case t.method.Desc.IsStreamingClient() || t.method.Desc.IsStreamingServer():
		return errors.New("a tool is a unary rpc")
	case !hasString("workspace"):
		return errors.New("the request needs a string field named workspace")
	case t.method.Input.Desc.Fields().ByName("wait_ms") == nil:
		return errors.New("the request needs a field named wait_ms, since a rule can hold any call for approval")
	case hasString("request_key") != t.mutates():
		return errors.New("a request has a string field named request_key exactly when the tool mutates")
	}
	return nil
}

func prose(comments protogen.CommentSet) string {
	return strings.Join(strings.Fields(string(comments.Leading)), " ")
}
