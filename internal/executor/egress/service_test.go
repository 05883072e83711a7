package egress

import (
	"net/netip"
	"testing"

	"paddock/internal/pb"
)

func TestAServiceMayBePrivateButNeitherDeniedNorMetadata(t *testing.T) {
	settings := &pb.Settings{DenyHosts: []string{"10.9.0.0/16", "denied.test"}}
	for addr, want := range map[string]bool{
		"93.184.216.34": true, "10.1.2.3": true, "127.0.0.1": true,
		"10.9.0.1": false, "169.254.169.254": false, "64:ff9b::a9fe:a9fe": false, "0.0.0.0": false,
	} {
		r := route{to: Destination{name: "api.test", port: 443}, addr: netip.MustParseAddr(addr)}
		if err := servicePolicy(settings).forbidService(r); (err == nil) != want {
			t.Errorf("%s: %v", addr, err)
		}
	}
	model := Destination{name: "api.openai.com", port: 443}
	if Check(settings, model) == nil || CheckService(settings, model) != nil || CheckService(settings, Destination{name: "denied.test", port: 443}) == nil {
		t.Error("a service must pass the list of model APIs, and not the deny list")
	}
}
