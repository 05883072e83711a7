package issuer

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"paddock/internal/executor/store"
	"paddock/internal/executor/store/storetest"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	callback = "http://127.0.0.1/callback"
	day      = 24 * time.Hour
)

type fixture struct {
	*Issuer
	t     *testing.T
	store *store.Store
	v     Visit
	ended []string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, store: storetest.New(t), v: Visit{Issuer: "https://gateway.test", Now: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)}}
	f.restart()
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) restart() {
	f.must(f.store.Flush())
	var err error
	f.Issuer, err = Open(Config{Store: f.store, Ended: func(_ *pb.Connection, why *fault.Error) { f.ended = append(f.ended, why.Message) }})
	f.must(err)
}

func (f *fixture) wait(d time.Duration) {
	f.v.Now = f.v.Now.Add(d)
	f.Sweep(f.v.Now, func(string) bool { return true })
}

func (f *fixture) register() string {
	client, err := f.Register(f.v, []byte(`{"redirect_uris":["`+callback+`"]}`))
	f.must(err)
	return client.GetId()
}

func (f *fixture) pair() string {
	pairing, err := f.Pair([]string{"w"}, []pb.Scope{pb.Scope_SCOPE_READ}, "", f.v.Now)
	f.must(err)
	return pairing.GetCode()
}

var verifier = strings.Repeat("v", 43)

func (f *fixture) consent(client, typed string) (string, error) {
	code, _, err := f.Consent(f.t.Context(), f.v, &pb.Authorization{
		ClientId: client, RedirectUri: callback, ResponseType: "code",
		CodeChallenge: base64.RawURLEncoding.EncodeToString(hashOf(verifier)), CodeChallengeMethod: "S256",
	}, typed)
	return code, err
}

func (f *fixture) exchange(client, code string) (*pb.Tokens, error) {
	tokens, _, err := f.Exchange(f.t.Context(), f.v, &pb.ExchangeCodeRequest{
		Proof: &pb.ClientProof{ClientId: client}, Code: code, CodeVerifier: verifier, RedirectUri: callback,
	})
	return tokens, err
}

func (f *fixture) connect(client string) *pb.Tokens {
	code, err := f.consent(client, f.pair())
	f.must(err)
	tokens, err := f.exchange(client, code)
	f.must(err)
	return tokens
}

func (f *fixture) refresh(client, token string) (*pb.Tokens, error) {
	tokens, _, err := f.Refresh(f.t.Context(), f.v, &pb.RefreshRequest{Proof: &pb.ClientProof{ClientId: client}, RefreshToken: token})
	return tokens, err
}

func (f *fixture) accepts(tokens *pb.Tokens) bool {
	_, err := f.Caller(f.v, tokens.GetAccessToken())
	return err == nil
}

func TestAClientInDailyUseStaysAndAnUnusedOneExpires(t *testing.T) {
	f := newFixture(t)
	client := f.register()
	first, unused := f.connect(client), f.connect(client)
	tokens := first
	for n := 1; n <= 120; n++ {
		if f.wait(time.Hour - time.Second); !f.accepts(tokens) {
			t.Fatalf("day %d: the access token ended early", n)
		}
		if f.wait(time.Second); f.accepts(tokens) {
			t.Fatalf("day %d: the access token outlasted its hour", n)
		}
		f.wait(23 * time.Hour)
		f.restart()
		var err error
		tokens, err = f.refresh(client, tokens.GetRefreshToken())
		f.must(err)
		if want := min(1+89/n, 2); len(f.Connections()) != want {
			t.Fatalf("day %d: %d connections, want %d", n, len(f.Connections()), want)
		}
	}
	if _, err := f.refresh(client, unused.GetRefreshToken()); err == nil || !f.accepts(tokens) {
		t.Error("the unused connection is still there, or took the other with it")
	}
	if stored := f.connections[f.Connections()[0].GetId()]; len(stored.GetAccessTokens()) != 1 || len(stored.GetRefreshTokens()) != 2 {
		t.Errorf("old tokens pile up: %v", stored)
	}
	// No hash of it is left, and its reuse is noticed all the same.
	if _, err := f.refresh(client, first.GetRefreshToken()); err == nil || f.accepts(tokens) || !strings.Contains(f.ended[1], "stolen") {
		t.Errorf("the first refresh token: %v, %q", err, f.ended)
	}
}

