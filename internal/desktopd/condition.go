package desktopd

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// unmet says what was found in place of a condition.
type unmet string

func (u unmet) Error() string { return string(u) }

// explain gives an unmet condition its context and code, and leaves other errors alone.
// What was found is the app's text, so it goes in the hint: the audit log keeps the message.
func explain(context string, code fault.Code, err error) error {
	if found, ok := errors.AsType[unmet](err); ok {
		return fault.New(code, "%s", context).WithHint("%s; observe again", found)
	}
	return err
}

// test checks a condition against the current tree. ownRef is that of its step.
func (s *sequence) test(c *pb.ElementCondition, ownRef string) error {
	gone := c.GetState() == pb.ElementState_ELEMENT_STATE_GONE
	if gone && s.now.Partial {
		return unmet("the tree is too large to show that anything is gone")
	}
	if c.GetRef() == "" && c.GetFind() != "" {
		for _, entry := range element.Outline(s.now.Roots...) {
			if entry.Holds(c.GetFind()) && meets(entry.Node, c) {
				if gone {
					return unmet("there is " + entry.Describe(element.Brief))
				}
				return nil
			}
		}
		if gone {
			return nil
		}
		return unmet("no element with " + element.Quote(c.GetFind(), element.Brief) + " is so")
	}
	ref := cmp.Or(c.GetRef(), ownRef)
	want, _ := s.seen.lookUp(ref)
	found, err := s.now.Resolve(want)
	switch {
	case gone && errors.Is(err, element.Missing):
		return nil
	case gone:
		return unmet(ref + " is still there")
	case err != nil:
		return errStale(ref, err)
	case found.Is(element.Secure|element.Unread) && c.Value != nil:
		return fault.New(fault.Denied, "the value of what may be a password field cannot be tested")
	case !meets(found, c) || !found.Holds(c.GetFind()):
		return unmet(ref + " is " + found.Describe(element.Brief))
	}
	return nil
}

func meets(n *element.Node, c *pb.ElementCondition) bool {
	if c.Value != nil && (n.Is(element.Secure|element.Unread) || !sameValue(n, c.GetValue())) {
		return false
	}
	switch c.GetState() {
	case pb.ElementState_ELEMENT_STATE_ENABLED:
		return !n.Is(element.Disabled)
	case pb.ElementState_ELEMENT_STATE_DISABLED:
		return n.Is(element.Disabled)
	case pb.ElementState_ELEMENT_STATE_CHECKED:
		return n.Is(element.Checked)
	case pb.ElementState_ELEMENT_STATE_UNCHECKED:
		return n.Is(element.Checkable) && !n.Is(element.Checked)
	case pb.ElementState_ELEMENT_STATE_FOCUSED:
		return n.Is(element.Focused)
	case pb.ElementState_ELEMENT_STATE_SELECTED:
		return n.Is(element.Selected)
	}
	return true
}

// sameValue takes 5 for 5.0 only where the value is a number: in a text field, 007 is not 7.
func sameValue(n *element.Node, want string) bool {
	if n.Is(element.Numeric) {
		have, haveErr := strconv.ParseFloat(n.Value, 64)
		wanted, wantedErr := strconv.ParseFloat(want, 64)
		return haveErr == nil && wantedErr == nil && have == wanted
	}
	return n.Value == element.Bound(want)
}

// await reads the tree until the condition holds, and otherwise says what it last found.
func (s *sequence) await(ctx context.Context, c *pb.ElementCondition, ownRef string, limit time.Duration) error {
	var last error
	_, err := seat.Await(ctx, limit, func() (bool, error) {
		// An app that is starting or closing has no tree for a moment.
		if last = s.read(ctx, false); last != nil && !errors.Is(last, seat.ErrNoTree) {
			return false, last
		} else if last == nil {
			last = s.test(c, ownRef)
		}
		return last == nil || fault.Is(last, fault.Denied), nil
	})
	return cmp.Or(err, last)
}
