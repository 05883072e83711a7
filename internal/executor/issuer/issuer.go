// Package issuer is the deciding half of the OAuth server: it knows the clients,
// and makes and checks every code and token. The gateway only carries them.
//
// All that it is given comes from strangers, through a gateway that may have been
// taken over. So it keeps hashes only, and a stranger can make it store nothing but
// a bounded number of registrations. A secret counts only once it is durable, and
// taking one away counts at once, whether or not the disk takes that.
package issuer

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/auth"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/throttle"
	"paddock/internal/tool"
)

// Config is what an Issuer needs.
type Config struct {
	Store *store.Store
	// Dial connects to HOST:PORT if the egress checks let a list of hosts lead there.
	Dial func(ctx context.Context, hosts []string, address string) (net.Conn, error)
	// Ended hears of each connection's end, after its tokens have stopped working. No lock is held.
	Ended func(connection *pb.Connection, why *fault.Error)
}

// Visit is where and when a request came.
type Visit struct {
	// Issuer is the gateway's public URL.
	Issuer  string
	Address netip.Addr
	Now     time.Time
}

// Issuer is safe for concurrent use. The records that it hands out are copies.
type Issuer struct {
	config    Config
	documents *documents

	registrations, guesses *throttle.Throttle

	mu          sync.Mutex
	settings    *pb.RemoteSettings
	clients     map[string]*pb.Client
	connections map[string]*connection
	// assertions are those that have been used, until each expires.
	assertions map[hash]time.Time
	trail      *pb.Trail
	// ending waits for unlock, which reports it.
	ending []func()
}

type connection struct {
	*pb.StoredConnection
	// caller is made at the first use, and again when the workspaces change.
	caller *auth.Caller
	ctx    context.Context
	end    context.CancelCauseFunc
	// saved is when the last use was last written down.
	saved time.Time
}

func (c *connection) id() string { return c.GetConnection().GetId() }

// Open loads the clients and the connections.
func Open(config Config) (*Issuer, error) {
	i := &Issuer{
		config:        config,
		documents:     newDocuments(config.Dial),
		registrations: throttle.New(throttle.Rate{Burst: 60, Every: time.Minute}, throttle.Rate{Burst: 300, Every: 5 * time.Second}),
		guesses:       throttle.New(throttle.Rate{Burst: 10, Every: time.Minute}, throttle.Rate{Burst: 100, Every: 6 * time.Second}),
		settings:      defaultSettings(),
		clients:       map[string]*pb.Client{},
		connections:   map[string]*connection{},
		assertions:    map[hash]time.Time{},
		trail:         &pb.Trail{},
	}
	return i, errors.Join(
		store.RemoteSettings.Each(config.Store, store.Sole, func(_ string, settings *pb.RemoteSettings) { i.settings = settings }),
		store.Trails.Each(config.Store, store.Sole, func(_ string, trail *pb.Trail) { i.trail = trail }),
		store.Clients.Each(config.Store, "", func(id string, client *pb.Client) { i.clients[id] = client }),
		store.Connections.Each(config.Store, "", func(_ string, stored *pb.StoredConnection) { i.insert(stored) }),
	)
}

// Close queues what was kept in memory only.
func (i *Issuer) Close() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, c := range i.connections {
		if used := c.GetConnection().GetLastUsed(); used != nil && used.AsTime().After(c.saved) {
			i.queue(c)
		}
	}
	i.config.Store.Queue(store.Trails.Put(store.Sole, i.trail))
}

func (i *Issuer) insert(stored *pb.StoredConnection) {
	c := &connection{StoredConnection: stored, saved: stored.GetConnection().GetLastUsed().AsTime()}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	i.connections[c.id()] = c
}

func (i *Issuer) queue(c *connection) store.Ticket {
	c.saved = c.GetConnection().GetLastUsed().AsTime()
	return i.config.Store.Queue(store.Connections.Put(c.id(), c.StoredConnection))
}

