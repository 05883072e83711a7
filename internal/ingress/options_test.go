package ingress

import (
	"flag"
	"io"
	"strings"
	"testing"
)

func TestOptionsAreReadAsPeopleTypeThem(t *testing.T) {
	parse := func(args []string) (o Options, err error) {
		flags := flag.NewFlagSet("", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		o.Bind(flags)
		if err := flags.Parse(args); err != nil {
			return o, err
		}
		return o.Settle("/state")
	}
	for given, want := range map[string]string{
		"--listen 8080":           "--listen 127.0.0.1:8080",
		"--listen :8080":          "--listen 127.0.0.1:8080",
		"--listen LocalHost:8080": "--listen 127.0.0.1:8080",
		"--listen [::1]:1 --public-url http://[0::1]:80/":              "--listen [::1]:1 --public-url http://[::1]",
		"--listen 0.0.0.0:1 --public-url HTTPS://Bücher.Test:443/mcp/": "--listen 0.0.0.0:1 --public-url https://xn--bcher-kva.test",
		"--listen 1 --public-url https://a.test:8443":                  "--listen 127.0.0.1:1 --public-url https://a.test:8443",
		"--listen 1 --trusted-proxy ::ffff:127.0.0.1,10.0.0.0/8":       "--listen 127.0.0.1:1 --trusted-proxy 127.0.0.1/32 --trusted-proxy 10.0.0.0/8",
		"--listen 0.0.0.0:1": "", "--listen 0.0.0.0:1 --public-url http://localhost:1": "", "--listen host.test:1": "", "--listen 70000": "",
		"--public-url a.test": "", "--public-url http://a.test": "", "--public-url https://a.test/x": "", "--public-url https://u@a.test": "",
		"--public-url https://a.test?": "", "--public-url https://": "", "--public-url https://a.test:0": "", "--trusted-proxy proxy.test": "",
	} {
		o, err := parse(strings.Fields(given))
		if want == "" && err != nil {
			continue
		}
		again, _ := parse(o.Args())
		if got := strings.Join(o.Args(), " "); err != nil || got != want || strings.Join(again.Args(), " ") != want {
			t.Errorf("%s: got %q, %v", given, got, err)
		}
	}
	one, _ := Options{}.Settle("/one")
	other, _ := Options{}.Settle("/other")
	if one.Listen == other.Listen || !one.Listen.Addr().IsLoopback() {
		t.Errorf("two installations listen on %s and %s", one.Listen, other.Listen)
	}
}
