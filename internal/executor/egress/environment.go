package egress

import (
	"fmt"
	"strings"

	"paddock/internal/pb"
)

const (
	proxyUser = "job"
	// direct are the names of the job's own loopback.
	direct = "localhost,127.0.0.1,::1,0.0.0.0"
)

func (s *Session) url() string {
	return "http://" + proxyUser + ":" + s.secret + "@" + s.proxy.address.String()
}

// Online reports whether the job has a network, or a grant for a part of one.
func (s *Session) Online() bool {
	return !s.proxy.bounds.none() && (!s.proxy.policy.Load().isOff() || s.grants.Has != nil && s.grants.Has(pb.GrantKind_GRANT_KIND_NETWORK))
}

// Env leads the job's programs to the proxy. It does so with the network off too, so that a refusal can become a request.
func (s *Session) Env(online bool) []string {
	url := s.url()
	// ALL_PROXY is not SOCKS, because some Python clients then fail to start without an optional package.
	env := []string{
		"HTTP_PROXY=" + url, "HTTPS_PROXY=" + url, "ALL_PROXY=" + url, "NO_PROXY=" + direct,
		"http_proxy=" + url, "https_proxy=" + url, "all_proxy=" + url, "no_proxy=" + direct,
	}
	if !online {
		return env
	}
	// Java, and some versions of Node, print a line at each start when they see these.
	java := []string{"-Djdk.http.auth.tunneling.disabledSchemes="}
	for _, scheme := range []string{"http", "https"} {
		java = append(java, fmt.Sprintf("-D%[1]s.proxyHost=%[2]s -D%[1]s.proxyPort=%[3]d -D%[1]s.proxyUser=%[4]s -D%[1]s.proxyPassword=%[5]s",
			scheme, s.proxy.address.IP, s.proxy.address.Port, proxyUser, s.secret))
	}
	return append(env, "JAVA_TOOL_OPTIONS="+strings.Join(java, " "), "NODE_USE_ENV_PROXY=1", "YARN_HTTP_PROXY="+url, "YARN_HTTPS_PROXY="+url)
}
