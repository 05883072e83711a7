package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"

	"golang.org/x/net/netutil"

	"paddock/internal/gateway/front"
	"paddock/internal/gateway/handover"
	"paddock/internal/heap"
	"paddock/internal/ingress"
	"paddock/internal/local"
	"paddock/internal/paths"
	"paddock/internal/sandbox/native"
)

// confinedCommand is how `serve` runs its other half. It is no command for people.
const confinedCommand = "confined"

const maxConnections = 4096

// orders are the confined half's one argument.
type orders struct {
	Options  ingress.Options
	Instance string
	Canaries canaries
}

// serveInside is the half of `serve` that reads from the network.
func serveInside(ctx context.Context, args []string) error {
	var o orders
	visitors, inErr := handover.Open(os.Stdin)
	others, outErr := handover.Open(os.Stdout)
	if inErr != nil || outErr != nil || len(args) != 1 || json.Unmarshal([]byte(args[0]), &o) != nil {
		return usageError("there is no command %q", confinedCommand)
	}
	if err := o.Canaries.prove(native.Seal, func() (*os.File, error) { return others.Ask(handover.Canary) }); err != nil {
		return err
	}
	// The libraries would log what strangers send, and each client's state.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	executor := local.NewRedialer(func(context.Context) (*local.Conn, error) {
		conn, err := others.Dial(handover.Executor)
		if err != nil {
			return nil, err
		}
		return local.Over(conn)
	})
	executor.Desktop = func() (net.Conn, error) { return others.Dial(handover.Desktop) }
	handler, err := front.New(o.Options, o.Instance, executor)
	if err != nil {
		return err
	}
	// As in the stdio gateway, one thread spares each call its wake-ups. The executor does the work.
	runtime.GOMAXPROCS(1)
	busy := heap.Tune()
	logger := log.New(os.Stderr, paths.Gateway+": ", 0)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer busy()
			handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 30 * time.Second,
		// Longer than a proxy keeps its idle connections, so that it is the one to close them.
		IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 32 << 10,
		ErrorLog: log.New(withoutHandshakes{os.Stderr}, logger.Prefix(), 0),
	}
	if o.Options.Relayed {
		relayed, err := listenThroughRelay(ctx, others, o.Instance, logger)
		if err != nil {
			return err
		}
		go server.Serve(relayed) //nolint:errcheck // It ends only with the server.
	}
	hostGone := make(chan struct{})
	go func() {
		defer close(hostGone)
		_ = server.Serve(netutil.LimitListener(lineListener{visitors, o.Options}, maxConnections)) // It ends only with the line.
	}()
	select {
	case <-ctx.Done():
	case <-hostGone:
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastReplies/2)
	defer cancel()
	_ = server.Shutdown(last) // Exiting cuts what is left.
	return nil
}

// withoutHandshakes drops the line that net/http logs for each stranger whose TLS fails.
type withoutHandshakes struct{ io.Writer }

func (w withoutHandshakes) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("TLS handshake error")) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}

// lineListener accepts what the host has accepted.
type lineListener struct {
	line    *handover.Line
	options ingress.Options
}

func (l lineListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.line.Dial(handover.Visitor)
		if err == nil || errors.Is(err, net.ErrClosed) {
			return conn, err
		}
		time.Sleep(50 * time.Millisecond) // Out of descriptors, most likely.
	}
}

func (l lineListener) Close() error {
	l.line.Close()
	return nil
}

func (l lineListener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.options.Listen) }
