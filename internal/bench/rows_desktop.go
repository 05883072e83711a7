package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"

	"paddock/internal/e2e/xsession"
	"paddock/internal/paths"
)

const (
	// observeLimit is the most that the reply may take, in KB.
	observeLimit = 12
	factory      = "gtk3-widget-factory"
	// factoryNodes is fewer than its tree has, and more than it has while it starts.
	factoryNodes = 200
)

// factoryRow is the widget factory on a desktop of its own, with Paddock granted to observe it.
type factoryRow struct {
	client *client
	bus    *dbus.Conn
}

func (r *rig) factory() (*factoryRow, error) {
	// A socket's path must be short.
	dir, err := os.MkdirTemp("", "paddock-x-")
	if err != nil {
		return nil, err
	}
	session, err := xsession.Start(dir, func(program string, args ...string) *exec.Cmd { return r.command(r.ctx, program, args...) })
	r.cleanUps = append(r.cleanUps, func() {
		if session != nil {
			session.Close()
		}
		_ = os.RemoveAll(dir)
	})
	if err != nil {
		return nil, err
	}
	passphrase, passphraseErr := r.setPassphrase()
	_, addErr := r.admin("workspace", "add", r.ours)
	_, grantErr := r.admin("grant", "add", "desktop", "--workspace", r.ours, "app="+factory, "access=observe", passphrase)
	if err := cmp.Or(
		passphraseErr, addErr, grantErr, session.Run(session.Command(factory)), session.Run(session.Command(filepath.Join(r.bin, paths.Desktopd))),
	); err != nil {
		return nil, err
	}
	f := &factoryRow{}
	if f.client, err = r.start(r.command(r.ctx, filepath.Join(r.bin, paths.Gateway), "stdio", "--workspace", r.ours, "--scopes", "desktop")); err != nil {
		return nil, err
	}
	if err := f.client.handshake(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if _, _, err = f.observe(); err == nil || time.Now().After(deadline) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	launcher, err := dbus.Connect(session.BusAddress, dbus.WithContext(r.ctx))
	if err != nil {
		return nil, err
	}
	var address string
	if err := launcher.Object("org.a11y.Bus", "/org/a11y/bus").Call("org.a11y.Bus.GetAddress", 0).Store(&address); err != nil {
		return nil, err
	}
	f.bus, err = dbus.Connect(address, dbus.WithContext(r.ctx))
	return f, err
}

func (f *factoryRow) observe() (text string, took float64, err error) {
	text, took, err = f.client.call("desktop_observe", args{"app": factory})
	for _, want := range []string{`toggle_button "togglebutton"`, `value="entry"`, `page_tab "page 3"`, "slider", "table_cell"} {
		if err == nil && (!strings.Contains(text, want) || strings.Contains(text, "next_cursor")) {
			err = fmt.Errorf("the tree lacks %s, or is not whole: %.300s", want, text)
		}
	}
	return text, took, err
}

type accessible struct {
	Name string
	Path dbus.ObjectPath
}

// walk reads the tree as a plain client does: each element in turn, with one call for each fact.
func (f *factoryRow) walk(at accessible) (nodes int, err error) {
	const iface = "org.a11y.atspi.Accessible"
	object := f.bus.Object(at.Name, at.Path)
	var children []accessible
	if err := cmp.Or(
		object.Call(iface+".GetChildren", 0).Store(&children), object.Call(iface+".GetRole", 0).Err, object.Call(iface+".GetState", 0).Err,
		object.Call(iface+".GetInterfaces", 0).Err, object.Call("org.freedesktop.DBus.Properties.Get", 0, iface, "Name").Err,
	); err != nil {
		return 0, err
	}
	object.Call("org.a11y.atspi.Component.GetExtents", 0, uint32(0)) // An application has none.
	for _, child := range children {
		below, err := f.walk(child)
		if nodes += below; err != nil {
			return 0, err
		}
	}
	return nodes + 1, nil
}

func observeTime(r *rig) (sample, sample, error) {
	f, err := r.factory()
	return func() (float64, error) {
			_, took, err := f.observe()
			return took, err
		}, func() (float64, error) {
			start := time.Now()
			nodes, err := f.walk(accessible{"org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root"})
			if err == nil && nodes < factoryNodes {
				err = fmt.Errorf("the walk found only %d elements", nodes)
			}
			return since(start), err
		}, err
}

func observeSize(r *rig) (sample, sample, error) {
	f, err := r.factory()
	return func() (float64, error) {
		text, _, err := f.observe()
		return float64(len(text)) / 1000, err
	}, func() (float64, error) { return observeLimit, nil }, err
}
