package desktopd

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

// silence is how long the executor may send nothing before it counts as hung. It sends twice a second.
const silence = 5 * time.Second

var (
	errExecutorLost = fault.New(fault.Unavailable, "the executor stopped or hung, and desktopd does nothing without it").
			WithHint("try again, or run `adminctl doctor`")
	errOutOfTime = fault.New(fault.Timeout, "the call ran out of time").WithHint("do less in one call")
)

// permit is one call's line to the executor.
type permit struct {
	stream pb.DesktopAdmissionService_AdmitClient
	// owner is whose observations the call may use.
	owner    string
	admitted chan *pb.DesktopLimits
	answers  chan *pb.DesktopAnswer
	// acted is set once the call has been let to change something.
	acted bool
	// mayPaste is set once the call has used the grant to read the clipboard.
	mayPaste bool

	// ended is closed once the executor has had its last word, which is reply or err.
	ended chan struct{}
	reply []byte
	err   error
}

type permitKey struct{}

func permitOf(ctx context.Context) *permit { return ctx.Value(permitKey{}).(*permit) }

func (d *daemon) intercept(remote bool) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if info.FullMethod == pb.DesktopHealthService_CheckDesktop_FullMethodName {
			return handler(ctx, request)
		}
		defer d.busy()
		encoded, err := proto.Marshal(request.(proto.Message))
		if err != nil {
			return nil, fault.From(err)
		}
		reply, err := d.admit(ctx, &pb.DesktopCall{Method: info.FullMethod, Request: encoded, Remote: remote}, request, handler)
		if err != nil {
			return nil, fault.From(err)
		}
		// Fields that a message does not know are sent on as they are, so the executor's reply needs no decoding.
		relayed := &emptypb.Empty{}
		relayed.ProtoReflect().SetUnknown(reply)
		return relayed, nil
	}
}

// admit runs the handler if the executor says so, and returns what the executor makes of the result.
func (d *daemon) admit(ctx context.Context, call *pb.DesktopCall, request any, handler grpc.UnaryHandler) ([]byte, error) {
	conn, err := local.Attach(d.state.AdmissionSocket())
	if err != nil {
		return nil, errNotAdmitted()
	}
	defer conn.Close()
	// The stream outlasts a caller that gives up, so that the audit log learns how far the call came.
	issuer, address := socket.Origin(ctx)
	line, hangUp := context.WithCancel(socket.WithOrigin(socket.WithToken(context.WithoutCancel(ctx), socket.Token(ctx)), issuer, address))
	defer hangUp()
	watchdog := time.AfterFunc(silence, hangUp)
	defer watchdog.Stop()
	stream, err := pb.NewDesktopAdmissionServiceClient(conn).Admit(line)
	if err != nil {
		return nil, errNotAdmitted()
	}

	work := ctx
	if keyed, ok := request.(interface{ GetRequestKey() string }); ok && keyed.GetRequestKey() != "" {
		work = context.WithoutCancel(ctx) // Its caller will ask again, and must find it finished.
	}
	work, stop := context.WithCancelCause(work)
	defer stop(nil)
	defer context.AfterFunc(d.life, func() { stop(errStopping) })()
	p := &permit{stream: stream, admitted: make(chan *pb.DesktopLimits, 1), answers: make(chan *pb.DesktopAnswer, 1), ended: make(chan struct{})}
	p.send(&pb.AdmitRequest{Message: &pb.AdmitRequest_Call{Call: call}})
	go p.listen(watchdog, stop)

	select {
	case limits := <-p.admitted:
		p.owner = limits.GetOwner()
		work, cancel := context.WithTimeoutCause(work, time.Duration(limits.GetTimeoutMs())*time.Millisecond, errOutOfTime)
		defer cancel()
		failure := p.run(context.WithValue(work, permitKey{}, p), request, handler)
		if <-p.ended; errors.Is(p.err, errExecutorLost) && p.acted {
			unknown := fault.New(fault.OutcomeUnknown, "the executor stopped or hung during the call, which took effect in part or in whole").
				WithHint("observe the app before repeating it")
			if failure != nil {
				unknown.CompletedSteps = failure.CompletedSteps
			}
			return nil, unknown
		}
	case <-p.ended:
	}
	if receipt := socket.Receipt(stream.Trailer()); receipt != nil {
		_ = socket.SendReceipt(ctx, receipt) // It fails only if the caller has gone.
	}
	return p.reply, p.err
}

