package sandboxtest

import (
	"fmt"
	"io"
	"net"
	"runtime"
	"strconv"
	"time"
)

// greet answers each connection with a word, until the listener is closed.
func greet(listener net.Listener, word string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, word)
		conn.Close()
	}
}

// hostListener is on a free port of the host's loopback.
func (f *Fixture) hostListener() (net.Listener, uint16) {
	f.t.Helper()
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	f.Must(err)
	f.t.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

func proxy(f *Fixture) {
	listener, err := f.Open().Box.Proxy(f.t.Context())
	f.Must(err)
	if again, err := f.Box.Proxy(f.t.Context()); again != listener {
		f.t.Errorf("a second call gave another listener (%v)", err)
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		greet(listener, "proxy")
	}()
	fetch := `"$ACTOR" act fetch ` + listener.Addr().String()
	f.Prints(fetch, "proxy")
	other, _ := f.hostListener()
	f.Refuses(`"$ACTOR" act dial tcp ` + other.Addr().String())

	first := f.Box
	f.Box, f.Spec.Dir = nil, f.Path("../boxes/two")
	f.Open().Refuses(fetch)
	f.Must(first.Close())
	select {
	case <-closed:
	case <-time.After(Patience):
		f.t.Error("the listener outlived its sandbox")
	}
	if _, err := first.Proxy(f.t.Context()); err == nil {
		f.t.Error("a closed sandbox gave a listener")
	}
}

func listen(f *Fixture) {
	host, port := f.hostListener()
	go greet(host, "host")
	fetch := `"$ACTOR" act fetch ` + host.Addr().String()
	f.Open().Refuses(fetch)
	listener, err := f.Box.Listen(f.t.Context(), port)
	f.Must(err)
	if runtime.GOOS == "darwin" {
		f.Prints(fetch, "host")
		return
	}
	go greet(listener, "inside")
	f.Prints(fetch, "inside")
	if _, err := f.Box.Listen(f.t.Context(), port); err == nil {
		f.t.Error("one port was taken twice")
	}
	f.Must(listener.Close())
	f.Refuses(fetch)
	listener, err = f.Box.Listen(f.t.Context(), port)
	f.Must(err)
	go greet(listener, "again")
	f.Prints(fetch, "again")
}

func dialIn(f *Fixture) {
	f.Open()
	hosts := []string{"127.0.0.1"}
	if listener, err := net.Listen("tcp6", "[::1]:0"); err == nil {
		listener.Close()
		hosts = append(hosts, "[::1]")
	}
	for _, host := range hosts {
		job := f.Start(f.Shell(`"$ACTOR" act greet "` + host + `:${PORT:-0}"`))
		line, _, err := job.output.ReadLine()
		f.Must(err)
		port, err := strconv.ParseUint(string(line), 10, 16)
		f.Must(err)
		conn, err := f.Box.Dial(f.t.Context(), uint16(port))
		f.Must(err)
		f.Must(conn.SetDeadline(time.Now().Add(Patience)))
		if word, err := io.ReadAll(conn); string(word) != "job" {
			f.t.Errorf("the server on %s said %q (%v)", host, word, err)
		}
		conn.Close()
		job.Finish()
		if _, err := f.Box.Dial(f.t.Context(), uint16(port)); err == nil {
			f.t.Errorf("the server on %s was reached after it ended", host)
		}
	}
	if _, port := f.hostListener(); runtime.GOOS == "linux" {
		if _, err := f.Box.Dial(f.t.Context(), port); err == nil {
			f.t.Error("Dial reached the host's loopback")
		}
	}
}

// openLoopback has nothing to open on Linux.
func openLoopback(f *Fixture) {
	host, _ := f.hostListener()
	command := f.Open().Shell(`"$ACTOR" act dial tcp ` + host.Addr().String())
	command.OpenLoopback, command.Online = true, true
	if output, exit := f.Start(command).Finish(); (exit.Code == 0) != (runtime.GOOS == "darwin") || exit.LoopbackDenied {
		f.t.Errorf("the job printed %q and ended with %+v", output, exit)
	}
	command.OpenLoopback = false
	if output, exit := f.Start(command).Finish(); exit.Code == 0 {
		f.t.Errorf("without OpenLoopback, the job printed %q and ended with %+v", output, exit)
	}
}
