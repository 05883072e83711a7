package x11

import (
	"context"
	"errors"
	"image"
	"slices"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/res"
	"github.com/jezek/xgb/xproto"

	"paddock/internal/desktopd/seat"
)

const (
	// fromPager marks a request to the window manager as the user's own wish.
	fromPager = 2
	// unpinged is how long an app that takes no ping is given to catch up.
	unpinged = 50 * time.Millisecond
)

func (s *server) clients() []xproto.Window {
	return words[xproto.Window](s.property(s.root, s.atoms["_NET_CLIENT_LIST"]))
}

// pids has a zero for each window that has gone, or belongs to another machine.
func (s *server) pids(windows ...xproto.Window) []int {
	cookies := make([]res.QueryClientIdsCookie, len(windows))
	for i, w := range windows {
		cookies[i] = res.QueryClientIds(s.Conn, 1, []res.ClientIdSpec{{Client: uint32(w), Mask: res.ClientIdMaskLocalClientPID}})
	}
	pids := make([]int, len(windows))
	for i, w := range windows {
		// With no window, the server answers about every client.
		if reply, err := cookies[i].Reply(); err == nil && w != 0 && len(reply.Ids) == 1 && len(reply.Ids[0].Value) == 1 {
			pids[i] = int(reply.Ids[0].Value[0])
		}
	}
	return pids
}

// toplevel is the ancestor that is a child of the root, or zero.
func (s *server) toplevel(w xproto.Window) xproto.Window {
	for {
		tree, err := xproto.QueryTree(s.Conn, w).Reply()
		if err != nil || tree.Parent == 0 {
			return 0
		} else if tree.Parent == s.root {
			return w
		}
		w = tree.Parent
	}
}

// framed maps each frame of the window manager's to the app's window inside it.
func (s *server) framed() map[xproto.Window]xproto.Window {
	frames := map[xproto.Window]xproto.Window{}
	for _, client := range s.clients() {
		frames[s.toplevel(client)] = client
	}
	delete(frames, 0)
	return frames
}

// Owners lists the processes that have a managed window.
func (d *Display) Owners(ctx context.Context) ([]int, error) {
	s, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(s.pids(s.clients()...), func(pid int) bool { return pid == 0 }), nil
}

// Bounds is the whole screen, across all monitors.
func (d *Display) Bounds(ctx context.Context) (image.Rectangle, error) {
	s, err := d.connect(ctx)
	if err != nil {
		return image.Rectangle{}, err
	}
	return s.frame(s.root)
}

func (s *server) frame(toplevel xproto.Window) (image.Rectangle, error) {
	g, err := xproto.GetGeometry(s.Conn, xproto.Drawable(toplevel)).Reply()
	if err != nil {
		return image.Rectangle{}, gone(err)
	}
	border := 2 * int(g.BorderWidth)
	return image.Rect(int(g.X), int(g.Y), int(g.X)+int(g.Width)+border, int(g.Y)+int(g.Height)+border), nil
}

// Windows lists what can hide pixels, and the managed windows that are out of sight.
func (d *Display) Windows(ctx context.Context) ([]seat.Window, error) {
	s, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	return s.windows()
}

func (s *server) windows() (windows []seat.Window, err error) {
	frames := s.framed()
	tree, err := xproto.QueryTree(s.Conn, s.root).Reply()
	if err != nil {
		return nil, gone(err)
	}
	cookies := make([]xproto.GetWindowAttributesCookie, len(tree.Children))
	for i, child := range tree.Children {
		cookies[i] = xproto.GetWindowAttributes(s.Conn, child)
	}
	for i, child := range slices.Backward(tree.Children) {
		attributes, err := cookies[i].Reply()
		client, managed := frames[child]
		if err != nil || attributes.Class == xproto.WindowClassInputOnly || !managed && attributes.MapState != xproto.MapStateViewable {
			continue
		}
		if !managed {
			client = child
		}
		w := seat.Window{
			ID: uint32(client), PID: s.pids(client)[0], Popup: !managed && attributes.OverrideRedirect,
			Minimised: attributes.MapState != xproto.MapStateViewable,
		}
		if w.Frame, err = s.frame(child); err == nil {
			w.Title, w.Content = s.title(client), s.content(client)
			windows = append(windows, w)
		}
	}
	return windows, nil
}

