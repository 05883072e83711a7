package audit

import (
	"crypto/sha256"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/executor/secret"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// What is kept of one message. A valid command fits whole, so that padding cannot push
// part of one out of the record. A refused request is recorded too, and can be far larger.
const (
	maxKeptBytes = 2 * tool.MaxListBytes
	maxItems     = 4096
	maxKeyBytes  = 256
)

// Arguments is a request as the log keeps it. A field with no audit option, which
// only an operator's command can have, is kept.
func Arguments(request proto.Message) string {
	return summarise(request, func(field protoreflect.FieldDescriptor) pb.Audit { return tool.Argument(field).GetAudit() })
}

// Result is a reply as the log keeps it: only the fields that ask to be.
func Result(reply proto.Message) string {
	top := reply.ProtoReflect().Descriptor()
	return summarise(reply, func(field protoreflect.FieldDescriptor) pb.Audit {
		audit := tool.Result(field).GetAudit()
		if audit == pb.Audit_AUDIT_UNSPECIFIED && field.ContainingMessage() == top {
			return pb.Audit_AUDIT_OMIT
		}
		return audit
	})
}

func summarise(message proto.Message, rule func(protoreflect.FieldDescriptor) pb.Audit) string {
	room, words := maxKeptBytes, secret.Words{}
	return string(tool.Encoder{
		MaxItems: maxItems,
		// Two masked keys could be equal, and two digests cannot.
		Key: func(key string) string {
			if len(key) > maxKeyBytes || secret.Mask(key) != key {
				return digest(key)
			}
			return key
		},
		Skip: func(field protoreflect.FieldDescriptor) bool { return rule(field) == pb.Audit_AUDIT_OMIT },
		Text: func(field protoreflect.FieldDescriptor, text string) string {
			if rule(field) == pb.Audit_AUDIT_DIGEST || len(text) > room {
				return digest(text)
			}
			room -= len(text)
			if !field.IsList() {
				return secret.Mask(text)
			}
			return words.Mask(text)
		},
	}.Encode(message))
}

func digest(text string) string {
	h := sha256.New()
	_, _ = io.WriteString(h, text)
	return fmt.Sprintf("sha256:%x (%d bytes)", h.Sum(nil), len(text))
}
