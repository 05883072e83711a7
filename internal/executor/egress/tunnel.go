package egress

import (
	"context"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Check refuses a destination that no grant can allow.
func Check(*pb.Settings, Destination) error { return fault.New(fault.Unavailable, "the proxy is not built yet") }

// Tunnel starts a proxy that reaches only one destination.
func Tunnel(context.Context, *pb.Settings, Destination) (proxyURL string, stop func(), err error) {
	return "", nil, fault.New(fault.Unavailable, "the proxy is not built yet")
}
