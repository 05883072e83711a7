// Package notice keeps what happened in a workspace while no call was there to
// report it, until a caller acknowledges it.
package notice

import (
	"slices"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/ident"
	"paddock/internal/executor/store"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// maxNotices is how many a workspace keeps; the oldest make room.
	maxNotices = 100
	maxText    = 600
)

// Board holds the notices of every workspace.
type Board struct {
	store *store.Store

	mu      sync.Mutex
	notices map[string][]*pb.Notice // By workspace id, oldest first; loaded on first use.
}

// New reads and writes notices in s.
func New(s *store.Store) *Board { return &Board{store: s, notices: map[string][]*pb.Notice{}} }

func (b *Board) load(workspaceID string) ([]*pb.Notice, error) {
	notices, loaded := b.notices[workspaceID]
	if loaded {
		return notices, nil
	}
	if err := store.Notices.Each(b.store, workspaceID+"/", func(_ string, n *pb.Notice) { notices = append(notices, n) }); err != nil {
		return nil, err
	}
	slices.SortFunc(notices, func(a, b *pb.Notice) int { return a.GetTime().AsTime().Compare(b.GetTime().AsTime()) })
	b.notices[workspaceID] = notices
	return notices, nil
}

// Post adds a notice, of which only the text, the caller and the topic are given.
func (b *Board) Post(workspaceID string, n *pb.Notice) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	notices, err := b.load(workspaceID)
	if err != nil {
		return err
	}
	old := slices.IndexFunc(notices, func(other *pb.Notice) bool { return n.GetTopic() != "" && other.GetTopic() == n.GetTopic() })
	if old < 0 && len(notices) == maxNotices {
		// A caller with many jobs pushes out its own notices first.
		old = max(slices.IndexFunc(notices, func(other *pb.Notice) bool { return other.GetCaller() == n.GetCaller() }), 0)
	}
	if old >= 0 {
		b.store.Queue(store.Notices.Delete(workspaceID + "/" + notices[old].GetId()))
		notices = slices.Delete(notices, old, old+1)
	}
	n.Id, n.Time, n.Text = ident.New("n"), timestamppb.Now(), tool.Clip(n.GetText(), maxText)
	pb.RepairText(n)
	b.store.Queue(store.Notices.Put(workspaceID+"/"+n.GetId(), n))
	b.notices[workspaceID] = append(notices, n)
	return nil
}

// All lists a workspace's notices, oldest first. They must not be changed.
func (b *Board) All(workspaceID string) ([]*pb.Notice, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	notices, err := b.load(workspaceID)
	return slices.Clone(notices), err
}

// For drops the notices that the caller acknowledges, and lists the rest of those that it may see.
func (b *Board) For(workspaceID, caller string, acknowledged []string) ([]*pb.Notice, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	notices, err := b.load(workspaceID)
	if err != nil {
		return nil, err
	}
	var shown []*pb.Notice
	b.notices[workspaceID] = slices.DeleteFunc(notices, func(n *pb.Notice) bool {
		if n.GetCaller() != "" && n.GetCaller() != caller {
			return false
		}
		if slices.Contains(acknowledged, n.GetId()) {
			b.store.Queue(store.Notices.Delete(workspaceID + "/" + n.GetId()))
			return true
		}
		shown = append(shown, &pb.Notice{Id: n.GetId(), Time: n.GetTime(), Text: n.GetText()})
		return false
	})
	return shown, nil
}
