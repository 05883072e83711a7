package main

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/audit"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/executor/ident"
	"paddock/internal/executor/notice"
	"paddock/internal/executor/replay"
	"paddock/internal/executor/store"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/proof"
)

// What a long-used installation holds beside its records. Jobs and notices are at their limits, and
// history is halfway from one pruning to the next.
const (
	agedJobs, agedCallers = 1000, 4
	agedNotices           = 100
	agedChanges           = 20_000
)

// grow makes one real call of each kind, and then copies what those left as often as g asks.
func (r *rig) grow(g growth) error {
	if err := errors.Join(plant(r.ours, g.files), r.put(fileName, page(0))); err != nil {
		return err
	}
	for _, work := range []func(*rig) (sample, error){reading, keyedWriting} {
		once, err := work(r)
		if err == nil {
			_, err = once()
		}
		if err != nil {
			return err
		}
	}
	// The first command stores the tree, which may take more than one wait.
	c := r.clients[0]
	job, _, err := c.callPaddock("job_run", args{"command": "echo made"})
	for err == nil && job.State == "running" {
		job, _, err = c.callPaddock("job_read", args{"job_id": job.JobID})
	}
	if err = errors.Join(expect(err, "the job's output", job.body, "made\n"), r.hangUp()); err == nil && g.records > 0 {
		err = r.age(g)
	}
	// Or the disk would be busy with all this during the rows.
	syscall.Sync()
	return err
}

// past is what the real calls left in the store.
type past struct {
	*store.Store
	records   []*pb.AuditRecord
	keyed     *pb.Attempt
	job       *pb.Job
	workspace *pb.Workspace
}

func (r *rig) age(g growth) (err error) {
	var p past
	if p.Store, err = store.Open(r.state.Store()); err != nil {
		return err
	}
	seed := sha256.Sum256([]byte(rand.Text()))
	log, err := audit.Open(p.Store, func() (proof.Key, error) {
		return proof.NewKey(seed[:]), paths.Replace(r.state.SigningKey(), seed[:], 0o600)
	})
	if err == nil {
		err = p.read(log)
	}
	if err == nil {
		err = errors.Join(p.repeatCalls(log, g.records), p.repeatJobs(r.state), r.repeatChanges(p.workspace))
	}
	if later := time.Now().AddDate(2, 0, 0); err == nil && g.pruned {
		err = errors.Join(log.Prune(r.ctx, func(time.Duration) time.Time { return later }), replay.New(p.Store).Prune(r.ctx, later))
	}
	if err = errors.Join(err, p.Close()); err != nil {
		return err
	}
	var verified struct {
		Records int
		Pruned  int `json:"pruned_records"`
	}
	out, err := r.command(r.ctx, filepath.Join(r.bin, paths.Adminctl), "audit", "verify", "--json").Output()
	if err = errors.Join(err, json.Unmarshal(out, &verified), r.stopExecutor()); err == nil && (verified.Records < g.records || g.pruned != (verified.Pruned > 0)) {
		err = fmt.Errorf("the chain is not as it was made: %s", out)
	}
	return err
}

func (p *past) read(log *audit.Log) error {
	page, err := log.Page(nil, 0)
	for _, entry := range page.GetEntries() {
		if entry.GetRecord().GetRequestId() != "" {
			p.records = append(p.records, entry.GetRecord())
		}
	}
	return errors.Join(err,
		store.KeyedAttempts.Each(p.Store, "", func(_ string, keyed *pb.Attempt) { p.keyed = keyed }),
		store.Jobs.Each(p.Store, "", func(_ string, job *pb.Job) { p.job = job }),
		store.Workspaces.Each(p.Store, "", func(_ string, ws *pb.Workspace) { p.workspace = ws }))
}

// repeatCalls gives each keyed write a key that is still remembered.
func (p *past) repeatCalls(log *audit.Log, records int) error {
	for round := 0; log.Len() < uint64(records); round++ {
		ids := map[string]string{}
		for _, record := range p.records {
			if ids[record.GetRequestId()] == "" {
				ids[record.GetRequestId()] = ident.New("r")
			}
			again := proto.CloneOf(record)
			again.RequestId = ids[record.GetRequestId()]
			log.Append(again, nil)
		}
		keyed := proto.CloneOf(p.keyed)
		keyed.RequestId, keyed.RequestKey, keyed.Receipt.Time = ids[keyed.GetRequestId()], rand.Text(), timestamppb.Now()
		if p.Queue(replay.Close(keyed)...); round%5000 == 0 {
			if err := p.Flush(); err != nil {
				return err
			}
		}
	}
	return p.Flush()
}

func (p *past) repeatJobs(state paths.State) error {
	output, err := os.ReadFile(filepath.Join(state.JobLogs(), p.job.GetId()))
	board := notice.New(p.Store)
	for i := 1; i < agedJobs && err == nil; i++ {
		job := proto.CloneOf(p.job)
		if job.Id = ident.New("j"); i%agedCallers > 0 {
			job.Caller += strconv.Itoa(i % agedCallers)
		}
		p.Queue(store.Jobs.Put(job.GetId(), job))
		if err = os.WriteFile(filepath.Join(state.JobLogs(), job.GetId()), output, 0o600); err == nil && i <= agedNotices {
			// They are another caller's, so that workspace_info has the same reply on both sides.
			err = board.Post(p.workspace.GetId(), &pb.Notice{Caller: p.job.GetCaller() + "1", Text: "job " + job.GetId() + " (echo made) exited with 0; job_read has its output"})
		}
	}
	return err
}

// repeatChanges has history record so many versions of one file.
func (r *rig) repeatChanges(ws *pb.Workspace) error {
	g, err := guard.Open(guard.Config{Root: r.ours, QuarantineDir: filepath.Join(r.dir, "quarantine")})
	if err != nil {
		return err
	}
	shelf := &history.Shelf{Dir: r.state.Histories(), Limits: func(string) *pb.Limits { return ws.GetSettings().GetLimits() }}
	tracker := history.Open(history.Config{Root: r.ours, Store: shelf.Of(ws.GetId()), Guard: g})
	defer tracker.Close()
	for version := 0; version < agedChanges && err == nil; version++ {
		_, recorder := tracker.Record(r.ctx, history.Origin{Tool: "file_write", Caller: "bench", RequestID: ident.New("r")})
		recorder.Hold()
		err = errors.Join(recorder.Keep(r.ctx, history.Root{Path: fileName}), os.WriteFile(filepath.Join(r.ours, fileName), []byte(page(-1-version)), 0o600))
		recorder.Finish()
	}
	changes, listErr := tracker.Store().Changes()
	return errors.Join(expect(errors.Join(err, listErr), "the count of changes", strconv.Itoa(len(changes)), strconv.Itoa(agedChanges+1)), g.Close())
}
