// Package x11 finds windows, captures them and sends input on an X server.
//
// A window's owner is what the server says of its connection, never a property that the client set.
package x11

import (
	"context"
	"errors"
	"image"
	"io"
	"log"
	"os"
	"sync"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/res"
	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

// ErrWayland is given even where Xwayland runs, since it cannot say what covers its windows.
var ErrWayland = fault.New(fault.Unavailable, "under Wayland, desktopd cannot see windows, pixels or the clipboard, or send input").
	WithHint("desktop_observe with an app and desktop_act still work; the rest needs an X11 session")

var atomNames = []string{
	"_NET_CLIENT_LIST", "_NET_WM_NAME", "_NET_WM_PING", "_NET_WM_WINDOW_TYPE", "_NET_WM_WINDOW_TYPE_DND", "_NET_WM_WINDOW_TYPE_TOOLTIP",
	"_NET_ACTIVE_WINDOW", "_NET_MOVERESIZE_WINDOW", "_GTK_FRAME_EXTENTS", "_NET_WM_STATE", "_NET_WM_STATE_MAXIMIZED_VERT", "_NET_WM_STATE_MAXIMIZED_HORZ",
	"WM_PROTOCOLS", "WM_DELETE_WINDOW", "UTF8_STRING", "CLIPBOARD", "TARGETS", "INCR", "x-kde-passwordManagerHint",
}

// Display is the X server that DISPLAY names. The zero value is ready.
type Display struct {
	mu      sync.Mutex
	current *server

	// These belong to the one call that is sending input.
	pointer image.Point
	held    seat.Modifiers
	buttons uint8
}

// server is one connection.
type server struct {
	*xgb.Conn
	root xproto.Window
	// own is never mapped. It owns the clipboard, and probes for grabs.
	own   xproto.Window
	atoms map[string]xproto.Atom
	// closed is closed with the connection.
	closed chan struct{}

	mu        sync.Mutex
	listeners map[*func(xgb.Event)]bool
	pings     uint32
	clipboard []byte
}

func (d *Display) connect(ctx context.Context) (*server, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if os.Getenv("WAYLAND_DISPLAY") != "" || os.Getenv("XDG_SESSION_TYPE") == "wayland" {
		return nil, ErrWayland
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current != nil {
		select {
		case <-d.current.closed:
		default:
			return d.current, nil
		}
	}
	s, err := open()
	if err != nil && !errors.Is(err, ErrWayland) {
		err = fault.New(fault.Unavailable, "desktopd cannot use the X server %q: %v", os.Getenv("DISPLAY"), err).
			WithHint("start desktopd inside the desktop session, with its DISPLAY and XAUTHORITY")
	}
	d.current = s
	return s, err
}

var quieten = sync.OnceFunc(func() { xgb.Logger = log.New(io.Discard, "", 0) })

func open() (_ *server, err error) {
	quieten()
	conn, err := xgb.NewConn()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	const xwayland = "XWAYLAND"
	if found, err := xproto.QueryExtension(conn, uint16(len(xwayland)), xwayland).Reply(); err == nil && found.Present {
		return nil, ErrWayland
	}
	if err := errors.Join(res.Init(conn), xtest.Init(conn)); err != nil {
		return nil, err
	}
	s := &server{
		Conn: conn, root: xproto.Setup(conn).DefaultScreen(conn).Root,
		atoms: map[string]xproto.Atom{}, closed: make(chan struct{}), listeners: map[*func(xgb.Event)]bool{},
	}
	for _, name := range atomNames {
		atom, err := xproto.InternAtom(conn, false, uint16(len(name)), name).Reply()
		if err != nil {
			return nil, err
		}
		s.atoms[name] = atom.Atom
	}
	if s.own, err = s.newWindow(); err != nil {
		return nil, err
	}
	// Answers to pings go to those who watch the root's children.
	if err := xproto.ChangeWindowAttributesChecked(conn, s.root, xproto.CwEventMask, []uint32{xproto.EventMaskSubstructureNotify}).Check(); err != nil {
		return nil, err
	}
	go s.dispatch()
	return s, nil
}

func (s *server) newWindow() (xproto.Window, error) {
	id, err := xproto.NewWindowId(s.Conn)
	if err != nil {
		return 0, err
	}
	return id, xproto.CreateWindowChecked(s.Conn, 0, id, s.root, 0, 0, 1, 1, 0, xproto.WindowClassInputOnly, 0,
		xproto.CwEventMask, []uint32{xproto.EventMaskPropertyChange}).Check()
}

func (s *server) dispatch() {
	defer close(s.closed)
	for {
		event, err := s.WaitForEvent()
		if event == nil && err == nil {
			return
		}
		if asked, ok := event.(xproto.SelectionRequestEvent); ok {
			// The library stops reading answers while events queue up, so this loop must never wait for it.
			go s.serveClipboard(asked)
		}
		s.mu.Lock()
		for listener := range s.listeners {
			(*listener)(event)
		}
		s.mu.Unlock()
	}
}

// expect calls cause, and waits for an event that matches.
func (s *server) expect(ctx context.Context, match func(xgb.Event) bool, cause func() error) error {
	matched := make(chan struct{}, 1)
	listener := func(event xgb.Event) {
		if len(matched) == 0 && match(event) {
			matched <- struct{}{}
		}
	}
	s.mu.Lock()
	s.listeners[&listener] = true
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.listeners, &listener)
	}()
	if err := cause(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, seat.Patience, seat.ErrFrozen)
	defer cancel()
	select {
	case <-matched:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// gone explains an error of the server's, which nearly always means that a window has just closed.
func gone(err error) error {
	if _, fromServer := errors.AsType[xgb.Error](err); fromServer {
		return seat.ErrGone
	} else if err != nil {
		return fault.New(fault.Unavailable, "the X server has gone: %v", err).WithHint("try again")
	}
	return nil
}

func (s *server) property(w xproto.Window, name xproto.Atom) xproto.GetPropertyCookie {
	const maxWords = 4096
	return xproto.GetProperty(s.Conn, false, w, name, xproto.GetPropertyTypeAny, 0, maxWords)
}

// words reads a property that is a list of windows or atoms. It is empty if the window has gone.
func words[T ~uint32](cookie xproto.GetPropertyCookie) []T {
	if reply, err := cookie.Reply(); err == nil && reply.Format == 32 {
		return decodeWords[T](reply.Value)
	}
	return nil
}

func decodeWords[T ~uint32](value []byte) (list []T) {
	for ; len(value) >= 4; value = value[4:] {
		list = append(list, T(xgb.Get32(value)))
	}
	return list
}

// tell sends a client message about a window: to the window manager, or else to its owner.
func (s *server) tell(w xproto.Window, toManager bool, kind string, data ...uint32) error {
	event := xproto.ClientMessageEvent{
		Format: 32, Window: w, Type: s.atoms[kind], Data: xproto.ClientMessageDataUnionData32New(append(data, make([]uint32, 5-len(data))...)),
	}
	to, mask := w, uint32(0)
	if toManager {
		to, mask = s.root, xproto.EventMaskSubstructureRedirect|xproto.EventMaskSubstructureNotify
	}
	return gone(xproto.SendEventChecked(s.Conn, false, to, mask, string(event.Bytes())).Check())
}
