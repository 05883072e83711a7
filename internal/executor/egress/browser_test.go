package egress

import (
	"net"
	"testing"
)

// blockBox has one port of a loopback that it shares, as a sandbox on macOS does.
type blockBox struct {
	Box
	port uint16
}

func (b blockBox) Owns(port uint16) bool { return port == b.port }

func TestABrowserGetsOnlyTheJobsPortsOfASharedLoopback(t *testing.T) {
	const jobs, others, proxy, forwarded = 2, 3, 4, 5
	defer ownPorts.claim(forwarded)()
	boxes := []*attached{{Box: blockBox{port: jobs}, proxy: &Proxy{address: &net.TCPAddr{Port: proxy}}}}
	for _, c := range []struct {
		shared       bool
		port         uint16
		reached, own bool
	}{
		{true, jobs, true, false}, {true, others, false, false}, {true, proxy, false, true}, {true, forwarded, false, true},
		{false, others, true, false}, {false, proxy, false, true}, {false, forwarded, true, false},
	} {
		servers, own := (&Network{shared: c.shared, boxes: boxes}).servers(c.port, nil)
		if reached := !own && len(servers) > 0; reached != c.reached || own != c.own {
			t.Errorf("%+v: reached %v, own %v", c, reached, own)
		}
	}
}
