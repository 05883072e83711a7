package issuer

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/ident"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// MaxMetadataBytes bounds a client's description of itself, and its keys.
	MaxMetadataBytes = 16 << 10
	maxRedirectURIs  = 16
	maxURLBytes      = 2048
	maxNameBytes     = 100
	// maxUnpaired is how many registrations are kept of clients that never connected. The oldest make room.
	maxUnpaired = 500

	signedMethod = "private_key_jwt"
)

// metadata is what counts of a client's description of itself (RFC 7591).
type metadata struct {
	ID           string          `json:"client_id"`
	Name         string          `json:"client_name"`
	RedirectURIs []string        `json:"redirect_uris"`
	GrantTypes   []string        `json:"grant_types"`
	Method       string          `json:"token_endpoint_auth_method"`
	Methods      []string        `json:"token_endpoint_auth_methods_supported"`
	JWKS         json.RawMessage `json:"jwks"`
	JWKSURI      string          `json:"jwks_uri"`
}

func parseClient(text []byte) (*pb.Client, error) {
	invalid := func(format string, args ...any) (*pb.Client, error) {
		return nil, refuse("invalid_client_metadata", "the client's metadata "+format, args...)
	}
	var m metadata
	if len(text) > MaxMetadataBytes {
		return invalid("is over %d bytes", MaxMetadataBytes)
	}
	if err := json.Unmarshal(text, &m); err != nil {
		return invalid("is not the JSON object of RFC 7591: %v", err)
	}
	client := &pb.Client{
		Id: m.ID, RedirectUris: m.RedirectURIs, JwksUri: m.JWKSURI,
		// A name is shown beside the question whether to trust it, so nothing in it may hide or reorder text.
		Name: tool.Clip(tool.Escape(strings.Join(strings.Fields(m.Name), " "), ""), maxNameBytes),
		// ChatGPT names private_key_jwt, lists none beside it, and may use either. One that asks for a secret gets none.
		MustSign: m.Method == signedMethod && !slices.Contains(m.Methods, "none"),
	}
	if string(m.JWKS) != "null" {
		client.Jwks = m.JWKS
	}
	_, keysErr := parseKeys(client.GetJwks())
	switch tooLong := func(uri string) bool { return len(uri) > maxURLBytes }; {
	case len(m.RedirectURIs) == 0 || len(m.RedirectURIs) > maxRedirectURIs || slices.ContainsFunc(m.RedirectURIs, tooLong):
		return nil, refuse("invalid_redirect_uri", "a client has 1 to %d redirect_uris, of at most %d bytes", maxRedirectURIs, maxURLBytes)
	case len(m.GrantTypes) > 0 && !slices.Contains(m.GrantTypes, "authorization_code"):
		return invalid("lacks the grant type authorization_code, the only way in")
	case len(client.GetJwks()) > 0 && keysErr != nil:
		return invalid("has a jwks that cannot be used: %v", keysErr)
	case client.GetMustSign() && len(client.GetJwks()) == 0 && m.JWKSURI == "":
		return invalid("names %s, and neither jwks nor jwks_uri", signedMethod)
	}
	return client, nil
}

// Register makes a client of its own description. It keeps the redirect URIs that the operator allows, and needs one.
func (i *Issuer) Register(v Visit, text []byte) (client *pb.Client, err error) {
	defer func() { i.Note(v, client, pb.Step_STEP_REGISTRATION, err) }()
	if client, err = parseClient(text); err != nil {
		return nil, err
	}
	client.Id, client.Registered = "", timestamppb.New(v.Now)
	i.mu.Lock()
	defer i.mu.Unlock()
	var refusal error
	client.RedirectUris = slices.DeleteFunc(client.GetRedirectUris(), func(uri string) bool {
		err := checkRedirect(i.settings, uri)
		refusal = cmp.Or(refusal, err)
		return err != nil
	})
	if len(client.GetRedirectUris()) == 0 {
		return client, refusal
	}
	if uri := client.GetJwksUri(); uri != "" {
		if err := checkFetch(i.settings.GetMetadataHosts(), uri); err != nil {
			return client, refuse("invalid_client_metadata", "%s", err.Message).WithHint("%s", err.Hint)
		}
	}
	if !i.registrations.Take(v.Address, v.Now) {
		return client, fault.New(fault.RateLimited, "too many clients have registered").WithHint("wait a minute, or run `adminctl connect` and try again")
	}
	client.Id = ident.New("client")
	unpaired := slices.DeleteFunc(slices.Collect(maps.Values(i.clients)), (*pb.Client).GetPaired)
	if len(unpaired) >= maxUnpaired {
		oldest := slices.MinFunc(unpaired, func(a, b *pb.Client) int { return a.GetRegistered().AsTime().Compare(b.GetRegistered().AsTime()) })
		delete(i.clients, oldest.GetId())
		i.config.Store.Queue(store.Clients.Delete(oldest.GetId()))
	}
	i.clients[client.GetId()] = client
	// It gives nothing, so a crash before it is durable costs only a second registration.
	i.config.Store.Queue(store.Clients.Put(client.GetId(), client))
	return proto.CloneOf(client), nil
}

func isDocument(clientID string) bool { return strings.Contains(clientID, "://") }

// client finds a registered client, or reads the metadata document that its id names.
func (i *Issuer) client(ctx context.Context, v Visit, id string) (*pb.Client, error) {
	if !isDocument(id) {
		i.mu.Lock()
		defer i.mu.Unlock()
		if client := i.clients[id]; client != nil {
			return proto.CloneOf(client), nil
		}
		return nil, refuse("invalid_client", "this client is not registered here").WithHint("remove the connector from the client, and add it again")
	}
	text, err := i.documents.get(ctx, v, i.Settings().GetMetadataHosts(), id, false)
	if err != nil {
		return nil, err
	}
	client, err := parseClient(text)
	if err != nil {
		return nil, refuse("invalid_client", "%s", fault.From(err).Message)
	}
	if client.GetId() != id {
		return nil, refuse("invalid_client", "the client's metadata document gives another client_id than its own URL")
	}
	return client, nil
}
