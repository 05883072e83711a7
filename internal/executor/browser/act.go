package browser

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// Step is a checked step, with the files that it uploads.
type Step struct {
	*pb.PageStep
	Files []File
}

// acting is one run of steps.
type acting struct {
	*Tab
	until time.Time
	// checked holds the refs that have been used. A step may itself rename its target, as a counter's click does.
	checked map[target]bool
}

// Act runs steps until one fails or a dialog that no step answers is open. The
// report holds a snapshot, and the one before it unless the tab has a new document.
func (t *Tab) Act(ctx context.Context, steps []Step, until time.Time) (r Report, err error) {
	err = t.use(ctx, until, func(ctx context.Context) error {
		a, began := acting{t, until, map[target]bool{}}, time.Now()
		if t.seen == nil {
			_ = t.heeding(ctx, func(ctx context.Context) error { return t.look(ctx, pb.PageView_PAGE_VIEW_SNAPSHOT, "", &Report{}) })
		}
		before := t.seen
		for _, step := range steps {
			if err := a.run(ctx, step); errors.Is(err, errDialog) && r.Completed > 0 {
				break
			} else if err != nil {
				return t.failure(err).WithPrefix("step %d (%s) failed, so %d of %d steps ran: ", r.Completed+1, tool.Name(step.GetAction()), r.Completed, len(steps))
			}
			r.Completed++
		}
		err := t.heeding(ctx, func(ctx context.Context) error {
			if err := t.settle(ctx, began, until, &r); err != nil {
				return err
			}
			return t.look(ctx, pb.PageView_PAGE_VIEW_SNAPSHOT, "", &r)
		})
		switch {
		case err == nil && before != nil && before.world == t.seen.world:
			r.Before = append([]string{}, t.browser.passwords.hideLines(before.lines)...)
		case err == nil, errors.Is(err, errDialog):
		case errors.Is(context.Cause(t.ctx), errClosed):
			r.Notes = append(r.Notes, errClosed.Message)
		default:
			return t.failure(err).WithPrefix("%d of %d steps ran, and then ", r.Completed, len(steps))
		}
		t.browser.locked(func() {
			if t.load.blocked != nil && r.Before == nil {
				r.Notes = append(r.Notes, t.load.blocked.Why.Line())
			}
		})
		t.finish(&r)
		return nil
	})
	return r, err
}

func (t *Tab) failure(err error) *fault.Error { return fault.From(t.browser.explain(t.diagnose(err))) }

// run fails with errDialog only if the step has not been done.
func (a acting) run(ctx context.Context, step Step) error {
	if step.GetAction() == pb.PageAction_PAGE_ACTION_DIALOG {
		return a.answerDialog(ctx, step.GetHow() == pb.Manner_MANNER_ACCEPT, step.Text, a.until)
	}
	g := target{step.GetRef(), step.GetSelector()}
	return a.heeding(ctx, func(ctx context.Context) error {
		if err := a.arrive(ctx, a.until); err != nil {
			return err
		}
		if step.GetAction() == pb.PageAction_PAGE_ACTION_WAIT {
			return a.wait(ctx, step, g)
		}
		for _, g := range []target{g, targetOf(step.GetTo())} {
			if !a.checked[g] {
				if err := a.checkRef(ctx, g); err != nil {
					return err
				}
			}
			a.checked[g] = true
		}
		return a.perform(ctx, step, g)
	})
}

// sent counts an input as done if the page's answer to it was to open a dialog, to hang, or to close itself.
func sent(err error) error {
	if errors.Is(err, errDialog) || errors.Is(err, errStuck) || errors.Is(err, errClosed) {
		return nil
	}
	return err
}

func (a acting) perform(ctx context.Context, step Step, g target) error {
	switch action := step.GetAction(); action {
	case pb.PageAction_PAGE_ACTION_CLICK:
		return a.click(ctx, g, step.GetHow())
	case pb.PageAction_PAGE_ACTION_HOVER:
		_, err := a.aim(ctx, g, true)
		return err
	case pb.PageAction_PAGE_ACTION_CHECK, pb.PageAction_PAGE_ACTION_UNCHECK:
		return a.setChecked(ctx, g, action == pb.PageAction_PAGE_ACTION_CHECK)
	case pb.PageAction_PAGE_ACTION_DRAG:
		return a.drag(ctx, g, targetOf(step.GetTo()))
	case pb.PageAction_PAGE_ACTION_FILL:
		return a.fill(ctx, g, step.GetText())
	case pb.PageAction_PAGE_ACTION_TYPE:
		return a.typeText(ctx, g, step.GetText())
	case pb.PageAction_PAGE_ACTION_PRESS:
		if _, err := a.focus(ctx, g); err != nil {
			return err
		}
		c, _ := parseChord(step.GetText())
		return sent(a.press(ctx, c))
	case pb.PageAction_PAGE_ACTION_SELECT:
		return a.when(ctx, g, a.until, func(e element) error {
			_, err := e.ask(ctx, "select", query{Ref: e.ref, Values: Values(step.PageStep)})
			return sent(err)
		})
	case pb.PageAction_PAGE_ACTION_SCROLL:
		return a.scroll(ctx, g, step.GetHow())
	case pb.PageAction_PAGE_ACTION_UPLOAD:
		return a.upload(ctx, g, step.Files)
	default:
		return sent(a.travel(ctx, step.GetHow()))
	}
}

