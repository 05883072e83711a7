package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/process"
)

// processes lists the largest first. It calls nothing that gopsutil answers on macOS by
// running ps, which it would look for on a PATH that may lead into a workspace.
func processes(ctx context.Context, mask func(string) string) (table, error) {
	pids, err := process.PidsWithContext(ctx)
	if err != nil {
		return nil, err
	}
	type sized struct {
		resident uint64
		row      []string
	}
	var found []sized
	for _, pid := range pids {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p := &process.Process{Pid: pid}
		uids, err := p.UidsWithContext(ctx)
		if err != nil || len(uids) == 0 {
			continue // It has ended.
		}
		next := sized{row: []string{fmt.Sprint(pid), "-", fmt.Sprint(uids[0]), "-", "-", commandOf(ctx, p, int(uids[0]) == os.Getuid(), mask)}}
		if parent, err := p.PpidWithContext(ctx); err == nil {
			next.row[1] = fmt.Sprint(parent)
		}
		if memory, err := p.MemoryInfoWithContext(ctx); err == nil {
			next.resident, next.row[3] = memory.RSS, humanize.IBytes(memory.RSS)
		}
		if times, err := p.TimesWithContext(ctx); err == nil {
			next.row[4] = (time.Duration(times.User+times.System) * time.Second).String()
		}
		found = append(found, next)
	}
	slices.SortStableFunc(found, func(a, b sized) int { return cmp.Compare(b.resident, a.resident) })
	rows := table{{"PID", "PARENT", "UID", "MEMORY", "CPU TIME", "COMMAND"}}
	for _, each := range found {
		rows = append(rows, each.row)
	}
	return rows, nil
}

// commandOf gives another user's process only its name: its arguments are not the operator's to share.
func commandOf(ctx context.Context, p *process.Process, own bool, mask func(string) string) string {
	if own {
		if argv, _ := p.CmdlineSliceWithContext(ctx); len(argv) > 0 {
			return maskCommand(withoutEnvironment(runtime.GOOS, argv), mask)
		}
	}
	name, _ := p.NameWithContext(ctx)
	return name
}
