package tool_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func named(t *testing.T, name string) *tool.Tool {
	t.Helper()
	found, err := tool.Named(name)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func listings(t *testing.T, scopes ...pb.Scope) []tool.Listing {
	t.Helper()
	found, err := tool.Listings(scopes)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestTheToolListFitsEveryClient(t *testing.T) {
	if byDefault, err := json.Marshal(listings(t, tool.DefaultScopes()...)); err != nil || len(byDefault) > 22_000 {
		t.Errorf("the default tools take %d bytes: %v", len(byDefault), err)
	}
	all := listings(t, append(tool.DefaultScopes(), pb.Scope_SCOPE_DESKTOP, pb.Scope_SCOPE_SERVICES, pb.Scope_SCOPE_DIAGNOSTICS)...)
	encoded, err := json.Marshal(all)
	if err != nil || len(all) != len(tool.All()) || len(all) > 40 || len(encoded) > 32_000 {
		t.Errorf("%d of %d tools in %d bytes: %v", len(all), len(tool.All()), len(encoded), err)
	}
	for _, banned := range []string{"$ref", "$schema", "anyOf", "oneOf", "allOf", "null", `"type":[`} {
		if bytes.Contains(encoded, []byte(banned)) {
			t.Errorf("a schema has %s", banned)
		}
	}
	for _, listing := range listings(t, pb.Scope_SCOPE_READ) {
		if !listing.Annotations.ReadOnly || listing.Annotations.Destructive {
			t.Errorf("%s is in the read scope with %+v", listing.Name, listing.Annotations)
		}
	}
}

func randomMessage(t *rapid.T, message protoreflect.Message) {
	value := func(field protoreflect.FieldDescriptor, blank protoreflect.Value) protoreflect.Value {
		switch field.Kind() {
		case protoreflect.BoolKind:
			return protoreflect.ValueOfBool(rapid.Bool().Draw(t, "bool"))
		case protoreflect.Uint32Kind:
			return protoreflect.ValueOfUint32(rapid.Uint32().Draw(t, "number"))
		case protoreflect.EnumKind:
			return protoreflect.ValueOfEnum(protoreflect.EnumNumber(rapid.IntRange(1, field.Enum().Values().Len()-1).Draw(t, "enum")))
		case protoreflect.MessageKind:
			randomMessage(t, blank.Message())
			return blank
		default:
			return protoreflect.ValueOfString(rapid.StringN(1, 20, 80).Draw(t, "text"))
		}
	}
	for i := range message.Descriptor().Fields().Len() {
		switch field := message.Descriptor().Fields().Get(i); {
		case !tool.Argument(field).GetRequired() && rapid.Bool().Draw(t, "left out"):
		case field.IsMap():
			entries := message.Mutable(field).Map()
			entries.Set(value(field.MapKey(), protoreflect.Value{}).MapKey(), value(field.MapValue(), entries.NewValue()))
		case field.IsList():
			for list := message.Mutable(field).List(); list.Len() < 2; {
				list.Append(value(field, list.NewElement()))
			}
		default:
			message.Set(field, value(field, message.NewField(field)))
		}
	}
}

func TestWhatASchemaAllowsDecodesToTheSameRequest(t *testing.T) {
	for _, listing := range listings(t, tool.DefaultScopes()...) {
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(listing.InputSchema))
		compiler := jsonschema.NewCompiler()
		if err != nil || compiler.AddResource("schema", document) != nil {
			t.Fatalf("%s: %v", listing.Name, err)
		}
		schema, each := compiler.MustCompile("schema"), named(t, listing.Name)
		rapid.Check(t, func(t *rapid.T) {
			want := each.Request.New()
			randomMessage(t, want)
			arguments := tool.JSON(want.Interface())
			if instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(arguments)); err != nil || schema.Validate(instance) != nil {
				t.Fatalf("the schema of %s refuses %s", listing.Name, arguments)
			}
			got, err := each.Decode(arguments)
			if err != nil || !proto.Equal(got, want.Interface()) || tool.Validate(got) != nil {
				t.Fatalf("%s became %v: %v", arguments, got, err)
			}
		})
	}
}

