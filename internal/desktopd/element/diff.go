package element

// Change is one line of a diff. An added element has no Before, and a removed one no After.
type Change struct{ Before, After *Node }

// Diff lists what is new or different, in the order of after, and then what is gone.
func Diff(before, after []Entry) (changes []Change) {
	was := make([]*Node, len(after))
	taken := map[*Node]bool{}
	// Elements that stayed in place pair up first, so that a new one does not shift all its look-alikes.
	for _, key := range []func(Fingerprint) Fingerprint{func(f Fingerprint) Fingerprint { return f }, Fingerprint.placeless} {
		free := map[Fingerprint][]*Node{}
		for _, old := range before {
			if !taken[old.Node] {
				free[key(old.Fingerprint)] = append(free[key(old.Fingerprint)], old.Node)
			}
		}
		for i, now := range after {
			if alike := free[key(now.Fingerprint)]; was[i] == nil && len(alike) > 0 {
				was[i], taken[alike[0]], free[key(now.Fingerprint)] = alike[0], true, alike[1:]
			}
		}
	}
	var moved []Change
	for i, now := range after {
		switch old := was[i]; {
		case old == nil || old.Value != now.Value || old.State != now.State:
			changes = append(changes, Change{old, now.Node})
		case old.Frame != now.Frame:
			moved = append(moved, Change{old, now.Node})
		}
	}
	// A bounded reply shows the start, and one new row can move hundreds.
	changes = append(changes, moved...)
	for _, old := range before {
		if !taken[old.Node] {
			changes = append(changes, Change{Before: old.Node})
		}
	}
	return changes
}
