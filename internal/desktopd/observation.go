package desktopd

import (
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"paddock/internal/desktopd/element"
	"paddock/internal/fault"
	"paddock/internal/tool"
)

const (
	maxEachOwner    = 32
	maxObservations = 256
	refPrefix       = "ax:"
)

// observation is what one caller was shown of one app. It never changes once its lines are set.
type observation struct {
	id, owner, app string
	// expires is by the wall clock, since the monotonic one stops while the machine sleeps.
	expires time.Time
	// first is the number of the first ref. No two observations share one, so a ref cannot be taken for another's.
	first  uint64
	prints []element.Fingerprint
	lines  []string
}

func (o *observation) ref(index int) string {
	return refPrefix + strconv.FormatUint(o.first+uint64(index), 10)
}

func (o *observation) lookUp(ref string) (element.Fingerprint, bool) {
	digits, isRef := strings.CutPrefix(ref, refPrefix)
	number, err := strconv.ParseUint(digits, 10, 64)
	if !isRef || err != nil || number < o.first || number-o.first >= uint64(len(o.prints)) {
		return element.Fingerprint{}, false
	}
	return o.prints[number-o.first], true
}

// observations are the live ones, oldest first.
type observations struct {
	term time.Duration

	mu     sync.Mutex
	live   []*observation
	issued uint64
}

// add gives each node a ref, and keeps the line that describe makes of it.
func (s *observations) add(owner, app string, nodes []*element.Node, describe func(index int, ref string) string) *observation {
	o := &observation{id: "o_" + strings.ToLower(rand.Text()[:10]), owner: owner, app: app, expires: time.Now().Round(0).Add(s.term)}
	s.mu.Lock()
	defer s.mu.Unlock()
	o.first, s.issued = s.issued+1, s.issued+uint64(len(nodes))
	for i, n := range nodes {
		o.prints, o.lines = append(o.prints, n.Fingerprint), append(o.lines, describe(i, o.ref(i)))
	}
	s.live = append(s.live, o)
	kept := 0
	for i, other := range slices.Backward(s.live) {
		if other.owner == owner {
			if kept++; kept > maxEachOwner {
				s.live = slices.Delete(s.live, i, i+1)
			}
		}
	}
	s.live = slices.Delete(s.live, 0, max(len(s.live)-maxObservations, 0))
	id := o.id
	time.AfterFunc(s.term, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.live = slices.DeleteFunc(s.live, func(o *observation) bool { return o.id == id })
	})
	return o
}

// find gives the same answer for another owner's observation as for one that has expired.
func (s *observations) find(owner, name string, match func(*observation) bool) (*observation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.live {
		if o.owner == owner && time.Now().Before(o.expires) && match(o) {
			return o, nil
		}
	}
	return nil, fault.New(fault.Stale, "%q is unknown or has expired", tool.Clip(name, 64)).WithHint("observe again; an observation lasts %s", s.term)
}

func (s *observations) byID(owner, id string) (*observation, error) {
	return s.find(owner, id, func(o *observation) bool { return o.id == id })
}

func errStale(ref string, why error) error {
	return fault.New(fault.Stale, "the element %s %v", ref, why).WithHint("it was not touched; observe again")
}
