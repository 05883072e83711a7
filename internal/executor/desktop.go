package executor

import (
	"bytes"
	"context"
	"errors"
	"image"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/call"
	"paddock/internal/executor/picture"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/prompt"
	"paddock/internal/socket"
	"paddock/internal/tool"
)

const (
	// desktopTime is all that a desktop call gets, waits included.
	desktopTime = tool.MaxWait + 5*time.Second
	// desktopPulse tells desktopd that the executor is not hung.
	desktopPulse = 500 * time.Millisecond
	// desktopGrace is how long desktopd gets to let go of keys and say how far it came.
	desktopGrace = time.Second
	promptPoll   = 50 * time.Millisecond
)

var (
	errNoDesktopd = fault.New(fault.Unavailable, "desktopd is not running").
			WithHint("the operator can start it with `adminctl install --desktop`, or on Linux with `adminctl up` in the desktop session")
	errPrompting = fault.New(fault.Unavailable, "desktop calls pause while the operator is asked for the passphrase").
			WithHint("try again once the prompt has closed")
)

// desktopNotBegun reports whether a call was turned back before desktopd could act, so that its key may run later.
func desktopNotBegun(err error) bool {
	return errors.Is(err, errNoDesktopd) || errors.Is(err, errPrompting)
}

// admissionServer is all that desktopd may ask.
func (e *executor) admissionServer() *grpc.Server {
	server := socket.StreamServer()
	pb.RegisterDesktopAdmissionServiceServer(server, admissions{e})
	return server
}

type admissions struct{ *executor }

// admission is one desktop call. desktopd is its handler, at the other end of the stream.
type admission struct {
	*executor
	tool    *tool.Tool
	stream  pb.DesktopAdmissionService_AdmitServer
	sending sync.Mutex
}

// Admit puts the call through the same pipeline as any other.
func (a admissions) Admit(stream pb.DesktopAdmissionService_AdmitServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	asked := first.GetCall()
	t := toolsByMethod()[asked.GetMethod()]
	if t == nil || t.GetScope() != pb.Scope_SCOPE_DESKTOP {
		return fault.New(fault.Denied, "%q is not a desktop tool", tool.Clip(asked.GetMethod(), 100))
	}
	request := t.Request.New().Interface()
	if err := proto.Unmarshal(asked.GetRequest(), request); err != nil {
		return fault.New(fault.InvalidArgument, "the request cannot be decoded: %v", err)
	}
	who := a.localCaller
	if asked.GetRemote() {
		who = a.remoteCaller
	}
	d := &admission{executor: a.executor, tool: t, stream: stream}
	stopPulse := d.pulse()
	reply, err := a.interceptTool(stream.Context(), who, request, &grpc.UnaryServerInfo{FullMethod: t.Method},
		func(ctx context.Context, request any) (any, error) { return d.handle(ctx, request.(toolRequest)) })
	stopPulse()
	if err != nil {
		return err
	}
	encoded, err := proto.Marshal(reply.(proto.Message))
	if err != nil {
		return err
	}
	return stream.Send(&pb.AdmitResponse{Message: &pb.AdmitResponse_Reply{Reply: encoded}})
}

func (d *admission) send(message *pb.AdmitResponse) {
	d.sending.Lock()
	defer d.sending.Unlock()
	_ = d.stream.Send(message) // Receiving finds out that the stream has ended.
}

func (d *admission) pulse() (stop func()) {
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(desktopPulse):
				d.send(&pb.AdmitResponse{})
			}
		}
	})
	return func() {
		close(done)
		beating.Wait()
	}
}

