package git

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

const maxErrors = 8 << 10

func run(ctx context.Context, box sandbox.Box, start sandbox.Command, command Command) (Result, error) {
	var ends [6]*os.File
	closeAll := func(files ...*os.File) {
		for _, file := range files {
			_ = file.Close() // It may be nil or closed already.
		}
	}
	defer func() { closeAll(ends[:]...) }()
	for pair := range slices.Chunk(ends[:], 2) {
		var err error
		if pair[0], pair[1], err = os.Pipe(); err != nil {
			return Result{}, err
		}
	}
	start.Stdin, start.Stdout, start.Stderr = ends[0], ends[3], ends[5]
	stdin, stdout, stderr := ends[1], ends[2], ends[4]
	process, err := box.Start(ctx, start)
	closeAll(start.Stdin, start.Stdout, start.Stderr)
	if err != nil {
		return Result{}, err
	}
	var patience time.Duration
	if command.Write != WriteNothing {
		patience = grace
	}
	defer context.AfterFunc(ctx, func() {
		process.Stop(patience)
		closeAll(stdin, stdout, stderr)
	})()

	// Nothing waits for the feeder, since its source may block for longer than git runs.
	go func() {
		if command.Stdin != nil {
			_, _ = io.Copy(stdin, command.Stdin) // Git reports input that ends early.
		}
		closeAll(stdin)
	}()
	var diagnostics strings.Builder
	var outErr error
	var readers sync.WaitGroup
	readers.Go(func() {
		// Diagnostics are kept as far as they can be read.
		_, _ = io.CopyN(&diagnostics, stderr, maxErrors)
		_, _ = io.Copy(io.Discard, stderr)
	})
	readers.Go(func() {
		if outErr = copyAtMost(command.Stdout, stdout, command.MaxOutput); outErr != nil {
			process.Stop(patience)
		}
	})
	exit := process.Wait()
	readers.Wait()
	switch {
	case ctx.Err() != nil:
		err = fault.From(ctx.Err())
	case outErr != nil:
		return Result{}, outErr
	case exit.Cause != sandbox.NoCause:
		err = fault.New(fault.Unavailable, "git passed a limit of its sandbox, or the sandbox closed")
	default:
		return Result{Code: exit.Code, Stderr: strings.TrimSpace(diagnostics.String())}, nil
	}
	if command.Write != WriteNothing {
		err = fault.CutShort(cmp.Or(context.Cause(ctx), err), "git").WithHint("before you repeat it, look at git_read's status and log")
	}
	return Result{}, err
}

func copyAtMost(to io.Writer, from io.Reader, limit int64) error {
	_, err := io.CopyN(to, from, limit)
	if err == nil {
		_, err = io.CopyN(io.Discard, from, 1)
	}
	switch {
	case err == nil:
		return fault.New(fault.TooLarge, "git printed more than %d bytes", limit)
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}
