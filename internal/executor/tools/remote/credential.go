package remote

import (
	"context"
	"net/url"

	"paddock/internal/pb"
)

// Credential is the login that the operator's git has for an origin. A repository's config has no say in it.
func (s Service) Credential(ctx context.Context, ws *pb.Workspace, origin *url.URL) (user, password string, err error) {
	x, err := s.newExchange(ctx, ws)
	if err != nil {
		return "", "", err
	}
	return x.host.Credential(ctx, origin)
}
