package tool

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

// Answer is how a call ended: with a reply or with an error.
type Answer struct {
	Reply proto.Message
	Err   *fault.Error
	// Receipt is nil if the executor never answered.
	Receipt *pb.Receipt
}

// Failed is the answer to a call that ended before the executor could answer it.
func Failed(err error) Answer { return Answer{Err: fault.From(err)} }

// Invoke sends a decoded request to the executor.
func (t *Tool) Invoke(ctx context.Context, conn grpc.ClientConnInterface, token string, request proto.Message) Answer {
	reply := t.Reply.New().Interface()
	var trailer metadata.MD
	if err := conn.Invoke(socket.WithToken(ctx, token), t.Method, request, reply, grpc.Trailer(&trailer)); err != nil {
		return Answer{Err: fault.From(err), Receipt: socket.Receipt(trailer)}
	}
	return Answer{Reply: reply, Receipt: socket.Receipt(trailer)}
}

// Text is the answer as a client gets it: one line of JSON, then the body verbatim.
func (a Answer) Text() string {
	w := Encoder{Skip: func(field protoreflect.FieldDescriptor) bool {
		return Result(field).GetPart() != pb.Part_PART_UNSPECIFIED
	}}.writer()
	w.out.WriteByte('{')
	w.members((&pb.Receipt{RequestId: a.Receipt.GetRequestId(), Replayed: a.Receipt.GetReplayed()}).ProtoReflect())
	if a.Err != nil {
		shown := a.Err.Proto()
		shown.NeedsPassphrase, shown.NeedsToken, shown.OauthError = false, false, ""
		w.members(shown.ProtoReflect())
	} else {
		w.members(a.Reply.ProtoReflect())
	}
	w.out.WriteByte('}')
	if body, ok := a.part(pb.Part_PART_BODY); ok {
		return w.out.String() + "\n" + body.String()
	}
	return w.out.String()
}

// Image is the answer's picture, or nil.
func (a Answer) Image() *pb.Image {
	value, ok := a.part(pb.Part_PART_IMAGE)
	if !ok {
		return nil
	}
	image, _ := value.Message().Interface().(*pb.Image)
	return image
}

func (a Answer) part(part pb.Part) (protoreflect.Value, bool) {
	if a.Err == nil {
		for field, value := range a.Reply.ProtoReflect().Range {
			if Result(field).GetPart() == part {
				return value, true
			}
		}
	}
	return protoreflect.Value{}, false
}
