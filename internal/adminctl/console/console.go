// Package console is the operator's live view of an executor.
//
// An approval goes only to the request that the operator has had on screen,
// whole, for a moment: a model decides when requests arrive and what they say,
// so neither may steer a key. Nothing waits for the executor on the path from a
// key to the kill switch.
package console

import (
	"context"
	"os"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"paddock/internal/local"
	"paddock/internal/pb"
)

// Config is what the console works with.
type Config struct {
	Executor local.Executor
	// Kill throws the kill switch, and says what it ended.
	Kill func(context.Context) (string, error)
	// Term is how long an approval for a time lasts.
	Term time.Duration
	// LockAfter is how long the console stays unlocked with no key pressed.
	LockAfter time.Duration
}

// Run shows the console on standard input and output until the operator quits or ctx ends.
func Run(ctx context.Context, config Config) error {
	// With this set, the library would log every key, and so the passphrase.
	if err := os.Unsetenv("TEA_TRACE"); err != nil {
		return err
	}
	// The library takes only some values of NO_COLOR.
	profile := colorprofile.ANSI
	if os.Getenv("NO_COLOR") != "" {
		profile = colorprofile.ASCII
	}
	calls, cancel := context.WithCancel(ctx)
	executor := &link{executor: config.Executor}
	var kills sync.WaitGroup
	defer func() {
		cancel()
		executor.close()
		kills.Wait()
	}()
	m := &model{ctx: calls, config: config, admin: pb.NewAdminServiceClient(executor), kills: &kills, now: time.Now}
	program := tea.NewProgram(m, tea.WithoutSignalHandler(), tea.WithColorProfile(profile))
	defer context.AfterFunc(ctx, func() { program.Send(tea.Quit()) })()
	_, err := program.Run()
	return err
}
