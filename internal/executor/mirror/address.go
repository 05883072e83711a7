package mirror

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"paddock/internal/fault"
	"paddock/internal/unconfined"
)

// Transport is a way to reach a remote, under the name that git gives it.
type Transport string

// The transports that are allowed. Any other runs a helper program or, like git://, cannot be kept to one destination.
const (
	HTTPS Transport = "https"
	HTTP  Transport = "http"
	SSH   Transport = "ssh"
	File  Transport = "file"
)

const maxURL = 2048

var (
	hostName = regexp.MustCompile(`^([A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:.]+\])$`)
	scpLike  = regexp.MustCompile(`^((?:[^@:/]+@)?(?:[^@:/\[]+|\[[^\]]+\])):(.*)$`)
	// strayAt is the end of a password that held a slash or stood before a host without a scheme.
	strayAt = regexp.MustCompile(`[^/]@`)
)

// Address is where a remote is. It prints without its credentials.
type Address struct {
	Transport Transport
	// Host has no brackets. It is empty for File, whose String is an absolute path.
	Host string
	Port uint16

	canonical string
	// user is behind a pointer, so that no formatting verb shows it.
	user *url.Userinfo
}

// String is the form that the operator approves, and that git is given.
func (a Address) String() string { return a.canonical }

// ParseAddress reads a remote's URL. It refuses whatever git and a person might read
// differently. Its errors never quote the text, which may hold a password.
func ParseAddress(text string) (Address, error) {
	if len(text) > maxURL || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return Address{}, badURL("is too long, or holds a character that does not print")
	}
	scheme, rest, hasScheme := strings.Cut(text, "://")
	switch {
	case strings.HasPrefix(text, "/"):
		return parseFile(text)
	case IsPath(text):
		return Address{}, badURL("is not an absolute path")
	case !hasScheme:
		return parseSCP(text)
	}
	switch strings.ToLower(scheme) {
	case "https", "http":
		return parseHTTP(text)
	case "ssh", "git+ssh", "ssh+git":
		host, dir, _ := strings.Cut(rest, "/")
		return parseSSH("ssh://", host, "/", dir)
	case "file":
		if dir, err := url.PathUnescape(rest); err == nil && strings.HasPrefix(dir, "/") {
			return ParseAddress(dir)
		}
		return Address{}, badURL("is not file:// followed by an absolute path")
	}
	return Address{}, errTransport
}

// IsPath reports whether git takes a remote's URL for a path on this machine.
func IsPath(text string) bool {
	before, _, hasColon := strings.Cut(text, ":")
	return !hasColon || strings.Contains(before, "/")
}

func badURL(why string) error {
	return fault.New(fault.InvalidArgument, "the remote's URL %s", why).
		WithHint("the forms are https://HOST/PATH, http://HOST/PATH, ssh://[USER@]HOST[:PORT]/PATH, [USER@]HOST:PATH and /PATH; the operator can change it with `git remote set-url`")
}

var errTransport = badURL("names a transport that is not allowed")

func parseFile(text string) (Address, error) {
	dir := path.Clean(text)
	// Git looks for @[ in the whole of a URL, and takes what follows for the host.
	if strings.Contains(dir, "@[") {
		return Address{}, badURL("has @[ in its path")
	}
	return Address{Transport: File, canonical: dir}, nil
}

func parseHTTP(text string) (Address, error) {
	u, err := url.Parse(text)
	if err != nil || strings.ContainsAny(text, `?#\`) || strayAt.MatchString(u.Path) {
		return Address{}, badURL("is malformed, or has a query, a fragment or an unescaped password")
	}
	if slices.ContainsFunc(strings.Split(u.Path, "/"), func(name string) bool { return name == "." || name == ".." }) {
		return Address{}, badURL("has . or .. in its path")
	}
	usual := "443"
	if u.Scheme == "http" {
		usual = "80"
	}
	host := strings.TrimSuffix(u.Host, ":"+u.Port())
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usual), 10, 16)
	if err != nil || port == 0 || !hostName.MatchString(host) {
		return Address{}, badURL("has no valid host and port (an international name must be in its xn-- form)")
	}
	host = strings.ToLower(host)
	if given := strconv.FormatUint(port, 10); given != usual {
		host += ":" + given
	}
	return Address{
		Transport: Transport(u.Scheme), Host: strings.ToLower(u.Hostname()), Port: uint16(port), user: u.User,
		canonical: u.Scheme + "://" + host + strings.TrimRight(u.EscapedPath(), "/"),
	}, nil
}

// parseSCP keeps the form, since its path starts at the account's home and that of ssh:// at the root.
func parseSCP(text string) (Address, error) {
	parts := scpLike.FindStringSubmatch(text)
	if parts == nil || strings.HasPrefix(parts[2], ":") {
		return Address{}, errTransport
	}
	return parseSSH("", parts[1], ":", parts[2])
}

func parseSSH(scheme, authority, separator, dir string) (Address, error) {
	// Git decodes the whole URL before it splits it, and looks for a bracketed host in the path too.
	dir = strings.TrimRight(dir, "/")
	if dir == "" || dir[0] == '-' || strings.ContainsAny(strings.ReplaceAll(dir, "%20", ""), "%[") || strayAt.MatchString(dir) || strings.Contains(dir, "://") {
		return Address{}, badURL("has a path that is empty, starts with a dash, or could be taken for a host")
	}
	host, err := unconfined.ParseHost(authority)
	if err != nil || strings.Contains(authority, "%") {
		return Address{}, badURL("has no valid ssh host, or has a password")
	}
	return Address{Transport: SSH, Host: host.Name, Port: cmp.Or(host.Port, 22), canonical: scheme + authority + separator + dir}, nil
}

// withCredentials is the URL that only host git may see.
func (a Address) withCredentials() string {
	if a.user == nil {
		return a.canonical
	}
	return strings.Replace(a.canonical, "://", "://"+a.user.String()+"@", 1)
}

// redact takes the address's credentials out of what git or a server said.
func (a Address) redact(text string) string {
	if a.user == nil {
		return text
	}
	// A token often stands as the user, alone or before a dummy password.
	const minToken = 8
	password, _ := a.user.Password()
	text = strings.ReplaceAll(text, a.user.String()+"@", "")
	words := []string{password}
	if name := a.user.Username(); len(name) >= minToken {
		words = append(words, name)
	}
	for _, word := range words {
		if word != "" && !strings.Contains(a.canonical, word) {
			text = strings.NewReplacer(word, "[masked]", url.User(word).String(), "[masked]").Replace(text)
		}
	}
	return text
}
