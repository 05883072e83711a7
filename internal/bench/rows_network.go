package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"
)

// download compares curl in a job, through the proxy, with curl outside. Both report their own times.
func download(proxyFlags string) func(*rig) (sample, sample, error) {
	return func(r *rig) (sample, sample, error) {
		address, err := serveZeros(r.ctx)
		if err != nil {
			return nil, nil, err
		}
		passphrase, err := r.setPassphrase()
		if err == nil {
			_, err = r.admin("workspace", "add", r.ours, "--network", address, passphrase)
		}
		ours, startErr := r.paddock()
		curl := "curl -sSf -o /dev/null -w '%{size_download} %{time_total}' " + address
		return func() (float64, error) {
				got, _, err := ours.runJob(curl + " --noproxy '' " + proxyFlags)
				return curlTime(got.body, err)
			}, func() (float64, error) {
				out, err := r.command(r.ctx, "sh", "-c", curl).Output()
				return curlTime(string(out), err)
			}, errors.Join(err, startErr)
	}
}

func curlTime(report string, err error) (float64, error) {
	var size string
	var seconds float64
	if err == nil {
		_, err = fmt.Sscan(report, &size, &seconds)
	}
	return seconds * 1000, expect(err, "the byte count", size, strconv.Itoa(floodBytes))
}

// serveZeros serves floodBytes to each request until ctx ends.
func serveZeros(ctx context.Context) (address string, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	zeros := make([]byte, floodBytes/1000)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(floodBytes))
		for range 1000 {
			_, _ = w.Write(zeros) // curl counts what arrived.
		}
	})}
	go server.Serve(listener) //nolint:errcheck // curl reports a server that is gone.
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return listener.Addr().String(), nil
}
