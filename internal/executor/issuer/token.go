package issuer

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"regexp"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/auth"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	// maxTokens of each kind let that many processes of one client refresh side by side.
	maxTokens = 64
	// saveUseEvery bounds what a crash can lose of a connection's last use.
	saveUseEvery = time.Minute
)

var validVerifier = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9._~-]{43,128}$`) })

func invalidGrant(why string) *fault.Error {
	return refuse("invalid_grant", "%s", why).WithHint("connect again, with a new code from `adminctl connect`")
}

// withClient runs act, under the lock, on the connection that holds finds, once the client has proved that it is that
// connection's. holds runs twice, since the proof may need the network. So a stranger can cause no fetch or signature check.
func (i *Issuer) withClient(ctx context.Context, v Visit, proof *pb.ClientProof, holds func() *connection, act func(*connection, proven) error) (*pb.Client, error) {
	i.mu.Lock()
	var client *pb.Client
	if c := holds(); c != nil && c.GetConnection().GetIssuer() == v.Issuer {
		client = c.GetClient()
	}
	registered := i.clients[proof.GetClientId()]
	i.mu.Unlock()
	unknown := invalidGrant("the code or token is not one of this client's here, or it was revoked")
	switch named := proof.GetClientId(); {
	case client == nil && named != "" && registered == nil && !isDocument(named):
		return nil, refuse("invalid_client", "this client is not registered here")
	case client == nil, named != client.GetId() && (named != "" || proof.GetAssertion() == ""):
		return registered, unknown
	}
	p, err := i.prove(ctx, v, proof, client)
	if err != nil {
		return client, err
	}
	i.mu.Lock()
	defer i.unlock()
	c := holds()
	if c == nil {
		return client, unknown
	}
	if err := i.spend(p); err != nil {
		return client, err
	}
	return client, act(c, p)
}

// Exchange trades an authorization code for a connection's first tokens.
func (i *Issuer) Exchange(ctx context.Context, v Visit, req *pb.ExchangeCodeRequest) (tokens *pb.Tokens, made *pb.Connection, err error) {
	client, err := i.withClient(ctx, v, req.GetProof(), func() *connection {
		if c, _ := i.holder(codeKind, req.GetCode()); c != nil && sameHash(c.GetCode().GetSha256(), hashOf(req.GetCode())) {
			return c
		}
		return nil
	}, func(c *connection, p proven) error {
		challenge := base64.RawURLEncoding.EncodeToString(hashOf(req.GetCodeVerifier()))
		switch refusal := checkResources(v, req.GetResources()); {
		// Whoever has only seen the code must not be able to end the connection with it.
		case !validVerifier().MatchString(req.GetCodeVerifier()) || !sameHash([]byte(challenge), []byte(c.GetCodeChallenge())):
			return invalidGrant("the code_verifier does not match the challenge")
		case req.GetRedirectUri() != c.GetRedirectUri():
			return invalidGrant("the redirect_uri is not the one that the code was given to")
		case refusal != nil:
			return refusal
		case c.GetCode().GetSpent():
			i.drop(c, ended("this client's authorization code was used twice, so it may have been stolen"))
			return invalidGrant("the code has been used before, so its tokens are revoked")
		case !unexpired(c.GetCode(), v.Now):
			return invalidGrant("the code has expired")
		}
		family := rand.Text()
		err := i.advance(c, func(next *pb.StoredConnection) {
			// One that could do without and signed all the same must go on signing.
			next.Code.Spent, next.Family, next.Client.MustSign = true, hashOf(family), p.assertion != nil
			tokens = i.issue(next, family, v.Now)
		})
		made = proto.CloneOf(c.GetConnection())
		return err
	})
	i.Note(v, client, pb.Step_STEP_TOKEN, err)
	return tokens, made, err
}

// family finds the connection that a refresh token was given to, however long ago.
func (i *Issuer) family(token string) (*connection, string) {
	if c, family := i.holder(refreshKind, token); c != nil && sameHash(c.GetFamily(), hashOf(family)) {
		return c, family
	}
	return nil, ""
}

// Refresh trades a refresh token for new tokens. It can be traded again during the grace
// window, since clients run as several processes that share it; after that, only a thief would.
func (i *Issuer) Refresh(ctx context.Context, v Visit, req *pb.RefreshRequest) (tokens *pb.Tokens, refreshed *pb.Connection, err error) {
	var family string
	client, err := i.withClient(ctx, v, req.GetProof(), func() (c *connection) {
		c, family = i.family(req.GetRefreshToken())
		return c
	}, func(c *connection, _ proven) error {
		switch secret, refusal := find(c.GetRefreshTokens(), req.GetRefreshToken()), checkResources(v, req.GetResources()); {
		case refusal != nil:
			return refusal
		case secret == nil || secret.GetSpent() && !unexpired(secret, v.Now):
			i.drop(c, ended("one of this client's refresh tokens was used again after its grace window, so it may have been stolen"))
			return invalidGrant("the refresh token has been used before, so all of this connection's tokens are revoked")
		case !unexpired(secret, v.Now):
			return invalidGrant("the refresh token has expired")
		}
		refreshed = proto.CloneOf(c.GetConnection())
		return i.advance(c, func(next *pb.StoredConnection) {
			if secret := find(next.GetRefreshTokens(), req.GetRefreshToken()); !secret.GetSpent() {
				secret.Spent, secret.Expires = true, timestamppb.New(v.Now.Add(i.settings.GetRefreshGrace().AsDuration()))
			}
			tokens = i.issue(next, family, v.Now)
		})
	})
	if err != nil {
		i.Note(v, client, pb.Step_STEP_REFRESH, err)
	}
	return tokens, refreshed, err
}

// issue adds a pair of tokens to a connection, and drops those that it has no more use or room for.
func (i *Issuer) issue(c *pb.StoredConnection, family string, now time.Time) *pb.Tokens {
	id, lifetime := c.GetConnection().GetId(), i.settings.GetAccessLifetime()
	tokens := &pb.Tokens{
		AccessToken: newToken(accessKind, id), RefreshToken: newToken(refreshKind, id, family),
		Lifetime: lifetime, Scopes: c.GetConnection().GetScopes(),
	}
	c.AccessTokens = add(c.GetAccessTokens(), keep(tokens.GetAccessToken(), now.Add(lifetime.AsDuration())),
		func(old *pb.Secret) bool { return !unexpired(old, now) })
	// One that merely expired stays, so that its late use is not taken for a theft.
	c.RefreshTokens = add(c.GetRefreshTokens(), keep(tokens.GetRefreshToken(), now.Add(refreshLifetime)),
		func(old *pb.Secret) bool { return old.GetSpent() && !unexpired(old, now) })
	return tokens
}

func add(secrets []*pb.Secret, newest *pb.Secret, useless func(*pb.Secret) bool) []*pb.Secret {
	secrets = slices.DeleteFunc(secrets, useless)
	if len(secrets) == maxTokens {
		// One that has been traded is the least likely to be wanted again.
		oldest := max(slices.IndexFunc(secrets, (*pb.Secret).GetSpent), 0)
		secrets = slices.Delete(secrets, oldest, oldest+1)
	}
	return append(secrets, newest)
}

// RevokeToken ends the connection that a token of either kind belongs to. An unknown token is no error (RFC 7009).
func (i *Issuer) RevokeToken(ctx context.Context, v Visit, req *pb.RevokeTokenRequest) error {
	_, err := i.withClient(ctx, v, req.GetProof(), func() *connection {
		if c, _ := i.holder(accessKind, req.GetToken()); c != nil && find(c.GetAccessTokens(), req.GetToken()) != nil {
			return c
		}
		c, _ := i.family(req.GetToken())
		return c
	}, func(c *connection, _ proven) error {
		return i.config.Store.Wait(i.drop(c, ended("this client signed out")))
	})
	if err != nil && fault.From(err).OAuth == "invalid_grant" {
		return nil
	}
	return err
}

// Caller returns the holder of an access token, and counts that as a use.
func (i *Issuer) Caller(v Visit, token string) (*auth.Caller, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	c, _ := i.holder(accessKind, token)
	if c == nil || !unexpired(find(c.GetAccessTokens(), token), v.Now) || c.GetConnection().GetIssuer() != v.Issuer {
		err := refuse("invalid_token", "the access token is unknown, expired, revoked or for another resource").WithHint("refresh it, or connect again")
		err.NeedsToken = true
		return nil, err
	}
	shown := c.GetConnection()
	i.cameThrough(v, c)
	shown.LastUsed, shown.LastAddress = timestamppb.New(v.Now), v.Address.String()
	if v.Now.Sub(c.saved).Abs() > saveUseEvery {
		i.queue(c)
	}
	return c.asCaller(), nil
}

// CallerOf is Caller for what the executor does by itself on a connection's behalf.
func (i *Issuer) CallerOf(id string) (*auth.Caller, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if c := i.connections[id]; c != nil {
		return c.asCaller(), nil
	}
	return nil, ended("this client is no longer connected")
}

func (c *connection) asCaller() *auth.Caller {
	if c.caller == nil {
		c.caller = auth.Standing(c.id(), c.GetConnection().GetScopes(), c.GetConnection().GetWorkspaceIds(), c.GetConnection().GetContract())
		c.caller.Life = c.ctx
	}
	return c.caller
}
