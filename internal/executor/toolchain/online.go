package toolchain

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
)

// offline makes a package manager use what it has, and fail at once for the rest.
// Go, npm and pip still ask for what they lack, so that the proxy can name the host.
var offline = []struct{ name, value, online string }{
	{"CARGO_NET_OFFLINE", "true", "false"}, {"UV_OFFLINE", "1", "0"}, {"PIP_RETRIES", "0", "2"},
	{"npm_config_prefer_offline", "true", "false"}, {"npm_config_audit", "false", "true"}, {"npm_config_fetch_retries", "0", "2"},
	{"COREPACK_ENABLE_NETWORK", "0", "1"}, {"YARN_ENABLE_NETWORK", "0", "1"},
	{mavenVariable, "--offline", "-Daether.connector.http.useSystemProperties=true"},
}

// Online returns the settings to lay over the environment of a job that has a network.
func (h *Host) Online(ctx context.Context, workspaces []string) ([]string, error) {
	settings, err := h.settings(ctx)
	if err != nil {
		return nil, err
	}
	s, env := h.survey(settings, workspaces), variables{}
	for _, setting := range offline {
		env[setting.name] = setting.online
	}
	own := s.goSettings()
	// To the go command, an empty one is unset.
	for _, name := range []string{"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"} {
		env[name] = own[name]
	}
	if s.goos == "darwin" {
		// There the operator's cache is a proxy, and a job's only source of private modules.
		if cache := s.addGoCache(own); cache != "" && own["GOPROXY"] != "" {
			env["GOPROXY"], env["GONOPROXY"] = cache+","+own["GOPROXY"], "none"
		}
	}
	return env.list(), nil
}

// Registries lists, as HOST:PORT, what the operator's own go, npm, pip and cargo download from.
func (h *Host) Registries(ctx context.Context, workspaces []string) ([]string, error) {
	if err := h.login.wait(ctx); err != nil {
		return nil, err
	}
	s := h.survey(h.settingsNow(), workspaces)
	cargo, err := s.cargoSettings()
	if err != nil {
		return nil, err
	}
	npm, pip := s.npmSettings(), s.pipSettings()
	urls := slices.Concat(goURLs(s.goSettings()), s.cargoURLs(cargo), strings.Fields(pip["PIP_INDEX_URL"]+" "+pip["PIP_EXTRA_INDEX_URL"]))
	for name, value := range npm {
		if name != "cafile" {
			urls = append(urls, value)
		}
	}
	script := askPip
	if npm["registry"] == "" {
		script += askNpm
	}
	defaults, err := h.askInSandbox(ctx, workspaces, script)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(defaults) {
		switch said := strings.Fields(line); {
		case len(said) == 2 && said[0] == "npm":
			urls = append(urls, said[1])
		case len(said) == 3 && said[0] == "pip" && (pip["PIP_INDEX_URL"] == "" || hasHost(urls, said[1])):
			urls = append(urls, said[1], "https://"+said[2])
		}
	}
	var hosts []string
	for _, address := range urls {
		if host := hostOf(address); host != "" {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), nil
}

// These ask for defaults, which are in no settings file. pip's files come from another host than its index.
const (
	askNpm = `echo npm "$(npm config get registry)"` + "\n"
	askPip = `python3 -c 'from pip._internal.models.index import PyPI as p; print("pip", p.simple_url, p.file_storage_domain)'` + "\n"
)

func goURLs(settings variables) []string {
	urls := listEntry.FindAllString(settings["GOPROXY"], -1)
	// It is NAME[+KEY] [URL].
	if sums := strings.Fields(settings["GOSUMDB"]); len(sums) > 1 {
		urls = append(urls, sums[1])
	} else if len(sums) == 1 {
		name, _, _ := strings.Cut(sums[0], "+")
		urls = append(urls, name)
	}
	for i, address := range urls {
		// A word such as `direct` has no dot.
		if !strings.Contains(address, "://") && strings.Contains(address, ".") {
			urls[i] = "https://" + address
		}
	}
	return urls
}

// hostOf is "" for all but a web address.
func hostOf(address string) string {
	u, err := url.Parse(strings.TrimPrefix(address, "sparse+"))
	if err != nil || u.Hostname() == "" {
		return ""
	}
	port, isWeb := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if !isWeb {
		return ""
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

func hasHost(urls []string, address string) bool {
	return slices.ContainsFunc(urls, func(other string) bool { return hostOf(other) == hostOf(address) })
}

// askInSandbox runs a script with the operator's toolchains, and with no workspace and no network.
// Outside a sandbox, an interpreter might load a workspace's code through an editable install.
func (h *Host) askInSandbox(ctx context.Context, workspaces []string, script string) (answer string, err error) {
	const patience, maxAnswerBytes = time.Minute, 64 << 10
	if err := os.MkdirAll(h.state.Sandboxes(), 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(h.state.Sandboxes(), "registries-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	spec := sandbox.Spec{Dir: dir, Workspace: filepath.Join(dir, "empty")}
	if err := os.Mkdir(spec.Workspace, 0o700); err != nil {
		return "", err
	}
	p := h.plan(h.settingsNow(), spec, workspaces, nil)
	if err := furnish(spec.HostHome(), p.files); err != nil {
		return "", err
	}
	p.spec.Caches = nil
	box, err := native.Start(ctx, p.spec)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, box.Close()) }()
	output, stdout, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer output.Close()
	process, err := box.Start(ctx, sandbox.Command{Argv: []string{"/bin/sh", "-c", script}, Env: p.env, Dir: spec.Workspace, Stdout: stdout})
	stdout.Close()
	if err != nil {
		return "", err
	}
	late := fault.New(fault.Timeout, "npm or pip did not name its registry within %v", patience).WithHint("list the hosts in place of packages")
	ctx, cancel := context.WithTimeoutCause(ctx, patience, late)
	defer cancel()
	defer context.AfterFunc(ctx, func() { process.Stop(0) })()
	text, err := io.ReadAll(io.LimitReader(output, maxAnswerBytes))
	output.Close()
	process.Wait()
	return string(text), cmp.Or(context.Cause(ctx), err)
}
