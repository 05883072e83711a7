package issuer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"paddock/internal/ingress"
	"paddock/internal/pb"
)

const (
	maxKeys = 16
	// maxAssertionLife bounds how long a used assertion must be remembered.
	maxAssertionLife = time.Hour + jwt.DefaultLeeway
)

// proven is a client at the token endpoint, once any assertion of its has been checked.
type proven struct {
	// assertion names the one that it signed, if it did, which is valid until expires.
	assertion *hash
	expires   time.Time
}

func parseKeys(text []byte) ([]jose.JSONWebKey, error) {
	var set struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, err
	}
	// RFC 7517 has a reader pass over the keys that it does not understand.
	var keys []jose.JSONWebKey
	for _, encoded := range set.Keys[:min(len(set.Keys), maxKeys)] {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) == nil && key.IsPublic() && cmp.Or(key.Use, "sig") == "sig" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no public key for signing")
	}
	return keys, nil
}

// prove checks the assertion of a client, if it gives one.
func (i *Issuer) prove(ctx context.Context, v Visit, proof *pb.ClientProof, client *pb.Client) (proven, error) {
	invalid := func(format string, args ...any) (proven, error) {
		return proven{}, refuse("invalid_client", "the client's assertion "+format, args...)
	}
	id := client.GetId()
	if proof.GetAssertion() == "" {
		if client.GetMustSign() {
			return invalid("is missing; it registered for %s", signedMethod)
		}
		return proven{}, nil
	}
	algorithms := make([]jose.SignatureAlgorithm, len(ingress.SigningAlgorithms))
	for at, name := range ingress.SigningAlgorithms {
		algorithms[at] = jose.SignatureAlgorithm(name)
	}
	token, err := jwt.ParseSigned(proof.GetAssertion(), algorithms)
	if err != nil {
		return invalid("cannot be read: %v", err)
	}
	// Keys change. While a document cannot be fetched, those that it had at consent serve.
	if isDocument(id) {
		if current, err := i.client(ctx, v, id); err == nil {
			client = current
		}
	}
	var claims jwt.Claims
	verified := false
	// The second look finds a key that the client has only just begun to use.
	for _, recheck := range []bool{false, true} {
		text := client.GetJwks()
		if len(text) == 0 && client.GetJwksUri() != "" {
			if text, err = i.documents.get(ctx, v, i.Settings().GetMetadataHosts(), client.GetJwksUri(), recheck); err != nil {
				return proven{}, err
			}
		}
		keys, _ := parseKeys(text) // With none, nothing verifies.
		if verified = slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool { return token.Claims(key, &claims) == nil }); verified {
			break
		}
	}
	if !verified {
		return invalid("is not signed by any of its keys")
	}
	audiences := jwt.Audience{v.Issuer, v.Issuer + ingress.TokenPath, v.Issuer + ingress.RevokePath}
	if err := claims.Validate(jwt.Expected{Issuer: id, Subject: id, AnyAudience: audiences, Time: v.Now}); err != nil {
		return invalid("does not hold here: %v", err)
	}
	if claims.ID == "" || claims.Expiry == nil || claims.Expiry.Time().Sub(v.Now) > maxAssertionLife {
		return invalid("needs a jti, and an exp within the hour")
	}
	return proven{new(sha256.Sum256([]byte(id + " " + claims.ID))), claims.Expiry.Time().Add(jwt.DefaultLeeway)}, nil
}

// spend uses an assertion up. The lock is held.
func (i *Issuer) spend(p proven) error {
	if p.assertion == nil {
		return nil
	}
	if _, used := i.assertions[*p.assertion]; used {
		return refuse("invalid_client", "the client's assertion has been used before")
	}
	i.assertions[*p.assertion] = p.expires
	return nil
}
