package egress

import (
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// No address in this package's tests is ever dialled, except those of its own fixtures on the loopback.
const publicAddr = "11.22.33.44"

var fakeInterfaces = interfaces{netip.MustParsePrefix("11.0.0.9/24"), netip.MustParsePrefix("10.0.0.9/24"), netip.MustParsePrefix("2a00:1::9/64")}

func routeOf(to, addr string) route {
	return route{to: must(ParseDestination(to)), addr: netip.MustParseAddr(addr), own: fakeInterfaces}
}

func (p *policy) verdict(r route) string {
	needs, err := p.judge(r)
	if err != nil {
		return "never"
	}
	words := []string{"needs"}
	for _, need := range needs {
		words = append(words, need.String())
	}
	if len(words) == 1 {
		return "allowed"
	}
	return strings.Join(words, " ")
}

func TestOnlyPublicAddressesNeedNoEntry(t *testing.T) {
	public := newPolicy(&pb.Settings{Network: network("public,0.0.0.0/0,::/0")})
	for addr := range strings.FieldsSeq("11.22.33.44 11.0.0.10 172.32.0.1 100.128.0.1 2a00:2::1 64:ff9b::b16:212c 2002:b16:212c::1") {
		if got := public.verdict(routeOf("a.test:80", addr)); got != "allowed" {
			t.Errorf("%s: %s", addr, got)
		}
	}
	for addr := range strings.FieldsSeq(`127.0.0.1 127.9.9.9 ::1 10.1.1.1 172.31.255.255 192.168.0.1 100.64.0.1 169.254.169.254 169.254.0.1
		168.63.129.16 192.0.0.192 198.19.0.1 255.255.255.255 fd00::1 fe80::1 fec0::1 ::7f00:1 ::ffff:0:7f00:1 64:ff9b::7f00:1 64:ff9b::a9fe:a9fe
		64:ff9b::b00:9 64:ff9b:1::1 2002:a00:1::1 2002:: 2001::1 11.0.0.9 2a00:1::9 2a00:1::77`) {
		r := routeOf("a.test:80", addr)
		if got := public.verdict(r); got != "needs "+r.grant().String() {
			t.Errorf("%s: %s", addr, got)
		}
		if got := newPolicy(&pb.Settings{Network: network("a.test," + addr)}).verdict(r); got != "allowed" {
			t.Errorf("%s with its own entry: %s", addr, got)
		}
	}
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct{ network, deny, to, addr, want string }{
		{"off", "", "a.test:80", publicAddr, "needs a.test:80"},
		{"a.test:80", "", "a.test:80", publicAddr, "allowed"},
		{"a.test:80", "", "a.test:81", publicAddr, "needs a.test:81"},
		{"a.test", "", publicAddr + ":80", publicAddr, "needs " + publicAddr + ":80"},
		{publicAddr, "", "a.test:80", publicAddr, "needs a.test:80"},
		{"off", "", "a.test:80", "10.1.1.1", "needs a.test:80 10.1.1.1:80"},
		{"a.test,10.0.0.0/8", "", "a.test:80", "10.1.1.1", "allowed"},
		{"a.test,10.0.0.0/8", "", "a.test:80", "10.0.0.9", "needs 10.0.0.9:80"},
		{"169.254.0.0/16", "", "169.254.169.254:80", "169.254.169.254", "needs 169.254.169.254:80"},
		{"public", "", "localhost:5", "::1", "needs localhost:5"},
		{"127.0.0.1:5", "", "localhost:5", "127.0.0.1", "allowed"},
		{"localhost:5", "", "[::1]:5", "::1", "allowed"},
		{"public,0.0.0.0", "", "a.test:80", "0.0.0.0", "never"},
		{"public", "", "[::]:80", "::", "never"},
		{"public", "", "224.0.0.1:80", "224.0.0.1", "never"},
		{"x.a.test", "*.a.test", "X.a.test.:80", publicAddr, "never"},
		{"public", "a.test:25", "a.test:80", publicAddr, "allowed"},
		{"public", "11.22.0.0/16", "a.test:80", publicAddr, "never"},
		{"public", publicAddr, "a.test:80", "64:ff9b::b16:212c", "never"},
		{"localhost:5", "127.0.0.1:5", "[::1]:5", "::1", "never"},
		{"public", "not/readable", "a.test:80", publicAddr, "never"},
	} {
		rules := newPolicy(&pb.Settings{Network: network(c.network), DenyHosts: strings.Fields(c.deny)})
		if got := rules.verdict(routeOf(c.to, c.addr)); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestModelAPIsAreDeniedUntilTheOperatorSaysOtherwise(t *testing.T) {
	to := must(ParseDestination("API.OpenAI.com.:443"))
	err := Check(&pb.Settings{Network: network("public,api.openai.com")}, to)
	if !fault.Is(err, fault.Denied) || !strings.Contains(fault.From(err).Hint, "--remove-model-runtime api.openai.com") {
		t.Errorf("by default: %v", err)
	}
	for _, lifted := range []*pb.ModelRuntimes{{Allowed: true}, {Removed: []string{"api.openai.com"}}} {
		if err := Check(&pb.Settings{ModelRuntimes: lifted}, to); err != nil {
			t.Errorf("with %v: %v", lifted, err)
		}
	}
}

func TestWhatDoesNotWidenAllowsNothingNew(t *testing.T) {
	words := rapid.SliceOfN(rapid.SampledFrom(strings.Fields(`off public a.test x.a.test:80 *.a.test *.test:80 x*.a.test localhost:80 127.0.0.1:80
		[::1]:80 0.0.0.0/0 10.0.0.0/8 10.0.0.9 10.1.1.1:80 11.0.0.9 `+publicAddr)), 1, 3)
	var routes []route
	for addr := range strings.FieldsSeq("127.0.0.1 ::1 10.0.0.9 10.1.1.1 11.0.0.9 " + publicAddr) {
		for _, to := range []string{"a.test:80", "x.a.test:80", "x.y.a.test:81", netip.AddrPortFrom(netip.MustParseAddr(addr), 80).String()} {
			routes = append(routes, routeOf(to, addr))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			before, after := network(strings.Join(words.Draw(t, "before"), ",")), network(strings.Join(words.Draw(t, "after"), ","))
			if Widens(before, after) {
				continue
			}
			had, has := newPolicy(&pb.Settings{Network: before}), newPolicy(&pb.Settings{Network: after})
			for _, r := range routes {
				if has.verdict(r) == "allowed" && had.verdict(r) != "allowed" {
					t.Fatalf("%v to %v opens %s at %s", before, after, r.to, r.addr)
				}
			}
		}
	})
}
