//go:build linux

package bubblewrap

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"paddock/internal/paths"
	"paddock/internal/sandbox/bubblewrap/wire"
)

const hostname = "paddock"

// systemDirs are shown read-only to every job.
var systemDirs = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store", "/run/current-system/sw",
	// Runtimes size their thread pools and heaps by these.
	"/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage",
}

// etcPatterns are what programs need of /etc. The rest is left out because it
// holds keys, and tokens in files such as npmrc and pip.conf.
var etcPatterns = []string{
	"alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*.path",
	"os-release", "debian_version", "lsb-release", "*-release", "localtime", "timezone", "locale.alias",
	"protocols", "services", "mime.types", "magic", "shells", "terminfo", "inputrc", "fonts", "groff", "manpath.config",
	"ca-certificates", "crypto-policies", "ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "static/ssl/certs", "ssl/openssl.cnf",
	"pki/ca-trust", "pki/java", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
	"java*", "maven/m2.conf", "maven/logging", "python3*", "perl", "php", "R", "mono", "clang", "texmf", "ImageMagick-*",
}

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

var systemLinks = []paths.Link{
	{Path: "/dev/fd", Target: "/proc/self/fd"}, {Path: "/dev/stdin", Target: "/proc/self/fd/0"}, {Path: "/dev/stdout", Target: "/proc/self/fd/1"}, {Path: "/dev/stderr", Target: "/proc/self/fd/2"},
	{Path: "/dev/ptmx", Target: "pts/ptmx"}, {Path: "/etc/mtab", Target: "/proc/self/mounts"},
}

func systemPaths() []string {
	found := append([]string(nil), systemDirs...)
	names, _ := filepath.Glob("/etc/*") // The patterns are well formed.
	for _, pattern := range etcPatterns {
		candidates := names
		if strings.Contains(pattern, "/") {
			candidates = []string{"/etc/" + pattern}
		}
		for _, path := range candidates {
			if matched, _ := filepath.Match("/etc/"+pattern, path); matched && worldReadable(path) {
				found = append(found, path)
			}
		}
	}
	return found
}

func worldReadable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o004 != 0
}

// account is the operator as a job sees them.
type account struct {
	uid, gid    int
	user, group string
}

func currentAccount() account {
	a := account{uid: os.Getuid(), gid: os.Getgid(), user: "paddock", group: "paddock"}
	plain := func(name string) bool { return name != "" && !strings.ContainsAny(name, ":\n") }
	if u, err := user.Current(); err == nil && plain(u.Username) {
		a.user = u.Username
	}
	if g, err := user.LookupGroupId(fmt.Sprint(a.gid)); err == nil && plain(g.Name) {
		a.group = g.Name
	}
	return a
}

// etcFiles name the operator and the loopback, and nobody else.
func etcFiles(a account, home string) []wire.File {
	// Every other owner appears as this id.
	const overflow = 65534
	passwd := fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", a.user, a.uid, a.gid, home)
	if a.uid != overflow {
		passwd += fmt.Sprintf("nobody:x:%d:%[1]d::/nonexistent:/bin/false\n", overflow)
	}
	group := fmt.Sprintf("%s:x:%d:\n", a.group, a.gid)
	if a.gid != overflow {
		group += fmt.Sprintf("nogroup:x:%d:\n", overflow)
	}
	return []wire.File{
		{Path: "/etc/passwd", Content: passwd},
		{Path: "/etc/group", Content: group},
		{Path: "/etc/hostname", Content: hostname + "\n"},
		{Path: "/etc/hosts", Content: "127.0.0.1 localhost " + hostname + "\n::1 localhost\n"},
		{Path: "/etc/nsswitch.conf", Content: "passwd: files\ngroup: files\nhosts: files\n"},
	}
}
