package issuer

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"paddock/internal/fault"
	"paddock/internal/throttle"
	"paddock/internal/tool"
)

const (
	fetchTimeout = 5 * time.Second
	// A document is fetched again once it is no longer fresh, and serves until stale while that fails.
	freshFor = 10 * time.Minute
	staleAt  = 24 * time.Hour
	// recheckAfter is how soon a document may be fetched again for lack of a key.
	recheckAfter = 30 * time.Second
	maxDocuments = 64
)

// documents fetches and keeps metadata documents and key sets. A stranger chooses the URL, but not the host.
type documents struct {
	dial    func(ctx context.Context, hosts []string, address string) (net.Conn, error)
	fetches *throttle.Throttle

	mu   sync.Mutex
	kept map[string]document
}

type document struct {
	text    []byte
	fetched time.Time
}

func newDocuments(dial func(context.Context, []string, string) (net.Conn, error)) *documents {
	return &documents{
		dial: dial, kept: map[string]document{},
		fetches: throttle.New(throttle.Rate{Burst: 20, Every: 10 * time.Second}, throttle.Rate{Burst: 60, Every: time.Second}),
	}
}

func checkFetch(hosts []string, uri string) *fault.Error {
	u, ok := parseURL(uri)
	switch {
	case !ok || u.Scheme != "https" || len(u.Path) < 2 || path.Clean(u.Path) != strings.TrimSuffix(u.Path, "/"):
		return refuse("invalid_client", "%q is not an HTTPS URL with a plain path", tool.Clip(uri, 200))
	case !listed(hosts, u):
		return refuse("invalid_client", "%s is not among the hosts that clients' metadata may come from", u.Host).
			WithHint("if this client is yours, run %s", fault.Command("adminctl", "gateway", "set", "--add-metadata-host", u.Host))
	}
	return nil
}

// get returns a document. With recheck, it prefers a newer one to one that is merely fresh.
func (d *documents) get(ctx context.Context, v Visit, hosts []string, uri string, recheck bool) ([]byte, error) {
	if err := checkFetch(hosts, uri); err != nil {
		return nil, err
	}
	d.mu.Lock()
	known, have := d.kept[uri]
	d.mu.Unlock()
	age := v.Now.Sub(known.fetched).Abs()
	if have && (age < recheckAfter || age < freshFor && !recheck) {
		return known.text, nil
	}
	text, err := []byte(nil), error(fault.New(fault.RateLimited, "too many documents were asked for").WithHint("wait a minute, then try again"))
	if d.fetches.Take(v.Address, v.Now) {
		if text, err = d.fetch(ctx, hosts, uri); err != nil {
			err = refuse("temporarily_unavailable", "%s could not be fetched: %s", uri, fault.From(err).Message).
				WithHint("check that this machine is online, then try again")
		}
	}
	if err != nil {
		if have && age < staleAt {
			return known.text, nil
		}
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.kept[uri] = (document{text, v.Now}); len(d.kept) > maxDocuments {
		delete(d.kept, slices.MinFunc(slices.Collect(maps.Keys(d.kept)), func(a, b string) int { return d.kept[a].fetched.Compare(d.kept[b].fetched) }))
	}
	return text, nil
}

// fetch follows no redirect, since only the first host was judged.
func (d *documents) fetch(ctx context.Context, hosts []string, uri string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, uri, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := (&http.Transport{
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return d.dial(ctx, hosts, address) },
		DisableKeepAlives: true, MaxResponseHeaderBytes: MaxMetadataBytes,
	}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer had the status %d", response.StatusCode)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, MaxMetadataBytes+1))
	if len(text) > MaxMetadataBytes {
		err = fmt.Errorf("it is over %d bytes", MaxMetadataBytes)
	}
	return text, err
}
