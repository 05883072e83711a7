package egress

import "slices"

// Bounds is the most that some callers may reach, whatever the settings and their grants allow. Nil is no bound.
type Bounds struct {
	// ID is the same for the callers that share sandboxes.
	ID string
	// Any leaves the hosts to the settings and grants.
	Any    bool
	Allow  []Entry
	Refuse func(Destination) error
}

// Forbid refuses a destination out of bounds.
func (b *Bounds) Forbid(to Destination) error {
	if b == nil || b.Any || slices.ContainsFunc(b.Allow, func(entry Entry) bool { return entry.Admits(to) }) {
		return nil
	}
	return b.Refuse(to)
}

// reaches reports whether a browser may see the servers of a sandbox, whose jobs may be able to read more than its own caller.
func (b *Bounds) reaches(sandbox *Bounds) bool {
	return b == nil || sandbox != nil && sandbox.ID == b.ID
}

func (b *Bounds) none() bool { return b != nil && !b.Any && len(b.Allow) == 0 }

// admitsLoopback reports whether a port of the host's loopback is within bounds, under any of its names.
func (b *Bounds) admitsLoopback(port uint16) bool {
	return b == nil || b.Any || slices.ContainsFunc(b.Allow, func(entry Entry) bool { return entry.isLoopback() && (entry.port == 0 || entry.port == port) })
}
