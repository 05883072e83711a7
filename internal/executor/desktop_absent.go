package executor

import (
	"context"

	"paddock/internal/pb"
)

// noDesktopd handles the desktop calls that a gateway sends here because it found no desktopd.
type noDesktopd struct{}

func (noDesktopd) ObserveDesktop(context.Context, *pb.ObserveDesktopRequest) (*pb.ObserveDesktopResponse, error) {
	return nil, errNoDesktopd
}

func (noDesktopd) FindElementAt(context.Context, *pb.FindElementAtRequest) (*pb.FindElementAtResponse, error) {
	return nil, errNoDesktopd
}

func (noDesktopd) ActOnDesktop(context.Context, *pb.ActOnDesktopRequest) (*pb.ActOnDesktopResponse, error) {
	return nil, errNoDesktopd
}

func (noDesktopd) SendDesktopInput(context.Context, *pb.SendDesktopInputRequest) (*pb.SendDesktopInputResponse, error) {
	return nil, errNoDesktopd
}

func (noDesktopd) CaptureDesktop(context.Context, *pb.CaptureDesktopRequest) (*pb.CaptureDesktopResponse, error) {
	return nil, errNoDesktopd
}

func (noDesktopd) ManageApp(context.Context, *pb.ManageAppRequest) (*pb.ManageAppResponse, error) {
	return nil, errNoDesktopd
}

func (noDesktopd) UseClipboard(context.Context, *pb.UseClipboardRequest) (*pb.UseClipboardResponse, error) {
	return nil, errNoDesktopd
}
