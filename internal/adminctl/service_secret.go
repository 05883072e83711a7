package adminctl

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/keychain"
	"paddock/internal/pb"
)

func inKeychain(s *pb.Service) bool {
	return s.GetCredential().GetSource() == pb.CredentialSource_CREDENTIAL_SOURCE_KEYCHAIN
}

func openKeychain() (keychain.Keychain, error) {
	return keychain.Open(runtime.GOOS, os.Environ(), exec.LookPath)
}

// storeSecret takes a secret from the terminal or from standard input to the keychain. The executor has no part in it.
func (c *cli) storeSecret(ctx context.Context, s *pb.Service) error {
	keys, err := openKeychain()
	if err != nil {
		return err
	}
	var secret string
	switch typed := isTerminal(os.Stdin) && c.terminal.present(); {
	case typed && keys.Prompts():
		c.log.line("Type the secret of %s.", s.GetName())
		return keys.Prompt(ctx, s, c.terminal.tty)
	case typed:
		secret, err = c.askSecret(ctx, "Secret of "+s.GetName()+": ")
	default:
		secret, err = pipedSecret()
	}
	if err != nil {
		return err
	}
	return keys.Set(ctx, s, strings.TrimSpace(secret))
}

func pipedSecret() (string, error) {
	text, err := readText(os.Stdin, 2*keychain.MaxSecretBytes)
	if err != nil {
		return "", fault.New(fault.InvalidArgument, "cannot read the secret from standard input: %v", err).WithHint("give the token alone")
	} else if len(text) == 0 {
		return "", fault.New(fault.InvalidArgument, "no secret was given").WithHint("run this on a terminal, or pipe the secret to it")
	}
	return string(text), nil
}

func forgetSecret(ctx context.Context, s *pb.Service) error {
	keys, err := openKeychain()
	if err != nil {
		return err
	}
	return keys.Delete(ctx, s)
}

func (c *cli) replaceSecret(ctx context.Context, args []string) error {
	s, err := c.findService(ctx, args[0])
	if err != nil {
		return err
	}
	if !inKeychain(s) {
		return fault.New(fault.InvalidArgument, "the credential of %s is %s, not the keychain", s.GetName(), placeOf(s.GetCredential())).WithHint("change it there")
	}
	if err := c.storeSecret(ctx, s); err != nil {
		return err
	}
	return c.done([]byte(`{"stored":true}`), "The secret of %s is in the keychain.", s.GetName())
}
