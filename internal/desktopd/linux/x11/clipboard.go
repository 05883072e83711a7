package x11

import (
	"context"
	"slices"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"

	"paddock/internal/desktopd/seat"
)

// WriteClipboard makes desktopd the clipboard's owner. As with any X client, the text lasts while it runs.
func (d *Display) WriteClipboard(ctx context.Context, text string) error {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.clipboard = []byte(text)
	s.mu.Unlock()
	return gone(xproto.SetSelectionOwnerChecked(s.Conn, s.own, s.atoms["CLIPBOARD"], xproto.TimeCurrentTime).Check())
}

func (s *server) serveClipboard(asked xproto.SelectionRequestEvent) {
	s.mu.Lock()
	text := s.clipboard
	s.mu.Unlock()
	into := asked.Property
	if into == xproto.AtomNone {
		into = asked.Target
	}
	switch utf8 := s.atoms["UTF8_STRING"]; asked.Target {
	case s.atoms["TARGETS"]:
		targets := make([]byte, 8)
		xgb.Put32(targets, uint32(asked.Target))
		xgb.Put32(targets[4:], uint32(utf8))
		xproto.ChangeProperty(s.Conn, xproto.PropModeReplace, asked.Requestor, into, xproto.AtomAtom, 32, 2, targets)
	case utf8:
		// The tool's limit on text is well within one request.
		xproto.ChangeProperty(s.Conn, xproto.PropModeReplace, asked.Requestor, into, utf8, 8, uint32(len(text)), text)
	default:
		into = xproto.AtomNone
	}
	xproto.SendEvent(s.Conn, false, asked.Requestor, 0, string(xproto.SelectionNotifyEvent{
		Time: asked.Time, Requestor: asked.Requestor, Selection: asked.Selection, Target: asked.Target, Property: into,
	}.Bytes()))
}

// ReadClipboard gives nothing if the clipboard holds no text.
func (d *Display) ReadClipboard(ctx context.Context) (string, error) {
	s, err := d.connect(ctx)
	if err != nil {
		return "", err
	}
	// A window of its own keeps a late answer from being taken for the next one.
	inbox, err := s.newWindow()
	if err != nil {
		return "", gone(err)
	}
	defer xproto.DestroyWindow(s.Conn, inbox)
	offered, err := s.convert(ctx, inbox, s.atoms["TARGETS"])
	if err != nil {
		return "", err
	}
	targets := decodeWords[xproto.Atom](offered.Value)
	if slices.Contains(targets, s.atoms["x-kde-passwordManagerHint"]) {
		return "", seat.ErrConcealed
	}
	for _, target := range []xproto.Atom{s.atoms["UTF8_STRING"], xproto.AtomString} {
		if slices.Contains(targets, target) {
			content, err := s.convert(ctx, inbox, target)
			if err != nil {
				return "", err
			}
			return text(content), nil
		}
	}
	return "", nil
}

// convert has the owner put the clipboard in a property, in one piece or in several.
func (s *server) convert(ctx context.Context, inbox xproto.Window, target xproto.Atom) (*xproto.GetPropertyReply, error) {
	slot := s.atoms["CLIPBOARD"]
	read := func() (*xproto.GetPropertyReply, error) {
		reply, err := xproto.GetProperty(s.Conn, false, inbox, slot, xproto.GetPropertyTypeAny, 0, seat.MaxClipboard/4).Reply()
		if err == nil && reply.BytesAfter > 0 {
			return nil, seat.ErrClipboard
		}
		return reply, gone(err)
	}
	erase := func() error { return gone(xproto.DeletePropertyChecked(s.Conn, inbox, slot).Check()) }
	err := s.expect(ctx, func(event xgb.Event) bool {
		e, ok := event.(xproto.SelectionNotifyEvent)
		return ok && e.Requestor == inbox
	}, func() error {
		xproto.DeleteProperty(s.Conn, inbox, slot)
		return gone(xproto.ConvertSelectionChecked(s.Conn, inbox, slot, target, slot, xproto.TimeCurrentTime).Check())
	})
	if err != nil {
		return nil, err
	}
	whole, err := read()
	if err != nil || whole.Type != s.atoms["INCR"] {
		return whole, err
	}
	for whole.Value = nil; len(whole.Value) <= seat.MaxClipboard; {
		if err := s.expect(ctx, func(event xgb.Event) bool {
			e, ok := event.(xproto.PropertyNotifyEvent)
			return ok && e.Window == inbox && e.State == xproto.PropertyNewValue
		}, erase); err != nil {
			return nil, err
		}
		piece, err := read()
		if err != nil || len(piece.Value) == 0 {
			return whole, err
		}
		whole.Type, whole.Value = piece.Type, append(whole.Value, piece.Value...)
	}
	return nil, seat.ErrClipboard
}
