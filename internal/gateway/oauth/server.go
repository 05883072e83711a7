package oauth

import (
	"context"
	"net/http"
	"slices"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// server implements op.Server.
type server struct {
	op.UnimplementedServer
	issuer  string
	judge   pb.OAuthServiceClient
	library http.Handler
}

// client is what the library asks of one. The executor judges the real client, so this one allows whatever is asked.
type client struct {
	// The library calls none of the rest on these paths.
	op.Client
	asked   *oidc.AuthRequest
	refusal *pb.Fault
	proof   *pb.ClientProof
}

func (c client) RedirectURIs() []string                          { return []string{c.asked.RedirectURI} }
func (c client) ResponseTypes() []oidc.ResponseType              { return []oidc.ResponseType{c.asked.ResponseType} }
func (client) ApplicationType() op.ApplicationType               { return op.ApplicationTypeNative }
func (client) GrantTypes() []oidc.GrantType                      { return grantTypes }
func (client) DevMode() bool                                     { return false }
func (client) IsScopeAllowed(string) bool                        { return true }
func (client) AuthMethod() oidc.AuthMethod                       { return oidc.AuthMethodNone }
func (*server) AuthorizationResponseIssParameterSupported() bool { return true }

type checkedKey struct{}

// authorize asks the executor first, so that a person gets a page for a fault that must not be redirected.
func (s *server) authorize(w http.ResponseWriter, r *http.Request) {
	if checked, ok := s.check(w, r); ok {
		s.library.ServeHTTP(w, r.WithContext(context.WithValue(op.ContextWithIssuer(r.Context(), s.issuer), checkedKey{}, checked)))
	}
}

func (s *server) VerifyAuthRequest(ctx context.Context, r *op.Request[oidc.AuthRequest]) (*op.ClientRequest[oidc.AuthRequest], error) {
	r.Data.RedirectURI, r.Data.ResponseMode = r.Form.Get("redirect_uri"), oidc.ResponseModeQuery
	// The library insists on a scope, and the pairing code decides them.
	r.Data.Scopes = append(r.Data.Scopes, oidc.ScopeOfflineAccess)
	checked := ctx.Value(checkedKey{}).(*pb.CheckAuthorizationResponse)
	return &op.ClientRequest[oidc.AuthRequest]{Request: r, Client: client{asked: r.Data, refusal: checked.GetRefusal()}}, nil
}

func (s *server) Authorize(_ context.Context, r *op.ClientRequest[oidc.AuthRequest]) (*op.Redirect, error) {
	switch refusal := r.Client.(client).refusal; {
	case refusal != nil:
		return nil, forLibrary(fault.FromProto(refusal))
	case r.Data.RequestParam != "":
		return nil, oidc.ErrRequestNotSupported()
	case slices.Contains(r.Data.Prompt, oidc.PromptNone):
		return nil, oidc.ErrInteractionRequired()
	}
	return op.NewRedirect(ingress.ConsentPath + "?" + carried(r.Form).Encode()), nil
}

// VerifyClient leaves the proof to be judged together with the grant.
func (*server) VerifyClient(_ context.Context, r *op.Request[op.ClientCredentials]) (op.Client, error) {
	return client{proof: &pb.ClientProof{ClientId: r.Data.ClientID, Assertion: r.Data.ClientAssertion}}, nil
}

func (s *server) CodeExchange(ctx context.Context, r *op.ClientRequest[oidc.AccessTokenRequest]) (*op.Response, error) {
	reply, err := s.judge.ExchangeCode(ctx, &pb.ExchangeCodeRequest{
		Proof: r.Client.(client).proof, Code: r.Data.Code, CodeVerifier: r.Data.CodeVerifier, RedirectUri: r.Data.RedirectURI, Resources: r.Data.Resource,
	})
	return tokenResponse(reply.GetTokens(), err)
}

func (s *server) RefreshToken(ctx context.Context, r *op.ClientRequest[oidc.RefreshTokenRequest]) (*op.Response, error) {
	reply, err := s.judge.Refresh(ctx, &pb.RefreshRequest{Proof: r.Client.(client).proof, RefreshToken: r.Data.RefreshToken, Resources: r.Data.Resource})
	return tokenResponse(reply.GetTokens(), err)
}

func tokenResponse(tokens *pb.Tokens, err error) (*op.Response, error) {
	if err != nil {
		return nil, withStatus(err)
	}
	return op.NewResponse(&oidc.AccessTokenResponse{
		AccessToken: tokens.GetAccessToken(), TokenType: oidc.BearerToken, RefreshToken: tokens.GetRefreshToken(),
		ExpiresIn: uint64(tokens.GetLifetime().GetSeconds()), Scope: tool.ScopeNames(tokens.GetScopes()),
	}), nil
}

func (s *server) Revocation(ctx context.Context, r *op.ClientRequest[oidc.RevocationRequest]) (*op.Response, error) {
	if _, err := s.judge.RevokeToken(ctx, &pb.RevokeTokenRequest{Proof: r.Client.(client).proof, Token: r.Data.Token}); err != nil {
		return nil, withStatus(err)
	}
	return op.NewResponse(struct{}{}), nil
}
