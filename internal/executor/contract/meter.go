package contract

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// Book holds the contracts that were ever used, by their hash, and what each caller has spent.
type Book struct {
	Store *store.Store

	mu     sync.Mutex
	meters map[string]*Meter
}

// Add stores a contract.
func (b *Book) Add(c *Contract) error {
	if known, err := store.Contracts.Get(b.Store, c.Hash); known != nil || err != nil {
		return err
	}
	return b.Store.Write(store.Contracts.Put(c.Hash, c.Contract))
}

// Get returns a stored contract.
func (b *Book) Get(hash string) (*Contract, error) {
	terms, err := store.Contracts.Get(b.Store, hash)
	if err != nil || terms == nil {
		return nil, fault.New(fault.Unavailable, "the contract %s is missing from the store", hash).WithHint("connect again")
	}
	return New(terms)
}

// Meter returns a caller's, under the contract with that hash.
func (b *Book) Meter(caller, hash string) (*Meter, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if m := b.meters[caller]; m != nil {
		return m, nil
	}
	c, err := b.Get(hash)
	if err != nil {
		return nil, err
	}
	m := &Meter{Contract: c, store: b.Store, caller: caller, spent: &pb.Spending{}, files: map[uint64]bool{}}
	err = store.Spending.Each(b.Store, caller+"/", func(key string, spent *pb.Spending) {
		if key == m.callsKey() {
			m.spent = spent
		}
		for _, file := range spent.GetFiles() {
			m.files[file] = true
		}
	})
	if err != nil {
		return nil, err
	}
	if b.meters == nil {
		b.meters = map[string]*Meter{}
	}
	b.meters[caller] = m
	return m, nil
}

// Sweep calls end for each caller whose jobs must end, because it has run out of time or changed too many files. It does so once for each cause.
// Only the first is final: the other caller may still read.
func (b *Book) Sweep(now time.Time, end func(caller string, why *fault.Error, final bool)) {
	b.mu.Lock()
	meters := slices.Collect(maps.Values(b.meters))
	b.mu.Unlock()
	for _, m := range meters {
		var why *fault.Error
		m.mu.Lock()
		late := m.late(now)
		switch {
		case late && !m.endedLate:
			why, m.endedLate = spent("time"), true
		case m.overrun:
			why, m.overrun = spent("changed_files"), false
		}
		if m.mu.Unlock(); why != nil {
			end(m.caller, why, late)
		}
	}
}

// Shift moves the start of every budget of time by as much as the clock was set back.
func (b *Book) Shift(by time.Duration) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	shift := func(key string, spent *pb.Spending) {
		if first := spent.GetFirstCall(); first != nil {
			spent.FirstCall = timestamppb.New(first.AsTime().Add(by))
			b.Store.Queue(store.Spending.Put(key, spent))
		}
	}
	err := store.Spending.Each(b.Store, "", shift)
	// A meter is ahead of the store, so its word comes last.
	for _, m := range b.meters {
		m.mu.Lock()
		shift(m.callsKey(), m.spent)
		m.mu.Unlock()
	}
	return cmp.Or(err, b.Store.Flush())
}

// Meter is one caller's contract, with what it has spent. It is safe for concurrent use.
type Meter struct {
	*Contract
	store  *store.Store
	caller string

	mu    sync.Mutex
	spent *pb.Spending
	// files holds one more than the budget at most.
	files map[uint64]bool
	// overrun is set from when that one is added until the next Sweep.
	overrun, endedLate bool
}

func (m *Meter) callsKey() string { return m.caller + "/calls" }

func spent(budget string) *fault.Error {
	return fault.New(fault.Denied, "the contract's budget is spent (budgets.%s)", budget).
		WithHint("reconnecting does not renew it; the operator can connect with another contract")
}

func reached(used, limit int64) bool { return limit != unlimited && used >= limit }

func (m *Meter) elapsed(now time.Time) int64 {
	if m.spent.GetFirstCall() == nil {
		return 0
	}
	return int64(now.Sub(m.spent.GetFirstCall().AsTime()) / time.Second)
}

