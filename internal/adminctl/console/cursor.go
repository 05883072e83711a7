package console

import (
	"slices"
	"time"

	"paddock/internal/pb"
)

const (
	// settleTime is longer than a reaction, and than the delay before a held key repeats.
	settleTime = time.Second
	// forgetTime is how long the list must stay empty before a lost selection no longer matters.
	forgetTime = 5 * time.Second
)

// cursor is the selected request or job. It follows an id, never a place in a list.
type cursor struct {
	id string
	// since is when it came on screen, or was last approved too early.
	since time.Time
	// chosen is set if the operator moved here.
	chosen bool
	// answered is set once the operator has acted on it, and so expects it to go.
	answered bool
	scroll   int
	// read is set once the summary's last line has been on screen.
	read bool

	// lost is set, with no id, when the selection went away under the operator's
	// hand. Nothing takes its place by itself until the list has long been empty.
	lost time.Time
}

// selectable lists the ids of the requests, then of the jobs.
func (m *model) selectable() (ids []string) {
	for _, request := range m.activity.GetRequests() {
		ids = append(ids, request.GetId())
	}
	for _, job := range m.activity.GetJobs() {
		ids = append(ids, job.GetId())
	}
	return ids
}

func (m *model) request() *pb.ApprovalRequest { return byID(m.activity.GetRequests(), m.cursor.id) }

func (m *model) job() *pb.Job { return byID(m.activity.GetJobs(), m.cursor.id) }

func byID[T interface{ GetId() string }](items []T, id string) (none T) {
	if i := slices.IndexFunc(items, func(item T) bool { return item.GetId() == id }); i >= 0 {
		return items[i]
	}
	return none
}

func (m *model) move(by int) {
	ids := m.selectable()
	if len(ids) == 0 {
		return
	}
	next := 0
	if at := slices.Index(ids, m.cursor.id); at >= 0 {
		next = min(max(at+by, 0), len(ids)-1)
	}
	if ids[next] != m.cursor.id {
		m.cursor = cursor{id: ids[next], since: m.now(), chosen: true}
	}
}

// followSelection keeps the cursor right after the lists have changed from before.
func (m *model) followSelection(before []string) {
	requests, was := m.activity.GetRequests(), m.cursor
	if slices.Contains(m.selectable(), was.id) {
		return
	}
	switch {
	case was.id != "" && !was.answered:
		m.cursor = cursor{lost: m.now()}
		if m.trouble == nil && !m.killed {
			m.say(was.id + " is gone.")
		}
	case len(requests) == 0:
		m.cursor = cursor{lost: was.lost}
	case m.now().Sub(was.lost) < forgetTime:
		m.cursor.lost = m.now()
	default:
		next := min(max(slices.Index(before, was.id), 0), len(requests)-1)
		m.cursor = cursor{id: requests[next].GetId(), since: m.now()}
	}
}

// followScreen notes what the next frame will show of the selection.
func (m *model) followScreen() {
	if m.tiny() {
		m.cursor.since, m.cursor.chosen = m.now(), false
		return
	}
	plan := m.layout()
	last := len(plan.summary) - plan.summaryRows
	m.cursor.scroll = max(min(m.cursor.scroll, last), 0)
	m.cursor.read = m.cursor.read || m.cursor.scroll == last
}

func (m *model) settled() bool { return m.now().Sub(m.cursor.since) >= settleTime }
