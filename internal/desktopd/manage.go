package desktopd

import (
	"context"
	"image"
	"slices"
	"time"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (d *daemon) ManageApp(ctx context.Context, req *pb.ManageAppRequest) (*pb.ManageAppResponse, error) {
	if err := checkPlacement(req); err != nil {
		return nil, err
	}
	a, err := d.open(ctx, control, req.GetApp())
	if err != nil {
		return nil, err
	}
	done, err := d.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if err := proceed(ctx); err != nil {
		return nil, err
	}
	achieved, err := a.manage(ctx, req)
	if err != nil {
		return nil, err
	}
	limit := effectTime
	if req.GetAction() == pb.AppAction_APP_ACTION_LAUNCH || req.WaitMs != nil {
		limit = tool.Wait(req.WaitMs)
	}
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)-time.Second)
	}
	// It has been done by now, so a failure to look is no failure of the call.
	verified, _ := seat.Await(ctx, limit, achieved)
	reply := &pb.ManageAppResponse{Verified: &verified}
	if windows, err := a.windows(ctx); err == nil && ctx.Err() == nil {
		reply.Body, _ = fit(describeWindows(windows, ""), tool.BodyBudget(0, 0))
	}
	return reply, nil
}

func checkPlacement(req *pb.ManageAppRequest) error {
	moves, resizes := req.GetAction() == pb.AppAction_APP_ACTION_MOVE, req.GetAction() == pb.AppAction_APP_ACTION_RESIZE
	switch {
	case (req.X == nil) != (req.Y == nil) || (req.GetWidth() == 0) != (req.GetHeight() == 0),
		moves && req.X == nil, resizes && req.GetWidth() == 0, !moves && !resizes && (req.X != nil || req.GetWidth() != 0):
		return fault.New(fault.InvalidArgument, "those arguments do not go with %s", tool.Name(req.GetAction())).
			WithHint("move takes x and y, and resize takes width and height")
	case max(req.GetX(), -req.GetX(), req.GetY(), -req.GetY()) > maxCoordinate || max(req.GetWidth(), req.GetHeight()) > maxCoordinate:
		return fault.New(fault.InvalidArgument, "the position or size is beyond any screen").WithHint("the limit is %d", maxCoordinate)
	}
	return nil
}

// manage asks for the change, and returns a test of whether it has come about.
func (a app) manage(ctx context.Context, req *pb.ManageAppRequest) (achieved func() (bool, error), err error) {
	switch req.GetAction() {
	case pb.AppAction_APP_ACTION_LAUNCH:
		achieved = func() (bool, error) {
			if windows, err := a.windows(ctx); err == nil {
				return len(windows) > 0, nil
			}
			pids, err := a.processes(ctx) // Wayland lists no windows.
			return len(pids) > 0, err
		}
		if running, err := achieved(); running || err != nil {
			return achieved, err
		}
		return achieved, a.seat.Launch(ctx, a.name)
	case pb.AppAction_APP_ACTION_QUIT:
		if req.GetWindow() != 0 {
			return nil, fault.New(fault.InvalidArgument, "quit closes every window of the app").WithHint("leave window out, or press its close button")
		}
		pids, err := a.requireRunning(ctx)
		for _, pid := range pids {
			if err == nil {
				err = a.seat.Quit(ctx, pid)
			}
		}
		return func() (bool, error) { return !slices.ContainsFunc(pids, a.owns), nil }, err
	}
	w, err := a.window(ctx, req.GetWindow())
	if err != nil {
		return nil, err
	}
	if req.GetAction() == pb.AppAction_APP_ACTION_ACTIVATE {
		return func() (bool, error) {
			pid, err := a.seat.KeyOwner(ctx)
			front, _ := a.window(ctx, 0)
			return pid == w.PID && front.ID == w.ID, err
		}, a.seat.Activate(ctx, w)
	}
	corner, size := w.Frame.Min, w.Frame.Size()
	if req.X != nil {
		corner = image.Pt(int(req.GetX()), int(req.GetY()))
	}
	if req.GetWidth() != 0 {
		size = image.Pt(int(req.GetWidth()), int(req.GetHeight()))
	}
	frame := image.Rectangle{Min: corner, Max: corner.Add(size)}
	if bounds, err := a.seat.Bounds(ctx); err != nil {
		return nil, err
	} else if !frame.Overlaps(bounds) {
		return nil, fault.New(fault.InvalidArgument, "the window would be off the screen").WithHint("the screen is %v", bounds)
	}
	return func() (bool, error) {
		now, err := a.window(ctx, w.ID)
		return now.Frame == frame, err
	}, a.seat.Place(ctx, w, frame)
}