func (m *Meter) late(now time.Time) bool { return reached(m.elapsed(now), m.GetSeconds()) }

// Overdue is an error once the time is spent, for a call that acts step by step.
func (m *Meter) Overdue(now time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.late(now) {
		return spent("time")
	}
	return nil
}

// free tools cost nothing, so that a caller can always learn where it stands and clean up.
func free(t *tool.Tool) bool { return t.GetName() == always || t.GetName() == "job_stop" }

// Admit counts a call, unless a budget is spent.
func (m *Meter) Admit(t *tool.Tool, now time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case free(t):
		return nil
	case m.spent.GetIncomplete() && max(m.GetCalls(), m.GetSeconds(), m.GetChangedFiles(), m.GetOutputBytes()) > 0:
		return fault.New(fault.Denied, "the contract's budget counts as spent, since a backup was restored and what it lacks is not known").
			WithHint("the operator can connect with another contract")
	case reached(m.spent.GetCalls(), m.GetCalls()):
		return spent("calls")
	case m.late(now):
		return spent("time")
	case reached(m.spent.GetOutputBytes(), m.GetOutputBytes()):
		return spent("output")
	}
	if m.spent.Calls++; m.spent.GetFirstCall() == nil {
		m.spent.FirstCall = timestamppb.New(now)
	}
	// A mutation waits for its intent, and so for this.
	m.store.Queue(store.Spending.Put(m.callsKey(), m.spent))
	return nil
}

// Answered counts a reply.
func (m *Meter) Answered(t *tool.Tool, answer tool.Answer) {
	if m.GetOutputBytes() == unlimited || free(t) {
		return
	}
	size := len(answer.Text()) + len(answer.Image().GetData())
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spent.OutputBytes += int64(size)
	m.store.Queue(store.Spending.Put(m.callsKey(), m.spent))
}

func fileKey(workspaceID, path string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(workspaceID + "/" + path))
	return h.Sum64()
}

// MayChange refuses paths that would take the caller past its budget of changed files.
func (m *Meter) MayChange(workspaceID string, paths []string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	fresh := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return m.files[fileKey(workspaceID, path)] })
	if m.GetChangedFiles() == 0 || len(fresh) > 0 && reached(int64(len(m.files)+len(fresh)-1), m.GetChangedFiles()) {
		return spent("changed_files")
	}
	return nil
}

// Changed counts paths.
func (m *Meter) Changed(workspaceID string, paths []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := len(m.files)
	for _, path := range paths {
		if m.GetChangedFiles() != unlimited && !m.overspent() {
			m.files[fileKey(workspaceID, path)] = true
		}
	}
	if len(m.files) > before {
		m.overrun = m.overspent()
		m.store.Queue(store.Spending.Put(m.caller+"/files", &pb.Spending{Files: slices.Collect(maps.Keys(m.files))}))
	}
}

func (m *Meter) overspent() bool { return reached(int64(len(m.files)-1), m.GetChangedFiles()) }

// CommandsMayWrite is false once the budget of changed files is passed, since nothing can count a command's files before it runs.
func (m *Meter) CommandsMayWrite() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.GetChangedFiles() != 0 && !m.overspent()
}

// Info is what workspace_info shows.
func (m *Meter) Info(now time.Time) *pb.ContractInfo {
	m.mu.Lock()
	defer m.mu.Unlock()
	left := m.budgets(m.GetCalls()-m.spent.GetCalls(), m.GetSeconds()-m.elapsed(now),
		m.GetChangedFiles()-int64(len(m.files)), m.GetOutputBytes()-m.spent.GetOutputBytes())
	info := &pb.ContractInfo{Sha256: m.Hash, Left: list(left, "")}
	for _, term := range m.Terms() {
		info.Terms = append(info.Terms, tool.Clip(term, maxTask+len("Task: ")))
	}
	return info
}
