package browser

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/go-rod/rod/lib/proto"
)

// sessionCookieLife is how long a lasting profile keeps a cookie that would end with the browser.
const sessionCookieLife = 14 * 24 * time.Hour

// Show opens a window at a checked URL, and closes the browser when the last window or ctx has ended.
// It returns the hosts that pages were refused.
func (b *Browser) Show(ctx context.Context, address string) (blocked []string, err error) {
	defer b.Close()
	t, err := b.NewTab(ctx)
	if err != nil {
		return nil, err
	}
	quoted, err := json.Marshal(address)
	if err != nil {
		return nil, err
	}
	// Unlike Page.navigate, this leaves no blank page for Back to lead to.
	// The browser drops it while the blank page is itself still on its way.
	for begun := address == blank; !begun && ctx.Err() == nil && t.ctx.Err() == nil && b.ctx.Err() == nil; {
		b.conn.post(t.session, proto.RuntimeEvaluate{Expression: "location.protocol == 'about:' && location.replace(" + string(quoted) + ")"})
		begun = b.await(ctx, time.Now().Add(time.Second), func() bool { return t.load.url != "" && t.load.url != blank })
	}
	const forEver = 1000 * time.Hour
	b.await(ctx, time.Now().Add(forEver), func() bool { return len(b.tabs) == 0 })
	// Quitting is as good as closing the window.
	if err := context.Cause(b.ctx); err != nil && !errors.Is(err, errGone) {
		return nil, err
	}
	return b.traffic.denied(), nil
}

// keepSessionCookies gives them an expiry, since many sites keep a login in nothing else.
func (b *Browser) keepSessionCookies(ctx context.Context) {
	root := b.conn.on(ctx, "")
	all, err := proto.StorageGetCookies{}.Call(root)
	if err != nil {
		return
	}
	for _, c := range all.Cookies {
		if c != nil && c.Session {
			// One at a time, or one that is refused would take the rest with it.
			_ = proto.StorageSetCookies{Cookies: []*proto.NetworkCookieParam{{
				Name: c.Name, Value: c.Value, Domain: c.Domain, Path: c.Path, Secure: c.Secure, HTTPOnly: c.HTTPOnly, SameSite: c.SameSite,
				Priority: c.Priority, SourceScheme: c.SourceScheme, SourcePort: &c.SourcePort, PartitionKey: c.PartitionKey,
				Expires: proto.TimeSinceEpoch(time.Now().Add(sessionCookieLife).Unix()),
			}}}.Call(root)
		}
	}
}
