package browser

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// The agent is one function's body, in three parts.
var (
	//go:embed agent/elements.js
	elementsJS string
	//go:embed agent/views.js
	viewsJS string
	//go:embed agent/targets.js
	targetsJS string
)

// world is Paddock's agent in one document. It shares the DOM with the page's scripts,
// and nothing else, so they can neither see it nor change what it calls.
type world struct {
	conn    *conn
	session proto.TargetSessionID
	context proto.RuntimeExecutionContextID
	agent   proto.RuntimeRemoteObjectID
	// prefix starts each of its refs. No other document gets it, so a ref never outlives its own.
	prefix string
	// parent holds the frame's element, as owner. It is nil for the tab's own document.
	parent *world
	owner  string

	passwords *passwords
	// dead is set once its document is found to have gone. A popup can navigate before it sends events.
	dead atomic.Bool
}

// query holds the arguments of any of the agent's methods.
type query struct {
	rect
	Ref      string   `json:"ref,omitempty"`
	View     string   `json:"view,omitempty"`
	Selector string   `json:"selector,omitempty"`
	Text     string   `json:"text,omitempty"`
	How      string   `json:"how,omitempty"`
	Values   []string `json:"values,omitempty"`
	Files    []File   `json:"files,omitempty"`
	MS       int64    `json:"ms,omitempty"`
	QuietMS  int64    `json:"quietMS,omitempty"`
	Passive  bool     `json:"passive,omitempty"`
	Scroll   bool     `json:"scroll,omitempty"`
	Hovered  bool     `json:"hovered,omitempty"`
}

// rect is a box, or a point, in CSS pixels.
type rect struct {
	X      float64 `json:"x,omitempty"`
	Y      float64 `json:"y,omitempty"`
	Width  float64 `json:"width,omitempty"`
	Height float64 `json:"height,omitempty"`
}

// answer holds the results of any of them.
type answer struct {
	rect
	refusal
	Secrets     []string
	Text, Title string
	Frames      []struct {
		Ref          string
		After, Depth int
	}
	Refs                                             []string
	Count, Suspects                                  int
	Cut, Visible, Secret, Checked, Done, Downloading bool
}

// refusal is why the agent did not act. Why continues a sentence about the target.
type refusal struct{ Kind, Why string }

// The kinds of refusal. Any other says that the target is unfit for the act.
const (
	isStale = "stale"
	notYet  = "wait"
)

func (r *refusal) Error() string { return "the target " + r.Why }

func isRefusal(err error, kind string) bool {
	r, is := errors.AsType[*refusal](err)
	return is && r.Kind == kind
}

// callOn is Runtime.callFunctionOn. rod's own type would decode each result into maps first.
type callOn struct {
	ObjectID            proto.RuntimeRemoteObjectID        `json:"objectId,omitempty"`
	Context             proto.RuntimeExecutionContextID    `json:"executionContextId,omitempty"`
	FunctionDeclaration string                             `json:"functionDeclaration"`
	Arguments           []argument                         `json:"arguments,omitempty"`
	ReturnByValue       bool                               `json:"returnByValue,omitempty"`
	AwaitPromise        bool                               `json:"awaitPromise,omitempty"`
	Serialization       *proto.RuntimeSerializationOptions `json:"serializationOptions,omitempty"`
}

type argument struct {
	Value    json.RawMessage             `json:"value,omitempty"`
	ObjectID proto.RuntimeRemoteObjectID `json:"objectId,omitempty"`
}

// remote is a result whose value is a T.
type remote[T any] struct {
	ObjectID            proto.RuntimeRemoteObjectID
	Value               T
	DeepSerializedValue struct{ Value T }
}

func callFunction[T any](s session, call callOn) (remote[T], error) {
	var reply struct {
		Result           remote[T]
		ExceptionDetails *proto.RuntimeExceptionDetails
	}
	raw, err := s.Call(s.ctx, "", proto.RuntimeCallFunctionOn{}.ProtoReq(), call)
	if err == nil {
		err = json.Unmarshal(raw, &reply)
	}
	if reply.ExceptionDetails != nil {
		err = errThrown(reply.ExceptionDetails)
	}
	return reply.Result, err
}

func errThrown(details *proto.RuntimeExceptionDetails) error {
	return fault.New(fault.InvalidArgument, "the script failed in the page: %s", tool.Clip(thrown(details), maxEntryBytes))
}

func (w *world) on(ctx context.Context) session { return w.conn.on(ctx, w.session) }

// ask calls one of the agent's methods, whose name is never a caller's.
func (w *world) ask(ctx context.Context, method string, q query, elements ...argument) (answer, error) {
	encoded, err := json.Marshal(q)
	if err != nil {
		return answer{}, err
	}
	result, err := callFunction[answer](w.on(ctx), callOn{
		ObjectID: w.agent, FunctionDeclaration: "function (query, element) { return this.call('" + method + "', query, element) }",
		Arguments: append([]argument{{Value: encoded}}, elements...), ReturnByValue: true, AwaitPromise: true,
	})
	if answer, is := errors.AsType[*cdp.Error](err); is && strings.Contains(answer.Message, "context") {
		w.dead.Store(true)
	}
	a := result.Value
	if w.passwords.add(a.Secrets...); err == nil && a.Kind != "" {
		err = &a.refusal
	}
	return a, err
}

