package history

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"paddock/internal/pb"
)

// Recover closes the changes that a crash left open. It comes before any other use, and does nothing after the first time.
// tidy is first given the request of each file tool among them, to remove its temporary files.
//
// The operator may have edited the files since the crash, so these changes are unattributed.
func (t *Tracker) Recover(tidy func(requestID string) error) error {
	t.recovering.Lock()
	defer t.recovering.Unlock()
	s := t.config.Store
	if t.recovered || s.resting() || !s.exists() {
		t.recovered = true
		return nil
	}
	type interrupted struct {
		change *pb.Change
		found  delta
		roots  []Root
	}
	var all []*interrupted
	err := s.with(func(j *journal) error {
		for _, f := range j.open {
			at := slices.IndexFunc(all, func(i *interrupted) bool { return i.change.GetId() == f.id() })
			if at < 0 {
				at, all = len(all), append(all, &interrupted{found: delta{}})
			}
			body, err := j.body(f)
			if err != nil {
				return err
			}
			i := all[at]
			i.change = proto.CloneOf(f.GetChange())
			i.change.Interrupted, i.change.Unattributed = true, true
			for _, e := range decodeEntries(body.GetPaths()) {
				i.found.add(e)
			}
			for at, path := range slices.Concat(body.GetEntries(), body.GetTrees()) {
				i.roots = append(i.roots, Root{Path: string(path), Deep: at >= len(body.GetEntries())})
			}
		}
		return nil
	})
	for _, i := range all {
		if err == nil && len(i.roots) > 0 {
			err = tidy(i.change.GetRequestId())
		}
	}
	if err != nil {
		return err
	}

	defer t.alone()()
	told := map[string]bool{}
	var commands []*interrupted
	for _, i := range all {
		if len(i.roots) == 0 {
			commands = append(commands, i)
			continue
		}
		before := snapshot{states: map[string]State{}}
		for path, e := range i.found {
			before.states[path] = e.Before
		}
		entries, uncovered := t.compare(before, i.roots)
		s.finish(i.change, entries, uncovered)
		for _, e := range entries {
			told[e.Path] = true
		}
	}
	if len(commands) > 0 {
		last, err := t.look(context.Background())
		if err != nil {
			return err
		}
		defer t.saveIndex(last)
		for _, e := range last.entries() {
			if !told[e.Path] {
				commands[len(commands)-1].found.add(e)
			}
		}
	}
	for _, i := range commands {
		s.finish(i.change, i.found.entries(), nil)
	}
	t.recovered = true
	return nil
}
