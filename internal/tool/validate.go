package tool

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/fault"
)

// Validate checks a request against its fields' options. It refuses a field or
// an enum value that this build does not know, since ignoring one could run
// something other than what was asked.
func Validate(request proto.Message) error { return validate(request.ProtoReflect(), "") }

func validate(message protoreflect.Message, where string) error {
	if len(message.GetUnknown()) > 0 {
		return newerClient("an argument")
	}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if message.Has(field) {
			if err := validateField(field, message.Get(field), where+string(field.Name())); err != nil {
				return err
			}
		} else if Argument(field).GetRequired() {
			return missing(field, where)
		}
	}
	return nil
}

func validateField(field protoreflect.FieldDescriptor, value protoreflect.Value, where string) error {
	switch {
	case field.IsMap():
		return checkSize(field, value.Map().Len(), "entries", where)
	case field.IsList():
		list := value.List()
		if err := checkSize(field, list.Len(), "items", where); err != nil {
			return err
		}
		text := 0
		for i := range list.Len() {
			if field.Kind() == protoreflect.StringKind {
				if text += len(list.Get(i).String()); text > MaxListBytes {
					return fault.New(fault.TooLarge, "argument %q has more than %d bytes", where, MaxListBytes).WithHint("put long text in a file")
				}
			}
			if err := validateValue(field, list.Get(i), fmt.Sprintf("%s[%d]", where, i)); err != nil {
				return err
			}
		}
		return nil
	case field.Kind() == protoreflect.StringKind:
		return checkSize(field, len(value.String()), "bytes", where)
	default:
		return validateValue(field, value, where)
	}
}

func validateValue(field protoreflect.FieldDescriptor, value protoreflect.Value, where string) error {
	if field.Message() != nil {
		return validate(value.Message(), where+".")
	}
	if enum := field.Enum(); enum != nil && enum.Values().ByNumber(value.Enum()) == nil {
		return newerClient(fmt.Sprintf("a value of %q", where))
	}
	return nil
}

func checkSize(field protoreflect.FieldDescriptor, size int, unit, where string) error {
	if limit := int(Argument(field).GetMax()); limit > 0 && size > limit {
		return fault.New(fault.TooLarge, "argument %q has %d %s", where, size, unit).WithHint("the limit is %d", limit)
	}
	return nil
}

func missing(field protoreflect.FieldDescriptor, where string) error {
	err := fault.New(fault.InvalidArgument, "argument %q is missing or empty", where+string(field.Name()))
	if field.Enum() != nil {
		return err.WithHint("it must be one of %s", strings.Join(EnumNames(field.Enum()), ", "))
	}
	return err.WithHint("it is required")
}

func newerClient(what string) error {
	return fault.New(fault.InvalidArgument, "the request has %s that this executor does not know", what).
		WithHint("if Paddock was just upgraded, run `adminctl stop` so that the new executor starts")
}