// node describes the element that a ref stands for.
func (w *world) node(ctx context.Context, ref string) (*proto.DOMNode, error) {
	encoded, err := json.Marshal(ref)
	if err != nil {
		return nil, err
	}
	element, err := callFunction[struct{}](w.on(ctx), callOn{
		ObjectID: w.agent, FunctionDeclaration: "function (ref) { return this.element(ref) }", Arguments: []argument{{Value: encoded}},
	})
	if err != nil {
		return nil, err
	}
	defer w.conn.post(w.session, proto.RuntimeReleaseObject{ObjectID: element.ObjectID})
	described, err := proto.DOMDescribeNode{ObjectID: element.ObjectID}.Call(w.on(ctx))
	if err != nil {
		return nil, err
	}
	return described.Node, nil
}

// resolve makes a node an argument for the agent.
func (w *world) resolve(ctx context.Context, node proto.DOMBackendNodeID) (argument, error) {
	resolved, err := proto.DOMResolveNode{BackendNodeID: node, ExecutionContextID: w.context}.Call(w.on(ctx))
	if err != nil {
		return argument{}, err
	}
	return argument{ObjectID: resolved.Object.ObjectID}, nil
}

// top is the world of the tab's own document.
func (t *Tab) top(ctx context.Context) (*world, error) { return t.world(ctx, t.mainFrame(), nil, "") }

// child is the world of the frame that is an element of parent.
func (t *Tab) child(ctx context.Context, parent *world, ref string) (*world, error) {
	node, err := parent.node(ctx, ref)
	if err != nil {
		return nil, err
	}
	return t.world(ctx, node.FrameID, parent, ref)
}

// world puts the agent into a frame's document, unless it is there.
func (t *Tab) world(ctx context.Context, frame proto.PageFrameID, parent *world, owner string) (w *world, _ error) {
	b := t.browser
	var known bool
	b.locked(func() {
		w = t.worlds[frame]
		if known = w != nil && !w.dead.Load(); known {
			return
		}
		w = &world{conn: b.conn, session: t.session, prefix: letters(b.documents.Add(1)), parent: parent, owner: owner, passwords: &b.passwords}
		if own, ok := t.frames[frame]; ok {
			w.session = own
		} else if parent != nil {
			w.session = parent.session
		}
		// From now on, a navigation takes it away again.
		t.worlds[frame] = w
	})
	if known {
		return w, nil
	}
	if err := w.install(ctx, frame); err != nil {
		b.locked(func() { delete(t.worlds, frame) })
		return nil, err
	}
	return w, nil
}

func (w *world) install(ctx context.Context, frame proto.PageFrameID) error {
	made, err := proto.PageCreateIsolatedWorld{FrameID: frame, WorldName: "paddock"}.Call(w.on(ctx))
	if err != nil {
		return err
	}
	// The source is the same in every document, so the browser compiles it once.
	agent, err := callFunction[struct{}](w.on(ctx), callOn{
		Context: made.ExecutionContextID, FunctionDeclaration: "function (prefix) {" + elementsJS + viewsJS + targetsJS + "}",
		Arguments: []argument{{Value: fmt.Appendf(nil, "%q", w.prefix)}},
	})
	w.context, w.agent = made.ExecutionContextID, agent.ObjectID
	return err
}

// letters counts a, b, … z, aa, ab, from 1.
func letters(n int64) (text string) {
	for ; n > 0; n = (n - 1) / 26 {
		text = string(rune('a'+(n-1)%26)) + text
	}
	return text
}

// worldOf finds the document that a ref came from.
func (t *Tab) worldOf(ref string) (*world, error) {
	prefix := strings.TrimRight(ref, "0123456789")
	t.browser.mu.Lock()
	defer t.browser.mu.Unlock()
	for _, w := range t.worlds {
		if w.prefix == prefix && !w.dead.Load() {
			return w, nil
		}
	}
	return nil, &refusal{isStale, "is not of the page that the tab shows now"}
}

// maxFrames bounds those that one call enters.
const maxFrames = 100

// eachWorld visits the tab's document and those of its visible frames. It passes over a frame that has just gone or hangs.
func (t *Tab) eachWorld(ctx context.Context, visit func(context.Context, *world) error) error {
	top, err := t.top(ctx)
	if err != nil {
		return err
	}
	left := maxFrames
	var enter func(context.Context, *world) error
	enter = func(ctx context.Context, w *world) error {
		if err := visit(ctx, w); err != nil {
			return err
		}
		frames, err := w.ask(ctx, "frames", query{})
		for _, ref := range frames.Refs {
			if left--; left >= 0 && err == nil {
				_, err = t.inFrame(ctx, w, ref, enter)
			}
		}
		return err
	}
	return enter(ctx, top)
}

// learnPasswords has each agent answer, which brings the values of its password fields.
func (t *Tab) learnPasswords(ctx context.Context) error {
	return t.eachWorld(ctx, func(context.Context, *world) error { return nil })
}

// inFrame runs do in a child frame, and reports whether that answered.
func (t *Tab) inFrame(ctx context.Context, parent *world, ref string, do func(context.Context, *world) error) (answered bool, _ error) {
	frameCtx, cancel := context.WithTimeoutCause(ctx, grace/2, errFrameStuck)
	defer cancel()
	w, err := t.child(frameCtx, parent, ref)
	if err == nil {
		err = do(frameCtx, w)
	}
	if ctx.Err() == nil && (refused(err) || errors.Is(err, errFrameStuck)) {
		return false, nil
	}
	return err == nil, err
}

var errFrameStuck = errors.New("a frame does not answer")
