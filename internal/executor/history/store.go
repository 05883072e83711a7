package history

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// Shelf holds every workspace's Store.
type Shelf struct {
	Dir string
	// Limits returns a workspace's current ones.
	Limits func(workspaceID string) *pb.Limits

	mu     sync.Mutex
	stores map[string]*Store
}

// Of returns a workspace's store, which touches the disk when it is first used.
func (s *Shelf) Of(workspaceID string) *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stores == nil {
		s.stores = map[string]*Store{}
	}
	if s.stores[workspaceID] == nil {
		dir := filepath.Join(s.Dir, workspaceID)
		s.stores[workspaceID] = &Store{dir: dir, objects: objects{dir: filepath.Join(dir, "objects")}, limits: func() *pb.Limits { return s.Limits(workspaceID) }}
	}
	return s.stores[workspaceID]
}

// IDs lists the workspaces that have a history.
func (s *Shelf) IDs() (ids []string) {
	entries, _ := os.ReadDir(s.Dir) // There is none before the first change.
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

// Store is one workspace's history. It is safe for concurrent use.
type Store struct {
	dir     string
	limits  func() *pb.Limits
	objects objects

	// tree is shared by the file tools while they change files. A look at the whole tree,
	// which would take their work for a command's, has it alone, and so does pruning.
	tree sync.RWMutex
	// tracked is set, under tree, while a Tracker has the index open.
	tracked bool

	mu      sync.Mutex
	journal *journal
	pins    int
}

func (s *Store) quota() int64        { return int64(s.limits().GetHistoryBytes()) }
func (s *Store) journalPath() string { return filepath.Join(s.dir, "journal") }
func (s *Store) indexPath() string   { return filepath.Join(s.dir, "index") }

// restingPath exists while the journal is closed and has no open change. That spares a start from reading it.
func (s *Store) restingPath() string { return filepath.Join(s.dir, "resting") }

// with runs use on the open journal.
func (s *Store) with(use func(*journal) error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.journal == nil {
		if err = cmp.Or(os.MkdirAll(s.objects.dir, 0o700), os.RemoveAll(s.restingPath())); err == nil {
			s.journal, err = openJournal(s.journalPath())
		}
		if s.journal != nil {
			s.objects.bytes.Store(s.journal.storedBytes)
		}
	}
	if err == nil {
		err = use(s.journal)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fault.New(fault.Unavailable, "the workspace's history cannot be used: %v", failed.Err).
			WithHint("check the disk that holds Paddock's state; %s shows more", fault.Command("adminctl", "doctor"))
	}
	return err
}

// exists spares a workspace that is only read from getting a history.
func (s *Store) exists() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.journal != nil {
		return true
	}
	_, err := os.Lstat(s.journalPath())
	return !errors.Is(err, fs.ErrNotExist)
}

func (s *Store) write(change *pb.Change, open bool, body *pb.JournalBody) error {
	return s.with(func(j *journal) error {
		return j.append(&pb.JournalFrame{Change: change, Open: open, StoredBytes: s.objects.bytes.Load()}, store.Encode(body))
	})
}

// finish closes a change, and says what a reply should. One with no entries leaves no trace.
func (s *Store) finish(change *pb.Change, entries []Entry, uncovered []string) *pb.ChangeSummary {
	summary := summarise(entries, uncovered)
	if len(entries) == 0 {
		change = &pb.Change{Id: change.GetId()}
	} else {
		change = proto.CloneOf(change)
		change.Time, change.Paths, change.NotCovered = timestamppb.Now(), uint32(len(entries)), summary.GetNotCovered()
		change.Sample = summary.GetChanged()[:min(len(summary.GetChanged()), sampled)]
		summary.ChangeId, summary.Unattributed, summary.Shared = change.GetId(), change.GetUnattributed(), change.GetShared()
	}
	if err := s.write(change, false, &pb.JournalBody{Paths: encodeEntries(entries)}); err != nil && len(entries) > 0 {
		summary.ChangeId, summary.NotCovered = "", []string{"all of it (" + fault.From(err).Message + ")"}
	}
	return summary
}

// Changes lists them, oldest first. The caller must not alter one, or the list.
func (s *Store) Changes() (changes []*pb.Change, err error) {
	if !s.exists() {
		return nil, nil
	}
	err = s.with(func(j *journal) error {
		changes = slices.Clip(j.changes)
		return nil
	})
	return changes, err
}

func (j *journal) find(id string) (int, error) {
	id = strings.ToLower(strings.TrimSpace(id))
	if at := slices.IndexFunc(j.closed, func(f frame) bool { return f.id() == id }); at >= 0 {
		return at, nil
	}
	return 0, fault.New(fault.NotFound, "the workspace's history has no change %q", id).WithHint("change_list and `adminctl changes` show those that it still keeps")
}

// Read returns one change.
func (s *Store) Read(id string) (change *pb.Change, entries []Entry, err error) {
	err = s.with(func(j *journal) error {
		at, err := j.find(id)
		if err != nil {
			return err
		}
		body, err := j.body(j.closed[at])
		change, entries = j.closed[at].GetChange(), decodeEntries(body.GetPaths())
		return err
	})
	return change, entries, err
}

// Step is one path of an undo.
type Step struct {
	Path     string
	From, To State
	// These are as in Entry.
	Disturbed, Stranded bool
}

// Plan is what it takes to undo some changes.
type Plan struct {
	// Steps has each directory before what is in it.
	Steps   []Step
	Undone  []*pb.Change
	Skipped int
}

// Plan works out the undo of a change and, with since, of each later one that is not unattributed.
func (s *Store) Plan(id string, since bool) (plan Plan, err error) {
	net, lastChanged := delta{}, map[string]time.Time{}
	err = s.with(func(j *journal) error {
		first, err := j.find(id)
		for at := first; err == nil && at < len(j.closed) && (since || at == first); at++ {
			if at > first && j.closed[at].GetChange().GetUnattributed() {
				plan.Skipped++
				continue
			}
			var body *pb.JournalBody
			body, err = j.body(j.closed[at])
			change := j.closed[at].GetChange()
			plan.Undone = append(plan.Undone, change)
			for _, e := range decodeEntries(body.GetPaths()) {
				// A command that ended after another change may have written before it.
				listed, ok := net[e.Path]
				if ok && change.GetStarted() != nil && change.GetStarted().AsTime().Before(lastChanged[e.Path]) && !listed.After.Same(e.Before) {
					net[e.Path], e = e, listed
				}
				net.add(e)
				lastChanged[e.Path] = change.GetTime().AsTime()
			}
		}
		return err
	})
	for _, e := range net.entries() {
		plan.Steps = append(plan.Steps, Step{Path: e.Path, From: e.After, To: e.Before, Disturbed: e.Disturbed, Stranded: e.Stranded})
	}
	return plan, err
}

// Flush returns once all that is stored is durable.
func (s *Store) Flush() error {
	_, err := withFile(s.dir, os.O_RDONLY, flushAll)
	return err
}

// Discard deletes the whole history. No Tracker may be open.
func (s *Store) Discard() error {
	s.tree.Lock()
	defer s.tree.Unlock()
	s.rest()
	return paths.RemoveTree(s.dir)
}

// rest closes the journal until it is next used.
func (s *Store) rest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.journal != nil {
		if s.journal.file.Close(); len(s.journal.open) == 0 {
			_ = os.WriteFile(s.restingPath(), nil, 0o600) // Without it the next start reads the journal.
		}
		s.journal = nil
	}
}

func (s *Store) resting() bool {
	_, err := os.Lstat(s.restingPath())
	return err == nil
}
