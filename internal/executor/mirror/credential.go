package mirror

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"paddock/internal/fault"
)

// Credential asks the operator's credential helper for an origin's login. No repository is opened.
func (h Host) Credential(ctx context.Context, origin *url.URL) (user, password string, err error) {
	out, _, err := h.output(ctx, command{
		gitDir: os.DevNull, args: []string{"credential", "fill"}, personal: true,
		stdin: strings.NewReader(fmt.Sprintf("protocol=%s\nhost=%s\n\n", origin.Scheme, origin.Host)),
	})
	for line := range strings.SplitSeq(out, "\n") {
		switch key, value, _ := strings.Cut(line, "="); key {
		case "username":
			user = value
		case "password":
			password = value
		}
	}
	// What git and the helper said is left out, since it could hold a secret.
	if exitCode(err) != 0 || err == nil && password == "" {
		return "", "", fault.New(fault.Unavailable, "git's credential helper has no login for %s://%s", origin.Scheme, origin.Host).
			WithHint("the operator can sign in once with git, such as by fetching a private repository from there")
	}
	return user, password, err
}