// content leaves out the shadow that GTK draws as part of its window.
func (s *server) content(client xproto.Window) image.Rectangle {
	shadow, placed := s.property(client, s.atoms["_GTK_FRAME_EXTENTS"]), xproto.TranslateCoordinates(s.Conn, client, s.root, 0, 0)
	size, sizeErr := xproto.GetGeometry(s.Conn, xproto.Drawable(client)).Reply()
	corner, cornerErr := placed.Reply()
	edges := append(words[uint32](shadow), 0, 0, 0, 0)
	if sizeErr != nil || cornerErr != nil {
		return image.Rectangle{}
	}
	left, right, top, bottom := int(edges[0]), int(edges[1]), int(edges[2]), int(edges[3])
	return image.Rect(left, top, int(size.Width)-right, int(size.Height)-bottom).Add(image.Pt(int(corner.DstX), int(corner.DstY)))
}

func (s *server) title(w xproto.Window) string {
	for _, name := range []xproto.Atom{s.atoms["_NET_WM_NAME"], xproto.AtomWmName} {
		if reply, err := s.property(w, name).Reply(); err == nil && len(reply.Value) > 0 {
			return text(reply)
		}
	}
	return ""
}

// text decodes a property, where the type STRING means Latin-1.
func text(property *xproto.GetPropertyReply) string {
	if property.Type != xproto.AtomString {
		return string(property.Value)
	}
	runes := make([]rune, len(property.Value))
	for i, b := range property.Value {
		runes[i] = rune(b)
	}
	return string(runes)
}

func (s *server) clientsOf(pid int) (own []xproto.Window) {
	clients := s.clients()
	for i, owner := range s.pids(clients...) {
		if owner == pid {
			own = append(own, clients[i])
		}
	}
	return own
}

func (s *server) speaks(w xproto.Window, protocol string) bool {
	return slices.Contains(words[xproto.Atom](s.property(w, s.atoms["WM_PROTOCOLS"])), s.atoms[protocol])
}

// Settle sends a ping, which the app gets to only after the events before it.
func (d *Display) Settle(ctx context.Context, pid int) error {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	return s.settle(ctx, pid)
}

func (s *server) settle(ctx context.Context, pid int) error {
	clients := s.clientsOf(pid)
	at := slices.IndexFunc(clients, func(w xproto.Window) bool { return s.speaks(w, "_NET_WM_PING") })
	if len(clients) == 0 {
		return nil
	} else if at < 0 {
		return seat.Pause(ctx, unpinged)
	}
	s.mu.Lock()
	s.pings++
	stamp, ping, w := s.pings, uint32(s.atoms["_NET_WM_PING"]), clients[at]
	s.mu.Unlock()
	frame := s.toplevel(w)
	err := s.expect(ctx, func(event xgb.Event) bool {
		switch e := event.(type) {
		case xproto.ClientMessageEvent:
			return e.Data.Data32[0] == ping && e.Data.Data32[1] == stamp && e.Data.Data32[2] == uint32(w)
		case xproto.DestroyNotifyEvent:
			return e.Window == frame // A window that closes answers no ping.
		}
		return false
	}, func() error { return s.tell(w, false, "WM_PROTOCOLS", ping, stamp, uint32(w)) })
	if errors.Is(err, seat.ErrGone) {
		return nil
	}
	return err
}

// Quit asks each window to close. One that cannot be asked is left alone, since the window manager would kill its app.
func (d *Display) Quit(ctx context.Context, pid int) error {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	for _, w := range s.clientsOf(pid) {
		if s.speaks(w, "WM_DELETE_WINDOW") {
			if err := s.tell(w, false, "WM_PROTOCOLS", uint32(s.atoms["WM_DELETE_WINDOW"])); err != nil && !errors.Is(err, seat.ErrGone) {
				return err
			}
		}
	}
	return nil
}

// Activate raises and focuses a window, and brings it back if it is minimised.
func (d *Display) Activate(ctx context.Context, w seat.Window) error {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	return s.tell(xproto.Window(w.ID), true, "_NET_ACTIVE_WINDOW", fromPager)
}

// Place sets a window's frame, decorations included.
func (d *Display) Place(ctx context.Context, w seat.Window, frame image.Rectangle) error {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	client := xproto.Window(w.ID)
	inner, err := s.frame(client)
	if err != nil {
		return err
	}
	const remove, allFour = 0, 0xf << 8
	if err := s.tell(client, true, "_NET_WM_STATE", remove,
		uint32(s.atoms["_NET_WM_STATE_MAXIMIZED_VERT"]), uint32(s.atoms["_NET_WM_STATE_MAXIMIZED_HORZ"]), fromPager); err != nil {
		return err
	}
	// The position is the frame's, and the size the client's.
	size := frame.Size().Sub(w.Frame.Size().Sub(inner.Size()))
	return s.tell(client, true, "_NET_MOVERESIZE_WINDOW", xproto.GravityNorthWest|allFour|fromPager<<12,
		uint32(frame.Min.X), uint32(frame.Min.Y), uint32(max(size.X, 1)), uint32(max(size.Y, 1)))
}
