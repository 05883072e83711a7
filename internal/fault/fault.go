// Package fault is the one error type that crosses a boundary: a stable code, a
// lowercase message and, wherever something can be done, a hint.
//
// A model or the operator reads these, so they must hold nothing that the
// reader could not otherwise see.
package fault

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"paddock/internal/pb"
)

// Code is the part of an error that programs rely on.
type Code = pb.ErrorCode

// The codes.
const (
	InvalidArgument  = pb.ErrorCode_ERROR_CODE_INVALID_ARGUMENT
	NotFound         = pb.ErrorCode_ERROR_CODE_NOT_FOUND
	Conflict         = pb.ErrorCode_ERROR_CODE_CONFLICT
	Denied           = pb.ErrorCode_ERROR_CODE_DENIED
	ApprovalRequired = pb.ErrorCode_ERROR_CODE_APPROVAL_REQUIRED
	TooLarge         = pb.ErrorCode_ERROR_CODE_TOO_LARGE
	RateLimited      = pb.ErrorCode_ERROR_CODE_RATE_LIMITED
	Timeout          = pb.ErrorCode_ERROR_CODE_TIMEOUT
	Stale            = pb.ErrorCode_ERROR_CODE_STALE
	Unavailable      = pb.ErrorCode_ERROR_CODE_UNAVAILABLE
	Killed           = pb.ErrorCode_ERROR_CODE_KILLED
	OutcomeUnknown   = pb.ErrorCode_ERROR_CODE_OUTCOME_UNKNOWN
	Internal         = pb.ErrorCode_ERROR_CODE_INTERNAL
)

// maxText keeps a message that quotes its input within the reply budget.
const maxText = 6000

// Error is a failure that its reader can act on.
type Error struct {
	Code    Code
	Message string
	Hint    string
	// NeedsPassphrase marks an operator's command that the passphrase would allow.
	NeedsPassphrase bool
	// NeedsToken marks a call refused, before anything ran, for an unknown token.
	NeedsToken bool
	// ApprovalID names the request that an ApprovalRequired call waits for.
	ApprovalID string
	// OAuth is the name under which a remote client is told of the refusal.
	OAuth string
	// CompletedSteps is set when a sequence of steps failed part of the way.
	CompletedSteps *uint32
}

// New makes an error with no hint.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// WithHint returns a copy that says what to do next.
func (e *Error) WithHint(format string, args ...any) *Error {
	hinted := *e
	hinted.Hint = fmt.Sprintf(format, args...)
	return &hinted
}

// WithPrefix returns a copy whose message starts with what was under way.
func (e *Error) WithPrefix(format string, args ...any) *Error {
	prefixed := *e
	prefixed.Message = fmt.Sprintf(format, args...) + e.Message
	return &prefixed
}

func (e *Error) Error() string { return e.Message }

// Line is the message and the hint, for a place that has room for only one text.
func (e *Error) Line() string {
	if e.Hint == "" {
		return e.Message
	}
	return e.Message + "; " + e.Hint
}

// Check is the error as a failed line of `adminctl doctor`.
func (e *Error) Check(name string) *pb.Check {
	return &pb.Check{Name: name, Health: pb.Health_HEALTH_FAILED, Detail: e.Message, Remedy: e.Hint}
}

// Is reports whether err has the code.
func Is(err error, code Code) bool { return err != nil && From(err).Code == code }

// From gives any non-nil error a code: its own, the one that crossed gRPC, or
// the nearest to its cause.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if st, ok := status.FromError(err); ok {
		return fromStatus(st)
	}
	switch {
	case errors.Is(err, context.Canceled):
		return New(Unavailable, "the call was cancelled")
	case errors.Is(err, context.DeadlineExceeded):
		return New(Timeout, "the call ran out of time")
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return New(Unavailable, "%v", err).WithHint("free some disk space, then try again")
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return New(Denied, "%v", err).WithHint("the operating system refused; check the owner and the mode")
	}
	return New(Internal, "%v", err)
}

// CutShort is the error for an act that had begun when why ended it.
func CutShort(why error, act string) *Error {
	return New(OutcomeUnknown, "%s was cut short, and may have had its effect in part or in whole: %s", act, From(why).Message)
}

func fromStatus(st *status.Status) *Error {
	for _, detail := range st.Details() {
		if f, ok := detail.(*pb.Fault); ok {
			return FromProto(f)
		}
	}
	switch st.Code() {
	case codes.Canceled:
		return From(context.Canceled)
	case codes.DeadlineExceeded:
		return From(context.DeadlineExceeded)
	case codes.ResourceExhausted:
		return New(TooLarge, "the request is larger than the executor accepts").WithHint("send it in parts")
	case codes.Unimplemented:
		return New(Denied, "this socket does not offer that call").
			WithHint("if Paddock was just upgraded, run `adminctl stop` so that the new executor starts")
	case codes.Unavailable:
		return New(Unavailable, "the executor cannot be reached: %s", st.Message()).WithHint("run `adminctl doctor`")
	default:
		return New(Internal, "%s", st.Message())
	}
}

// FromProto is the inverse of Proto.
func FromProto(f *pb.Fault) *Error {
	e := &Error{
		Code: f.GetError(), Message: f.GetMessage(), Hint: f.GetHint(),
		NeedsPassphrase: f.GetNeedsPassphrase(), NeedsToken: f.GetNeedsToken(), ApprovalID: f.GetApprovalId(), OAuth: f.GetOauthError(),
	}
	if f != nil {
		e.CompletedSteps = f.CompletedSteps
	}
	return e
}

// Proto is the error as it is sent and stored.
func (e *Error) Proto() *pb.Fault {
	return &pb.Fault{
		Error: e.Code, Message: fit(e.Message), Hint: fit(e.Hint),
		NeedsPassphrase: e.NeedsPassphrase, NeedsToken: e.NeedsToken, ApprovalId: e.ApprovalID, OauthError: e.OAuth,
		CompletedSteps: e.CompletedSteps,
	}
}

// GRPCStatus lets a gRPC handler return the error as it is.
func (e *Error) GRPCStatus() *status.Status {
	st, err := status.New(codes.Aborted, e.Code.String()).WithDetails(e.Proto())
	if err != nil {
		return status.New(codes.Internal, err.Error())
	}
	return st
}

func fit(text string) string {
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
