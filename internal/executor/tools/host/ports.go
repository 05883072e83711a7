package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/shirou/gopsutil/v4/net"
	"github.com/shirou/gopsutil/v4/process"
)

// listener is a socket that waits for connections or datagrams. Its pid is zero if it is another user's.
type listener struct {
	protocol, address string
	port              uint32
	pid               int32
}

func ports(ctx context.Context) (table, error) {
	var found []listener
	var err error
	if runtime.GOOS == "darwin" {
		found, err = askLsof(ctx, "/usr/sbin/lsof")
	} else {
		found, err = readSockets(ctx)
	}
	slices.SortFunc(found, func(a, b listener) int {
		return cmp.Or(cmp.Compare(a.protocol, b.protocol), cmp.Compare(a.port, b.port), cmp.Compare(a.address, b.address), cmp.Compare(a.pid, b.pid))
	})
	rows := table{{"PROTOCOL", "ADDRESS", "PORT", "PID", "PROGRAM"}}
	for _, l := range slices.Compact(found) {
		pid, name := "-", ""
		if l.pid != 0 {
			pid = fmt.Sprint(l.pid)
			name, _ = (&process.Process{Pid: l.pid}).NameWithContext(ctx)
		}
		rows = append(rows, []string{l.protocol, l.address, fmt.Sprint(l.port), pid, cmp.Or(name, "-")})
	}
	return rows, err
}

func readSockets(ctx context.Context) (found []listener, err error) {
	sockets, err := net.ConnectionsWithoutUidsWithContext(ctx, "inet")
	for _, s := range sockets {
		switch {
		case s.Status == "LISTEN":
			found = append(found, listener{"tcp", s.Laddr.IP, s.Laddr.Port, s.Pid})
		case s.Type == syscall.SOCK_DGRAM && s.Raddr.Port == 0 && s.Laddr.Port != 0:
			found = append(found, listener{"udp", s.Laddr.IP, s.Laddr.Port, s.Pid})
		}
	}
	return found, err
}

// askLsof does what gopsutil does on macOS, but with the system's own lsof and not the first on the PATH.
func askLsof(ctx context.Context, program string) ([]listener, error) {
	cmd := exec.CommandContext(ctx, program, "-nPw", "-i", "-F", "pfPnT")
	cmd.Env, cmd.Dir = []string{"LC_ALL=C"}, "/"
	out, err := cmd.Output()
	// It exits with 1 when there is no socket.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 && len(bytes.TrimSpace(exit.Stderr)) == 0 {
		err = nil
	}
	return parseLsof(string(out)), err
}

// parseLsof reads one field a line, each named by its first letter.
func parseLsof(out string) (found []listener) {
	var l listener
	for line := range strings.SplitSeq(out, "\n") {
		if line == "" {
			continue
		}
		switch value := line[1:]; line[0] {
		case 'p':
			pid, _ := strconv.ParseInt(value, 10, 32)
			l = listener{pid: int32(pid)}
		case 'P':
			l = listener{pid: l.pid, protocol: strings.ToLower(value)}
		case 'n':
			colon := strings.LastIndexByte(value, ':')
			port, err := strconv.ParseUint(value[colon+1:], 10, 16)
			if colon < 0 || err != nil || strings.Contains(value, "->") {
				continue
			}
			if l.address, l.port = strings.Trim(value[:colon], "[]"), uint32(port); l.protocol == "udp" {
				found = append(found, l)
			}
		case 'T':
			if value == "ST=LISTEN" && l.port != 0 {
				found = append(found, l)
			}
		}
	}
	return found
}
