// Command bench measures Paddock's binaries against their peers and prints a
// Markdown table. A wrong reply fails the run; a missed target only shows in the table.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
)

func main() {
	bin := flag.String("bin", "bin", "the `directory` of Paddock's binaries")
	pattern := flag.String("rows", "", "run only the rows whose name matches this `regexp`, in any letter case")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, *bin, *pattern)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, bin, pattern string) error {
	if runtime.GOOS != "linux" {
		return errors.New("the benchmark runs on Linux only: it needs network namespaces and /proc")
	}
	selected, err := regexp.Compile("(?i)" + pattern)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(rows(), func(r row) bool { return !selected.MatchString(r.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no row's name matches %q", pattern)
	}
	tools, err := findTools(ctx, bin)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s\n\n%s", tools.describe(ctx), tableHeader)
	for _, r := range chosen {
		line, failure := r.run(ctx, tools)
		if failure != nil {
			line, err = r.failedLine(), errors.Join(err, fmt.Errorf("%s: %w", r.name, failure))
		}
		if fmt.Fprintln(out, line); ctx.Err() != nil {
			break
		}
	}
	for _, r := range tools.grown {
		err = errors.Join(err, r.close())
	}
	return err
}
