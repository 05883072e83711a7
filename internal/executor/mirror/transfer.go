package mirror

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"

	"paddock/internal/executor/secret"
	"paddock/internal/fault"
)

// Link is the way to a remote that the operator has granted.
type Link struct {
	Address
	// Proxy is the tunnel that HTTP must take.
	Proxy string
}

// remote prepares a git that talks to the link's remote and to no other. The remote's name follows options.
func (m *Mirror) remote(link Link, options []string, refs ...string) command {
	// Git rewrites a URL once, by the longest prefix that matches. So it is given one that only
	// the rules here match, and the operator's rules cannot move the approved URL a second time.
	name, url := "paddock-"+rand.Text(), link.withCredentials()
	settings := []setting{
		{"remote." + name + ".url", name + ":"}, {"url." + url + ".insteadOf", name + ":"}, {"url." + url + ".pushInsteadOf", name + ":"},
		{"credential.interactive", "false"}, {"color.ui", "false"}, {"color.remote", "false"}, {"color.push", "false"}, {"color.transport", "false"},
		{"gc.auto", "0"}, {"maintenance.auto", "false"}, {"fetch.writeCommitGraph", "false"},
		{"fetch.bundleURI", ""}, {"transfer.bundleURI", "false"}, {"fetch.pruneTags", "false"},
		{"fetch.fsckObjects", "true"}, {"fetch.unpackLimit", "1"},
	}
	for _, flaw := range oldFlaws {
		settings = append(settings, setting{"fetch.fsck." + flaw, "ignore"})
	}
	if link.Transport == HTTP || link.Transport == HTTPS {
		// These two spellings outrank any http.URL.* of the operator's.
		settings = append(settings, setting{"remote." + name + ".proxy", link.Proxy}, setting{"http." + url + "/.followRedirects", "false"},
			// Git would hand the tunnel's one-time password to the operator's helpers to store.
			setting{"credential.http://" + link.Proxy[strings.LastIndexAny(link.Proxy, "@/")+1:] + ".helper", ""},
			setting{"remote." + name + ".proxyAuthMethod", "basic"}, setting{"http.lowSpeedLimit", "1"}, setting{"http.lowSpeedTime", "300"})
	}
	return command{gitDir: m.gitDir, personal: true, transport: link.Transport, settings: settings, args: slices.Concat(options, []string{name}, refs)}
}

