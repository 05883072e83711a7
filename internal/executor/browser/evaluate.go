package browser

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
)

// showJS writes its receiver as JSON, with what JSON lacks in words.
const showJS = `async function () {
  'use strict';
  const value = await this, path = [];
  const text = typeof value === 'string' ? value : JSON.stringify(value, function (key, v) {
    if (typeof v === 'bigint' || typeof v === 'function' || typeof v === 'symbol' || v instanceof Error || v instanceof RegExp) return String(v);
    if (typeof v !== 'object' || v === null) return v;
    if (v instanceof Node) return '<' + v.nodeName.toLowerCase() + (v.id ? '#' + v.id : '') + '>';
    while (path.length && path.at(-1).holder !== this) path.pop();
    if (path.some((step) => step.source === v)) return '[circular]';
    const holder = v instanceof Map || v instanceof Set || v instanceof NodeList || v instanceof HTMLCollection ? [...v] : v;
    path.push({ source: v, holder });
    return holder;
  }) ?? 'undefined';
  return text.length > 4e6 ? text.slice(0, 4e6) + '… (cut)' : text;
}`

const evaluationGroup = "paddock-eval"

// Evaluate runs JavaScript among the page's own scripts, and returns its value as text.
// With a ref, that is an expression in the ref's frame, in which `element` is bound.
func (t *Tab) Evaluate(ctx context.Context, expression, ref string, until time.Time) (r Report, err error) {
	err = t.use(ctx, until, func(ctx context.Context) error {
		var text string
		err := t.heeding(ctx, func(ctx context.Context) (err error) {
			text, err = t.evaluate(ctx, expression, target{ref: ref})
			return err
		})
		if errors.Is(err, errStuck) {
			// It stops a script that still runs, and otherwise does nothing.
			t.browser.conn.post(t.session, proto.RuntimeTerminateExecution{})
			return fault.New(fault.Timeout, "the script gave no result in time: it or the page loops, or its promise never settles").
				WithHint("whatever was running has been stopped; wait_ms allows longer")
		}
		if leftDocument(err) {
			// An error would invite the caller to run the script a second time.
			r.Notes = append(r.Notes, "the page navigated before the script gave a result, and it may have had its effect")
			err = t.heeding(ctx, func(ctx context.Context) error { return t.settle(ctx, time.Now(), until, &r) })
		}
		if err != nil && !errors.Is(err, errDialog) {
			return err
		}
		r.Lines = splitLines(t.browser.passwords.hide(text))
		t.finish(&r)
		return nil
	})
	return r, err
}

// leftDocument reports whether a command failed because its document went.
func leftDocument(err error) bool {
	answer, is := errors.AsType[*cdp.Error](err)
	return is && (strings.Contains(answer.Message, "context") || strings.Contains(answer.Message, "navigated"))
}

func (t *Tab) evaluate(ctx context.Context, expression string, g target) (string, error) {
	// The result may hold a password from before the script ran, or from after.
	if err := t.learnPasswords(ctx); err != nil && !refused(err) {
		return "", err
	}
	s, result, err := t.runScript(ctx, expression, g)
	defer t.browser.conn.post(s.id, proto.RuntimeReleaseObjectGroup{ObjectGroup: evaluationGroup})
	if err != nil {
		return "", err
	}
	if result.ExceptionDetails != nil {
		return "", errThrown(result.ExceptionDetails)
	}
	text := describe(result.Result)
	if result.Result.ObjectID != "" {
		shown, err := callFunction[string](s, callOn{ObjectID: result.Result.ObjectID, FunctionDeclaration: showJS, ReturnByValue: true, AwaitPromise: true})
		if err != nil {
			return "", err
		}
		text = shown.Value
	}
	if err := t.learnPasswords(ctx); err != nil && !refused(err) {
		return "", err
	}
	return text, nil
}

func (t *Tab) runScript(ctx context.Context, expression string, g target) (session, *proto.RuntimeEvaluateResult, error) {
	s := t.on(ctx)
	if g.ref == "" {
		result, err := proto.RuntimeEvaluate{Expression: expression, ObjectGroup: evaluationGroup, ReplMode: true, AwaitPromise: true, UserGesture: true}.Call(s)
		return s, result, err
	}
	if err := t.checkRef(ctx, g); err != nil {
		return s, nil, err
	}
	e, err := t.find(ctx, g)
	if err != nil {
		return s, nil, g.explain(err)
	}
	s = e.on(ctx)
	node, err := e.node(ctx, e.ref)
	if err != nil {
		return s, nil, err
	}
	// With no context named, the node comes into the page's own.
	resolved, err := proto.DOMResolveNode{BackendNodeID: node.BackendNodeID, ObjectGroup: evaluationGroup}.Call(s)
	if err != nil {
		return s, nil, err
	}
	result, err := proto.RuntimeCallFunctionOn{
		ObjectID: resolved.Object.ObjectID, FunctionDeclaration: "async function (element) { return (" + expression + "\n) }",
		Arguments: []*proto.RuntimeCallArgument{{ObjectID: resolved.Object.ObjectID}}, AwaitPromise: true, UserGesture: true,
	}.Call(s)
	return s, (*proto.RuntimeEvaluateResult)(result), err
}
