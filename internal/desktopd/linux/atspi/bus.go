// Package atspi reads and operates apps through AT-SPI2. Every call has a deadline, since any app can stop answering.
package atspi

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/godbus/dbus/v5"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

const (
	prefix   = "org.a11y.atspi."
	rootPath = dbus.ObjectPath("/org/a11y/atspi/accessible/root")
	nullPath = dbus.ObjectPath("/org/a11y/atspi/null")
	getProp  = "org.freedesktop.DBus.Properties.Get"
)

// ref is how AT-SPI names an object.
type ref struct {
	Name string
	Path dbus.ObjectPath
}

// Bus is the session's accessibility bus. It is safe for concurrent use.
type Bus struct {
	// MenuOpen must be set. Some toolkits leave their menus out of the tree.
	MenuOpen func(ctx context.Context, pid int) bool

	mu   sync.Mutex
	conn *dbus.Conn
	// apps are by their unique names, which the bus never gives out twice.
	apps map[string]*app
}

func errNoBus(err error) error {
	return fault.New(fault.Unavailable, "desktopd cannot reach the accessibility bus: %v", err).
		WithHint("install at-spi2-core, and start desktopd inside the desktop session")
}

// askSession makes one call to the launcher of the accessibility bus.
func askSession[T any](ctx context.Context, method string, args ...any) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*seat.Patience)
	defer cancel()
	session, err := dbus.SessionBusPrivateNoAutoStartup(dbus.WithContext(ctx))
	if err != nil {
		return answer, err
	}
	if err = session.Auth(nil); err == nil {
		err = session.Hello()
	}
	if err == nil {
		err = session.Object("org.a11y.Bus", "/org/a11y/bus").CallWithContext(ctx, method, 0, args...).Store(&answer)
	}
	return answer, err
}

// Enabled reports whether the session tells toolkits to offer their trees. GTK does so regardless.
func (*Bus) Enabled(ctx context.Context) bool {
	enabled, _ := askSession[bool](ctx, getProp, "org.a11y.Status", "IsEnabled")
	return enabled
}

func (b *Bus) connect(ctx context.Context) (err error) {
	if b.conn != nil && b.conn.Connected() {
		return nil
	}
	b.keep(nil)
	address := os.Getenv("AT_SPI_BUS_ADDRESS")
	if address == "" {
		if address, err = askSession[string](ctx, "org.a11y.Bus.GetAddress"); err != nil {
			return err
		}
	}
	b.conn, err = dbus.Connect(address)
	return err
}

// keep makes these the known apps, and hangs up on the rest.
func (b *Bus) keep(apps map[string]*app) {
	for name, a := range b.apps {
		if apps[name] == nil {
			go a.hangUp()
		}
	}
	b.apps = apps
}

// Registered lists the processes that offer a tree. It asks none of them, so a frozen one is no obstacle.
func (b *Bus) Registered(ctx context.Context) (pids []int, err error) {
	apps, err := b.refresh(ctx)
	for _, a := range apps {
		pids = append(pids, a.pid)
	}
	return pids, err
}

func (b *Bus) refresh(ctx context.Context) ([]*app, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.connect(ctx); err != nil {
		return nil, errNoBus(err)
	}
	limited, cancel := context.WithTimeout(ctx, 2*seat.Patience)
	defer cancel()
	var roots []ref
	if err := b.conn.Object(prefix+"Registry", rootPath).CallWithContext(limited, prefix+"Accessible.GetChildren", 0).Store(&roots); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, errNoBus(err)
	}
	apps := map[string]*app{}
	for _, root := range roots {
		var pid uint32
		if known := b.apps[root.Name]; known != nil {
			apps[root.Name] = known
		} else if b.conn.BusObject().CallWithContext(limited, "org.freedesktop.DBus.GetConnectionUnixProcessID", 0, root.Name).Store(&pid) == nil {
			apps[root.Name] = &app{root: root, pid: int(pid), bus: line{conn: b.conn, name: root.Name}, menuOpen: b.MenuOpen}
		}
	}
	b.keep(apps)
	return slices.Collect(maps.Values(apps)), nil
}

// appsOf finds a process's connections. It has two if it uses two toolkits.
func (b *Bus) appsOf(ctx context.Context, pid int) (apps []*app, err error) {
	other := func(a *app) bool { return a.pid != pid }
	b.mu.Lock()
	apps = slices.DeleteFunc(slices.Collect(maps.Values(b.apps)), other)
	b.mu.Unlock()
	if len(apps) == 0 {
		apps, err = b.refresh(ctx)
		if apps = slices.DeleteFunc(apps, other); err == nil && len(apps) == 0 {
			err = seat.ErrNoTree
		}
	}
	slices.SortFunc(apps, func(x, y *app) int { return strings.Compare(x.root.Name, y.root.Name) })
	return apps, err
}
