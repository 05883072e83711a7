package relay

import (
	"net"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
)

func TestAVisitorWhoLeavesStrandsNoAnswer(t *testing.T) {
	near, far := net.Pipe()
	relay, _ := yamux.Server(near, nil)
	computer, _ := yamux.Client(far, nil)
	t.Cleanup(func() { _, _ = relay.Close(), computer.Close() })
	stream, err := relay.OpenStream()
	if err != nil {
		t.Fatal(err)
	}
	answer, err := computer.AcceptStream()
	if err != nil {
		t.Fatal(err)
	}
	visitor, gone := net.Pipe()
	gone.Close()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		join(&arrival{Conn: visitor}, stream)
	}()
	_ = answer.SetDeadline(time.Now().Add(10 * time.Second))
	if _, err := answer.Write(make([]byte, 1<<20)); err != nil {
		t.Fatal(err)
	}
	select {
	case <-ended:
		t.Fatal("an open stream is no longer counted")
	default:
	}
	_ = answer.Close()
	<-ended
}
