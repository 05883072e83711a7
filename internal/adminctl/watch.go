package adminctl

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/console"
	"paddock/internal/fault"
	"paddock/internal/tool"
)

const watchKeys = `Keys:
  up, down    select a request or a job
  space, b    page through a long request
  a, t, d     approve once, approve for a time, deny
  s           stop the job
  K, ctrl+k   throw the kill switch; ctrl+k works at the passphrase prompt too
  r           resume
  u, l        unlock, lock
  q           quit

With --json it prints the live calls, jobs and requests as one line whenever they change.`

func (c *cli) watchCommand() *cobra.Command {
	config := console.Config{Term: time.Hour, LockAfter: 5 * time.Minute}
	cmd := command("watch", "Open the console: see calls and jobs, answer requests, throw the kill switch",
		"adminctl watch\nadminctl watch --for 15m --lock-after 1m\nadminctl watch --json | head -1",
		func(ctx context.Context, _ []string) error { return c.watch(ctx, config) })
	cmd.Long = cmd.Short + "\n\n" + watchKeys
	cmd.Flags().Func("for", "the `DURATION` that t approves for (default 1h)", func(text string) (err error) {
		config.Term, err = tool.ParseDuration(text)
		return err
	})
	cmd.Flags().Func("lock-after", "lock again after `DURATION` with no key pressed (default 5m)", func(text string) (err error) {
		config.LockAfter, err = tool.ParseDuration(text)
		return err
	})
	return cmd
}

func (c *cli) watch(ctx context.Context, config console.Config) error {
	switch {
	case c.json:
		return console.Stream(ctx, c.executor, func(encoded []byte) error {
			c.out.json(encoded)
			return c.out.err
		})
	case !isTerminal(os.Stdin) || !isScreen(os.Stdout):
		return fault.New(fault.InvalidArgument, "the console needs a terminal that can move its cursor, on standard input and output").
			WithHint("use `adminctl watch --json`, or `adminctl requests` and `adminctl approve ID`")
	case c.passphraseFile != "":
		return fault.New(fault.InvalidArgument, "the console takes no --passphrase-file, since it could then never lock").
			WithHint("press u in it, and type or paste the passphrase")
	}
	config.Executor = c.executor
	config.Kill = func(ctx context.Context) (string, error) {
		outcome, err := c.kill(ctx, false)
		return outcome.String(), err
	}
	return console.Run(ctx, config)
}
