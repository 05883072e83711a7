// Package pb holds the messages and services generated from proto/.
package pb

import (
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// RepairText replaces the bytes that are not UTF-8 in a message's strings, at
// any depth. Protobuf refuses to encode them, and file names and output may hold any.
func RepairText(message proto.Message) {
	m := message.ProtoReflect()
	for field, value := range m.Range {
		switch {
		case field.IsMap():
			// Only requests have maps, and those were decoded from valid text.
		case field.IsList():
			for i := range value.List().Len() {
				if repaired, changed := repair(field, value.List().Get(i)); changed {
					value.List().Set(i, repaired)
				}
			}
		default:
			if repaired, changed := repair(field, value); changed {
				m.Set(field, repaired)
			}
		}
	}
}

func repair(field protoreflect.FieldDescriptor, value protoreflect.Value) (protoreflect.Value, bool) {
	if field.Message() != nil {
		RepairText(value.Message().Interface())
	} else if field.Kind() == protoreflect.StringKind && !utf8.ValidString(value.String()) {
		return protoreflect.ValueOfString(strings.ToValidUTF8(value.String(), "\uFFFD")), true
	}
	return value, false
}
