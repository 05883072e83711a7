package main

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"paddock/internal/pb"
)

// generateChanged runs the generator on the real file_manage after a change to its declaration.
func generateChanged(change func(*descriptorpb.FileDescriptorProto, *pb.Tool)) error {
	file := protodesc.ToFileDescriptorProto(pb.File_paddock_v1_manage_proto)
	file.SourceCodeInfo = &descriptorpb.SourceCodeInfo{Location: []*descriptorpb.SourceCodeInfo_Location{
		{Path: []int32{6, 0, 2, 0}, Span: []int32{0, 0, 0}, LeadingComments: new("Manages.")},
	}}
	change(file, proto.GetExtension(file.GetService()[0].GetMethod()[0].GetOptions(), pb.E_Tool).(*pb.Tool))
	plugin, err := protogen.Options{}.New(&pluginpb.CodeGeneratorRequest{ProtoFile: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(descriptorpb.File_google_protobuf_descriptor_proto),
		protodesc.ToFileDescriptorProto(pb.File_paddock_v1_options_proto),
		file,
	}})
	if err != nil {
		return err
	}
	return generate(plugin)
}

func TestAHalfDeclaredToolFailsGeneration(t *testing.T) {
	type file = *descriptorpb.FileDescriptorProto
	if err := generateChanged(func(file, *pb.Tool) {}); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(file, *pb.Tool){
		"a scope":     func(_ file, tool *pb.Tool) { tool.Scope = 0 },
		"an effect":   func(_ file, tool *pb.Tool) { tool.Effect = 0 },
		"a reach":     func(_ file, tool *pb.Tool) { tool.Reach = 0 },
		"request_key": func(_ file, tool *pb.Tool) { tool.Effect = pb.Effect_EFFECT_READ },
		"a comment":   func(f file, _ *pb.Tool) { f.SourceCodeInfo = nil },
		"(arg).audit": func(f file, _ *pb.Tool) { f.GetMessageType()[0].GetField()[1].Options = nil },
		"double": func(f file, _ *pb.Tool) {
			f.GetMessageType()[0].GetField()[1].Type = descriptorpb.FieldDescriptorProto_TYPE_DOUBLE.Enum()
		},
	} {
		if err := generateChanged(change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %s, got %v", want, err)
		}
	}
}
