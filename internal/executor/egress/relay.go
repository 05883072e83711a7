package egress

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"

	"paddock/internal/tlshello"
)

// bulkBytes is how much a stream carries before it counts as a bulk transfer.
const bulkBytes = 256 << 10

// bulkStreams are few because Go splices through a 1 MiB pipe for each, and Linux
// gives a user who holds 64 MiB of pipes only tiny ones, in every program.
var bulkStreams = make(slots, 16)

// relay carries bytes both ways until both ways have ended, or ctx has, and closes both
// connections. If set, opening sends the client's first bytes, while the server may speak already.
func relay(ctx context.Context, client, server net.Conn, opening func() error) {
	closeBoth := func() {
		client.Close()
		server.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if opening != nil && opening() != nil || carry(server, client) != nil {
			closeBoth()
		}
	}()
	if carry(client, server) != nil {
		closeBoth()
	}
	<-sent
}

// carry copies one way, and passes the end on.
func carry(to, from net.Conn) error {
	// The wrappers hide the methods by which io.Copy would splice.
	writer, reader := struct{ io.Writer }{to}, struct{ io.Reader }{from}
	_, err := io.CopyN(writer, reader, bulkBytes)
	switch {
	case err != nil:
	case bulkStreams.take():
		_, err = io.Copy(to, from)
		bulkStreams.free()
	default:
		_, err = io.Copy(writer, reader)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return closeWrite(to)
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// readOpening reads a client's first bytes, which begin with early. If they
// are a TLS hello, it reads all of that and returns the server that it names.
func readOpening(client net.Conn, early []byte) (opening []byte, serverName string) {
	if len(early) == 0 {
		early = make([]byte, 2048)
		n, _ := client.Read(early) // The next read meets the same end.
		early = early[:n]
	}
	handshake := []byte{22, 3}
	if len(early) == 0 || !bytes.HasPrefix(early, handshake[:min(len(early), len(handshake))]) {
		return early, ""
	}
	unread := bytes.NewReader(early)
	serverName, opening, _ = tlshello.Read(io.MultiReader(unread, client))
	return append(opening, early[len(early)-unread.Len():]...), serverName
}
