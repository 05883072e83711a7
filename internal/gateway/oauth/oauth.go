// Package oauth speaks OAuth 2.1, on zitadel's op server. It parses, formats and
// shows the consent page; it keeps nothing, and asks the executor for every verdict.
package oauth

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// maxBody is above all that the executor would accept.
const maxBody = 32 << 10

// Mount adds the endpoints to mux. discovered hears of each request for metadata.
func Mount(mux *http.ServeMux, issuer string, judge pb.OAuthServiceClient, discovered func(*http.Request)) {
	s := &server{issuer: issuer, judge: judge}
	s.library = op.RegisterServer(s, op.Endpoints{
		Authorization: op.NewEndpoint(ingress.AuthorizePath), Token: op.NewEndpoint(ingress.TokenPath), Revocation: op.NewEndpoint(ingress.RevokePath),
	}, op.WithServerCORSOptions(nil))

	scopes, methods := tool.EnumNames(pb.Scope(0).Descriptor()), []oidc.AuthMethod{oidc.AuthMethodNone, oidc.AuthMethodPrivateKeyJWT}
	resource := publish(discovered, resourceMetadata{
		Resource: issuer + ingress.MCPPath, Name: "Paddock", Servers: []string{issuer}, Scopes: scopes, BearerMethods: []string{"header"},
	})
	mux.Handle("GET "+ingress.ResourceMetadataPath, resource)
	mux.Handle("GET "+ingress.ResourceMetadataPath+ingress.MCPPath, resource)
	mux.Handle("GET "+ingress.ServerMetadataPath, publish(discovered, &oidc.DiscoveryConfiguration{
		Issuer:                issuer,
		AuthorizationEndpoint: issuer + ingress.AuthorizePath, TokenEndpoint: issuer + ingress.TokenPath,
		RegistrationEndpoint: issuer + ingress.RegisterPath, RevocationEndpoint: issuer + ingress.RevokePath,
		ScopesSupported: scopes, ResponseTypesSupported: []string{"code"}, ResponseModesSupported: []string{"query"},
		GrantTypesSupported: grantTypes, CodeChallengeMethodsSupported: []oidc.CodeChallengeMethod{oidc.CodeChallengeMethodS256},
		TokenEndpointAuthMethodsSupported: methods, TokenEndpointAuthSigningAlgValuesSupported: ingress.SigningAlgorithms,
		RevocationEndpointAuthMethodsSupported: methods, RevocationEndpointAuthSigningAlgValuesSupported: ingress.SigningAlgorithms,
		ClientIDMetadataDocumentSupported: true, AuthorizationResponseIssParameterSupported: true,
	}))
	mux.HandleFunc("POST "+ingress.RegisterPath, s.register)
	mux.HandleFunc("POST "+ingress.TokenPath, s.backChannel)
	mux.HandleFunc("POST "+ingress.RevokePath, s.backChannel)
	mux.HandleFunc("GET "+ingress.AuthorizePath, s.authorize)
	mux.HandleFunc("GET "+ingress.ConsentPath, s.ask)
	mux.HandleFunc("POST "+ingress.ConsentPath, s.answer)
}

var grantTypes = []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeRefreshToken}

// resourceMetadata is RFC 9728's.
type resourceMetadata struct {
	Resource      string   `json:"resource"`
	Name          string   `json:"resource_name"`
	Servers       []string `json:"authorization_servers"`
	Scopes        []string `json:"scopes_supported"`
	BearerMethods []string `json:"bearer_methods_supported"`
}

func publish[T any](discovered func(*http.Request), document T) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		discovered(r)
		writeJSON(w, http.StatusOK, document)
	})
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has gone.
}

// registration is RFC 7591's answer.
type registration struct {
	ID            string           `json:"client_id"`
	IssuedAt      int64            `json:"client_id_issued_at"`
	Name          string           `json:"client_name,omitempty"`
	RedirectURIs  []string         `json:"redirect_uris"`
	Method        oidc.AuthMethod  `json:"token_endpoint_auth_method"`
	GrantTypes    []oidc.GrantType `json:"grant_types"`
	ResponseTypes []string         `json:"response_types"`
	JWKS          json.RawMessage  `json:"jwks,omitempty"`
	JWKSURI       string           `json:"jwks_uri,omitempty"`
}

func (s *server) register(w http.ResponseWriter, r *http.Request) {
	metadata, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		WriteError(w, unreadable(err))
		return
	}
	reply, err := s.judge.RegisterClient(r.Context(), &pb.RegisterClientRequest{Metadata: metadata})
	if err != nil {
		WriteError(w, err)
		return
	}
	client := reply.GetClient()
	answer := registration{
		ID: client.GetId(), IssuedAt: client.GetRegistered().GetSeconds(), Name: client.GetName(), RedirectURIs: client.GetRedirectUris(),
		Method: oidc.AuthMethodNone, GrantTypes: grantTypes, ResponseTypes: []string{"code"}, JWKS: client.GetJwks(), JWKSURI: client.GetJwksUri(),
	}
	if client.GetMustSign() {
		answer.Method = oidc.AuthMethodPrivateKeyJWT
	}
	writeJSON(w, http.StatusCreated, answer)
}

// backChannel keeps the library from taking secrets out of a URL, which proxies log.
func (s *server) backChannel(w http.ResponseWriter, r *http.Request) {
	r.URL.RawQuery = ""
	if err := parseForm(w, r); err != nil {
		WriteError(w, err)
		return
	}
	s.library.ServeHTTP(w, r)
}

// parseForm refuses a repeated parameter, of which the library and the executor might see different values.
func parseForm(w http.ResponseWriter, r *http.Request) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	if err := r.ParseForm(); err != nil {
		return unreadable(err)
	}
	seen := map[string]bool{}
	for name, values := range r.Form {
		// The library's decoder ignores letter case.
		folded := strings.ToLower(strings.ToUpper(name))
		if len(values) > 1 && name != "resource" || seen[folded] {
			return fault.New(fault.InvalidArgument, "the parameter %q is repeated", tool.Clip(name, 40))
		}
		if seen[folded] = true; strings.ToValidUTF8(strings.Join(values, ""), "") != strings.Join(values, "") {
			return fault.New(fault.InvalidArgument, "the parameter %q is not UTF-8", tool.Clip(name, 40))
		}
	}
	return nil
}

func unreadable(err error) error {
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return fault.New(fault.TooLarge, "the request is over %d bytes", maxBody)
	}
	return fault.New(fault.InvalidArgument, "the request cannot be read")
}
