//go:build soak

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
)

const (
	// processMark comes before the id in the subject that stands for a process.
	processMark = " #"
	// historyKiB is small, so that the history is pruned all through the run.
	historyKiB = 4096
	// keptJobs is what the executor keeps for the two callers that run jobs.
	keptJobs       = 2 * 250
	jobLogKiB      = 64
	browserProfile = "the browser's profile"
	soakOthers     = "browsers, shells and other children"
)

// soakQuotas are the bounds of what fills up and is then pruned.
var soakQuotas = map[gauge]float64{
	{"state/history", diskKiB}: historyKiB * 1.25,
	// A file takes a block at least.
	{"state/history", diskFiles}: historyKiB / 4 * 1.25,
	{"state/jobs", diskKiB}:      (keptJobs + 2) * (jobLogKiB + 4),
	{"state/jobs", diskFiles}:    keptJobs + 4,
}

// soakGrowth bounds what grows by design: the store with its audit log and request keys, the mirror with
// its commits, and a live browser's profile with its pages. Each may also grow once, by a step.
var soakGrowth = map[gauge]struct {
	most, step float64
	per        gauge
}{
	{"state/paddock.db", diskKiB}: {0.5, 256, auditRecords},
	{"state/mirrors", diskKiB}:    {8, 64, laps},
	{"state/mirrors", diskFiles}:  {2, 8, laps},
	// Chromium makes a file of 4 MiB for its metrics after a minute.
	{browserProfile, diskKiB}:   {64, 5120, laps},
	{browserProfile, diskFiles}: {2, 16, laps},
}

// sample is taken between laps, when no call is running.
func (s *soak) sample() reading {
	status := rig.AdminJSON[struct {
		Records float64 `json:"audit_records"`
	}](s.Rig, "status")
	taken := reading{auditRecords: status.Records, laps: float64(s.lap + 1)}
	s.sampleProcesses(taken)
	for _, entry := range rig.Must(os.ReadDir(string(s.State))) {
		if path := filepath.Join(string(s.State), entry.Name()); path != s.State.Sandboxes() {
			sampleDisk(taken, "state/"+entry.Name(), path)
		}
	}
	for _, entry := range rig.Must(os.ReadDir(s.State.Sandboxes())) {
		subject := "state/sandboxes"
		if strings.Contains(entry.Name(), "browser") {
			subject = browserProfile
		}
		sampleDisk(taken, subject, filepath.Join(s.State.Sandboxes(), entry.Name()))
	}
	sampleDisk(taken, "the relay's state", string(s.relay.State))
	sampleDisk(taken, "the workspace, less .git", s.Workspace)
	return taken
}

func sampleDisk(into reading, subject, root string) {
	// What goes during the walk takes no room.
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, gone error) error {
		if gone == nil && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if gone == nil {
			into[gauge{subject, diskFiles}]++
			if info, gone := entry.Info(); gone == nil && !entry.IsDir() {
				into[gauge{subject, diskKiB}] += float64(info.Sys().(*syscall.Stat_t).Blocks) / 2
			}
		}
		return nil
	})
}

// process is a directory of /proc. One that has gone reads as empty.
type process int

func (p process) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

func (p process) read(name string) string {
	content, _ := os.ReadFile(p.path(name))
	return string(content)
}

func (p process) status(field string) (value float64) {
	_, rest, _ := strings.Cut(p.read("status"), "\n"+field+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// role is empty unless the process runs one of the programs in bin, under whatever path its sandbox has for it.
func (p process) role(bin string) string {
	running, err := os.Stat(p.path("exe"))
	for _, name := range paths.Programs {
		if program, _ := os.Stat(filepath.Join(bin, name)); err == nil && os.SameFile(running, program) {
			args := append(strings.Split(p.read("cmdline"), "\x00"), "")
			return strings.TrimSpace(strings.TrimPrefix(name, "paddock-") + " " + args[1])
		}
	}
	return ""
}

// census is the latest answer of testdata/soak/census.go.
func (p process) census() string {
	threads, _ := os.ReadDir(p.path("task"))
	for _, thread := range threads {
		if name := p.read("task/" + thread.Name() + "/comm"); strings.HasPrefix(name, "#") {
			return name
		}
	}
	return ""
}

func (s *soak) sampleProcesses(into reading) {
	roles, children := map[process]string{}, map[process][]process{}
	for _, entry := range rig.Must(os.ReadDir("/proc")) {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			p := process(pid)
			parent := process(p.status("PPid"))
			if children[parent] = append(children[parent], p); p.role(s.Bin) != "" {
				roles[p] = p.role(s.Bin)
			}
		}
	}
	others := map[process]bool{}
	for p, role := range roles {
		subject := fmt.Sprint(role, processMark, p)
		family := slices.Clone(children[p])
		for i := 0; i < len(family); i++ {
			family, others[family[i]] = append(family, children[family[i]]...), roles[family[i]] == ""
		}
		// One that is between fork and exec still looks like its parent.
		if roles[process(p.status("PPid"))] == role {
			continue
		}
		if figures := s.measure(p); figures != nil {
			figures[descendants] = float64(len(family))
			for m, value := range figures {
				into[gauge{subject, m}] = value
			}
			into[gauge{"all of Paddock", measure{"processes", 0, 2}}]++
		}
	}
	for p, other := range others {
		if other {
			into[gauge{soakOthers, residentKiB}] += p.status("RssAnon")
		}
	}
}

// measure returns nil for a process that has gone.
func (s *soak) measure(p process) map[measure]float64 {
	// Before the census, whose collection would close what was dropped unclosed.
	open, err := os.ReadDir(p.path("fdinfo"))
	figures := map[measure]float64{descriptors: float64(len(open))}
	for _, descriptor := range open {
		if n := strings.Count(p.read("fdinfo/"+descriptor.Name()), "inotify wd:"); n > 0 {
			figures[watches] += float64(n)
		}
	}
	if strings.HasSuffix(p.role(s.Bin), "cell") {
		// A job's init has no signal handlers, so it cannot be asked.
		figures[residentKiB] = p.status("RssAnon")
		return figures
	}
	before, gone, ask := p.census(), false, rate.Sometimes{Interval: time.Second}
	s.WaitFor(fmt.Sprint("the census of ", p.role(s.Bin), processMark, p), func() bool {
		if gone = p.role(s.Bin) == ""; gone || p.census() != before {
			return true
		}
		// A process that is only starting would not hear the first.
		ask.Do(func() { _ = syscall.Kill(int(p), syscall.SIGUSR2) })
		return false
	})
	var answer, running, heap float64
	if _, unanswered := fmt.Sscanf(p.census(), "#%f %f %f", &answer, &running, &heap); gone || unanswered != nil {
		return nil
	}
	s.Must(err)
	figures[goroutines], figures[heapKiB], figures[residentKiB] = running, heap, p.status("RssAnon")
	return figures
}
