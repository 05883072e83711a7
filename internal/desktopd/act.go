package desktopd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// effectTime is how long an act's effect may take to show.
	effectTime = 3 * time.Second
	// glanceTime is how long a reply waits for any change at all, after an act with no effect to look for.
	glanceTime   = 250 * time.Millisecond
	maxDiffBytes = 4000
)

// sequence is one desktop_act.
type sequence struct {
	app
	seen *observation
	// waitUntil ends all of its wait steps.
	waitUntil time.Time
	// before is the first tree that it read, and now the last.
	before, now *element.Tree
	// unverified is set while the last act's effect has not been seen.
	unverified bool
}

func (d *daemon) ActOnDesktop(ctx context.Context, req *pb.ActOnDesktopRequest) (*pb.ActOnDesktopResponse, error) {
	s := &sequence{waitUntil: time.Now().Add(tool.Wait(req.WaitMs))}
	var err error
	if s.seen, err = d.observations.byID(permitOf(ctx).owner, req.GetObservationId()); err != nil {
		return nil, err
	}
	access, pastes := observe, false
	for i, step := range req.GetSteps() {
		if err := s.validate(i, step); err != nil {
			return nil, err
		}
		if !onlyLooks(step) {
			access, pastes = control, pastes || s.pastes(step)
		}
	}
	if s.app, err = d.open(ctx, access, s.seen.app); err != nil {
		return nil, err
	}
	if pastes {
		if err := needClipboard(ctx); err != nil {
			return nil, err
		}
	}
	if access == control {
		done, err := d.takeTurn(ctx)
		if err != nil {
			return nil, err
		}
		defer done()
	}
	defer s.release()

	var report strings.Builder
	for i, step := range req.GetSteps() {
		outcome, err := s.run(ctx, step)
		if err != nil {
			return nil, stoppedAt(ctx, i, tool.Name(step.GetAction()), err)
		}
		fmt.Fprintf(&report, "%d %s: %s\n", i+1, strings.TrimSpace(tool.Name(step.GetAction())+" "+step.GetRef()), outcome)
	}
	reply := &pb.ActOnDesktopResponse{CompletedSteps: uint32(len(req.GetSteps())), App: s.name}
	if changes, err := s.changes(ctx); err != nil {
		report.WriteString("what changed is unknown: " + fault.From(err).Message + "\n")
	} else {
		reply.ObservationId = d.describeChanges(&report, s.seen, changes)
	}
	reply.Body = report.String()
	return reply, nil
}

func onlyLooks(step *pb.ElementStep) bool {
	return step.GetAction() == pb.ElementAction_ELEMENT_ACTION_WAIT || step.GetAction() == pb.ElementAction_ELEMENT_ACTION_ASSERT
}

// validate finds what is wrong with a step before any has run.
func (s *sequence) validate(i int, step *pb.ElementStep) error {
	for _, ref := range []string{step.GetRef(), step.GetPrecondition().GetRef(), step.GetVerify().GetRef()} {
		if _, known := s.seen.lookUp(ref); ref != "" && !known {
			return fault.New(fault.Stale, "steps[%d]: %q is not a ref of the observation %s", i, ref, s.seen.id).
				WithHint("nothing ran; a ref goes with the observation_id of the reply that showed it")
		}
	}
	for _, c := range []*pb.ElementCondition{step.GetPrecondition(), step.GetVerify()} {
		if c != nil && c.GetRef()+c.GetFind()+step.GetRef() == "" {
			return errStep(i, "has a condition about nothing").WithHint("give it ref or find")
		}
	}
	switch action := step.GetAction(); {
	case onlyLooks(step) && (step.GetVerify() == nil || step.Value != nil):
		return errStep(i, "needs verify, and takes no value").WithHint(`as in {"action":"wait","verify":{"find":"Saved"}}`)
	case onlyLooks(step), action == pb.ElementAction_ELEMENT_ACTION_MENU && step.GetValue() != "":
	case step.GetRef() == "":
		return errStep(i, "needs ref").WithHint("only wait, assert and a menu path do without")
	case action == pb.ElementAction_ELEMENT_ACTION_SET_VALUE && (step.Value == nil || strings.ContainsRune(step.GetValue(), 0)):
		return errStep(i, "needs value, with no NUL character").WithHint("an empty one clears the field")
	case step.Value != nil && action != pb.ElementAction_ELEMENT_ACTION_SET_VALUE && action != pb.ElementAction_ELEMENT_ACTION_SELECT:
		return errStep(i, "takes no value").WithHint("precondition and verify can state what is expected")
	}
	return nil
}

// pastes reports whether the step would show the clipboard to a caller that can read the app.
func (s *sequence) pastes(step *pb.ElementStep) bool {
	target, _ := s.seen.lookUp(step.GetRef())
	switch step.GetAction() {
	case pb.ElementAction_ELEMENT_ACTION_SET_VALUE, pb.ElementAction_ELEMENT_ACTION_FOCUS:
		return false
	default:
		return target.Pastes() || slices.ContainsFunc(strings.Split(step.GetValue(), ">"), element.SaysPaste)
	}
}

