package tool

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/fault"
)

// Decode turns a call's JSON arguments into its typed request. A null stands
// for an argument left out, as some clients send it; anything else that the
// schema does not allow is an error that names the argument.
func (t *Tool) Decode(arguments []byte) (proto.Message, error) {
	if len(arguments) > MaxRequestBytes {
		return nil, TooLarge()
	}
	if !utf8.Valid(arguments) {
		return nil, fault.New(fault.InvalidArgument, "the arguments are not UTF-8").
			WithHint("send binary content as base64")
	}
	request := t.Request.New()
	if arguments = bytes.TrimSpace(arguments); len(arguments) > 0 {
		if err := decodeMessage(arguments, request, ""); err != nil {
			return nil, err
		}
	}
	return request.Interface(), nil
}

// TooLarge is the answer to a request over MaxRequestBytes.
func TooLarge() *fault.Error {
	return fault.New(fault.TooLarge, "the request is larger than %d MiB", MaxRequestBytes>>20).
		WithHint("send it in parts; file_write appends with mode \"append\"")
}

func decodeMessage(raw []byte, message protoreflect.Message, where string) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(raw, &members); err != nil {
		if where == "" {
			return fault.New(fault.InvalidArgument, "the arguments are not a JSON object").
				WithHint("send an object with any of %s", fieldNames(message.Descriptor()))
		}
		return wrongType(strings.TrimSuffix(where, "."), "an object", raw)
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		field := message.Descriptor().Fields().ByName(protoreflect.Name(name))
		if field == nil {
			return fault.New(fault.InvalidArgument, "unknown argument %q", where+Clip(name, 100)).
				WithHint("the arguments here are %s", fieldNames(message.Descriptor()))
		}
		if string(members[name]) == "null" {
			continue
		}
		if err := decodeField(members[name], message, field, where+name); err != nil {
			return err
		}
	}
	return nil
}

func decodeField(raw []byte, message protoreflect.Message, field protoreflect.FieldDescriptor, where string) error {
	switch {
	case field.IsMap():
		var members map[string]json.RawMessage
		if json.Unmarshal(raw, &members) != nil {
			return wrongType(where, "an object", raw)
		}
		entries := message.Mutable(field).Map()
		for key, member := range members {
			value, err := decodeValue(member, field.MapValue(), entries.NewValue(), where+"."+Clip(key, 100))
			if err != nil {
				return err
			}
			entries.Set(protoreflect.ValueOfString(key).MapKey(), value)
		}
	case field.IsList():
		var items []json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			return wrongType(where, "an array", raw)
		}
		if err := checkSize(field, len(items), "items", where); err != nil {
			return err
		}
		list := message.Mutable(field).List()
		for i, item := range items {
			value, err := decodeValue(item, field, list.NewElement(), fmt.Sprintf("%s[%d]", where, i))
			if err != nil {
				return err
			}
			list.Append(value)
		}
	default:
		value, err := decodeValue(raw, field, message.NewField(field), where)
		if err != nil {
			return err
		}
		message.Set(field, value)
	}
	return nil
}

// decodeValue handles the kinds that the generator admits in a request. A
// message is decoded into blank.
func decodeValue(raw []byte, field protoreflect.FieldDescriptor, blank protoreflect.Value, where string) (protoreflect.Value, error) {
	switch field.Kind() {
	case protoreflect.StringKind:
		var text string
		if raw[0] != '"' || json.Unmarshal(raw, &text) != nil {
			return blank, wrongType(where, "a string", raw)
		}
		return protoreflect.ValueOfString(text), nil
	case protoreflect.BoolKind:
		if text := string(raw); text != "true" && text != "false" {
			return blank, wrongType(where, "true or false", raw)
		}
		return protoreflect.ValueOfBool(raw[0] == 't'), nil
	case protoreflect.Uint32Kind:
		var number float64
		if raw[0] == 'n' || json.Unmarshal(raw, &number) != nil || number < 0 || number != math.Trunc(number) {
			return blank, wrongType(where, "a whole number, zero or more", raw)
		}
		// Every count has a lower ceiling of its own, which clamps or refuses it.
		return protoreflect.ValueOfUint32(uint32(min(number, math.MaxUint32))), nil
	case protoreflect.Sint32Kind:
		var number float64
		if raw[0] == 'n' || json.Unmarshal(raw, &number) != nil || math.Abs(number) > math.MaxInt32 || number != math.Trunc(number) {
			return blank, wrongType(where, "a whole number", raw)
		}
		return protoreflect.ValueOfInt32(int32(number)), nil
	case protoreflect.EnumKind:
		var name string
		if json.Unmarshal(raw, &name) == nil {
			if number, ok := enumNumber(field.Enum(), name); ok {
				return protoreflect.ValueOfEnum(number), nil
			}
		}
		return blank, wrongType(where, "one of "+strings.Join(EnumNames(field.Enum()), ", "), raw)
	case protoreflect.MessageKind:
		return blank, decodeMessage(raw, blank.Message(), where+".")
	default:
		return blank, fault.New(fault.Internal, "argument %q has a kind that cannot be decoded", where)
	}
}

func wrongType(where, want string, raw []byte) error {
	return fault.New(fault.InvalidArgument, "argument %q cannot be %s", where, Clip(string(raw), 60)).
		WithHint("it must be %s", want)
}

func fieldNames(message protoreflect.MessageDescriptor) string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = string(message.Fields().Get(i).Name())
	}
	return strings.Join(names, ", ")
}
