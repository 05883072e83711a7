package tool

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// JSON writes a message as one compact object, the way that users see it:
// fields by their proto names and in their order, unset ones left out, enums
// by their short names, and 64-bit numbers as numbers, which protojson quotes.
func JSON(message proto.Message) []byte { return Encoder{}.Encode(message) }

// Encoder is JSON with a say over each field, at any depth.
type Encoder struct {
	// Skip leaves a field out.
	Skip func(protoreflect.FieldDescriptor) bool
	// Text rewrites each string that a field holds.
	Text func(protoreflect.FieldDescriptor, string) string
	// Key rewrites each key of a map.
	Key func(string) string
	// MaxItems, unless zero, cuts a longer list or map, and ends it with a count of the rest.
	MaxItems int
}

// Encode writes the message.
func (e Encoder) Encode(message proto.Message) []byte {
	w := e.writer()
	w.message(message.ProtoReflect())
	return w.out.Bytes()
}

type writer struct {
	Encoder
	out     bytes.Buffer
	strings *json.Encoder
}

func (e Encoder) writer() *writer {
	w := &writer{Encoder: e}
	w.strings = json.NewEncoder(&w.out)
	w.strings.SetEscapeHTML(false)
	return w
}

func (w *writer) message(message protoreflect.Message) {
	switch known := message.Interface().(type) {
	case *timestamppb.Timestamp:
		w.string(known.AsTime().Format("2006-01-02T15:04:05.000Z"))
	case *durationpb.Duration:
		w.string(known.AsDuration().Round(time.Millisecond).String())
	default:
		w.out.WriteByte('{')
		w.members(message)
		w.out.WriteByte('}')
	}
}

func (w *writer) members(message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if message.Has(field) && (w.Skip == nil || !w.Skip(field)) {
			w.key(string(field.Name()))
			w.field(field, message.Get(field))
		}
	}
}

func (w *writer) field(field protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch {
	case field.IsMap():
		var keys []protoreflect.MapKey
		for key := range value.Map().Range {
			keys = append(keys, key)
		}
		slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return strings.Compare(a.String(), b.String()) })
		w.out.WriteByte('{')
		kept, rest := w.cut(len(keys))
		for _, key := range keys[:kept] {
			name := key.String()
			if w.Key != nil {
				name = w.Key(name)
			}
			w.key(name)
			w.value(field, field.MapValue(), value.Map().Get(key))
		}
		if rest != "" {
			w.key(rest)
			w.string("")
		}
		w.out.WriteByte('}')
	case field.IsList():
		w.out.WriteByte('[')
		kept, rest := w.cut(value.List().Len())
		for i := range kept {
			if i > 0 {
				w.out.WriteByte(',')
			}
			w.value(field, field, value.List().Get(i))
		}
		if rest != "" {
			w.out.WriteByte(',')
			w.string(rest)
		}
		w.out.WriteByte(']')
	default:
		w.value(field, field, value)
	}
}

func (w *writer) cut(items int) (kept int, rest string) {
	if w.MaxItems == 0 || items <= w.MaxItems {
		return items, ""
	}
	return w.MaxItems, "(" + strconv.Itoa(items-w.MaxItems) + " more)"
}

// value writes one value of field. Its type is that of kind, which differs from field in a map.
func (w *writer) value(field, kind protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch kind.Kind() {
	case protoreflect.MessageKind:
		w.message(value.Message())
	case protoreflect.EnumKind:
		w.string(enumName(kind.Enum(), value.Enum()))
	case protoreflect.StringKind:
		text := value.String()
		if w.Text != nil {
			text = w.Text(field, text)
		}
		w.string(text)
	case protoreflect.BytesKind:
		w.string(string(value.Bytes()))
	case protoreflect.BoolKind:
		w.out.WriteString(strconv.FormatBool(value.Bool()))
	default:
		w.out.WriteString(value.String())
	}
}

func (w *writer) key(name string) {
	if last := w.out.Bytes()[w.out.Len()-1]; last != '{' {
		w.out.WriteByte(',')
	}
	w.string(name)
	w.out.WriteByte(':')
}

func (w *writer) string(text string) {
	_ = w.strings.Encode(text) // A string always encodes, and a buffer always takes it.
	w.out.Truncate(w.out.Len() - len("\n"))
}
