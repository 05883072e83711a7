package egress

import "slices"

// Bounds is the most that some callers may reach, whatever the settings and their grants allow. Nil is no bound.
type Bounds struct {
	Allow  []Entry
	Refuse func(Destination) error
}

// Forbid refuses a destination out of bounds.
func (b *Bounds) Forbid(to Destination) error {
	if b == nil || slices.ContainsFunc(b.Allow, func(entry Entry) bool { return entry.Admits(to) }) {
		return nil
	}
	return b.Refuse(to)
}

func (b *Bounds) none() bool { return b != nil && len(b.Allow) == 0 }

// admitsLoopback reports whether a port of the host's loopback is within bounds, under any of its names.
func (b *Bounds) admitsLoopback(port uint16) bool {
	return b == nil || slices.ContainsFunc(b.Allow, func(entry Entry) bool { return entry.isLoopback() && (entry.port == 0 || entry.port == port) })
}
