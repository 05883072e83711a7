// Package job runs commands to their end and remembers them. It starts nothing
// itself, since a Launch does, and it decides nothing about authority.
//
// A job counts as ended only when its processes are gone, its output is in its
// log and its workspace is settled. Its state comes from those facts, never from
// what it prints.
package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/job/output"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// What is kept of finished jobs. The oldest go first.
const (
	keepEachCaller = 250
	keepInAll      = 1000
	keepFor        = 7 * 24 * time.Hour
	keepLogBytes   = 1 << 30
)

// Config is what a Table needs.
type Config struct {
	Store *store.Store
	// LogDir holds one file for each job that printed something, and nothing else.
	LogDir string
	// Ended, if set, hears of each job's end before anyone who waits for it, and whether it had been detached. No lock is held.
	Ended func(record *pb.Job, detached bool)
	// Sure, if set, is the present by which a job's age is judged, in place of a clock that may have jumped.
	Sure func(keep time.Duration) time.Time
}

// Table is all the jobs. It is safe for concurrent use. The records that it
// hands out are never changed afterwards, and their receivers must not change them.
type Table struct {
	config Config
	// uptime includes the time that the machine slept.
	uptime func() time.Duration

	mu   sync.Mutex
	jobs map[string]*Job
	// live counts by workspace.
	live map[string]uint32
	// finished is in order of ending; kept counts it by caller, and keptBytes sums its logs.
	finished  []*Job
	kept      map[string]int
	keptBytes uint64
	shells    map[shellKey]*shell

	// changingShells has, by shellKey, a channel that is closed once that shell has started or ended.
	changingShells sync.Map
}

// Open loads the stored jobs. It marks those left running as interrupted, and reports each to Ended.
func Open(config Config) (*Table, error) {
	if config.Ended == nil {
		config.Ended = func(*pb.Job, bool) {}
	}
	if config.Sure == nil {
		config.Sure = func(time.Duration) time.Time { return time.Now() }
	}
	if err := os.MkdirAll(config.LogDir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the directory for job logs: %w", err)
	}
	t := &Table{config: config, uptime: uptime, jobs: map[string]*Job{}, live: map[string]uint32{}, kept: map[string]int{}, shells: map[shellKey]*shell{}}
	var records, interrupted []*pb.Job
	if err := store.Jobs.Each(config.Store, "", func(_ string, record *pb.Job) { records = append(records, record) }); err != nil {
		return nil, err
	}
	var stored []*Job
	for _, record := range records {
		log := output.Stored(t.logPath(record.GetId()), int64(record.GetLogBytes()), int64(record.GetOutputBytes()))
		if record.GetState() == pb.JobState_JOB_STATE_RUNNING {
			record.State, record.Reason = pb.JobState_JOB_STATE_INTERRUPTED, "the executor ended while the job ran"
			record.Ended, record.OutputBytes = timestamppb.Now(), uint64(log.Size())
			config.Store.Queue(store.Jobs.Put(record.GetId(), record))
			interrupted = append(interrupted, record)
		}
		j := newJob(record, log)
		close(j.done)
		t.jobs[record.GetId()], stored = j, append(stored, j)
	}
	slices.SortFunc(stored, func(a, b *Job) int { return a.Record().GetEnded().AsTime().Compare(b.Record().GetEnded().AsTime()) })
	for _, j := range stored {
		t.forget(t.keep(j))
	}
	if err := t.removeOrphanLogs(); err != nil {
		return nil, err
	}
	for _, record := range interrupted {
		config.Ended(record, true)
	}
	return t, nil
}

func (t *Table) logPath(id string) string { return filepath.Join(t.config.LogDir, id) }

// removeOrphanLogs clears the logs of jobs whose record a crash kept from the store.
func (t *Table) removeOrphanLogs() error {
	entries, err := os.ReadDir(t.config.LogDir)
	for _, entry := range entries {
		if t.jobs[entry.Name()] == nil {
			err = errors.Join(err, os.RemoveAll(t.logPath(entry.Name())))
		}
	}
	return err
}