func TestDecodeTakesWhatClientsReallySend(t *testing.T) {
	got, err := named(t, "job_run").Decode([]byte(` {"command":"x","cwd":null,"wait_ms":1e12,"timeout_ms":2000.0} `))
	want := &pb.RunJobRequest{Command: "x", WaitMs: new(^uint32(0)), TimeoutMs: 2000}
	if err != nil || !proto.Equal(got, want) || tool.Wait(want.WaitMs) != tool.MaxWait {
		t.Errorf("got %v, %v", got, err)
	}
	for _, none := range []string{"", "null", "{}"} {
		if _, err := named(t, "job_list").Decode([]byte(none)); err != nil {
			t.Errorf("%q: %v", none, err)
		}
	}
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	for arguments, want := range map[string]string{
		`[]`:                     "not a JSON object",
		`{"command":`:            "not a JSON object",
		"{\"command\":\"\xff\"}": "UTF-8",
		`{"Command":"x"}`:        `unknown argument "Command"`,
		`{"argv":"ls -l"}`:       "an array",
		`{"argv":["a",null]}`:    `"argv[1]"`,
		`{"env":{"A":1}}`:        `"env.A"`,
		`{"wait_ms":"5"}`:        "whole number",
		`{"wait_ms":1.5}`:        "whole number",
	} {
		_, err := named(t, "job_run").Decode([]byte(arguments))
		if !fault.Is(err, fault.InvalidArgument) || !strings.Contains(fault.From(err).Line(), want) {
			t.Errorf("%s: got %v, want %q", arguments, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"edits":[{"path":"a","old":"b","new":"c"}],"dry_run":true}`))
	f.Add([]byte(`{"argv":["a"],"env":{"A":"b"},"wait_ms":1}`))
	f.Fuzz(func(t *testing.T, arguments []byte) {
		for _, each := range tool.All() {
			request, err := each.Decode(arguments)
			if err != nil {
				if fault.From(err).Hint == "" {
					t.Fatalf("no hint with %v", err)
				}
			} else if again, err := each.Decode(tool.JSON(request)); err != nil || !proto.Equal(again, request) {
				t.Fatalf("%v became %v: %v", request, again, err)
			}
		}
	})
}

func TestValidateRefusesWhatThisBuildDoesNotKnow(t *testing.T) {
	request := &pb.WriteFileRequest{Path: "a", Content: new("")}
	if err := tool.Validate(request); err != nil {
		t.Fatal(err)
	}
	request.Mode = 99
	if err := tool.Validate(request); !fault.Is(err, fault.InvalidArgument) {
		t.Errorf("an unknown mode: %v", err)
	}
	request.Mode = 0
	request.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	if err := tool.Validate(request); !fault.Is(err, fault.InvalidArgument) {
		t.Errorf("an unknown field: %v", err)
	}
}

func TestAnAnswerIsOneLineOfJSONAndThenTheBody(t *testing.T) {
	receipt := &pb.Receipt{RequestId: "r_1", Host: "left out"}
	for want, answer := range map[string]tool.Answer{
		`{"request_id":"r_1","path":"<a>\n","size":0}` + "\n\"x\"\n": {
			Receipt: receipt, Reply: &pb.ReadFileResponse{Path: "<a>\n", Size: new(uint64(0)), Text: "\"x\"\n"},
		},
		`{"request_id":"r_1","state":"timed_out","exit_code":0}`: {
			Receipt: receipt, Reply: &pb.JobReply{State: pb.JobState_JOB_STATE_TIMED_OUT, ExitCode: new(int32(0))},
		},
		`{"error":"not_found","message":"gone","hint":"look"}`: tool.Failed(fault.New(fault.NotFound, "gone").WithHint("look")),
	} {
		if got := answer.Text(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestPrefixSplitsNoCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, limit := rapid.String().Draw(t, "text"), rapid.IntRange(0, 40).Draw(t, "limit")
		got := tool.Prefix(text, limit)
		if !utf8.ValidString(got) || !strings.HasPrefix(text, got) || len(got) > limit || len(got) <= min(limit, len(text))-utf8.UTFMax {
			t.Fatalf("got %q", got)
		}
	})
}
