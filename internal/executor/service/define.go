package service

import (
	"cmp"
	"crypto/x509"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/egress"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const maxNameBytes = 40

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidArgument, format, args...)
}

// Define checks what the operator asked for, and returns it in canonical form with its preset and defaults.
func Define(asked *pb.Service, now time.Time) (*pb.Service, error) {
	s := &pb.Service{Credential: &pb.Credential{}}
	proto.Merge(s, asked)
	s.Name, s.Created = strings.ToLower(s.GetName()), timestamppb.New(now)
	if name := s.GetName(); name == "" || len(name) > maxNameBytes || name[0] == '-' || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return nil, invalid("%q cannot be a service's name", tool.Clip(name, 80)).WithHint("use up to %d letters, digits, dashes and underscores", maxNameBytes)
	}
	b, err := parseBase(s.GetUrl())
	if err != nil {
		return nil, err
	}
	s.Url = b.url.String()
	applyPreset(s)
	if err := cmp.Or(defineCredential(s.GetCredential()), defineRoutes(s), b.mayCarry(s.GetCredential())); err != nil {
		return nil, err
	}
	if pem := s.GetAuthorities(); pem != "" && (b.url.Scheme != "https" || strings.Contains(pem, "PRIVATE KEY") || !x509.NewCertPool().AppendCertsFromPEM([]byte(pem))) {
		return nil, invalid("the certificate authority cannot be used").WithHint("it is for an https URL, and holds PEM certificates and no private key")
	}
	return s, nil
}

// base is a service's URL, with no slash at its end.
type base struct {
	url *url.URL
	to  egress.Destination
}

// Destination is the host and port of a service.
func Destination(s *pb.Service) (egress.Destination, error) {
	b, err := parseBase(s.GetUrl())
	return b.to, err
}

// parseBase never quotes the URL, since a password may stand in it.
func parseBase(text string) (base, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return base{}, invalid("a service needs an https or http URL").WithHint("give one such as --url https://api.example.com/v1")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return base{}, invalid("a service's URL cannot have a login, a query or a fragment").WithHint("name the secret with --credential")
	}
	to, err := egress.DestinationOf(u)
	if err != nil {
		return base{}, err
	}
	path, err := Normalise(u.EscapedPath())
	return base{&url.URL{Scheme: u.Scheme, Host: to.Authority(u.Scheme), Path: strings.TrimSuffix(string(path), "/")}, to}, err
}

func (b base) mayCarry(c *pb.Credential) error {
	if b.url.Scheme == "https" || b.to.IsLoopback() || c.GetSource() == pb.CredentialSource_CREDENTIAL_SOURCE_NONE {
		return nil
	}
	return invalid("a credential is never sent over plain HTTP to %s, which is not this machine's loopback", b.to.Host()).
		WithHint("use an https URL, with --ca-file for a certificate of your own, or a tunnel to localhost")
}

// framing are the headers that say what a request is and where it goes.
var framing = []string{"host", "connection", "content-length", "content-type", "transfer-encoding", "te", "trailer", "upgrade", "accept", "accept-encoding", "user-agent"}

func defineCredential(c *pb.Credential) error {
	fromEnv, fromGit := c.GetSource() == pb.CredentialSource_CREDENTIAL_SOURCE_ENV, c.GetSource() == pb.CredentialSource_CREDENTIAL_SOURCE_GIT
	switch {
	case c.GetSource() == pb.CredentialSource_CREDENTIAL_SOURCE_UNSPECIFIED:
		return invalid("a service needs a credential").WithHint("add --credential keychain, git, env:VAR or none")
	case fromEnv != (c.GetVariable() != ""), fromEnv && !isVariable(c.GetVariable()):
		return invalid("that is not the name of an environment variable").WithHint("give the name in capitals and not the secret, as in --credential env:FORGE_TOKEN")
	case c.GetSource() == pb.CredentialSource_CREDENTIAL_SOURCE_NONE:
		c.Scheme, c.User, c.Header = 0, "", ""
		return nil
	}
	c.Scheme = cmp.Or(c.GetScheme(), pb.AuthScheme_AUTH_SCHEME_BEARER)
	basic, header := c.GetScheme() == pb.AuthScheme_AUTH_SCHEME_BASIC, c.GetScheme() == pb.AuthScheme_AUTH_SCHEME_HEADER
	switch {
	case basic && c.GetUser() == "" && !fromGit, !basic && c.GetUser() != "", strings.Contains(c.GetUser(), ":"), tool.Escape(c.GetUser(), "") != c.GetUser():
		return invalid("basic authentication needs a user's name, with no colon").WithHint("write --auth basic:USER")
	case header != (c.GetHeader() != ""), header && (!httpguts.ValidHeaderFieldName(c.GetHeader()) || slices.Contains(framing, strings.ToLower(c.GetHeader()))):
		return invalid("that header cannot carry a credential").WithHint("give its name alone, as in --auth header:X-Api-Key")
	}
	return nil
}

// isVariable takes only capitals, so that a token given by mistake is not stored as a name.
func isVariable(name string) bool {
	return len(name) <= 64 && name[0] > '9' && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

// Describe is a service in one line, for a model.
func Describe(s *pb.Service) string {
	text := s.GetName() + ": " + pb.Verbs(s.GetMethods()) + " " + s.GetUrl()
	if s.GetPreset() != pb.Preset_PRESET_UNSPECIFIED {
		text += " (" + tool.Name(s.GetPreset()) + ")"
	}
	return text
}