// Push moves a branch of the remote forward to commit. It returns what the remote said.
// After `unavailable`, the push may still have arrived.
func (m *Mirror) Push(ctx context.Context, link Link, ref, commit string) (string, error) {
	out, stderr, err := m.host.output(ctx, m.remote(link,
		[]string{"push", "--porcelain", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"}, commit+":"+ref))
	if exitCode(err) == 0 {
		return link.relay(stderr), err
	}
	for line := range strings.Lines(out) {
		// A refusal is "!", the refspec and the reason, with tabs between.
		fields := strings.Split(strings.TrimSpace(line), "\t")
		switch {
		case len(fields) != 3 || fields[0] != "!":
		case strings.HasPrefix(fields[2], "[rejected]"):
			return "", fault.New(fault.Conflict, "%s on %s has commits that this branch lacks, and only a fast-forward is pushed", ref, link).
				WithHint("run git_fetch, merge the remote's branch with git_write, and push again; or push a new branch")
		case strings.HasPrefix(fields[2], "[remote rejected]"):
			return "", fault.New(fault.Denied, "%s refused the push: %s", link, link.relay("error: "+fields[2]+"\n"+stderr)).
				WithHint("the remote's own rules decide this; if the branch is protected, push a new one")
		}
	}
	return "", link.explain(stderr)
}

// Tip asks the remote where a branch is. It is empty if there is no such branch.
func (m *Mirror) Tip(ctx context.Context, link Link, ref string) (string, error) {
	out, stderr, err := m.host.output(ctx, m.remote(link, []string{"ls-remote", "--heads"}, ref))
	if exitCode(err) != 0 {
		return "", link.explain(stderr)
	}
	return ParseRefs(out)[ref], err
}

// Note records that the remote has answered with commit for ref.
func (m *Mirror) Note(ctx context.Context, remote Address, ref, commit string) {
	err := m.makeRoom(ctx, remote, ref)
	if err == nil {
		_, err = m.git(ctx, "", "update-ref", seenAs(remote, ref), commit)
	}
	if err != nil {
		// All that follows is that the next summary lists more commits than it need.
		slog.Warn("recording a push in the mirror", "error", err)
	}
}

// makeRoom forgets the refs that the remote cannot have beside ref, as git cannot hold both a and a/b.
func (m *Mirror) makeRoom(ctx context.Context, remote Address, ref string) error {
	seen, err := m.Seen(ctx, remote)
	var deletions strings.Builder
	for other := range seen {
		if strings.HasPrefix(other, ref+"/") || strings.HasPrefix(ref, other+"/") {
			deletions.WriteString("delete " + seenAs(remote, other) + "\n")
		}
	}
	if deletions.Len() > 0 {
		_, err = m.git(ctx, deletions.String(), "update-ref", "--stdin")
	}
	return err
}

// Fetch brings refs of the remote into the mirror, and returns all that Seen then holds.
// A ref that ends in /* stands for all beneath it.
func (m *Mirror) Fetch(ctx context.Context, link Link, refs ...string) (Refs, error) {
	fetching, err := m.lock(ctx, "fetching-"+digest(link.String()))
	if err != nil {
		return nil, err
	}
	defer fetching.Close()
	var refspecs []string
	for _, ref := range refs {
		if !strings.HasSuffix(ref, "*") {
			if err := m.makeRoom(ctx, link.Address, ref); err != nil {
				return nil, err
			}
		}
		refspecs = append(refspecs, "+"+ref+":"+seenAs(link.Address, ref))
	}
	stderr, err := m.host.run(ctx, m.remote(link,
		[]string{"fetch", "--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no"}, refspecs...))
	switch {
	case exitCode(err) != 0:
		return nil, link.explain(stderr)
	case err != nil:
		return nil, err
	case strings.Contains(stderr, "shallow roots are not allowed"):
		return nil, fault.New(fault.InvalidArgument, "%s is a shallow clone, which cannot be fetched from", link).
			WithHint("the operator can run `git fetch --unshallow` there")
	}
	return m.Seen(ctx, link.Address)
}

// relay keeps the lines of git, ssh and the remote. A credential helper writes to the same stream, and may print anything.
func (l Link) relay(stderr string) string {
	const most = 4000
	var kept []string
	for line := range strings.Lines(strings.ReplaceAll(stderr, "\r", "\n")) {
		from, text, _ := strings.Cut(strings.TrimSpace(line), ":")
		if slices.Contains([]string{"remote", "fatal", "error", "ERROR", "ssh"}, from) && text != "" ||
			strings.Contains(line, "Permission denied (") || strings.HasPrefix(line, "Host key verification failed") {
			kept = append(kept, strings.TrimSpace(line))
		}
	}
	text := secret.Mask(l.redact(strings.Join(kept, "\n")))
	if len(text) > most {
		text = "…" + text[len(text)-most:]
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// failures are known by git's words, in this order.
var failures = []struct {
	signs      []string
	code       fault.Code
	what, hint string
}{
	{
		[]string{"couldn't find remote ref"},
		fault.NotFound, "has no such branch", "leave branch out to fetch all of them",
	},
	{
		[]string{"returned error: 30"},
		fault.Denied, "redirects elsewhere, and only the approved URL is used",
		"the operator can put the final URL in its place with `git remote set-url`; often it only lacks .git at its end",
	},
	{
		[]string{"Host key verification failed"},
		fault.Denied, "has a host key that the operator's ssh does not know", "the operator can check and accept it by connecting once in a terminal",
	},
	{
		[]string{"Authentication failed", "could not read Username", "could not read Password", "unable to get password", "Permission denied (", "returned error: 401", "returned error: 403"},
		fault.Denied, "did not accept the operator's credentials",
		"nothing can prompt here, and a helper in the repository's own config is not used; the operator can store a login with a global credential helper, or load a key into ssh-agent",
	},
	{
		[]string{"not found", "does not appear to be a git repository"},
		fault.NotFound, "is no repository, or none that the operator may see", "the operator can check the URL with `git remote -v`",
	},
	{
		[]string{"fsck error"},
		fault.InvalidArgument, "sent a malformed object", "the operator can fetch it in a terminal",
	},
}

func (l Link) explain(stderr string) error {
	said := l.relay(stderr)
	for _, f := range failures {
		if slices.ContainsFunc(f.signs, func(sign string) bool { return strings.Contains(stderr, sign) }) {
			return fault.New(f.code, "%s %s: %s", l, f.what, said).WithHint("%s", f.hint)
		}
	}
	return fault.New(fault.Unavailable, "the transfer with %s failed: %s", l, said).WithHint("check the remote and the network, then try again")
}
