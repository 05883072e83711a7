package gateway

import (
	"net"

	"paddock/internal/gateway/handover"
	"paddock/internal/socket"
)

// connectDesktop reaches the socket of desktopd on which only remote clients' tokens count.
func (h *host) connectDesktop() (handover.Socket, error) {
	conn, err := socket.Connect(h.executor.State.PublicDesktopSocket())
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