// askTarget calls one of the agent's methods on the target, once that is ready for it.
func (a acting) askTarget(ctx context.Context, g target, method string, q query) (got answer, err error) {
	err = a.when(ctx, g, a.until, func(e element) (err error) {
		q.Ref = e.ref
		got, err = e.ask(ctx, method, q)
		return err
	})
	return got, err
}

func (a acting) scroll(ctx context.Context, g target, how pb.Manner) error {
	var q query
	if how != pb.Manner_MANNER_UNSPECIFIED {
		q.How = tool.Name(how)
	}
	if g != (target{}) {
		_, err := a.askTarget(ctx, g, "scroll", q)
		return err
	}
	w, err := a.top(ctx)
	if err == nil {
		_, err = w.ask(ctx, "scroll", query{How: cmp.Or(q.How, "down")})
	}
	return err
}

// focus gives the target the keyboard, if there is one, and reports whether a password field then has it.
func (a acting) focus(ctx context.Context, g target) (secret bool, err error) {
	if g != (target{}) {
		got, err := a.askTarget(ctx, g, "focus", query{})
		return got.Secret, err
	}
	err = a.eachWorld(ctx, func(ctx context.Context, w *world) error {
		got, err := w.ask(ctx, "typingSecret", query{})
		secret = secret || got.Secret
		return err
	})
	return secret, err
}

func (a acting) fill(ctx context.Context, g target, text string) error {
	got, err := a.askTarget(ctx, g, "fill", query{Text: text})
	if err != nil || got.Done {
		return err
	}
	if got.Secret {
		a.browser.passwords.add(text)
	}
	if text == "" {
		c, _ := parseChord("Delete")
		return sent(a.press(ctx, c))
	}
	return sent(proto.InputInsertText{Text: text}.Call(a.on(ctx)))
}

func (a acting) typeText(ctx context.Context, g target, text string) error {
	// A tab or a line break moves on to another field, or sends the form.
	for text = strings.ReplaceAll(text, "\r\n", "\n"); text != ""; g = (target{}) {
		end := strings.IndexAny(text, "\t\n") + 1
		if end == 0 {
			end = len(text)
		}
		secret, err := a.focus(ctx, g)
		if err != nil {
			return err
		} else if secret {
			a.browser.passwords.add(strings.TrimRight(text[:end], "\t\n"))
		}
		for i, r := range text[:end] {
			if err := a.press(ctx, chord{key: keyFor(r)}); err != nil && i+len(string(r)) == len(text) {
				return sent(err)
			} else if err != nil {
				return err
			}
		}
		text = text[end:]
	}
	return nil
}

func (a acting) wait(ctx context.Context, step Step, g target) error {
	gone := step.GetHow() == pb.Manner_MANNER_GONE
	for {
		looked := time.Now()
		there, err := a.isThere(ctx, step, g)
		switch {
		case err == nil && there != gone, gone && isRefusal(err, isStale):
			return nil
		case err != nil && !refused(err):
			return g.explain(err)
		case !time.Now().Before(a.until):
			what := tool.Clip(cmp.Or(step.GetText(), step.GetUrl(), g.ref, g.selector), 200)
			if gone {
				return fault.New(fault.Timeout, "%q is still there", what)
			}
			return fault.New(fault.Timeout, "%q has not appeared", what).WithHint("browser_read shows what has")
		}
		// A large page gets at least as much time to work as it spends on being looked at.
		for rest := time.Now().Add(time.Since(looked)); ctx.Err() == nil; {
			if pause(ctx); time.Now().After(rest) {
				break
			}
		}
	}
}

func (a acting) isThere(ctx context.Context, step Step, g target) (there bool, err error) {
	b := a.browser
	switch {
	case step.GetUrl() != "":
		b.locked(func() { there = strings.Contains(b.passwords.hide(a.url), step.GetUrl()) })
		return there, context.Cause(ctx)
	case step.GetText() != "":
		r, err := a.read(ctx, pb.PageView_PAGE_VIEW_TEXT, "")
		squeeze := func(lines ...string) string {
			return strings.ToLower(strings.Join(strings.Fields(strings.Join(lines, " ")), " "))
		}
		return strings.Contains(squeeze(b.passwords.hideLines(r.lines)...), squeeze(step.GetText())), err
	case g.selector != "":
		m, err := a.match(ctx, g.selector)
		return m.visible, err
	}
	e, err := a.find(ctx, g)
	if err != nil {
		return false, err
	}
	got, err := e.ask(ctx, "visible", query{Ref: e.ref})
	return got.Visible, err
}
