package host

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/load"
	"github.com/shirou/gopsutil/v4/mem"
)

func loadAndMemory(ctx context.Context) (table, error) {
	average, err := load.AvgWithContext(ctx)
	if err != nil {
		return nil, err
	}
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil {
		return nil, err
	}
	rows := table{
		{"WHAT", "VALUE"},
		{"cpus", fmt.Sprint(runtime.NumCPU())},
		{"load over 1, 5 and 15 minutes", fmt.Sprintf("%.2f %.2f %.2f", average.Load1, average.Load5, average.Load15)},
		{"memory", humanize.IBytes(memory.Total)},
		{"memory available", humanize.IBytes(memory.Available)},
	}
	if swap, err := mem.SwapMemoryWithContext(ctx); err == nil {
		rows = append(rows, []string{"swap", humanize.IBytes(swap.Total)}, []string{"swap used", humanize.IBytes(swap.Used)})
	}
	return rows, nil
}

func disks(ctx context.Context) (table, error) {
	mounts, err := disk.PartitionsWithContext(ctx, true)
	if len(mounts) == 0 {
		return nil, err
	}
	rows := table{{"MOUNT", "TYPE", "SIZE", "FREE", "USED", "INODES USED"}}
	for _, mount := range mounts {
		if !isLocalDisk(mount) || slices.ContainsFunc(rows, func(row []string) bool { return row[0] == mount.Mountpoint }) {
			continue
		}
		if usage, err := disk.UsageWithContext(ctx, mount.Mountpoint); err == nil && usage.Total > 0 {
			rows = append(rows, []string{
				mount.Mountpoint, mount.Fstype, humanize.IBytes(usage.Total), humanize.IBytes(usage.Free),
				fmt.Sprintf("%.0f%%", usage.UsedPercent), fmt.Sprintf("%.0f%%", usage.InodesUsedPercent),
			})
		}
	}
	return rows, nil
}

// isLocalDisk leaves out network mounts, which can hang whoever asks their size, and images, which are always full.
func isLocalDisk(mount disk.PartitionStat) bool {
	return mount.Mountpoint == "/" || mount.Fstype == "tmpfs" && mount.Mountpoint == "/tmp" || mount.Fstype == "zfs" ||
		strings.HasPrefix(mount.Device, "/dev/") && mount.Fstype != "squashfs" && mount.Device != "/dev/fuse"
}