// keep files a finished job, and returns those that it pushes out of the table. The lock is held.
func (t *Table) keep(j *Job) (pruned []*Job) {
	caller := j.Record().GetCaller()
	t.finished = append(t.finished, j)
	t.kept[caller]++
	t.keptBytes += j.logBytes()
	prune := func(i int) {
		old := t.finished[i]
		record := old.Record()
		t.finished = slices.Delete(t.finished, i, i+1)
		t.keptBytes -= old.logBytes()
		if t.kept[record.GetCaller()]--; t.kept[record.GetCaller()] == 0 {
			delete(t.kept, record.GetCaller())
		}
		delete(t.jobs, record.GetId())
		pruned = append(pruned, old)
	}
	if t.kept[caller] > keepEachCaller {
		prune(slices.IndexFunc(t.finished, func(old *Job) bool { return old.Record().GetCaller() == caller }))
	}
	// The newest log stays whatever its size, or a large cap would keep nothing.
	for len(t.finished) > keepInAll || len(t.finished) > 1 && t.keptBytes > keepLogBytes {
		prune(0)
	}
	for now := t.config.Sure(keepFor); len(t.finished) > 0 && now.Sub(t.finished[0].Record().GetEnded().AsTime()) > keepFor; {
		prune(0)
	}
	return pruned
}

func (t *Table) forget(pruned []*Job) {
	for _, j := range pruned {
		t.config.Store.Queue(store.Jobs.Delete(j.Record().GetId()))
		if err := j.log.Remove(); err != nil {
			slog.Warn("an old job's log stays until the next start", "error", err)
		}
	}
}

// Running counts the jobs that have not ended.
func (t *Table) Running() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.jobs) - len(t.finished)
}

// All lists the running and the kept jobs, newest first.
func (t *Table) All() []*pb.Job {
	t.mu.Lock()
	records := make([]*pb.Job, 0, len(t.jobs))
	for _, j := range t.jobs {
		records = append(records, j.Record())
	}
	t.mu.Unlock()
	slices.SortFunc(records, func(a, b *pb.Job) int { return b.GetStarted().AsTime().Compare(a.GetStarted().AsTime()) })
	return records
}

// Find returns a job that visible accepts. Any other id gets the same answer as an unknown one.
func (t *Table) Find(id string, visible func(*pb.Job) bool) (*Job, error) {
	t.mu.Lock()
	j := t.jobs[id]
	t.mu.Unlock()
	if j == nil || !visible(j.Record()) {
		return nil, fault.New(fault.NotFound, "there is no job %q", tool.Clip(id, 40)).
			WithHint("job_list, or `adminctl job list` for the operator, shows the jobs that are kept")
	}
	return j, nil
}

// Stop ends any caller's job for the operator, and returns once nothing of it is left.
func (t *Table) Stop(ctx context.Context, id string) (*pb.Job, error) {
	j, err := t.Find(id, func(*pb.Job) bool { return true })
	if err != nil {
		return nil, err
	}
	if err := j.Stop(ctx, "the operator stopped it"); err != nil {
		return nil, err
	}
	return j.Record(), nil
}

// running lists the jobs that match and have not ended.
func (t *Table) running(match func(*pb.Job) bool) []*Job {
	t.mu.Lock()
	all := slices.Collect(maps.Values(t.jobs))
	t.mu.Unlock()
	return slices.DeleteFunc(all, func(j *Job) bool { return j.isDone() || !match(j.Record()) })
}

// EndAll kills the running jobs that match, those still starting too. Each ends in
// the given state, and its reader is told the reason. wait returns once they have ended, and counts them.
func (t *Table) EndAll(match func(*pb.Job) bool, state pb.JobState, reason string) (wait func() int) {
	all := t.running(match)
	for _, j := range all {
		j.end(ending{state: state, reason: reason}, 0)
	}
	return func() int {
		for _, j := range all {
			<-j.done
		}
		return len(all)
	}
}

// Review kills the jobs that a workspace's new settings do not permit, and returns once they have ended.
func (t *Table) Review(ws *pb.Workspace) {
	for _, j := range t.running(func(record *pb.Job) bool { return record.GetWorkspaceId() == ws.GetId() }) {
		if j.permitted == nil {
			continue
		}
		if err := j.permitted(ws); err != nil {
			j.end(ending{state: pb.JobState_JOB_STATE_STOPPED, reason: "the operator changed the settings: " + fault.From(err).Message}, 0)
			defer func() { <-j.done }()
		}
	}
}
