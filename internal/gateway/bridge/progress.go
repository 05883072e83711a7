package bridge

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

const progressEvery = time.Second

// reportProgress tells the client that a call is still running, which keeps
// some from giving up on it. Nothing is sent once stop has returned.
func (b *Bridge) reportProgress(ctx context.Context, token mcp.ProgressToken) (stop func()) {
	var (
		mu      sync.Mutex
		timer   *time.Timer
		seconds int
		stopped bool
	)
	mu.Lock()
	defer mu.Unlock()
	// Most calls end before the first tick, and so never cost a goroutine.
	timer = time.AfterFunc(progressEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		if stopped || ctx.Err() != nil {
			return
		}
		seconds++
		// A client too slow to take this one loses nothing by it.
		_ = b.server.SendNotificationToClient(ctx, string(mcp.MethodNotificationProgress), map[string]any{
			"progressToken": token, "progress": seconds, "message": fmt.Sprintf("running for %d s", seconds),
		})
		timer.Reset(progressEvery)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
