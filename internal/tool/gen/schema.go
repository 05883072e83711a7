package main

import (
	"fmt"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

// schema is the part of JSON Schema that every client accepts: no references,
// no combinators, and one type for each value.
type schema struct {
	Type        string             `json:"type"`
	Description string             `json:"description,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
}

func objectSchema(message *protogen.Message) (*schema, error) {
	object := &schema{Type: "object", Properties: map[string]*schema{}}
	for _, field := range message.Fields {
		name, options := string(field.Desc.Name()), tool.Argument(field.Desc)
		if options.GetAudit() == pb.Audit_AUDIT_UNSPECIFIED {
			return nil, fmt.Errorf("field %s needs (arg).audit", name)
		}
		property, err := fieldSchema(field)
		if err != nil {
			return nil, err
		}
		property.Description = prose(field.Comments)
		object.Properties[name] = property
		if options.GetRequired() {
			object.Required = append(object.Required, name)
		}
	}
	return object, nil
}

func fieldSchema(field *protogen.Field) (*schema, error) {
	switch {
	case field.Desc.IsMap():
		values, err := valueSchema(field.Message.Fields[1])
		return &schema{Type: "object", Values: values}, err
	case field.Desc.IsList():
		items, err := valueSchema(field)
		return &schema{Type: "array", Items: items}, err
	default:
		return valueSchema(field)
	}
}

func valueSchema(field *protogen.Field) (*schema, error) {
	switch field.Desc.Kind() {
	case protoreflect.StringKind:
		return &schema{Type: "string"}, nil
	case protoreflect.BoolKind:
		return &schema{Type: "boolean"}, nil
	case protoreflect.Uint32Kind, protoreflect.Sint32Kind:
		return &schema{Type: "integer"}, nil
	case protoreflect.EnumKind:
		return &schema{Type: "string", Enum: tool.EnumNames(field.Desc.Enum())}, nil
	case protoreflect.MessageKind:
		return objectSchema(field.Message)
	default:
		return nil, fmt.Errorf("field %s is a %s, which arguments cannot be", field.Desc.Name(), field.Desc.Kind())
	}
}
