package egress

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"paddock/internal/executor/call"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// fakeBox has a job that echoes on every port. It stands for macOS if it is shared.
type fakeBox struct {
	t      *testing.T
	shared bool
	opened map[uint16]net.Listener
	done   chan struct{}
	once   sync.Once
}

func (b *fakeBox) Proxy(context.Context) (net.Listener, error) { return listen(b.t), nil }

func (b *fakeBox) Listen(_ context.Context, port uint16) (net.Listener, error) {
	if b.opened[port] = nil; !b.shared {
		b.opened[port] = listen(b.t)
	}
	return b.opened[port], nil
}

func (b *fakeBox) Dial(context.Context, uint16) (net.Conn, error) {
	return net.Dial("tcp", echo(b.t).Addr().String())
}

func (b *fakeBox) Done() <-chan struct{} { return b.done }

func (b *fakeBox) Close() error {
	b.once.Do(func() { close(b.done) })
	return nil
}

func attach(t *testing.T, goos string, settings *pb.Settings) (*Network, *fakeBox) {
	t.Helper()
	n := NewNetwork(t.Context(), goos, func() *pb.Settings { return settings })
	box := &fakeBox{t: t, shared: goos == "darwin", opened: map[uint16]net.Listener{}, done: make(chan struct{})}
	t.Cleanup(func() {
		n.Close()
		_ = box.Close()
	})
	must(n.Attach(t.Context(), box, nil)).Begin(call.Grants{})
	return n, box
}

func TestAForwardWaitsForItsPortAndGivesItBack(t *testing.T) {
	squatter := listen(t)
	settings := &pb.Settings{Forwards: []*pb.Forward{{JobPort: 3000, HostPort: uint32(portOf(squatter))}}}
	if err := CheckSettings(nil, settings); !fault.Is(err, fault.Conflict) || CheckSettings(settings, settings) != nil {
		t.Errorf("a new forward to a taken port: %v", err)
	}
	n, _ := attach(t, "linux", settings)
	if warnings := fmt.Sprint(n.Prepare()); !strings.Contains(warnings, "is taken") || !strings.Contains(warnings, "--forward 3000:PORT") {
		t.Errorf("warnings: %s", warnings)
	}
	squatter.Close()
	if warnings := n.Prepare(); warnings != nil || !ownPorts.has(portOf(squatter)) {
		t.Fatalf("once it is free: %s", warnings)
	}
	c := dial(t, squatter.Addr().String()).echoes()
	settings.Forwards = nil
	n.Refresh()
	c.isClosed()
	if ownPorts.has(portOf(squatter)) {
		t.Error("the port still counts as Paddock's")
	}
}

func TestALoopbackEntryOpensThatPort(t *testing.T) {
	service, denied := echo(t), echo(t)
	hosts := fmt.Sprintf("%s,%s", service.Addr(), denied.Addr())
	for _, goos := range []string{"linux", "darwin"} {
		settings := &pb.Settings{Network: network(hosts), DenyHosts: []string{denied.Addr().String()}}
		n, box := attach(t, goos, settings)
		n.Prepare()
		mirror, opened := box.opened[portOf(service)]
		if !opened || len(box.opened) != 1 {
			t.Fatalf("%s opened %v", goos, box.opened)
		}
		ended := func() { <-box.done }
		if goos == "linux" {
			ended = dial(t, mirror.Addr().String()).echoes().isClosed
		}
		settings.Network = nil
		n.Refresh()
		ended()
	}
}

func TestAForwardOnMacOSNeverOpensAnotherProgramsPort(t *testing.T) {
	service := listen(t)
	port := uint32(portOf(service))
	n, box := attach(t, "darwin", &pb.Settings{Forwards: []*pb.Forward{{JobPort: port, HostPort: port}}})
	if warnings := n.Prepare(); len(warnings) != 1 || len(box.opened) != 0 {
		t.Fatalf("opened %v with %q", box.opened, warnings)
	}
	service.Close()
	if warnings := n.Prepare(); warnings != nil || len(box.opened) != 1 || len(n.forwards) != 0 {
		t.Fatalf("once it is free: opened %v with %q", box.opened, warnings)
	}
}

func TestTheWholeLoopbackCannotBeListed(t *testing.T) {
	for hosts, fits := range map[string]bool{"localhost": false, "::1": false, "127.0.0.0/8:80": false, "localhost:80,10.0.0.1": true} {
		if err := CheckSettings(nil, &pb.Settings{Network: network(hosts)}); (err == nil) != fits {
			t.Errorf("%s: %v", hosts, err)
		}
	}
}