func TestCodesExpire(t *testing.T) {
	f := newFixture(t)
	client := f.register()
	early, late, slow := f.pair(), f.pair(), f.pair()
	f.v.Now = f.v.Now.Add(pairingLifetime - time.Second)
	var codes []string
	for _, typed := range []string{early, slow} {
		code, err := f.consent(client, typed)
		f.must(err)
		codes = append(codes, code)
	}
	// No sweep runs here: the checks must hold by themselves.
	f.v.Now = f.v.Now.Add(codeLifetime - time.Second)
	if _, err := f.consent(client, late); err == nil {
		t.Error("an expired pairing code worked")
	}
	_, err := f.exchange(client, codes[0])
	f.must(err)
	f.v.Now = f.v.Now.Add(time.Second)
	if _, err := f.exchange(client, codes[1]); err == nil {
		t.Error("an expired authorization code worked")
	}
	if f.wait(0); len(f.connections) != 1 {
		t.Errorf("%d records are left", len(f.connections))
	}
}

func TestRegistrationsMakeRoomButNotAtAPairedClientsCost(t *testing.T) {
	f := newFixture(t)
	paired, forgotten := f.register(), f.register()
	f.connect(paired)
	f.RevokeAll(ended("killed"))
	for n := range maxUnpaired {
		f.v.Address, f.v.Now = netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}), f.v.Now.Add(5*time.Second)
		f.register()
	}
	f.restart()
	if len(f.clients) != maxUnpaired+1 || f.clients[forgotten] != nil || !f.accepts(f.connect(paired)) {
		t.Errorf("%d clients are kept", len(f.clients))
	}
}

// Whatever processes of one client do with their tokens, and across restarts, the issuer agrees with a plain model.
func TestRefreshFollowsItsModel(t *testing.T) {
	f := newFixture(t)
	client := f.register()
	rapid.Check(t, func(rt *rapid.T) {
		type held struct {
			*pb.Tokens
			issued, spent time.Time
		}
		all, revoked := []*held{{Tokens: f.connect(client), issued: f.v.Now}}, false
		for range rapid.IntRange(1, 12).Draw(rt, "steps") {
			f.wait(rapid.SampledFrom([]time.Duration{0, time.Second, refreshGrace - time.Second, accessLifetime, day}).Draw(rt, "wait"))
			if rapid.IntRange(0, 9).Draw(rt, "restart") == 0 {
				f.restart()
			}
			one := all[len(all)-1-rapid.IntRange(0, len(all)-1).Draw(rt, "token")]
			if one.spent.IsZero() {
				one.spent = f.v.Now
			}
			revoked = revoked || f.v.Now.Sub(one.spent) >= refreshGrace
			tokens, err := f.refresh(client, one.GetRefreshToken())
			if (err != nil) != revoked {
				rt.Fatalf("revoked is %t, and the refresh gave %v", revoked, err)
			} else if err == nil {
				all = append(all, &held{Tokens: tokens, issued: f.v.Now})
			}
			for _, each := range all {
				if want := !revoked && f.v.Now.Sub(each.issued) < accessLifetime; f.accepts(each.Tokens) != want {
					rt.Fatalf("an access token of %v should work: %t", each.issued, want)
				}
			}
		}
		f.RevokeAll(ended("done"))
	})
}

func TestAPairingCodeIsReadAsPeopleTypeIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		code := newPairingCode()
		var typed strings.Builder
		for _, r := range strings.ReplaceAll(code, "-", "") {
			forms := []string{string(r), strings.ToLower(string(r)), string(r - '0' + '０')}
			forms = append(forms, map[rune][]string{'0': {"o", "O"}, '1': {"l", "I"}}[r]...)
			fmt.Fprint(&typed, rapid.SampledFrom([]string{"", " ", "-", "\u00a0", "–", "\t", "\u200b"}).Draw(t, "gap"), rapid.SampledFrom(forms).Draw(t, "form"))
		}
		if got := plainCode(typed.String() + "\r\n"); got != strings.ReplaceAll(code, "-", "") || len(got) != 12 {
			t.Fatalf("%q was read as %q, and is %q", typed.String(), got, code)
		}
	})
}

func TestOnlyAllowingMoreWidens(t *testing.T) {
	before := defaultSettings()
	for _, each := range []struct {
		change *pb.UpdateRemoteSettingsRequest
		widens bool
	}{
		{&pb.UpdateRemoteSettingsRequest{AddRedirectHosts: []string{"CLAUDE.ai."}, RemoveMetadataHosts: []string{"vscode.dev"}}, false},
		{&pb.UpdateRemoteSettingsRequest{AddRedirectHosts: []string{"*.claude.ai"}}, true},
		{&pb.UpdateRemoteSettingsRequest{AddMetadataHosts: []string{"localhost:8443"}}, true},
		{&pb.UpdateRemoteSettingsRequest{OnKill: new("")}, false},
		{&pb.UpdateRemoteSettingsRequest{OnKill: new("true")}, true},
	} {
		if _, widenings, err := Change(before, each.change); err != nil || (len(widenings) > 0) != each.widens {
			t.Errorf("%v: %q, %v", each.change, widenings, err)
		}
	}
	if !slices.Equal(before.GetMetadataHosts(), defaultSettings().GetMetadataHosts()) {
		t.Error("a change touched the current settings")
	}
}
