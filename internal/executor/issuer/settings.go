package issuer

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/executor/egress"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	pairingLifetime = 10 * time.Minute
	codeLifetime    = 5 * time.Minute
	// The operator may shorten these two.
	accessLifetime = time.Hour
	refreshGrace   = time.Minute
	// refreshLifetime starts again at each refresh.
	refreshLifetime = 90 * 24 * time.Hour

	loopbackEntry = "loopback"
)

func defaultSettings() *pb.RemoteSettings {
	// ChatGPT's, Claude's and VS Code's.
	hosts := []string{"chatgpt.com", "claude.ai", "claude.com", "insiders.vscode.dev", "vscode.dev"}
	return &pb.RemoteSettings{
		RedirectHosts: append(slices.Clone(hosts), loopbackEntry), MetadataHosts: hosts,
		AccessLifetime: durationpb.New(accessLifetime), RefreshGrace: durationpb.New(refreshGrace),
	}
}

// Settings returns the current ones.
func (i *Issuer) Settings() *pb.RemoteSettings {
	i.mu.Lock()
	defer i.mu.Unlock()
	return proto.CloneOf(i.settings)
}

// ResetSettings takes back whatever the operator has set.
func (i *Issuer) ResetSettings() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.settings = defaultSettings()
	i.config.Store.Queue(store.RemoteSettings.Delete(store.Sole))
}

// Narrowest is what the default settings and each of these allow. A nil one is passed over.
func Narrowest(all ...*pb.RemoteSettings) *pb.RemoteSettings {
	least := defaultSettings()
	for _, s := range all {
		if s == nil {
			continue
		}
		least.RedirectHosts = slices.DeleteFunc(least.RedirectHosts, func(host string) bool { return !slices.Contains(s.GetRedirectHosts(), host) })
		least.MetadataHosts = slices.DeleteFunc(least.MetadataHosts, func(host string) bool { return !slices.Contains(s.GetMetadataHosts(), host) })
		least.AccessLifetime = durationpb.New(min(least.GetAccessLifetime().AsDuration(), s.GetAccessLifetime().AsDuration()))
		least.RefreshGrace = durationpb.New(min(least.GetRefreshGrace().AsDuration(), s.GetRefreshGrace().AsDuration()))
	}
	return least
}

// Change is the settings as a request would leave them, and each way in which
// that widens, worded to complete "the passphrase is needed to".
func Change(before *pb.RemoteSettings, req *pb.UpdateRemoteSettingsRequest) (after *pb.RemoteSettings, widenings []string, err error) {
	after = proto.CloneOf(before)
	if after.RedirectHosts, err = changeHosts(after.GetRedirectHosts(), req.GetAddRedirectHosts(), req.GetRemoveRedirectHosts()); err != nil {
		return nil, nil, err
	}
	if after.MetadataHosts, err = changeHosts(after.GetMetadataHosts(), req.GetAddMetadataHosts(), req.GetRemoveMetadataHosts()); err != nil {
		return nil, nil, err
	}
	if slices.Contains(after.GetMetadataHosts(), loopbackEntry) {
		return nil, nil, fault.New(fault.InvalidArgument, "documents are not fetched from all of the loopback").WithHint("name one port, as in localhost:8443")
	}
	after.AccessLifetime, after.RefreshGrace = cmp.Or(req.GetAccessLifetime(), after.GetAccessLifetime()), cmp.Or(req.GetRefreshGrace(), after.GetRefreshGrace())
	access, grace := after.GetAccessLifetime().AsDuration(), after.GetRefreshGrace().AsDuration()
	if access < time.Second || access > accessLifetime || grace <= 0 || grace > refreshGrace {
		return nil, nil, fault.New(fault.InvalidArgument, "an access token lasts from 1s to 1h, and the grace window up to 1m").WithHint("give a time within those")
	}
	if req.OnKill != nil {
		after.OnKill = strings.TrimSpace(req.GetOnKill())
	}

	added := func(before, after []string) bool {
		return slices.ContainsFunc(after, func(host string) bool { return !slices.Contains(before, host) })
	}
	if added(before.GetRedirectHosts(), after.GetRedirectHosts()) || added(before.GetMetadataHosts(), after.GetMetadataHosts()) {
		widenings = append(widenings, "allow another host")
	}
	if access > before.GetAccessLifetime().AsDuration() || grace > before.GetRefreshGrace().AsDuration() {
		widenings = append(widenings, "let tokens last longer")
	}
	if after.GetOnKill() != before.GetOnKill() {
		widenings = append(widenings, "change what the kill switch runs")
	}
	return after, widenings, nil
}