// read replaces the current tree.
func (s *sequence) read(ctx context.Context, menus bool) error {
	tree, err := s.tree(ctx, menus)
	if err != nil {
		return err
	}
	s.release()
	if s.now = tree; s.before == nil {
		s.before = tree
	}
	return nil
}

func (s *sequence) release() {
	if s.now != nil {
		s.now.Release()
	}
}

func (s *sequence) resolve(ref string) (*element.Node, error) {
	want, _ := s.seen.lookUp(ref)
	found, err := s.now.Resolve(want)
	if err != nil {
		return nil, errStale(ref, err)
	}
	return found, nil
}

// run does one step, and says how sure its effect is.
func (s *sequence) run(ctx context.Context, step *pb.ElementStep) (outcome string, err error) {
	// The executor is asked first, so that nothing slow lies between finding the target and acting on it.
	if !onlyLooks(step) {
		if err := proceed(ctx); err != nil {
			return "", err
		}
	}
	byTitle := step.Value != nil && step.GetAction() != pb.ElementAction_ELEMENT_ACTION_SET_VALUE
	if err := s.read(ctx, byTitle); err != nil {
		return "", err
	}
	var target *element.Node
	if step.GetRef() != "" && !onlyLooks(step) {
		if target, err = s.resolve(step.GetRef()); err != nil {
			return "", err
		}
	}
	if c := step.GetPrecondition(); c != nil {
		if err := s.test(c, step.GetRef()); err != nil {
			return "", explain("the precondition does not hold, so nothing was done", fault.Conflict, err)
		}
	}
	switch step.GetAction() {
	case pb.ElementAction_ELEMENT_ACTION_ASSERT:
		return "holds", explain("it does not hold", fault.Conflict, s.test(step.GetVerify(), step.GetRef()))
	case pb.ElementAction_ELEMENT_ACTION_WAIT:
		s.unverified = false
		return "holds", explain("it did not come to hold", fault.Timeout, s.await(ctx, step.GetVerify(), step.GetRef(), time.Until(s.waitUntil)))
	}
	expected, err := s.perform(ctx, step, target)
	if err != nil {
		return "", err
	}
	if step.GetVerify() != nil {
		expected = step.GetVerify()
	}
	if s.unverified = expected == nil; s.unverified {
		return "sent", nil
	}
	if err := s.await(ctx, expected, step.GetRef(), effectTime); err != nil {
		const advice = "it may have taken effect; observe the app before repeating it"
		if found, isUnmet := errors.AsType[unmet](err); isUnmet {
			return "", fault.New(fault.Conflict, "it was sent, but not verified").WithHint("%s; %s", found, advice)
		}
		// Stale would say that nothing happened.
		code := fault.From(err).Code
		if code == fault.Stale {
			code = fault.Conflict
		}
		return "", fault.New(code, "it was sent, but not verified: %v", err).WithHint(advice)
	}
	return "verified", nil
}

// changes compares the app with how the sequence found it.
func (s *sequence) changes(ctx context.Context) (changes []element.Change, err error) {
	before := element.Outline(s.before.Roots...)
	if !s.unverified {
		return element.Diff(before, element.Outline(s.now.Roots...)), nil
	}
	last := element.Outline(s.now.Roots...)
	_, err = seat.Await(ctx, glanceTime, func() (bool, error) {
		// An app that is closing has a window for a moment longer than it has a tree.
		if err := s.read(ctx, false); errors.Is(err, seat.ErrNoTree) {
			s.release()
			s.now = &element.Tree{}
		} else if err != nil {
			return false, err
		}
		return len(element.Diff(last, element.Outline(s.now.Roots...))) > 0, nil
	})
	return element.Diff(before, element.Outline(s.now.Roots...)), err
}

// describeChanges writes a bounded diff, and returns the observation that its refs belong to, if it has any.
func (d *daemon) describeChanges(report *strings.Builder, seen *observation, changes []element.Change) (observationID string) {
	if len(changes) == 0 {
		report.WriteString("no change was seen\n")
		return ""
	}
	var present []*element.Node
	var gone []string
	for _, change := range changes {
		if change.After != nil {
			present = append(present, change.After)
		} else {
			gone = append(gone, "- "+change.Before.Describe(element.Brief))
		}
	}
	var lines []string
	if len(present) > 0 {
		o := d.observations.add(seen.owner, seen.app, present, func(i int, ref string) string {
			line := ref + " " + present[i].Describe(element.Brief)
			switch before := changes[i].Before; {
			case before == nil:
				return "+ " + line
			case before.Value != present[i].Value:
				line += " was=" + element.Quote(before.Value, element.Brief)
			}
			return "~ " + line
		})
		observationID, lines = o.id, o.lines
	}
	text, shown := fit(slices.Concat(lines, gone), maxDiffBytes)
	if report.WriteString(text); shown < len(changes) {
		fmt.Fprintf(report, "(%d more changes; observe again)\n", len(changes)-shown)
	}
	return observationID
}
