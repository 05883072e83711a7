package browser

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// target is an element as a caller names it. Its zero value names none.
type target struct{ ref, selector string }

// element is a target that has been found.
type element struct {
	*world
	ref string
}

var refForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z]+[0-9]+$`) })

// targetOf takes a ref, or else a selector. A bare h1 to h6 counts as a ref.
func targetOf(text string) target {
	if refForm().MatchString(text) {
		return target{ref: text}
	}
	return target{selector: text}
}

// explain names the target in a refusal, and gives that its code.
func (g target) explain(err error) error {
	r, is := errors.AsType[*refusal](err)
	if !is {
		return err
	}
	name := "ref " + g.ref
	if g.ref == "" {
		name = fmt.Sprintf("%q", tool.Clip(g.selector, 200))
	}
	switch why := tool.Clip(r.Why, 500); {
	case g.ref != "" && !refForm().MatchString(g.ref):
		return fault.New(fault.InvalidArgument, "%q is not a ref", g.ref).WithHint("for [ref=a12] in a snapshot, give a12")
	case r.Kind == isStale:
		return fault.New(fault.Stale, "%s %s", name, why).WithHint("browser_read gives current refs")
	case r.Kind == notYet:
		return fault.New(fault.Timeout, "%s %s", name, why).WithHint("it stayed so for the whole wait")
	default:
		return fault.New(fault.InvalidArgument, "%s %s", name, why)
	}
}

// matches are what a selector finds in all frames: the visible elements, or else the hidden ones.
type matches struct {
	first   []element
	count   int
	visible bool
}

func (t *Tab) match(ctx context.Context, selector string) (m matches, err error) {
	err = t.eachWorld(ctx, func(ctx context.Context, w *world) error {
		a, err := w.ask(ctx, "match", query{Selector: selector})
		if a.Visible && !m.visible {
			m = matches{visible: true}
		}
		if a.Visible == m.visible {
			for _, ref := range a.Refs {
				m.first = append(m.first, element{w, ref})
			}
			m.count += a.Count
		}
		return err
	})
	return m, err
}

// find never guesses: a selector must match one element.
func (t *Tab) find(ctx context.Context, g target) (element, error) {
	if g.ref != "" {
		w, err := t.worldOf(g.ref)
		return element{w, g.ref}, err
	}
	m, err := t.match(ctx, g.selector)
	switch {
	case err != nil:
		return element{}, err
	case len(m.first) == 0:
		return element{}, &refusal{notYet, "matches nothing"}
	case m.count > 1 && !m.visible:
		return element{}, &refusal{notYet, fmt.Sprintf("matches %d hidden elements, and no visible one", m.count)}
	case m.count > 1:
		var refs []string
		for _, e := range m.first[:min(len(m.first), 3)] {
			refs = append(refs, e.ref)
		}
		return element{}, fault.New(fault.Conflict, "%q matches %d elements", tool.Clip(g.selector, 200), m.count).
			WithHint("narrow it, or use a ref; the first are %s", strings.Join(refs, ", "))
	}
	return m.first[0], nil
}

// checkRef refuses a ref whose element has gone, or goes by another name than when the caller saw it.
func (t *Tab) checkRef(ctx context.Context, g target) error {
	if g.ref == "" {
		return nil
	}
	return t.when(ctx, g, time.Now().Add(duePatience), func(e element) error {
		_, err := e.ask(ctx, "check", query{Ref: e.ref})
		return err
	})
}

// when tries an act until the target is ready for it. The act must have no effect when it fails.
func (t *Tab) when(ctx context.Context, g target, until time.Time, act func(element) error) error {
	for {
		e, err := t.find(ctx, g)
		if err == nil {
			err = act(e)
		}
		// What a selector found may have been replaced since.
		again := isRefusal(err, notYet) || refused(err) || g.ref == "" && isRefusal(err, isStale)
		if !again || !time.Now().Before(until) {
			return g.explain(err)
		}
		pause(ctx)
	}
}

// lift turns a box of the element's own frame into one of the tab's viewport. A point must not be covered on the way.
func (e element) lift(ctx context.Context, box rect) (rect, error) {
	for w := e.world; w.parent != nil; w = w.parent {
		a, err := w.parent.ask(ctx, "lift", query{Ref: w.owner, rect: box})
		if err != nil {
			return box, err
		}
		box = a.rect
	}
	return box, nil
}
