package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"paddock/internal/e2e/signin"
	"paddock/internal/ingress"
	"paddock/internal/paths"
)

const (
	crowd     = 200
	crowdTime = time.Minute
)

// remote is a running gateway.
type remote struct {
	*rig
	ingress.Gateway
	site                 signin.Site
	passphrase, clientID string
	// dial opens a caller's connection.
	dial func() (net.Conn, error)
}

func (r *rig) gateway() (*remote, error) {
	passphrase, err := r.setPassphrase()
	if err != nil {
		return nil, err
	}
	g := &remote{rig: r, passphrase: passphrase}
	cmd := r.command(r.ctx, filepath.Join(r.bin, paths.Gateway), "serve", "--listen", "0")
	said, err := cmd.StderrPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return nil, err
	}
	r.cleanUps = append(r.cleanUps, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	first, _ := bufio.NewReader(said).ReadString('\n')
	running := ingress.Running(r.state)
	if len(running) != 1 || !running[0].Listening {
		return nil, fmt.Errorf("the gateway did not start: %s", first)
	}
	g.Gateway, g.site = running[0], signin.Site{URL: running[0].Issuer()}
	g.dial = func() (net.Conn, error) { return net.Dial("tcp", g.Listen.String()) }
	g.clientID, err = g.site.Register("bench", signin.Callback)
	return g, err
}

// connect signs a new caller in, and gives it a connection of its own.
func (g *remote) connect() (*client, error) {
	var pairing struct{ Code string }
	out, err := g.admin("connect", "--workspace", g.ours, g.passphrase)
	if err = errors.Join(err, json.Unmarshal(out, &pairing)); err != nil {
		return nil, err
	}
	tokens, err := g.site.SignIn(signin.NewAttempt(g.clientID, signin.Callback), pairing.Code)
	if err != nil {
		return nil, err
	}
	conn, err := g.dial()
	if err != nil {
		return nil, err
	}
	g.cleanUps = append(g.cleanUps, func() { conn.Close() })
	wire := &httpWire{Conn: conn, replies: bufio.NewReader(conn), head: fmt.Sprintf(
		"POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nMCP-Protocol-Version: %s\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n",
		ingress.MCPPath, g.Listen, tokens.Access, protocol)}
	return &client{in: wire, out: bufio.NewReaderSize(wire, 64<<10)}, nil
}

// httpWire posts each line, and reads the bodies of the answers as lines. Like the client of a pipe, it has no goroutine.
type httpWire struct {
	net.Conn
	head    string
	replies *bufio.Reader
	body    io.Reader
}

func (w *httpWire) Write(line []byte) (int, error) {
	_, err := w.Conn.Write(fmt.Appendf(nil, "%sContent-Length: %d\r\n\r\n%s", w.head, len(line), line))
	return len(line), err
}

func (w *httpWire) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if w.body == nil {
			response, err := http.ReadResponse(w.replies, nil) //nolint:bodyclose // It is read to its end.
			if err != nil {
				return 0, err
			} else if response.StatusCode != http.StatusOK {
				return 0, errors.New(response.Status)
			}
			w.body = response.Body
		}
		if n, err = w.body.Read(p); errors.Is(err, io.EOF) {
			w.body, err = nil, nil
		}
	}
	return n, err
}

func readOverHTTP(r *rig) (sample, sample, error) {
	g, err := r.gateway()
	if err != nil {
		return nil, nil, err
	}
	overHTTP, httpErr := g.connect()
	overStdio, stdioErr := r.paddock()
	return func() (float64, error) { return r.readOurs(overHTTP) }, func() (float64, error) { return r.readOurs(overStdio) },
		errors.Join(httpErr, stdioErr, r.put(fileName, page(0)))
}

// crowdMemory has every caller read as fast as it can for a minute, and fails at the first error. It compares
// the daemons' greatest memory in the last quarter of that with the greatest in the second.
func crowdMemory(r *rig) (sample, sample, error) {
	g, err := r.gateway()
	err = errors.Join(err, r.put(fileName, page(0)))
	clients := make([]*client, crowd)
	for i := 0; i < crowd && err == nil; i++ {
		// The gateway closes a connection that sends nothing at first.
		if clients[i], err = g.connect(); err == nil {
			_, err = r.readOurs(clients[i])
		}
	}
	executor, pidErr := r.executorPID()
	if err = errors.Join(err, pidErr); err != nil {
		return nil, nil, err
	}
	var reading sync.WaitGroup
	failures, calls, start := make([]error, crowd+1), make([]int, crowd), time.Now()
	for i, c := range clients {
		reading.Go(func() {
			for ; failures[i] == nil && time.Since(start) < crowdTime; calls[i]++ {
				_, failures[i] = r.readOurs(c)
			}
		})
	}
	var peaks [4]float64
	for ; time.Since(start) < crowdTime && failures[crowd] == nil; time.Sleep(crowdTime / 200) {
		quarter, now := min(4*time.Since(start)/crowdTime, 3), 0.0
		// The pages of the store's file are the kernel's to drop, so they do not count.
		now, failures[crowd] = treeMiB("Pss_Anon", g.PID, executor)
		peaks[quarter] = max(peaks[quarter], now)
	}
	reading.Wait()
	total := 0
	for _, n := range calls {
		total += n
	}
	fmt.Fprintf(os.Stderr, "%d callers made %d reads in %v\n", crowd, total, crowdTime)
	return func() (float64, error) { return peaks[3], nil }, func() (float64, error) { return peaks[1], nil }, errors.Join(failures...)
}
