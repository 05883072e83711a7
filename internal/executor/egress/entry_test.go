package egress

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEntriesHaveOneForm(t *testing.T) {
	for text, want := range map[string]string{
		"Example.TEST.":              "example.test",
		"example.test.:0443":         "example.test:443",
		"*.Example.test:80":          "*.example.test:80",
		"run-*.*.example.test":       "run-*.*.example.test",
		"Bücher.test":                "xn--bcher-kva.test",
		"bu\u0308cher。test":          "xn--bcher-kva.test",
		"ｅｘａｍ\u00adple.test":         "example.test",
		"r3---a_b.example.test":      "r3---a_b.example.test",
		"１２７.０.０.１:80":               "127.0.0.1:80",
		"127.0.0.1.":                 "127.0.0.1",
		"[::FFFF:7f00:1]:80":         "127.0.0.1:80",
		"0:0::1":                     "[::1]",
		"10.1.2.3/8:443":             "10.0.0.0/8:443",
		"10.1.2.3/32":                "10.1.2.3",
		"fd00::/8":                   "[fd00::/8]",
		"[64:ff9b::127.0.0.1]:65535": "[64:ff9b::7f00:1]:65535",
	} {
		if got, err := ParseEntry(text); err != nil || got.String() != want {
			t.Errorf("%q is %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestBadHostsAreRefusedWithAHint(t *testing.T) {
	for _, text := range []string{
		"", ".", "*", "*:443", "a.*", "**.a.test", "a..test", "a.test..", ".a.test", "a b.test", "a.test\n", "a\x00.test", "a\xff.test",
		"https://a.test", "a.test/path", "user@a.test", "a.test:", "a.test:0", "a.test:65536", "a.test:+80", "a.test:http", "a.test,b.test",
		"2130706433", "0x7f000001", "0x7f.1", "0177.0.0.1", "127.1", "1.2.3.4.5", "*.0.0.1", "%31.test",
		"[fe80::1%eth0]:80", "fe80::1％eth0", "[::1", "[::1]80", "[a.test]:80", "::ffff:10.0.0.0/104", "xn--a.test",
		strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 130) + "test", strings.Repeat("a", 1<<20),
	} {
		got, err := ParseEntry(text)
		if !fault.Is(err, fault.InvalidArgument) || fault.From(err).Hint == "" || len(err.Error()) > 400 {
			t.Errorf("%.50q is %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"a.test", "*.a.test:80", "10.0.0.0/8:80", "::1"} {
		if got, err := ParseDestination(text); err == nil {
			t.Errorf("%q is the destination %q", text, got)
		}
	}
}

func TestCovers(t *testing.T) {
	for _, c := range []struct{ entry, covered, others string }{
		{"a.test", "a.test a.test:1", "x.a.test xa.test *.a.test 1.2.3.4"},
		{"a.test:443", "a.test:443", "a.test a.test:80"},
		{"*.a.test", "x.a.test x.y.a.test:1 *.a.test *.x.a.test x*.a.test", "a.test xa.test a.test.evil.test *.test"},
		{"run-*.a.test", "run-1.a.test run-x*.a.test", "run-1.x.a.test x.run-1.a.test *.a.test"},
		{"x.*.a.test", "x.y.a.test", "x.y.z.a.test *.y.a.test"},
		{"10.0.0.0/8", "10.1.2.3:1 10.1.0.0/16", "11.0.0.1 10.0.0.0/7 a.test ::1"},
		{"localhost:5", "localhost:5 127.0.0.1:5 [::1]:5", "127.0.0.2:5 127.0.0.1:6 x.localhost:5"},
	} {
		for want, texts := range map[bool]string{true: c.covered, false: c.others} {
			for text := range strings.FieldsSeq(texts) {
				if must(ParseEntry(c.entry)).Covers(must(ParseEntry(text))) != want {
					t.Errorf("%s covers %s: want %v", c.entry, text, want)
				}
			}
		}
	}
}

func TestCanonicalFormIsStable(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "B", "ß", "İ", "é", "xn--", "-", "_", ".", "。", "*", "1", "０", "0x", ":", "::", "[", "]", "/8", "10.0.0.1", "ffff", "%", "\u200d"})
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			entry, err := ParseEntry(strings.Join(rapid.SliceOfN(pieces, 1, 6).Draw(t, "pieces"), ""))
			if err != nil {
				continue
			}
			if again, err := ParseEntry(entry.String()); err != nil || again != entry || !entry.Covers(entry) {
				t.Fatalf("%q reads back as %q, %v", entry, again, err)
			}
		}
	})
}

// network reads what Describe writes.
func network(text string) *pb.Network {
	n := &pb.Network{}
	for word := range strings.SplitSeq(text, ",") {
		if word == "public" {
			n.Public = true
		} else if word != "off" {
			n.Hosts = append(n.Hosts, word)
		}
	}
	return n
}

func TestWidens(t *testing.T) {
	for change, want := range map[string]bool{
		"off off": false, "public off": false, "public a.test": false, "*.a.test x.a.test:443": false, "localhost:5 127.0.0.1:5": false,
		"a.test,b.test b.test": false, "public,10.0.0.1 10.0.0.1:80": false,
		"off a.test": true, "a.test public": true, "a.test:443 a.test": true, "public localhost:5": true, "public 10.0.0.1": true,
	} {
		before, after, _ := strings.Cut(change, " ")
		if Widens(network(before), network(after)) != want || Describe(network(after)) != after {
			t.Errorf("%s: want widening %v; described as %s", change, want, Describe(network(after)))
		}
	}
}