// errNotAdmitted makes a local client start an executor, and try again.
func errNotAdmitted() error {
	refusal := *errExecutorLost
	refusal.NeedsToken = true
	return &refusal
}

func (p *permit) send(message *pb.AdmitRequest) {
	_ = p.stream.Send(message) // listen finds out that the stream has ended.
}

// listen reads the stream to its end, and then stops the work.
func (p *permit) listen(watchdog *time.Timer, stop context.CancelCauseFunc) {
	defer close(p.ended)
	for {
		message, err := p.stream.Recv()
		if err != nil {
			if status.Code(err) == codes.Aborted {
				p.err = fault.From(err)
			} else if !errors.Is(err, io.EOF) {
				p.err = errExecutorLost
			}
			stop(errExecutorLost)
			return
		}
		watchdog.Reset(silence)
		switch m := message.GetMessage().(type) {
		case *pb.AdmitResponse_Admitted:
			p.admitted <- m.Admitted
		case *pb.AdmitResponse_Answer:
			p.answers <- m.Answer
		case *pb.AdmitResponse_Stop:
			stop(fault.FromProto(m.Stop))
		case *pb.AdmitResponse_Reply:
			p.reply = m.Reply
		}
	}
}

// run calls the handler, and reports to the executor.
func (p *permit) run(ctx context.Context, request any, handler grpc.UnaryHandler) (failure *fault.Error) {
	var encoded []byte
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("a handler panicked", "cause", cause, "stack", string(debug.Stack()))
			failure = fault.New(fault.Internal, "the call failed inside desktopd").WithHint("this is a bug; desktopd's log has the details")
		}
		if failure != nil {
			p.send(&pb.AdmitRequest{Message: &pb.AdmitRequest_Failure{Failure: failure.Proto()}})
		} else {
			p.send(&pb.AdmitRequest{Message: &pb.AdmitRequest_Reply{Reply: encoded}})
		}
	}()
	reply, err := handler(ctx, request)
	if err == nil {
		pb.RepairText(reply.(proto.Message))
		encoded, err = proto.Marshal(reply.(proto.Message))
	}
	if err != nil {
		return fault.From(err)
	}
	return nil
}

// ask puts a question. Once one is abandoned ctx has ended, so no later one can take its answer.
func ask(ctx context.Context, question *pb.DesktopQuestion) (*pb.DesktopAnswer, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p := permitOf(ctx)
	pb.RepairText(question)
	p.send(&pb.AdmitRequest{Message: &pb.AdmitRequest_Question{Question: question}})
	select {
	case answer := <-p.answers:
		if answer.GetRefusal() != nil {
			return nil, fault.FromProto(answer.GetRefusal())
		}
		return answer, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// need has the executor use a grant for this call.
func need(ctx context.Context, access pb.DesktopAccess, app string) error {
	_, err := ask(ctx, &pb.DesktopQuestion{Need: access, App: app})
	return err
}

// proceed comes before each thing that changes anything.
func proceed(ctx context.Context) error {
	_, err := ask(ctx, &pb.DesktopQuestion{})
	if err == nil {
		permitOf(ctx).acted = true
	}
	return err
}

// standings says what the caller may do with each app. One that is missing from the result is refused.
func standings(ctx context.Context, apps []string) (map[string]pb.AppStanding, error) {
	result := map[string]pb.AppStanding{}
	if len(apps) == 0 {
		return result, nil
	}
	answer, err := ask(ctx, &pb.DesktopQuestion{Sort: apps})
	for i, standing := range answer.GetStandings() {
		if standing != pb.AppStanding_APP_STANDING_UNSPECIFIED {
			result[apps[i]] = standing
		}
	}
	return result, err
}
