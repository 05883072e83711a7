package browse

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"paddock/internal/executor/browser"
	"paddock/internal/executor/call"
	"paddock/internal/executor/site"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

const (
	idleVariable = "PADDOCK_BROWSER_IDLE"
	defaultIdle  = 10 * time.Minute
)

// start returns the caller's browser of a kind, and starts it if need be.
func (s Service) start(ctx context.Context, c *call.Call, kind browser.Kind) (*browser.Browser, error) {
	key := browser.Key{Workspace: c.Workspace.GetId(), Caller: c.Caller, Kind: kind}
	return s.Pool.Get(ctx, key, func(ctx context.Context) (config browser.Config, err error) {
		var need *call.Need
		if kind == browser.Attached {
			config, need, err = s.attaching(c)
		} else {
			config, err = s.launching(ctx, key, c.Workspace)
		}
		if kind == browser.SignedIn && err == nil {
			need, err = signingIn(c.Workspace, config.LastingProfile)
		}
		if err != nil {
			return config, err
		}
		if config.Idle, err = time.ParseDuration(cmp.Or(os.Getenv(idleVariable), defaultIdle.String())); err != nil || config.Idle <= 0 {
			return config, fault.New(fault.Unavailable, "the executor's %s is not a duration such as 10m", idleVariable).WithHint("correct it, then run `adminctl stop`")
		}
		var hold *call.Hold
		if need != nil {
			if hold, err = c.Grants.Require(ctx, *need); err != nil {
				return config, err
			}
		}
		config.Grants = c.Grants
		settle(&config, site.From(ctx).Stay(c.Contract), hold)
		return config, nil
	})
}

// settle makes the browser end with the site, and with the grant if it has one.
func settle(config *browser.Config, stay site.Tenancy, hold *call.Hold) {
	config.Life, config.Network, config.Bounds, config.Release = stay.Context, stay.Network, stay.Bounds, stay.Leave
	if hold != nil {
		var stop func()
		config.Life, stop = hold.Bind(stay.Context)
		config.Release = func() {
			stop()
			stay.Leave()
		}
	}
}

func (s Service) launching(ctx context.Context, key browser.Key, ws *pb.Workspace) (browser.Config, error) {
	program, err := s.Program(ctx)
	// Whatever starts with the workspace's id here goes when the workspace does.
	dir := filepath.Join(s.State.Sandboxes(), key.Workspace)
	return browser.Config{
		Program: program, Dir: fmt.Sprintf("%s-browser-%s-%d", dir, key.Caller, key.Kind), LastingProfile: dir + "-logins",
		Deny: append(s.Operator.Host.Deny(), s.Operator.Workspaces()...), Records: s.State.HostJobs(),
		MemoryBytes: ws.GetSettings().GetLimits().GetMemoryBytes(),
	}, err
}

// Program finds a browser that no job can have written.
func (s Service) Program(ctx context.Context) (string, error) {
	home, err := paths.Home()
	if err != nil {
		return "", err
	}
	candidates, missing := browser.Candidates(runtime.GOOS, home), browser.ErrNotInstalled
	if chosen := os.Getenv(browser.ProgramVariable); chosen != "" {
		candidates = []string{chosen}
		missing = fault.New(fault.Unavailable, "the executor's %s is %q, which is no program outside the workspaces", browser.ProgramVariable, chosen).
			WithHint("correct it, then run `adminctl stop`")
	}
	for _, candidate := range candidates {
		if !strings.Contains(candidate, "/") {
			if found, err := s.Operator.Program(ctx, candidate); err == nil {
				return found, nil
			}
		} else if resolved, ok := s.Operator.ProgramAt(candidate); ok {
			return resolved, nil
		}
	}
	return "", missing
}

func signingIn(ws *pb.Workspace, profile string) (*call.Need, error) {
	if _, err := os.Stat(profile); err != nil {
		return nil, fault.New(fault.NotFound, "the workspace %s has no signed-in profile", ws.GetName()).
			WithHint("the operator can make one with %s", fault.Command("adminctl", "browser", "login", ws.GetPath()))
	}
	return &call.Need{Kind: pb.GrantKind_GRANT_KIND_BROWSER_PROFILE, Summary: func(context.Context) ([]string, error) {
		return []string{
			"let the client browse with the logins that you saved for this workspace",
			"it could act as you, and read your cookies, on each of those sites that the workspace's network allows",
		}, nil
	}}, nil
}

// attaching files no request, since only the operator can say which endpoint is their browser.
func (s Service) attaching(c *call.Call) (browser.Config, *call.Need, error) {
	// Said first, or the operator would be asked to widen the workspace in vain.
	if c.Contract != "" {
		return browser.Config{}, nil, fault.New(fault.Denied, "the contract could not bind the operator's own browser").WithHint("leave attach out")
	}
	id := c.Workspace.GetId()
	config := browser.Config{Endpoint: s.Endpoint(id, c.Caller), Permitted: func() error { return checkTrusted(s.Current(id)) }}
	if err := config.Permitted(); err != nil {
		return config, nil, err
	}
	if config.Endpoint == "" {
		return config, nil, fault.New(fault.Denied, "attaching to the operator's browser needs a grant").WithHint("the operator can run %s",
			fault.Command("adminctl", "grant", "add", "browser-attach", "--workspace", c.Workspace.GetPath(), "endpoint=127.0.0.1:9222"))
	}
	return config, &call.Need{Kind: pb.GrantKind_GRANT_KIND_BROWSER_ATTACH, Values: []string{config.Endpoint}, Summary: func(context.Context) ([]string, error) {
		return []string{"let the client use every tab and login of your own browser, under no network limit"}, nil
	}}, nil
}

func checkTrusted(ws *pb.Workspace) error {
	if ws.GetSettings().GetTrustedHost() {
		return nil
	}
	return fault.New(fault.Denied, "the workspace %s is not trusted-host, which attaching to the operator's browser needs", ws.GetName()).
		WithHint("leave attach out, or the operator can run %s", fault.Command("adminctl", "workspace", "set", ws.GetPath(), "--trusted-host"))
}

// Login shows the operator the workspace's lasting profile, until they close it or ctx ends. ctx is bound to the site.
func (s Service) Login(ctx context.Context, ws *pb.Workspace, req *pb.LoginBrowserRequest) (*pb.LoginBrowserResponse, error) {
	address, err := browser.CheckURL(cmp.Or(req.GetUrl(), "about:blank"))
	if err != nil {
		return nil, err
	}
	key := browser.Key{Workspace: ws.GetId(), Kind: browser.Login}
	b, err := s.Pool.Get(ctx, key, func(ctx context.Context) (browser.Config, error) {
		config, err := s.launching(ctx, key, ws)
		if err == nil {
			config.Display = req.GetDisplay()
			settle(&config, site.From(ctx).Stay(""), nil)
		}
		return config, err
	})
	if err != nil {
		return nil, err
	}
	blocked, err := b.Show(ctx, address)
	return &pb.LoginBrowserResponse{Blocked: blocked}, err
}
