package browser

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// holdPatience is how long a tab may take to show that a relative's dialog has not stopped it.
const holdPatience = time.Second

var errDialog = errors.New("a dialog is open")

// asker is the tab whose dialog holds this one up, if any. It needs the browser's lock held.
func (t *Tab) asker() *Tab {
	switch {
	case t.dialog != nil:
		return t
	case t.heldBy != nil && t.heldBy.dialog != nil && mayShow(t.heldBy.url):
		return t.heldBy
	}
	return nil
}

// dialogOpened needs the browser's lock held.
func (t *Tab) dialogOpened(e proto.PageJavascriptDialogOpening) {
	t.dialog = &e
	t.heed()
	for _, other := range t.browser.tabs {
		if other != t && other.watched && other.family == t.family {
			go other.probe(t)
		}
	}
}

// probe finds out whether a relative's dialog holds the tab up. A dialog stops its whole process,
// and the browser does not say which tabs share one.
func (t *Tab) probe(asker *Tab) {
	b := t.browser
	var answered bool
	silence := time.AfterFunc(holdPatience, func() {
		b.locked(func() {
			// A tab that waits for its server is silent too.
			if !answered && !t.load.pending {
				t.heldBy = asker
				t.heed()
				b.wake()
			}
		})
	})
	defer silence.Stop()
	_, _ = proto.PageGetFrameTree{}.Call(t.on(t.ctx))
	b.locked(func() { answered, t.heldBy = true, nil })
}

// heed ends the running command if a dialog holds it up. It needs the browser's lock held.
func (t *Tab) heed() {
	if t.interrupt != nil && t.asker() != nil {
		t.interrupt(errDialog)
	}
}

// heeding runs commands that the page must answer. It fails with errDialog once a dialog is open.
func (t *Tab) heeding(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t.browser.locked(func() {
		t.interrupt = cancel
		t.heed()
	})
	defer t.browser.locked(func() { t.interrupt = nil })
	return do(ctx)
}

// dialogText needs the browser's lock held.
func (t *Tab) dialogText() string {
	asker := t.asker()
	if asker == nil {
		return ""
	}
	return fmt.Sprintf("%s %s", asker.dialog.Type, tool.Clip(t.browser.passwords.hide(asker.dialog.Message), 300))
}

func (t *Tab) answerDialog(ctx context.Context, accept bool, text *string, until time.Time) error {
	var asker *Tab
	var dialog *proto.PageJavascriptDialogOpening
	if !t.browser.await(ctx, until, func() bool {
		if asker = t.asker(); asker != nil {
			dialog = asker.dialog
		}
		return asker != nil
	}) {
		return fault.New(fault.Timeout, "no dialog has opened")
	}
	if text == nil {
		text = &dialog.DefaultPrompt
	}
	err := proto.PageHandleJavaScriptDialog{Accept: accept, PromptText: *text}.Call(asker.on(ctx))
	t.browser.locked(func() {
		if asker.dialog == dialog && err == nil {
			asker.dialog = nil
		}
		asker.navigationDue = asker.navigationDue || accept && dialog.Type == proto.PageDialogTypeBeforeunload && !asker.load.pending
	})
	return err
}

// dismissDialog clears the way for leaving the page. Another tab's dialog is left for the caller to answer.
func (t *Tab) dismissDialog(ctx context.Context) error {
	var asker *Tab
	if t.browser.locked(func() { asker = t.asker() }); asker == t {
		_ = t.answerDialog(ctx, false, nil, time.Now()) // If it stays, it is reported.
	} else if asker != nil {
		return errDialog
	}
	return nil
}
