// Package tool is the catalogue of MCP tools and the generic code that serves
// them all: JSON arguments to a typed request, and a typed reply to text.
//
// A tool is an rpc with a `tool` option. Nothing here names one, and nothing
// here is trusted: the executor validates each request again.
package tool

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Tool is one rpc with its options.
type Tool struct {
	*pb.Tool
	// Method is gRPC's name for the rpc.
	Method  string
	Request protoreflect.MessageType
	Reply   protoreflect.MessageType
}

// Mutates reports whether a call may change anything.
func (t *Tool) Mutates() bool { return t.GetEffect() != pb.Effect_EFFECT_READ }

// Methods lists every rpc of every service, tool or not.
func Methods() []protoreflect.MethodDescriptor {
	var methods []protoreflect.MethodDescriptor
	protoregistry.GlobalFiles.RangeFilesByPackage(pb.File_paddock_v1_options_proto.Package(), func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				methods = append(methods, service.Methods().Get(j))
			}
		}
		return true
	})
	return methods
}

// MethodName is gRPC's name for an rpc.
func MethodName(method protoreflect.MethodDescriptor) string {
	return "/" + string(method.Parent().FullName()) + "/" + string(method.Name())
}

// MessageType is the Go type of a message that is compiled in.
func MessageType(message protoreflect.MessageDescriptor) protoreflect.MessageType {
	found, err := protoregistry.GlobalTypes.FindMessageByName(message.FullName())
	if err != nil {
		panic(err)
	}
	return found
}

// Options is an rpc's tool option, or nil.
func Options(method protoreflect.MethodDescriptor) *pb.Tool {
	options, _ := proto.GetExtension(method.Options(), pb.E_Tool).(*pb.Tool)
	return options
}

// Argument is a request field's option, or nil.
func Argument(field protoreflect.FieldDescriptor) *pb.Argument { return optionsOf(field).argument }

// Result is a reply field's option, or nil.
func Result(field protoreflect.FieldDescriptor) *pb.Result { return optionsOf(field).result }

type fieldOptions struct {
	argument *pb.Argument
	result   *pb.Result
}

// optionsByField spares each call some dozens of slow look-ups of an extension.
var optionsByField sync.Map

func optionsOf(field protoreflect.FieldDescriptor) fieldOptions {
	if known, ok := optionsByField.Load(field); ok {
		return known.(fieldOptions)
	}
	options := fieldOptions{
		argument: proto.GetExtension(field.Options(), pb.E_Arg).(*pb.Argument),
		result:   proto.GetExtension(field.Options(), pb.E_Result).(*pb.Result),
	}
	optionsByField.Store(field, options)
	return options
}

// All lists the tools by name.
func All() []*Tool { return catalogue() }

var catalogue = sync.OnceValue(func() []*Tool {
	var tools []*Tool
	for _, method := range Methods() {
		if options := Options(method); options != nil {
			tools = append(tools, &Tool{
				Tool: options, Method: MethodName(method),
				Request: MessageType(method.Input()), Reply: MessageType(method.Output()),
			})
		}
	}
	slices.SortFunc(tools, func(a, b *Tool) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return tools
})

// Named finds a tool by its MCP name.
func Named(name string) (*Tool, error) {
	for _, t := range All() {
		if t.GetName() == name {
			return t, nil
		}
	}
	var names []string
	for _, t := range All() {
		names = append(names, t.GetName())
	}
	return nil, fault.New(fault.NotFound, "there is no tool %q", Clip(name, 100)).
		WithHint("the tools are %s", strings.Join(names, ", "))
}

// DefaultScopes are a connection's scopes unless it names others.
func DefaultScopes() []pb.Scope {
	return []pb.Scope{
		pb.Scope_SCOPE_READ, pb.Scope_SCOPE_WRITE, pb.Scope_SCOPE_EXEC, pb.Scope_SCOPE_GIT, pb.Scope_SCOPE_BROWSER,
	}
}

// ScopeNames lists scopes as users see them.
func ScopeNames(scopes []pb.Scope) (names []string) {
	for _, scope := range scopes {
		names = append(names, Name(scope))
	}
	return names
}

// ParseScopes reads a list of scope names, separated by commas or spaces.
func ParseScopes(list string) ([]pb.Scope, error) {
	known := strings.Join(EnumNames(pb.Scope(0).Descriptor()), ", ")
	var scopes []pb.Scope
	for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		scope, ok := ParseName[pb.Scope](name)
		if !ok {
			return nil, fault.New(fault.InvalidArgument, "there is no scope %q", name).WithHint("the scopes are %s", known)
		}
		scopes = append(scopes, scope)
	}
	if len(scopes) == 0 {
		return nil, fault.New(fault.InvalidArgument, "the list of scopes is empty").WithHint("the scopes are %s", known)
	}
	slices.Sort(scopes)
	return slices.Compact(scopes), nil
}
