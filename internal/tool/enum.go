package tool

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/pb"
)

// Name is an enum value as users see it: JOB_STATE_TIMED_OUT is "timed_out".
func Name(value protoreflect.Enum) string { return enumName(value.Descriptor(), value.Number()) }

func enumName(enum protoreflect.EnumDescriptor, number protoreflect.EnumNumber) string {
	value := enum.Values().ByNumber(number)
	if value == nil {
		return "unknown"
	}
	prefix := strings.TrimSuffix(string(enum.Values().Get(0).Name()), "UNSPECIFIED")
	name := strings.ToLower(strings.TrimPrefix(string(value.Name()), prefix))
	if proto.GetExtension(enum.Options(), pb.E_Dashed).(bool) {
		return strings.ReplaceAll(name, "_", "-")
	}
	return name
}

// EnumNames lists the values that a user may give.
func EnumNames(enum protoreflect.EnumDescriptor) []string {
	var names []string
	for i := 1; i < enum.Values().Len(); i++ {
		names = append(names, enumName(enum, enum.Values().Get(i).Number()))
	}
	return names
}

// ParseName is the inverse of Name, in any letter case.
func ParseName[E interface {
	~int32
	protoreflect.Enum
}](name string) (value E, ok bool) {
	number, ok := enumNumber(value.Descriptor(), name)
	return E(number), ok
}

func enumNumber(enum protoreflect.EnumDescriptor, name string) (protoreflect.EnumNumber, bool) {
	for i, known := range EnumNames(enum) {
		if strings.EqualFold(known, name) {
			return enum.Values().Get(i + 1).Number(), true
		}
	}
	return 0, false
}