func changeHosts(hosts, add, remove []string) ([]string, error) {
	for at, text := range slices.Concat(add, remove) {
		entry, err := egress.ParseEntry(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		host := entry.String()
		switch {
		case at < len(add):
			hosts = append(hosts, host)
		case !slices.Contains(hosts, host):
			return nil, fault.New(fault.NotFound, "%s is not on the list", host).WithHint("`adminctl gateway show` prints it")
		default:
			hosts = slices.DeleteFunc(hosts, func(other string) bool { return other == host })
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), nil
}

// SetSettings replaces them, and ends the connections that came through a redirect host which is no longer allowed.
func (i *Issuer) SetSettings(settings *pb.RemoteSettings) error {
	i.mu.Lock()
	defer i.unlock()
	i.settings = settings
	for _, c := range i.connections {
		if c.GetRedirectUri() != "" && checkRedirect(settings, c.GetRedirectUri()) != nil {
			i.drop(c, ended("the operator no longer allows clients of %s", c.GetConnection().GetRedirectHost()))
		}
	}
	return i.config.Store.Write(store.RemoteSettings.Put(store.Sole, settings))
}

// listed reports whether a list covers the host of an HTTPS URL.
func listed(hosts []string, u *url.URL) bool {
	asked, err := egress.ParseDestination(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")))
	return err == nil && slices.ContainsFunc(hosts, func(host string) bool {
		entry, err := egress.ParseEntry(host)
		return err == nil && host != loopbackEntry && entry.Admits(asked)
	})
}

// parseURL takes only what a browser reads as Go does: visible ASCII, with no backslash, user or fragment.
func parseURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	odd := strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' || r == '#' })
	return u, err == nil && !odd && u.User == nil && u.Host != "" && strings.HasPrefix(text, u.Scheme)
}

func checkRedirect(settings *pb.RemoteSettings, uri string) error {
	const name = "invalid_redirect_uri"
	u, ok := parseURL(uri)
	if !ok || u.Scheme != "https" && (u.Scheme != "http" || !ingress.IsLoopback(u.Hostname())) {
		return refuse(name, "%q cannot be a redirect URI", tool.Clip(uri, 200)).WithHint("it is an HTTPS URL, or an HTTP one on the loopback, with no fragment")
	}
	host := u.Host
	if ingress.IsLoopback(u.Hostname()) {
		if host = loopbackEntry; slices.Contains(settings.GetRedirectHosts(), host) {
			return nil
		}
	}
	if listed(settings.GetRedirectHosts(), u) {
		return nil
	}
	return refuse(name, "%s is not among the hosts that clients may return to", host).
		WithHint("if this client is yours, run %s", fault.Command("adminctl", "gateway", "set", "--add-redirect-host", host))
}

// sameRedirect lets only the port differ, and only on the loopback, where a program takes whichever is free.
func sameRedirect(registered, asked string) bool {
	a, okA := parseURL(registered)
	b, okB := parseURL(asked)
	return registered == asked || okA && okB && ingress.IsLoopback(a.Hostname()) &&
		a.Scheme == b.Scheme && a.Hostname() == b.Hostname() && a.RequestURI() == b.RequestURI()
}
