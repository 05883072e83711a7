// Package tlshello finds the server that a TLS client asks for, and takes no part in the handshake.
//
// The client is untrusted. crypto/tls does the parsing, and reads no more than a hello's greatest size.
package tlshello

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
)

// Read returns the name in the hello that from starts with, and all that it took from there. ok is false if there is no hello.
func Read(from io.Reader) (serverName string, taken []byte, ok bool) {
	var heard bytes.Buffer
	_ = tls.Server(unanswered{from: io.TeeReader(from, &heard)}, &tls.Config{ // It is made to fail.
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			serverName, ok = hello.ServerName, true
			return nil, errors.ErrUnsupported
		},
	}).Handshake()
	return serverName, heard.Bytes(), ok
}

// unanswered is a connection that can only be read. A handshake with no context asks nothing else of it.
type unanswered struct {
	net.Conn
	from io.Reader
}

func (u unanswered) Read(p []byte) (int, error) { return u.from.Read(p) }
func (unanswered) Write([]byte) (int, error)    { return 0, errors.ErrUnsupported }
