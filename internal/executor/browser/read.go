package browser

import (
	"context"
	"strings"
	"time"

	"github.com/go-rod/rod/lib/proto"
	"github.com/ysmood/gson"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// maxReadingBytes bounds one reading, with all its frames.
	maxReadingBytes = 16 << 20
	// maxShadowDepth is how many closed shadow roots within one another one reading opens.
	maxShadowDepth = 4
)

// reading is one view of a page.
type reading struct {
	view  pb.PageView
	world *world
	title string
	lines []string
	// bytes and frames count towards the limits, and cut is set past one.
	bytes, frames int
	cut           bool
}

// Read returns a view of the page, or of the element that ref stands for.
func (t *Tab) Read(ctx context.Context, view pb.PageView, ref string, until time.Time) (r Report, err error) {
	err = t.use(ctx, until, func(ctx context.Context) error {
		if view == pb.PageView_PAGE_VIEW_CONSOLE || view == pb.PageView_PAGE_VIEW_NETWORK {
			r.Lines = t.readJournal(ctx, view)
		} else if err := t.heeding(ctx, func(ctx context.Context) error { return t.look(ctx, view, ref, &r) }); err != nil {
			return target{ref: ref}.explain(err)
		}
		t.finish(&r)
		return nil
	})
	return r, err
}

// readJournal works on a page that is stuck too, which is when it is needed most.
func (t *Tab) readJournal(ctx context.Context, view pb.PageView) []string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = t.heeding(ctx, t.learnPasswords) // The page may have logged one.
	j := &t.console
	if view == pb.PageView_PAGE_VIEW_NETWORK {
		j = &t.failures
	}
	var text string
	t.browser.locked(func() { text = j.text() })
	return splitLines(t.browser.passwords.hide(text))
}

func splitLines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}

// look reads into a report. A whole snapshot becomes what later changes are measured from.
func (t *Tab) look(ctx context.Context, view pb.PageView, ref string, r *Report) error {
	got, err := t.read(ctx, view, ref)
	if err != nil {
		return err
	}
	if view == pb.PageView_PAGE_VIEW_SNAPSHOT && ref == "" {
		t.seen = got
	}
	if r.Title, r.Lines = got.title, t.browser.passwords.hideLines(got.lines); got.cut {
		r.Notes = append(r.Notes, "the page is too large to read whole; read a part by its ref")
	}
	return nil
}

// read tries again if the page navigates meanwhile.
func (t *Tab) read(ctx context.Context, view pb.PageView, ref string) (r *reading, err error) {
	for range 5 {
		r = &reading{view: view}
		if ref != "" {
			r.world, err = t.worldOf(ref)
		} else {
			r.world, err = t.top(ctx)
		}
		if err == nil {
			err = t.readFrame(ctx, r, r.world, ref, "")
		}
		if !refused(err) {
			break
		}
		pause(ctx)
	}
	return r, err
}

func (t *Tab) readFrame(ctx context.Context, r *reading, w *world, ref, indent string) error {
	q := query{Ref: ref, View: tool.Name(r.view)}
	a, err := w.ask(ctx, "read", q)
	for depth := 0; err == nil && a.Suspects > 0 && depth < maxShadowDepth; depth++ {
		var found bool
		if found, err = w.openShadows(ctx); !found || err != nil {
			break
		}
		a, err = w.ask(ctx, "read", q)
	}
	if err != nil {
		return err
	}
	if r.cut = r.cut || a.Cut; w.parent == nil {
		r.title = a.Title
	}
	frames := a.Frames
	for i, line := range splitLines(a.Text) {
		if r.bytes += len(indent) + len(line) + 1; r.bytes > maxReadingBytes {
			r.cut = true
			break
		}
		r.lines = append(r.lines, indent+line)
		if len(frames) == 0 || frames[0].After != i+1 {
			continue
		}
		frame, inner := frames[0].Ref, indent+strings.Repeat(" ", min(max(frames[0].Depth, 0), 32))
		if frames, r.frames = frames[1:], r.frames+1; r.frames > maxFrames {
			r.cut = true
			continue
		}
		answered, err := t.inFrame(ctx, w, frame, func(ctx context.Context, child *world) error { return t.readFrame(ctx, r, child, "", inner) })
		if err != nil {
			return err
		} else if !answered {
			r.lines = append(r.lines, inner+"(the frame does not answer)")
		}
	}
	return nil
}

// openShadows hands the agent the closed shadow roots of the elements that it suspects of having one.
func (w *world) openShadows(ctx context.Context) (found bool, _ error) {
	type root struct {
		BackendNodeID proto.DOMBackendNodeID
		Mode          string
	}
	type host struct {
		Value struct{ ShadowRoot *struct{ Value root } }
	}
	suspects, err := callFunction[[]host](w.on(ctx), callOn{
		ObjectID: w.agent, FunctionDeclaration: "function () { return this.suspects() }",
		Serialization: &proto.RuntimeSerializationOptions{
			Serialization:        proto.RuntimeSerializationOptionsSerializationDeep,
			AdditionalParameters: map[string]gson.JSON{"includeShadowTree": gson.New("all"), "maxNodeDepth": gson.New(0)},
		},
	})
	if err != nil {
		return false, err
	}
	w.conn.post(w.session, proto.RuntimeReleaseObject{ObjectID: suspects.ObjectID})
	for _, suspect := range suspects.DeepSerializedValue.Value {
		shadow := suspect.Value.ShadowRoot
		if shadow == nil || shadow.Value.Mode != "closed" {
			continue
		}
		resolved, err := w.resolve(ctx, shadow.Value.BackendNodeID)
		if err == nil {
			_, err = callFunction[struct{}](w.on(ctx), callOn{
				ObjectID: w.agent, FunctionDeclaration: "function (root) { this.adopt(root) }", Arguments: []argument{resolved},
			})
		}
		if err != nil {
			return false, err
		}
		found = true
	}
	return found, nil
}
