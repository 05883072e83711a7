//go:build linux

package bubblewrap

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyAnUnusedSocketOfTheSandboxIsTaken(t *testing.T) {
	f := fixture(t).Open()
	keep := func(fd int, err error) int {
		f.Must(err)
		t.Cleanup(func() { unix.Close(fd) })
		return fd
	}
	inside := func(family int) int {
		fds, err := f.Box.(*box).askSocket(family)
		f.Must(err)
		return keep(fds[0], nil)
	}
	own := keep(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	if !isForeignSocket(inside(unix.AF_INET), own) {
		t.Error("the spawner's socket was refused")
	}
	listening := inside(unix.AF_INET)
	f.Must(unix.Listen(listening, 1))
	wrong := map[string]int{
		"a directory":        keep(unix.Open(f.Root, unix.O_RDONLY|unix.O_CLOEXEC, 0)),
		"a Unix socket":      keep(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)),
		"a datagram socket":  keep(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)),
		"a listening socket": listening,
	}
	if _, err := unix.GetsockoptUint64(own, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE); !errors.Is(err, unix.ENOPROTOOPT) {
		wrong["a socket of the host's"] = keep(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	}
	for name, fd := range wrong {
		if isForeignSocket(fd, own) {
			t.Errorf("%s was taken", name)
		}
	}
}
