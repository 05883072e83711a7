package seatbelt

import (
	"context"
	"errors"
	"hash/crc32"
	"net"
	"slices"
	"strconv"
	"syscall"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

// The blocks lie above the usual ports of services, and below those that macOS hands out.
const (
	firstPort  = 33000
	blockPorts = 16
	blocks     = 1000
)

// portBlock is a sandbox's share of the loopback, which macOS gives no way to make private.
type portBlock struct {
	ports []int
	// claim holds the block's last port, which commands do not get. It keeps off
	// other sandboxes, those of another installation too, and ends with the executor.
	claim net.Listener
}

// claimPorts gives one directory the same block each time, as long as that is free.
func claimPorts(ctx context.Context, dir string) (*portBlock, error) {
	preferred := int(crc32.ChecksumIEEE([]byte(dir)) % blocks)
	for i := range blocks {
		first := firstPort + (preferred+i)%blocks*blockPorts
		claim, err := new(net.ListenConfig).Listen(ctx, "tcp4", loopback(first+blockPorts-1))
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		if err != nil {
			return nil, fault.New(fault.Unavailable, "cannot reserve ports for the sandbox: %v", err).WithHint("%s", nestedRemedy)
		}
		block := &portBlock{claim: claim}
		for port := range blockPorts - 1 {
			block.ports = append(block.ports, first+port)
		}
		if !slices.ContainsFunc(block.ports, sandbox.PortInUse) {
			return block, nil
		}
		claim.Close()
	}
	return nil, fault.New(fault.Unavailable, "no block of loopback ports is free").
		WithHint("stop the programs that listen on ports %d to %d", firstPort, firstPort+blocks*blockPorts)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