// handle lets desktopd act, and answers its questions until it reports.
func (d *admission) handle(ctx context.Context, request toolRequest) (proto.Message, error) {
	c := call.From(ctx)
	if err := d.awaitNoPrompt(ctx, c.Started.Add(pauseLimit(request))); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	grants := &desktopGrants{executor: d.executor, call: c, stop: stop}
	defer grants.release()
	left := max(time.Until(c.Started.Add(desktopTime)), 0)
	d.send(&pb.AdmitResponse{Message: &pb.AdmitResponse_Admitted{Admitted: &pb.DesktopLimits{
		Owner: c.Caller + " " + c.Workspace.GetId(), TimeoutMs: uint32(left.Milliseconds()),
	}}})

	// A call that desktopd has given up on must not go on waiting for an approval, and spend it.
	asking, reported := context.WithCancel(ctx)
	defer reported()
	messages, ended, giveUp := d.receive(reported), ctx.Done(), time.After(left+desktopGrace)
	for {
		select {
		case <-ended:
			ended, giveUp = nil, time.After(desktopGrace)
			d.send(&pb.AdmitResponse{Message: &pb.AdmitResponse_Stop{Stop: fault.From(context.Cause(ctx)).Proto()}})
		case <-giveUp:
			return nil, d.errUnreported()
		case message := <-messages:
			switch m := message.GetMessage().(type) {
			case *pb.AdmitRequest_Question:
				d.send(&pb.AdmitResponse{Message: &pb.AdmitResponse_Answer{Answer: grants.answer(asking, m.Question)}})
			case *pb.AdmitRequest_Failure:
				return nil, fault.FromProto(m.Failure)
			case *pb.AdmitRequest_Reply:
				// What a read saw after its authority ended must not leave.
				if err := grants.stillAllowed(ctx); err != nil && !d.tool.Mutates() {
					return nil, err
				}
				return d.decode(ctx, m.Reply)
			default:
				return nil, d.errUnreported()
			}
		}
	}
}

func pauseLimit(request toolRequest) time.Duration {
	message := request.ProtoReflect()
	if message.Has(message.Descriptor().Fields().ByName("wait_ms")) {
		return tool.Wait(new(request.GetWaitMs()))
	}
	return tool.DefaultWait
}

func (d *admission) awaitNoPrompt(ctx context.Context, until time.Time) error {
	for prompt.Showing(d.state) {
		if !time.Now().Before(until) {
			return errPrompting
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(promptPoll):
		}
	}
	return nil
}

// receive yields desktopd's messages, and is closed when the stream ends.
func (d *admission) receive(reported func()) <-chan *pb.AdmitRequest {
	messages := make(chan *pb.AdmitRequest)
	go func() {
		defer close(messages)
		for {
			message, err := d.stream.Recv()
			if message.GetQuestion() == nil {
				reported()
			}
			if err != nil {
				return
			}
			select {
			case messages <- message:
			case <-d.stream.Context().Done():
				return
			}
		}
	}()
	return messages
}

func (d *admission) errUnreported() error {
	if d.tool.Mutates() {
		return fault.New(fault.OutcomeUnknown, "desktopd did not say how the call ended").WithHint("observe the app before repeating it")
	}
	return fault.New(fault.Unavailable, "desktopd did not answer").WithHint("try again, or run `adminctl doctor`")
}

func (d *admission) decode(ctx context.Context, encoded []byte) (proto.Message, error) {
	reply := d.tool.Reply.New().Interface()
	if err := proto.Unmarshal(encoded, reply); err != nil {
		return nil, err
	}
	if shot, ok := reply.(*pb.CaptureDesktopResponse); ok {
		return shot, fitScreenshot(ctx, shot)
	}
	return reply, nil
}

// fitScreenshot brings the picture within the reply budget, and says what that made of its scale.
func fitScreenshot(ctx context.Context, shot *pb.CaptureDesktopResponse) error {
	fitted, err := picture.Fit(ctx, shot.GetImage().GetData())
	if err != nil {
		return err
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(fitted.Data))
	if err != nil {
		return err
	}
	shot.Image = &pb.Image{MimeType: fitted.MIME, Data: fitted.Data}
	shot.Scale = math.Round(1e4*float64(max(shot.GetWidth(), shot.GetHeight()))/float64(max(size.Width, size.Height))) / 1e4
	return nil
}
