package macos

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/google/go-cmp/cmp"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const form, cover = 42, 43

// fake is a seat on testdata/fake.c. When its test ends, nothing may have been misused or leaked.
type fake struct {
	*Seat
	t       *testing.T
	mode    func(string)
	journal func() string
}

func build(t *testing.T, flags ...string) string {
	t.Helper()
	root := t.TempDir()
	contents, library := filepath.Join(root, "Former.app", "Contents"), filepath.Join(root, "fake.so")
	info := `<plist version="1.0"><dict><key>CFBundleIdentifier</key><string>test.Former</string></dict></plist>`
	must(t, errors.Join(os.MkdirAll(contents, 0o755), os.WriteFile(filepath.Join(contents, "Info.plist"), []byte(info), 0o644)))
	flags = append(flags, fmt.Sprintf("-DROOT=%q", root), "-shared", "-fPIC", "-o", library, "testdata/fake.c")
	if output, err := exec.Command("gcc", flags...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return library
}

func newFake(t *testing.T, flags ...string) *fake {
	t.Helper()
	library := build(t, flags...)
	opened, err := Open(library)
	must(t, err)
	handle, err := purego.Dlopen(library, purego.RTLD_NOW)
	must(t, err)
	f := &fake{Seat: opened.(*Seat), t: t}
	var live func() int32
	var misuse func() string
	purego.RegisterLibFunc(&live, handle, "fake_live")
	purego.RegisterLibFunc(&misuse, handle, "fake_misuse")
	purego.RegisterLibFunc(&f.mode, handle, "fake_mode")
	purego.RegisterLibFunc(&f.journal, handle, "fake_journal")
	t.Cleanup(func() {
		if live() != 0 || misuse() != "" {
			t.Errorf("%d objects are leaked; the first misuse is %q", live(), misuse())
		}
	})
	f.did("timeout 0 3")
	return f
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func want[T any](t *testing.T, got, wanted T) {
	t.Helper()
	if diff := cmp.Diff(wanted, got); diff != "" {
		t.Error(diff)
	}
}

func wantErr(t *testing.T, got, wanted error) {
	t.Helper()
	if !errors.Is(got, wanted) {
		t.Errorf("got %v, want %v", got, wanted)
	}
}

// did checks all that has reached the system since it was last called.
func (f *fake) did(lines ...string) {
	f.t.Helper()
	want(f.t, strings.TrimSpace(f.journal()), strings.Join(lines, "\n"))
}

func (f *fake) tree(menus bool) (*element.Tree, func(text string) *element.Node) {
	f.t.Helper()
	tree, err := f.Tree(f.t.Context(), form, menus)
	must(f.t, err)
	tree.Seal()
	f.t.Cleanup(tree.Release)
	return tree, func(text string) *element.Node {
		for n := range element.Walk(tree.Roots...) {
			if n.Holds(text) {
				return n
			}
		}
		return nil
	}
}

func TestTree(t *testing.T) {
	f := newFake(t)
	tree, find := f.tree(false)
	var lines []string
	for _, entry := range element.Outline(tree.Roots...) {
		lines = append(lines, strings.Repeat(" ", entry.Depth)+entry.Describe(element.Brief))
	}
	want(t, lines, []string{
		`window/standard_window "Form" [-200,50 400x300]`,
		` label "Name" [-190,82 40x16]`,
		` text_field label="Name" value="Zoë 🙂" focused [-140,80 100x22]`,
		` text_field/secure_text_field secure [-140,120 100x22]`,
		` check_box "Agree" checked [-140,150 60x18]`,
		` slider "Level" value="0.25" disabled [-140,180 100x18]`,
		` button "Save" id="save" [-140,220 60x24]`,
		`menu_bar`,
		` menu_bar_item "Former" [30,0 60x24]`,
	})
	withMenus, findClosed := f.tree(true)
	want(t, find("Beenden") == nil && findClosed("Beenden").Is(element.Closed) && findClosed("Restart") == nil && findClosed("Services") == nil, true)
	again, err := withMenus.Resolve(find("Save").Fingerprint)
	want(t, err == nil && again == findClosed("Save"), true)

	for at, wanted := range map[image.Point]*element.Node{{-130, 230}: find("Save"), {5, 65}: nil, {900, 900}: nil} {
		hit, err := f.Hit(t.Context(), tree, at)
		want(t, err == nil && hit == wanted, true)
	}
}

func TestControls(t *testing.T) {
	f, ctx := newFake(t), t.Context()
	_, find := f.tree(false)
	field, slider, save := find("Zoë").Control, find("Level").Control, find("Save").Control
	must(t, field.SetValue(ctx, ""), field.SetValue(ctx, "日本"), slider.SetValue(ctx, "0.75"), field.Focus(ctx), save.Select(ctx), save.Press(ctx), save.ShowMenu(ctx))
	wantErr(t, slider.SetValue(ctx, "NaN"), seat.ErrNotANumber)
	wantErr(t, find("label").Control.Press(ctx), seat.ErrUnsupported)
	f.did("set AXValue of AXTextField to ", "set AXValue of AXTextField to 日本", "set AXValue of Level to number 0.75",
		"set AXFocused of AXTextField to boolean 1", "set AXSelected of Save to boolean 1", "AXPress Save", "AXShowMenu Save")

	f.mode("modal")
	must(t, save.Press(ctx))
	f.did("AXPress Save")
	f.mode("frozen")
	_, err := f.Tree(ctx, form, false)
	wantErr(t, err, seat.ErrFrozen)
	wantErr(t, f.Settle(ctx, form), seat.ErrFrozen)
	wantErr(t, field.SetValue(ctx, "late"), seat.ErrUnanswered)
}

func TestAppsAndWindows(t *testing.T) {
	f, ctx := newFake(t), t.Context()
	pids, pidsErr := f.Processes(ctx)
	windows, windowsErr := f.Windows(ctx)
	bounds, boundsErr := f.Bounds(ctx)
	must(t, pidsErr, windowsErr, boundsErr)
	want(t, pids, []int{form, cover})
	want(t, []string{f.Identify(form), f.Identify(cover), f.Identify(44), f.Identify(7)}, []string{"test.former", "cover", "", ""})
	want(t, bounds, image.Rect(-800, 0, 1440, 900))
	want(t, windows, []seat.Window{
		{ID: 1, PID: cover, Frame: image.Rect(0, 0, 1440, 900), Popup: true, Sheer: true},
		{ID: 2, PID: cover, Title: "Cover", Frame: image.Rect(100, 200, 400, 500)},
		{ID: 3, PID: form, Title: "Form", Frame: image.Rect(-200, 50, 200, 350)},
		{ID: 4, PID: form, Title: "Away", Frame: image.Rect(5, 5, 55, 55), Minimised: true},
	})

	must(t, f.Activate(ctx, windows[2]), f.Place(ctx, windows[2], image.Rect(10, 20, 310, 220)), f.Quit(ctx, form))
	want(t, fault.Is(f.Place(ctx, windows[3], bounds), fault.Stale) && fault.Is(f.Quit(ctx, cover), fault.NotFound), true)
	pixels, err := f.Capture(ctx, windows[2], image.Rect(-200, 50, -190, 55))
	must(t, err)
	want(t, pixels.RGBAAt(-191, 54), color.RGBA{R: 3, G: 20, B: 30, A: 255})
	f.did("set AXFrontmost of AXApplication to boolean 1", "AXRaise Form", "set AXPosition of Form to 1:10,20", "set AXSize of Form to 2:300,200",
		"AXPress Beenden", "capture 3 at -200,50 10x5")

	want(t, fault.Is(f.Launch(ctx, "test.former"), fault.NotFound), true)
	root, _, _ := strings.Cut(f.executable(form), "/Former.app")
	f.open, f.appDirs = filepath.Join(root, "open"), []string{root}
	must(t, os.WriteFile(f.open, []byte("#!/bin/sh\ntest \"$*\" = '-a "+root+"/Former.app'\n"), 0o755), f.Launch(ctx, "test.former"))
	want(t, fault.Is(f.Launch(ctx, "test.absent"), fault.NotFound), true)
}

func TestWhoGetsAnEvent(t *testing.T) {
	f, ctx := newFake(t), t.Context()
	for _, c := range []struct {
		mode          string
		at            image.Point
		pointer, keys int
		secure        bool
	}{
		{"", image.Pt(-130, 230), form, form, false},
		{"secret", image.Pt(150, 250), cover, form, true},
		{"apple", image.Pt(10, 10), 0, 0, false},
		{"electron", image.Pt(5, 65), form, cover, false},
		{"treeless", image.Pt(150, 250), cover, form, false},
		{"", image.Pt(900, 800), 0, form, false},
	} {
		f.mode(c.mode)
		pointer, pointerErr := f.PointerOwner(ctx, c.at, false)
		keys, keysErr := f.KeyOwner(ctx)
		secure, secureErr := f.SecureFocus(ctx, form, false)
		if must(t, pointerErr, keysErr, secureErr); pointer != c.pointer || keys != c.keys || secure != c.secure {
			t.Errorf("%+v: got %d, %d, %t", c, pointer, keys, secure)
		}
	}
	want(t, f.Reserved(seat.Chord{Modifiers: seat.Command, Key: "space"}) && !f.Reserved(seat.Chord{Modifiers: seat.Command, Key: "s"}), true)
}

func TestEvents(t *testing.T) {
	f, ctx := newFake(t), t.Context()
	const right = pb.PointerButton_POINTER_BUTTON_RIGHT
	must(t, f.Move(ctx, image.Pt(-5, 7)), f.Button(ctx, right, true, 2), f.Move(ctx, image.Pt(8, 9)), f.Button(ctx, right, false, 2), f.Scroll(ctx, image.Pt(-1, 2)))
	f.did("mouse 5/0 at -5,7 x0 flags 0", "mouse 3/1 at -5,7 x2 flags 0", "mouse 7/1 at 8,9 x0 flags 0", "mouse 4/1 at 8,9 x2 flags 0",
		"mouse 22/1 at 8,9 x0 by 3,-6 flags 0")
	must(t, f.Type(ctx, '🙂'), f.Tap(ctx, "enter"))
	f.did("key 0 down d83d de42 flags 0", "key 0 up d83d de42 flags 0", "key 36 down flags 0", "key 36 up flags 0")

	must(t, f.Hold(ctx, seat.Command, true), f.Tap(ctx, "a"))
	want(t, fault.Is(f.Tap(ctx, "€"), fault.InvalidArgument), true)
	f.mode("russian")
	must(t, f.Tap(ctx, "m"), f.Hold(ctx, seat.Command, false))
	f.did("key 55 down flags 100000", "key 12 down flags 100000", "key 12 up flags 100000", "key 46 down flags 100000", "key 46 up flags 100000", "key 55 up flags 0")
	for _, key := range seat.NamedKeys {
		if _, known := namedCodes[seat.Key(key)]; !known {
			t.Errorf("%s has no code", key)
		}
	}
}

func TestClipboard(t *testing.T) {
	f, ctx := newFake(t), t.Context()
	for _, text := range []string{"", "é\n日本"} {
		must(t, f.WriteClipboard(ctx, text))
		got, err := f.ReadClipboard(ctx)
		must(t, err)
		want(t, got, text)
	}
	f.mode("concealed")
	_, err := f.ReadClipboard(ctx)
	wantErr(t, err, seat.ErrConcealed)
}

func TestEachMissingPermissionIsNamed(t *testing.T) {
	f, ctx := newFake(t), t.Context()
	health := func() (words []string) {
		for _, check := range f.Check(ctx) {
			words = append(words, check.GetName()+" "+tool.Name(check.GetHealth()))
		}
		return words
	}
	want(t, health(), []string{"frameworks ok", "Accessibility ok", "Screen Recording ok"})
	f.did("capture 0 at -800,0 8x8")

	f.mode("blind")
	_, err := f.Capture(ctx, seat.Window{}, image.Rect(0, 0, 1, 1))
	want(t, fault.From(err).Message, "macOS has not given the app Paddock Desktop the permission Screen Recording")
	_, find := f.tree(false)
	must(t, find("Save").Control.Press(ctx))
	want(t, health(), []string{"frameworks ok", "Accessibility ok", "Screen Recording failed"})
	f.did("AXPress Save", "prompt for Screen Recording")

	f.mode("untrusted")
	_, treeErr := f.Tree(ctx, form, false)
	_, pointerErr := f.PointerOwner(ctx, image.Point{}, false)
	_, keysErr := f.KeyOwner(ctx)
	for _, err := range []error{treeErr, pointerErr, keysErr, f.Quit(ctx, form)} {
		wantErr(t, err, errNoAccessibility)
	}
	want(t, health(), []string{"frameworks ok", "Accessibility failed", "Screen Recording ok"})
	f.did("prompt for Accessibility", "capture 0 at -800,0 8x8")
}

func TestAnotherSystemFailsClosed(t *testing.T) {
	for flag, wanted := range map[string]string{"-DSKEW=1": "an event's location came back wrong", "-DCGEventPost=renamed": "has no CGEventPost"} {
		if _, err := Open(build(t, flag)); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func TestCaptureOutlivesTheObsoleteCall(t *testing.T) {
	f, ctx, dir, scratch := newFake(t, "-DCGWindowListCreateImage=renamed"), t.Context(), t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	// A picture of 4 by 2 points on a Retina display, with its last point red.
	red, retina := color.RGBA{R: 255, A: 255}, image.NewRGBA(image.Rect(0, 0, 8, 4))
	draw.Draw(retina, image.Rect(6, 2, 8, 4), image.NewUniform(red), image.Point{}, draw.Src)
	var encoded bytes.Buffer
	f.screencapture = filepath.Join(dir, "screencapture")
	must(t, png.Encode(&encoded, retina), os.WriteFile(f.screencapture+".png", encoded.Bytes(), 0o644), os.WriteFile(f.screencapture,
		[]byte("#!/bin/sh\ncase \"$*\" in '-x -o -tpng -l3 '*|'-x -o -tpng -R-4,0,4,2 '*) cp \"$0.png\" \"$5\";; esac\n"), 0o755))

	frame := image.Rect(-4, 0, 0, 2)
	for w, area := range map[seat.Window]image.Rectangle{{}: frame, {ID: 3, Frame: frame}: image.Rect(-2, 1, 0, 2)} {
		pixels, err := f.Capture(ctx, w, area)
		must(t, err)
		want(t, pixels.Rect, area)
		want(t, []color.RGBA{pixels.RGBAAt(-2, 1), pixels.RGBAAt(-1, 1)}, []color.RGBA{{}, red})
	}
	for w, code := range map[seat.Window]fault.Code{
		{ID: 3, Frame: image.Rect(-4, 0, 0, 3)}: fault.Unavailable, {ID: 2, Frame: frame}: fault.Unavailable, {ID: 9, Frame: frame}: fault.Stale,
	} {
		_, err := f.Capture(ctx, w, frame)
		want(t, fault.Is(err, code), true)
	}
	left, err := os.ReadDir(scratch)
	want(t, err == nil && len(left) == 0, true)
}

func TestOpenMenu(t *testing.T) {
	f := newFake(t)
	open := func(pid int) image.Rectangle {
		frame, err := f.OpenMenu(t.Context(), pid)
		must(t, err)
		return frame
	}
	want(t, open(form), image.Rectangle{})
	f.mode("menu")
	want(t, []image.Rectangle{open(form), open(cover)}, []image.Rectangle{image.Rect(30, 24, 230, 114), {}})
}
