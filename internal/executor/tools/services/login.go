package services

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"runtime"
	"strings"
	"unicode"
	"unicode/utf8"

	"paddock/internal/executor/call"
	"paddock/internal/executor/service"
	"paddock/internal/fault"
	"paddock/internal/keychain"
	"paddock/internal/pb"
)

const maxSecretBytes = 8 << 10

// login reads a service's credential. It is read for each call, so a new one takes effect at once and none is kept.
func (s Service) login(ctx context.Context, named *pb.Service, origin *url.URL) (login service.Login, err error) {
	c := named.GetCredential()
	switch c.GetSource() {
	case pb.CredentialSource_CREDENTIAL_SOURCE_KEYCHAIN:
		login.Secret, err = s.fromKeychain(ctx, named)
	case pb.CredentialSource_CREDENTIAL_SOURCE_GIT:
		login.User, login.Secret, err = s.GitLogin(ctx, call.From(ctx).Workspace, origin)
	case pb.CredentialSource_CREDENTIAL_SOURCE_ENV:
		if login.Secret = strings.TrimSpace(os.Getenv(c.GetVariable())); login.Secret == "" {
			err = fault.New(fault.Unavailable, "the executor's environment has no %s", c.GetVariable()).
				WithHint("the operator can run `adminctl stop`, and start it again from where that is set")
		}
	default:
		return login, nil
	}
	if err != nil {
		return service.Login{}, err
	}
	if secret := login.Secret; secret == "" || len(secret) > maxSecretBytes || !utf8.ValidString(secret) || strings.ContainsFunc(secret, unicode.IsControl) {
		return service.Login{}, fault.New(fault.Unavailable, "the credential of the service %s is not one line of text, of at most %d KiB", named.GetName(), maxSecretBytes>>10).
			WithHint("the operator can store it again")
	}
	login.User = cmp.Or(c.GetUser(), login.User)
	return login, nil
}

func (s Service) fromKeychain(ctx context.Context, named *pb.Service) (string, error) {
	env, err := s.Operator.Environ(ctx)
	if err != nil {
		return "", err
	}
	keys, err := keychain.Open(runtime.GOOS, env, func(name string) (string, error) { return s.Operator.Program(ctx, name) })
	if err != nil {
		return "", err
	}
	return keys.Get(ctx, named)
}
