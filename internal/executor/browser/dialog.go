package browser

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

var errDialog = errors.New("a dialog is open")

// asker is the tab whose dialog holds this one up, if any. A popup shares its opener's process
// while both are on one host, and a dialog stops the whole process. It needs the browser's lock held.
func (t *Tab) asker() *Tab {
	if t.dialog != nil {
		return t
	}
	for _, other := range t.browser.tabs {
		if other.dialog != nil && other.family == t.family && onOneHost(other.dialog.URL, t.url) {
			return other
		}
	}
	return nil
}

// onOneHost counts a blank page as its opener's.
func onOneHost(a, b string) bool {
	first, errFirst := url.Parse(a)
	second, errSecond := url.Parse(b)
	return errFirst == nil && errSecond == nil && (first.Host == "" || second.Host == "" || first.Hostname() == second.Hostname())
}

// dialogOpened needs the browser's lock held.
func (t *Tab) dialogOpened(e proto.PageJavascriptDialogOpening) {
	t.dialog = &e
	for _, other := range t.browser.tabs {
		if other.interrupt != nil && other.asker() != nil {
			other.interrupt(errDialog)
		}
	}
}

// heeding runs commands that the page must answer. It fails with errDialog once a dialog is open.
func (t *Tab) heeding(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t.browser.locked(func() {
		if t.interrupt = cancel; t.asker() != nil {
			cancel(errDialog)
		}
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

// dismissDialog clears the way for leaving the page.
func (t *Tab) dismissDialog(ctx context.Context) {
	var open bool
	if t.browser.locked(func() { open = t.asker() != nil }); open {
		_ = t.answerDialog(ctx, false, nil, time.Now()) // If it stays, it is reported.
	}
}
