package adminctl

import (
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const maxAuthoritiesBytes = 64 << 10

func parseChoice[E interface {
	~int32
	protoreflect.Enum
}](text string) (E, error) {
	value, known := tool.ParseName[E](text)
	if !known {
		return value, fmt.Errorf("it is not one of %s", strings.Join(tool.EnumNames(value.Descriptor()), ", "))
	}
	return value, nil
}

func setCredential(c *pb.Credential, text string) error {
	source, variable, _ := strings.Cut(text, ":")
	var known bool
	if c.Source, known = tool.ParseName[pb.CredentialSource](source); !known {
		return fault.New(fault.InvalidArgument, "--credential must say where the secret is").WithHint("give keychain, git, env:VAR or none, and never the secret itself")
	}
	c.Variable = variable
	return nil
}

func placeOf(c *pb.Credential) string {
	return strings.TrimSuffix(tool.Name(c.GetSource())+":"+c.GetVariable(), ":")
}

func setAuth(c *pb.Credential, text string) error {
	scheme, detail, _ := strings.Cut(text, ":")
	c.Scheme, _ = tool.ParseName[pb.AuthScheme](scheme)
	switch {
	case c.GetScheme() == pb.AuthScheme_AUTH_SCHEME_BASIC:
		c.User = detail
	case c.GetScheme() == pb.AuthScheme_AUTH_SCHEME_HEADER:
		c.Header = detail
	case text != "" && (c.GetScheme() == pb.AuthScheme_AUTH_SCHEME_UNSPECIFIED || detail != ""):
		return fault.New(fault.InvalidArgument, "--auth must say how the secret is sent").WithHint("give bearer, token, basic:USER or header:NAME")
	}
	return nil
}

func appendMethods(methods *[]pb.HttpMethod) func(string) error {
	return func(list string) error {
		for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			method, err := parseChoice[pb.HttpMethod](name)
			if err != nil {
				return err
			}
			*methods = append(*methods, method)
		}
		return nil
	}
}

// appendRoute reads "[METHOD ]PATTERN".
func appendRoute(routes *[]*pb.Route) func(string) error {
	return func(text string) error {
		route := &pb.Route{Pattern: strings.TrimSpace(text)}
		first, rest, _ := strings.Cut(route.GetPattern(), " ")
		if method, known := tool.ParseName[pb.HttpMethod](first); known {
			route.Method, route.Pattern = method, strings.TrimSpace(rest)
		}
		*routes = append(*routes, route)
		return nil
	}
}

// readAuthorities keeps only the certificates, so that a key in the same file is never stored.
func readAuthorities(path string) (string, error) {
	text, err := readTextFile(path, maxAuthoritiesBytes)
	if err != nil {
		return "", err
	}
	var certificates strings.Builder
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates.Write(pem.EncodeToMemory(block))
		}
	}
	if certificates.Len() == 0 {
		return "", errors.New("it holds no certificate in PEM form, which begins with a line -----BEGIN CERTIFICATE-----")
	}
	return certificates.String(), nil
}
