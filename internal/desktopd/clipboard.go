package desktopd

import (
	"context"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (d *daemon) UseClipboard(ctx context.Context, req *pb.UseClipboardRequest) (*pb.UseClipboardResponse, error) {
	writes, access := req.GetAction() == pb.ClipboardAction_CLIPBOARD_ACTION_WRITE, pb.DesktopAccess_DESKTOP_ACCESS_CLIPBOARD_READ
	if writes != (req.Text != nil) {
		return nil, fault.New(fault.InvalidArgument, "write needs text, and read takes none").WithHint("empty text clears the clipboard")
	} else if writes {
		access = pb.DesktopAccess_DESKTOP_ACCESS_CLIPBOARD_WRITE
	}
	if err := need(ctx, access, ""); err != nil {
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
	if writes {
		return &pb.UseClipboardResponse{Size: new(uint32(len(req.GetText())))}, d.seat.WriteClipboard(ctx, req.GetText())
	}
	text, err := d.seat.ReadClipboard(ctx)
	if err != nil {
		return nil, err
	}
	const cutNote = "only the start is shown; max_bytes allows more"
	text = strings.ToValidUTF8(text, "\uFFFD")
	reply := &pb.UseClipboardResponse{Size: new(uint32(len(text))), Body: tool.Prefix(text, tool.BodyBudget(req.GetMaxBytes(), len(cutNote)))}
	if len(reply.GetBody()) < len(text) {
		reply.Note = cutNote
	}
	return reply, nil
}
