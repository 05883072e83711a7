package desktopd

import (
	"context"
	"errors"
	"strings"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

var errDisabled = fault.New(fault.Conflict, "the element is disabled").WithHint("a wait step can await the state enabled")

// perform acts on the target, and returns the effect to look for if the action has one of its own.
func (s *sequence) perform(ctx context.Context, step *pb.ElementStep, target *element.Node) (expected *pb.ElementCondition, err error) {
	if target != nil && target.Is(element.Disabled) {
		return nil, errDisabled
	}
	if s.pastes(step) {
		pids, err := s.processes(ctx)
		if err == nil {
			err = s.allowPaste(ctx, pids...)
		}
		if err != nil {
			return nil, err
		}
	}
	switch step.GetAction() {
	case pb.ElementAction_ELEMENT_ACTION_SET_VALUE:
		if target.Is(element.Secure) {
			return nil, seat.ErrSecure
		} else if !target.Is(element.Settable) {
			return nil, seat.ErrUnsupported
		}
		if !target.Is(element.Unread) {
			expected = &pb.ElementCondition{Value: step.Value}
		}
		return expected, target.Control.SetValue(ctx, step.GetValue())
	case pb.ElementAction_ELEMENT_ACTION_FOCUS:
		return &pb.ElementCondition{State: pb.ElementState_ELEMENT_STATE_FOCUSED}, target.Control.Focus(ctx)
	case pb.ElementAction_ELEMENT_ACTION_TOGGLE:
		if !target.Is(element.Checkable) {
			return nil, seat.ErrUnsupported
		}
		expected = &pb.ElementCondition{State: pb.ElementState_ELEMENT_STATE_CHECKED}
		if target.Is(element.Checked) {
			expected.State = pb.ElementState_ELEMENT_STATE_UNCHECKED
		}
		return expected, target.Control.Press(ctx)
	case pb.ElementAction_ELEMENT_ACTION_SELECT:
		switch {
		case step.Value != nil:
			return nil, s.choose(ctx, target, step.GetRef(), []string{step.GetValue()})
		case target.Is(element.Checkable) && target.Is(element.Checked):
			return &pb.ElementCondition{State: pb.ElementState_ELEMENT_STATE_CHECKED}, nil
		case target.Is(element.Checkable):
			return &pb.ElementCondition{State: pb.ElementState_ELEMENT_STATE_CHECKED}, target.Control.Press(ctx)
		}
		return &pb.ElementCondition{State: pb.ElementState_ELEMENT_STATE_SELECTED}, target.Control.Select(ctx)
	case pb.ElementAction_ELEMENT_ACTION_MENU:
		if target != nil && target.Is(element.Secure) {
			return nil, seat.ErrSecure
		} else if step.Value == nil {
			return nil, target.Control.ShowMenu(ctx)
		}
		return nil, s.choose(ctx, target, step.GetRef(), strings.Split(step.GetValue(), ">"))
	}
	return nil, target.Control.Press(ctx)
}

// choose follows titles down from the target, or with none from the menu bar, and picks the last.
func (s *sequence) choose(ctx context.Context, target *element.Node, ref string, path []string) error {
	var parents []*element.Node
	if target == nil {
		for n := range element.Walk(s.now.Roots...) {
			if n.Role == element.RoleMenuBar {
				parents = append(parents, n)
			}
		}
	} else {
		opened, err := s.openOptions(ctx, target, ref)
		if err != nil {
			return err
		}
		parents = []*element.Node{opened}
	}
	for _, title := range path {
		item, err := element.Item(title, parents...)
		if errors.Is(err, element.Missing) {
			var titles []string
			for _, other := range element.Items(parents...) {
				titles = append(titles, element.Quote(other.Title, 60))
			}
			return fault.New(fault.NotFound, "there is no such item").
				WithHint("%s is not among [%.1500s]", element.Quote(strings.TrimSpace(title), 60), strings.Join(titles, " "))
		} else if err != nil {
			return errStale("with that title", err)
		}
		if item.Is(element.Disabled) {
			return errDisabled
		}
		parents = []*element.Node{item}
	}
	item := parents[0]
	if strings.Contains(item.Role, "menu") {
		return item.Control.Press(ctx)
	}
	return item.Control.Select(ctx)
}

// openOptions presses a pop-up button that has no options until it is open, as on macOS.
func (s *sequence) openOptions(ctx context.Context, target *element.Node, ref string) (*element.Node, error) {
	if len(element.Items(target)) > 0 || target.Role != "pop_up_button" && target.Role != "menu_button" {
		return target, nil
	}
	if err := target.Control.Press(ctx); err != nil {
		return nil, err
	}
	_, err := seat.Await(ctx, effectTime, func() (_ bool, err error) {
		if err = s.read(ctx, true); err == nil {
			target, err = s.resolve(ref)
		}
		return err == nil && len(element.Items(target)) > 0, err
	})
	if err != nil {
		return nil, err
	}
	return target, proceed(ctx)
}

func refuseSecureFocus(ctx context.Context, on seat.Seat, pid int, behindMenu bool) error {
	secure, err := on.SecureFocus(ctx, pid, behindMenu)
	if secure {
		return seat.ErrSecure
	}
	return err
}
