// Package handover gives a confined process its connections. It asks for one by
// kind, a single byte, and its parent opens that and passes the descriptor.
//
// The parent trusts nothing that comes down the line, and reads from no connection that it hands over.
package handover

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

// Kind is what is asked for.
type Kind byte

// The kinds.
const (
	// Visitor is the next connection to the listener.
	Visitor Kind = iota + 1
	// Executor is a connection to the public socket.
	Executor
	// Canary is an unconnected socket of the host's network, which the asker must prove unable to use.
	Canary
	// Desktop is a connection to desktopd's public socket.
	Desktop
	// Uplink is a further line, on which the kinds below are offered to a gateway that is paired with a relay.
	Uplink
	// Briefing is a Parcel with the pairing, the trusted authorities and the kept keys.
	Briefing
	// Certificate is a Parcel with the operator's own certificate.
	Certificate
	// Relay is a connection to the relay. It ends the one before it.
	Relay
	// Authority is a connection to the ACME server.
	Authority
	// Keys is the Deposit for the ACME account and its certificate.
	Keys
	// Status is the Deposit for the state of the tunnel.
	Status
)

// Socket is a connection or a file.
type Socket interface {
	syscall.Conn
	io.Closer
}

// Line is one end. It carries one request at a time, so whatever may wait long needs a line of its own.
type Line struct {
	mu   sync.Mutex
	conn *net.UnixConn
}

// Pair returns the parent's end, and the file for the child to Open.
func Pair() (*Line, *os.File, error) {
	file, theirs, err := socket.Pair()
	if err != nil {
		return nil, nil, err
	}
	ours, err := Open(file)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// Open takes over a file from Pair.
func Open(file *os.File) (*Line, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(errors.New("the line is not a Unix socket"), conn.Close())
	}
	return &Line{conn: unixConn}, nil
}

// Close ends Serve and Ask, at both ends.
func (l *Line) Close() { l.conn.Close() }

// Serve answers until the line ends. An answer is the length of a fault and the fault, or zero and a descriptor.
func (l *Line) Serve(open func(Kind) (Socket, error)) {
	var asked [1]byte
	for {
		if _, err := l.conn.Read(asked[:]); err != nil {
			return
		}
		opened, err := open(Kind(asked[0]))
		if err != nil {
			encoded, _ := proto.Marshal(fault.From(err).Proto()) // Proto has made its text valid, and short.
			_, err = l.conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(encoded))), encoded...))
		} else {
			err = l.pass(opened)
		}
		if err != nil {
			return
		}
	}
}

func (l *Line) pass(opened Socket) error {
	defer opened.Close()
	raw, err := opened.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { _, _, err = l.conn.WriteMsgUnix(make([]byte, 2), syscall.UnixRights(int(fd)), nil) })
	if err = errors.Join(err, controlErr); err == nil {
		// macOS may take a socket that only a message refers to for garbage, so ours stays open until this receipt.
		_, err = l.conn.Read(make([]byte, 1))
	}
	return err
}

// Ask returns a descriptor. Its error is net.ErrClosed once the line has ended.
func (l *Line) Ask(kind Kind) (*os.File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	length, rights := make([]byte, 2), make([]byte, syscall.CmsgSpace(4))
	if _, err := l.conn.Write([]byte{byte(kind)}); err != nil {
		return nil, net.ErrClosed
	}
	n, rightsBytes, _, _, err := l.conn.ReadMsgUnix(length, rights)
	if err != nil || n != len(length) {
		return nil, net.ErrClosed
	}
	if encoded := make([]byte, binary.BigEndian.Uint16(length)); len(encoded) > 0 {
		var refusal pb.Fault
		if _, err := io.ReadFull(l.conn, encoded); err != nil || proto.Unmarshal(encoded, &refusal) != nil {
			return nil, net.ErrClosed
		}
		return nil, fault.FromProto(&refusal)
	}
	_, _ = l.conn.Write([]byte{0}) // The next request finds out if the line has ended.
	if messages, _ := syscall.ParseSocketControlMessage(rights[:rightsBytes]); len(messages) == 1 {
		if fds, _ := syscall.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "handed over"), nil
		}
	}
	return nil, fault.New(fault.Unavailable, "the gateway has too many open connections").WithHint("try again in a moment")
}

// Dial is Ask for a connection.
func (l *Line) Dial(kind Kind) (net.Conn, error) {
	file, err := l.Ask(kind)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileConn(file)
}
