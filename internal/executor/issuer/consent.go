package issuer

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/ident"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const maxConnections = 1000

// Pair makes a pairing code. Whoever calls it has checked the passphrase.
func (i *Issuer) Pair(workspaceIDs []string, scopes []pb.Scope, contract string, now time.Time) (*pb.CreatePairingResponse, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.connections) >= maxConnections {
		return nil, fault.New(fault.TooLarge, "there are %d connections and pairing codes already", maxConnections).
			WithHint("revoke some of those in `adminctl client list`, or wait 10 minutes for unused codes to expire")
	}
	code := newPairingCode()
	stored := &pb.StoredConnection{
		Connection:  &pb.Connection{Id: ident.New("c"), WorkspaceIds: workspaceIDs, Scopes: scopes, Contract: contract, Created: timestamppb.New(now)},
		PairingCode: keep(plainCode(code), now.Add(pairingLifetime)),
	}
	id := stored.GetConnection().GetId()
	if err := i.config.Store.Write(store.Connections.Put(id, stored)); err != nil {
		i.config.Store.Queue(store.Connections.Delete(id))
		return nil, err
	}
	i.insert(stored)
	// Strangers must not be able to keep the operator from connecting.
	i.registrations.Reset()
	i.guesses.Reset()
	i.documents.fetches.Reset()
	return &pb.CreatePairingResponse{Connection: proto.CloneOf(stored.GetConnection()), Code: code, Expires: stored.GetPairingCode().GetExpires()}, nil
}

// Check judges a request for authorization. After err, the browser must stay where
// it is; a refusal is for the client, at its redirect URI.
func (i *Issuer) Check(ctx context.Context, v Visit, a *pb.Authorization) (client *pb.Client, refusal *fault.Error, err error) {
	client, refusal, err = i.check(ctx, v, a)
	problem := err
	if refusal != nil {
		problem = refusal
	}
	i.Note(v, client, pb.Step_STEP_AUTHORIZATION, problem)
	return client, refusal, err
}

func (i *Issuer) check(ctx context.Context, v Visit, a *pb.Authorization) (client *pb.Client, refusal *fault.Error, err error) {
	if client, err = i.client(ctx, v, a.GetClientId()); err != nil {
		return nil, nil, err
	}
	if !slices.ContainsFunc(client.GetRedirectUris(), func(uri string) bool { return sameRedirect(uri, a.GetRedirectUri()) }) {
		return client, nil, refuse("invalid_request", "%q is not one of this client's redirect URIs", tool.Clip(a.GetRedirectUri(), 200)).
			WithHint("remove the connector from the client, and add it again")
	}
	if err := checkRedirect(i.Settings(), a.GetRedirectUri()); err != nil {
		return client, nil, err
	}
	challenge, err := base64.RawURLEncoding.Strict().DecodeString(a.GetCodeChallenge())
	switch {
	case a.GetResponseType() != "code":
		return client, refuse("unsupported_response_type", "response_type must be code"), nil
	case a.GetCodeChallengeMethod() != "S256" || err != nil || len(challenge) != len(hash{}):
		return client, refuse("invalid_request", "PKCE is required, with the method S256"), nil
	}
	return client, checkResources(v, a.GetResources()), nil
}

// checkResources takes none to mean this gateway, since some clients name none.
func checkResources(v Visit, resources []string) *fault.Error {
	for _, resource := range resources {
		if origin, ok := ingress.Origin(resource); !ok || origin != v.Issuer {
			return refuse("invalid_target", "the only resource here is %s%s", v.Issuer, ingress.MCPPath).
				WithHint("give the client that URL, or start the gateway with the --public-url that the client uses")
		}
	}
	return nil
}

// Consent trades a pairing code for an authorization code.
func (i *Issuer) Consent(ctx context.Context, v Visit, a *pb.Authorization, typed string) (code string, _ *pb.Connection, err error) {
	client, refusal, err := i.check(ctx, v, a)
	defer func() { i.Note(v, client, pb.Step_STEP_CONSENT, err) }()
	if err != nil {
		return "", nil, err
	} else if refusal != nil {
		return "", nil, refusal
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	c, err := i.redeem(v, typed)
	if err != nil {
		return "", nil, err
	}
	scopes, err := narrow(c.GetConnection().GetScopes(), a.GetScope())
	if err != nil {
		return "", nil, err
	}
	if registered := i.clients[client.GetId()]; registered != nil && !registered.GetPaired() {
		registered.Paired = true
		i.config.Store.Queue(store.Clients.Put(registered.GetId(), registered))
	}
	redirect, _ := url.Parse(a.GetRedirectUri()) // check has.
	code = newToken(codeKind, c.id())
	err = i.advance(c, func(next *pb.StoredConnection) {
		next.PairingCode, next.Code = nil, keep(code, v.Now.Add(codeLifetime))
		next.CodeChallenge, next.RedirectUri, next.Client = a.GetCodeChallenge(), a.GetRedirectUri(), client
		shown := next.GetConnection()
		shown.ClientId, shown.ClientName, shown.RedirectHost = client.GetId(), cmp.Or(client.GetName(), "unnamed client"), redirect.Hostname()
		shown.Issuer, shown.Scopes = v.Issuer, scopes
	})
	return code, proto.CloneOf(c.GetConnection()), err
}

// redeem finds the connection that waits for a pairing code. Past the limit of failures it does not even look.
func (i *Issuer) redeem(v Visit, typed string) (*connection, error) {
	if i.guesses.Exhausted(v.Address, v.Now) {
		return nil, fault.New(fault.RateLimited, "too many wrong codes were tried").WithHint("wait a minute, or run `adminctl connect` for a new code")
	}
	sum := hashOf(plainCode(typed))
	for _, c := range i.connections {
		if unexpired(c.GetPairingCode(), v.Now) && sameHash(c.GetPairingCode().GetSha256(), sum) {
			return c, nil
		}
	}
	i.guesses.Take(v.Address, v.Now)
	return nil, refuse("access_denied", "that code is wrong, was used, or has expired").WithHint("check it, or run `adminctl connect` for a new one")
}

// narrow leaves the scopes that a client asked for. One that names none of Paddock's gets all that the code gives.
func narrow(given []pb.Scope, asked string) ([]pb.Scope, error) {
	var known []pb.Scope
	for name := range strings.FieldsSeq(asked) {
		if scope, ok := tool.ParseName[pb.Scope](name); ok {
			known = append(known, scope)
		}
	}
	scopes := slices.DeleteFunc(slices.Clone(given), func(scope pb.Scope) bool { return len(known) > 0 && !slices.Contains(known, scope) })
	if len(scopes) == 0 {
		return nil, refuse("invalid_scope", "that code gives none of the scopes that the client asks for").
			WithHint("run `adminctl connect` with --scopes %s", strings.Join(tool.ScopeNames(known), ","))
	}
	return scopes, nil
}
