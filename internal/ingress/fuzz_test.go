package ingress

import (
	"flag"
	"io"
	"reflect"
	"strings"
	"testing"
)

func FuzzOrigin(f *testing.F) {
	for _, seed := range []string{"HTTPS://Bücher.example:443/mcp/", "http://[::1]:0080", "https://a@b", "http://１２７.0.0.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		origin, ok := Origin(text)
		if again, _ := Origin(origin); ok && (again != origin || strings.ContainsFunc(origin, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' })) {
			t.Errorf("%q gives %q, and that %q", text, origin, again)
		}
	})
}

// Options reach an installed gateway as its arguments, and must mean the same there.
func FuzzOptions(f *testing.F) {
	f.Add("localhost:7223", "https://paddock.example.com/mcp", "10.0.0.0/8, ::ffff:127.0.0.1")
	f.Add("[::1]:0", "http://localhost", "")
	f.Fuzz(func(t *testing.T, listen, public, proxies string) {
		read := func(args ...string) (o Options, err error) {
			flags := flag.NewFlagSet("", flag.ContinueOnError)
			flags.SetOutput(io.Discard)
			o.Bind(flags)
			err = flags.Parse(args)
			return o, err
		}
		options, err := read("--listen", listen, "--public-url", public, "--trusted-proxy", proxies)
		if again, againErr := read(options.Args()...); err == nil && (againErr != nil || !reflect.DeepEqual(again, options)) {
			t.Errorf("%+v became %+v: %v", options, again, againErr)
		}
	})
}