// advance changes a connection durably, or not at all: a client whose refresh met a
// full disk must find its token unspent.
func (i *Issuer) advance(c *connection, change func(next *pb.StoredConnection)) error {
	before := c.StoredConnection
	c.StoredConnection = proto.CloneOf(before)
	change(c.StoredConnection)
	err := i.config.Store.Wait(i.queue(c))
	if err != nil {
		// The store will try the write again, so it must be followed by its undoing.
		c.StoredConnection = before
		i.queue(c)
	}
	return err
}

// unlock also reports the connections that were dropped under the lock.
func (i *Issuer) unlock() {
	ending := i.ending
	i.ending = nil
	i.mu.Unlock()
	for _, report := range ending {
		report()
	}
}

func (i *Issuer) drop(c *connection, why *fault.Error) store.Ticket {
	delete(i.connections, c.id())
	c.end(why)
	i.ending = append(i.ending, func() { i.config.Ended(c.GetConnection(), why) })
	return i.config.Store.Queue(store.Connections.Delete(c.id()))
}

func ended(format string, args ...any) *fault.Error {
	return fault.New(fault.Denied, format, args...).WithHint("the operator can connect it again with `adminctl connect`")
}

// Connections lists those that hold tokens, oldest first.
func (i *Issuer) Connections() (all []*pb.Connection) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, c := range i.connections {
		if len(c.GetRefreshTokens()) > 0 {
			all = append(all, proto.CloneOf(c.GetConnection()))
		}
	}
	slices.SortFunc(all, func(a, b *pb.Connection) int { return a.GetCreated().AsTime().Compare(b.GetCreated().AsTime()) })
	return all
}

// Revoke ends a connection at any stage.
func (i *Issuer) Revoke(id string) (*pb.Connection, error) {
	i.mu.Lock()
	defer i.unlock()
	c := i.connections[id]
	if c == nil {
		return nil, fault.New(fault.NotFound, "there is no client %q", tool.Clip(id, 40)).WithHint("`adminctl client list` shows their ids, and `adminctl connect` printed that of a code")
	}
	return c.GetConnection(), i.config.Store.Wait(i.drop(c, ended("the operator revoked this client")))
}

// RevokeAll ends every connection and pairing code. Registrations stay, since they give nothing.
func (i *Issuer) RevokeAll(why *fault.Error) {
	i.mu.Lock()
	defer i.unlock()
	for _, c := range i.connections {
		i.drop(c, why)
	}
}

// Sweep ends the connections whose last secret has expired. It takes from the others
// each workspace that keep turns down, so that adding it again gives them nothing.
func (i *Issuer) Sweep(now time.Time, keep func(workspaceID string) bool) {
	i.mu.Lock()
	defer i.unlock()
	live := func(secret *pb.Secret) bool { return !secret.GetSpent() && unexpired(secret, now) }
	for _, c := range i.connections {
		held := c.GetConnection().GetWorkspaceIds()
		kept := slices.DeleteFunc(slices.Clone(held), func(id string) bool { return !keep(id) })
		switch {
		case !live(c.GetPairingCode()) && !live(c.GetCode()) && !slices.ContainsFunc(c.GetRefreshTokens(), live):
			i.drop(c, ended("this client's connection expired"))
		case len(kept) == 0:
			i.drop(c, ended("this client's last workspace was removed"))
		case len(kept) < len(held):
			c.Connection.WorkspaceIds, c.caller = kept, nil
			i.queue(c)
		}
	}
	maps.DeleteFunc(i.assertions, func(_ hash, expires time.Time) bool { return now.After(expires) })
}

// Shift moves the end of every code and token by as much as the clock was set back.
func (i *Issuer) Shift(by time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, c := range i.connections {
		for _, secret := range slices.Concat([]*pb.Secret{c.GetPairingCode(), c.GetCode()}, c.GetAccessTokens(), c.GetRefreshTokens()) {
			if secret != nil {
				secret.Expires = timestamppb.New(secret.GetExpires().AsTime().Add(by))
			}
		}
		i.queue(c)
	}
}

// refuse makes an error that a client is told of under one of OAuth's names.
func refuse(name, format string, args ...any) *fault.Error {
	err := fault.New(fault.Denied, format, args...)
	err.OAuth = name
	return err
}
