package atspi

import (
	"bufio"
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godbus/dbus/v5"

	"paddock/internal/desktopd/seat"
	"paddock/internal/socket"
)

// inFlight is few enough calls to fit a socket's buffer, so that sending them never waits for the app.
const inFlight = 128

// app is one connection to the bus that offers a tree.
type app struct {
	root ref
	pid  int
	bus  line
	// focused had the focus when the tree was last read with no menu open. It is nil if nothing did.
	focused  atomic.Pointer[holder]
	menuOpen func(ctx context.Context, pid int) bool
	gtk4     atomic.Bool

	mu sync.Mutex
	// socket is the app's own, if it has one. It spares each call the hop through the bus.
	socket *string
	direct *dbus.Conn
}

// line is a way to call one app.
type line struct {
	conn *dbus.Conn
	name string
}

// reading returns the line for reading.
func (a *app) reading(ctx context.Context) (line, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.direct == nil || !a.direct.Connected() {
		var err error
		if a.direct, err = a.dial(ctx); a.direct == nil {
			return a.bus, err
		}
	}
	return line{a.direct, a.root.Name}, nil
}

// acting returns a line for one action. GTK runs the action inside the handler of the
// call, so a button that opens a modal dialog blocks its line until that closes.
func (a *app) acting(ctx context.Context) (_ line, done func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	conn, err := a.dial(ctx)
	if conn == nil {
		return a.bus, func() {}, err
	}
	return line{conn, a.root.Name}, func() { _ = conn.Close() }, nil
}

// dial gives no connection and no error if the app can be reached only through the bus.
func (a *app) dial(ctx context.Context) (*dbus.Conn, error) {
	if a.socket == nil {
		// Asking also makes GTK fill its cache.
		var address, toolkit, version string
		if err := a.bus.all(ctx, method(a.root.Path, "Application.GetApplicationBusAddress", &address),
			property(a.root.Path, "Application", "ToolkitName", &toolkit), property(a.root.Path, "Application", "Version", &version)); err != nil {
			return nil, err
		}
		a.gtk4.Store(strings.EqualFold(toolkit, "gtk") && strings.HasPrefix(version, "4."))
		path, isPath := strings.CutPrefix(address, "unix:path=")
		if path, _, _ = strings.Cut(path, ","); !isPath {
			path = ""
		}
		path, _ = dbus.UnescapeBusAddressValue(path)
		a.socket = &path
	}
	if *a.socket == "" {
		return nil, nil
	}
	plain, err := socket.Connect(*a.socket)
	if err != nil {
		return nil, nil // A sandboxed app's socket is out of reach, and the bus is not.
	}
	defer context.AfterFunc(ctx, func() { plain.Close() })()
	_ = plain.SetReadDeadline(time.Now().Add(seat.Patience))
	conn, err := dbus.NewConn(&buffered{plain, bufio.NewReaderSize(plain, 32<<10)})
	if err == nil {
		err = conn.Auth(nil)
	}
	if err != nil {
		plain.Close()
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			return nil, seat.ErrFrozen
		}
		return nil, context.Cause(ctx)
	}
	return conn, plain.SetReadDeadline(time.Time{})
}

func (a *app) hangUp() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.direct != nil {
		_ = a.direct.Close()
	}
}

// buffered saves the library's several reads for each message, and bounds its writes.
type buffered struct {
	net.Conn
	in *bufio.Reader
}

func (b *buffered) Read(data []byte) (int, error) { return b.in.Read(data) }

func (b *buffered) Write(data []byte) (int, error) {
	_ = b.SetWriteDeadline(time.Now().Add(seat.Patience))
	return b.Conn.Write(data)
}

// request is one call. Its answer goes to into, and err says if the app declined it.
type request struct {
	path   dbus.ObjectPath
	method string
	args   []any
	into   any
	// rest takes the values after the first, where an answer has several.
	rest []any
	err  error
}

// errDeclined is an app's own error for a call, or an answer of another type than the protocol's.
var errDeclined = errors.New("the app declined the call")

func declined(err error) bool { return errors.Is(err, errDeclined) }

func method(path dbus.ObjectPath, name string, into any, args ...any) *request {
	return &request{path: path, method: prefix + name, into: into, args: args}
}

func property(path dbus.ObjectPath, iface, name string, into any) *request {
	return &request{path: path, method: getProp, into: into, args: []any{prefix + iface, name}}
}

func (l line) call(ctx context.Context, path dbus.ObjectPath, name string, into any, args ...any) error {
	return l.one(ctx, &request{path: path, method: name, into: into, args: args})
}

func (l line) one(ctx context.Context, r *request) error {
	if err := l.all(ctx, r); err != nil {
		return err
	}
	return r.err
}

// all sends the requests without waiting for each answer. It fails only if the app is frozen or gone.
func (l line) all(ctx context.Context, requests ...*request) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(seat.Patience, cancel)
	defer watchdog.Stop()
	calls := make([]*dbus.Call, len(requests))
	sent := 0
	for i, r := range requests {
		for ; sent < min(i+inFlight, len(requests)); sent++ {
			next := requests[sent]
			calls[sent] = l.conn.Object(l.name, next.path).GoWithContext(limited, next.method, dbus.FlagNoAutoStart, nil, next.args...)
		}
		answer := <-calls[i].Done
		watchdog.Reset(seat.Patience)
		refusal, refused := errors.AsType[dbus.Error](answer.Err)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case limited.Err() != nil:
			return seat.ErrFrozen
		case refused && !strings.HasSuffix(refusal.Name, ".ServiceUnknown") && !strings.HasSuffix(refusal.Name, ".NoReply") &&
			!strings.HasSuffix(refusal.Name, ".NameHasNoOwner"):
			r.err = errDeclined
		case answer.Err != nil && l.conn.Connected() && !refused:
			r.err = errDeclined
		case answer.Err != nil:
			return seat.ErrGone
		case r.into != nil && answer.Store(append([]any{r.into}, r.rest...)...) != nil:
			r.err = errDeclined
		}
	}
	return nil
}
