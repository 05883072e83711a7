package macos

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"math"
	"reflect"
	"unsafe"

	"github.com/ebitengine/purego"
)

// ref is any Core Foundation object. Zero is NULL.
type ref uintptr

type point struct{ X, Y float64 }

type rect struct{ X, Y, Width, Height float64 }

func pointOf(p image.Point) point { return point{float64(p.X), float64(p.Y)} }

func rectOf(r image.Rectangle) rect {
	return rect{float64(r.Min.X), float64(r.Min.Y), float64(r.Dx()), float64(r.Dy())}
}

func (r rect) rounded() image.Rectangle {
	const limit = 1 << 24
	if !(math.Abs(r.X) < limit && math.Abs(r.Y) < limit && r.Width > 0 && r.Width < limit && r.Height > 0 && r.Height < limit) {
		return image.Rectangle{}
	}
	corner := image.Pt(int(math.Round(r.X)), int(math.Round(r.Y)))
	return image.Rectangle{Min: corner, Max: corner.Add(image.Pt(int(math.Round(r.Width)), int(math.Round(r.Height))))}
}

// api has a field for each symbol, named as in C unless a tag says otherwise. A ref field is a
// variable that holds an object, and a uintptr field is the address of a structure.
// Nothing checks these signatures but the fake framework, and the self-test.
type api struct {
	CFRelease               func(ref)
	CFEqual                 func(a, b ref) bool
	CFHash                  func(ref) uint64
	CFGetTypeID             func(ref) uint64
	CFStringGetTypeID       func() uint64
	CFNumberGetTypeID       func() uint64
	CFBooleanGetTypeID      func() uint64
	CFArrayGetTypeID        func() uint64
	CFDictionaryGetTypeID   func() uint64
	CFStringCreateWithBytes func(allocator ref, bytes *byte, length int64, encoding uint32, external bool) ref
	CFStringGetLength       func(ref) int64
	// A CFRange is passed as two integers.
	CFStringGetCharacters  func(text ref, start, length int64, into *uint16)
	CFNumberCreate         func(allocator ref, kind int64, value *float64) ref
	CFNumberGetValue       func(number ref, kind int64, into *float64) bool
	CFBooleanGetValue      func(ref) bool
	CFArrayCreate          func(allocator ref, values *ref, count int64, callbacks uintptr) ref
	CFArrayGetCount        func(ref) int64
	CFArrayGetValueAtIndex func(ref, int64) ref
	CFDictionaryCreate     func(allocator ref, keys, values *ref, count int64, keyCallbacks, valueCallbacks uintptr) ref
	CFDictionaryGetValue   func(dictionary, key ref) ref
	CFDataCreate           func(allocator ref, bytes *byte, length int64) ref
	CFDataGetLength        func(ref) int64
	CFDataGetBytePtr       func(ref) *byte

	AXIsProcessTrustedWithOptions          func(options ref) bool
	AXUIElementGetTypeID                   func() uint64
	AXUIElementCreateApplication           func(pid int32) ref
	AXUIElementCreateSystemWide            func() ref
	AXUIElementSetMessagingTimeout         func(element ref, seconds float32) axError
	AXUIElementGetPid                      func(element ref, pid *int32) axError
	AXUIElementCopyAttributeValue          func(element, name ref, value *ref) axError
	AXUIElementCopyAttributeValues         func(element, name ref, start, most int64, values *ref) axError
	AXUIElementCopyMultipleAttributeValues func(element, names ref, options uint32, values *ref) axError
	AXUIElementIsAttributeSettable         func(element, name ref, settable *bool) axError
	AXUIElementSetAttributeValue           func(element, name, value ref) axError
	AXUIElementPerformAction               func(element, name ref) axError
	AXUIElementCopyElementAtPosition       func(within ref, x, y float32, element *ref) axError
	AXValueGetTypeID                       func() uint64
	AXValueCreate                          func(kind uint32, value *point) ref
	AXValueGetValue                        func(value ref, kind uint32, into *point) bool

	CGEventCreateMouseEvent         func(source ref, kind uint32, at point, button uint32) ref
	CGEventCreateKeyboardEvent      func(source ref, code uint16, down bool) ref
	CGEventCreateScrollWheelEvent2  func(source ref, unit, wheels uint32, vertical, horizontal, third int32) ref
	CGEventKeyboardSetUnicodeString func(event ref, length uint64, text *uint16)
	CGEventKeyboardGetUnicodeString func(event ref, most uint64, length *uint64, into *uint16)
	CGEventSetFlags                 func(event ref, flags uint64)
	CGEventSetIntegerValueField     func(event ref, field uint32, value int64)
	CGEventSetLocation              func(event ref, at point)
	CGEventGetLocation              func(event ref) point
	CGEventPost                     func(tap uint32, event ref)

	CGPreflightScreenCaptureAccess         func() bool
	CGRequestScreenCaptureAccess           func() bool
	CGMainDisplayID                        func() uint32
	CGGetActiveDisplayList                 func(most uint32, into, count *uint32) int32
	CGDisplayBounds                        func(display uint32) rect
	CGWindowListCopyWindowInfo             func(options, window uint32) ref
	CGRectMakeWithDictionaryRepresentation func(dictionary ref, into *rect) bool
	// Apple has marked it obsolete, so nothing depends on it. It is tried first, since it needs no process and no file.
	CGWindowListCreateImage     func(area rect, options, window, imageOptions uint32) ref `optional:"true"`
	CGColorSpaceCreateDeviceRGB func() ref
	CGBitmapContextCreate       func(data uintptr, width, height, bits, stride uint64, space ref, info uint32) ref
	CGBitmapContextGetData      func(context ref) *byte
	CGContextDrawImage          func(context ref, area rect, image ref)

	PasteboardCreate             func(name ref, board *ref) int32
	PasteboardSynchronize        func(board ref) uint32
	PasteboardClear              func(board ref) int32
	PasteboardGetItemCount       func(board ref, count *uint64) int32
	PasteboardGetItemIdentifier  func(board ref, index int64, item *uintptr) int32
	PasteboardCopyItemFlavors    func(board ref, item uintptr, flavors *ref) int32
	PasteboardCopyItemFlavorData func(board ref, item uintptr, flavor ref, data *ref) int32
	PasteboardPutItemFlavor      func(board ref, item uintptr, flavor, data ref, flags uint32) int32

	ProcPidPath func(pid int32, into *byte, size uint32) int32 `c:"proc_pidpath"`

	True           ref     `c:"kCFBooleanTrue"`
	False          ref     `c:"kCFBooleanFalse"`
	Prompt         ref     `c:"kAXTrustedCheckOptionPrompt"`
	WindowNumber   ref     `c:"kCGWindowNumber"`
	WindowOwner    ref     `c:"kCGWindowOwnerPID"`
	WindowBounds   ref     `c:"kCGWindowBounds"`
	WindowLayer    ref     `c:"kCGWindowLayer"`
	WindowName     ref     `c:"kCGWindowName"`
	WindowAlpha    ref     `c:"kCGWindowAlpha"`
	ArrayCallbacks uintptr `c:"kCFTypeArrayCallBacks"`
	KeyCallbacks   uintptr `c:"kCFTypeDictionaryKeyCallBacks"`
	ValueCallbacks uintptr `c:"kCFTypeDictionaryValueCallBacks"`
}

func load(libraries []string) (*api, error) {
	var handles []uintptr
	for _, path := range libraries {
		handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err != nil {
			return nil, err
		}
		handles = append(handles, handle)
	}
	a := &api{}
	var missing error
	for field, value := range reflect.ValueOf(a).Elem().Fields() {
		name, address := cmp.Or(field.Tag.Get("c"), field.Name), uintptr(0)
		for i := 0; i < len(handles) && address == 0; i++ {
			address, _ = purego.Dlsym(handles[i], name)
		}
		switch into := value.Addr().Interface().(type) {
		case *uintptr:
			*into = address
		case *ref:
			if address != 0 {
				*into = **(**ref)(unsafe.Pointer(&address)) //nolint:gosec // The address is the library's, which is never unloaded.
			}
		default:
			if address != 0 {
				purego.RegisterFunc(into, address)
			}
		}
		if address == 0 && field.Tag.Get("optional") == "" {
			missing = errors.Join(missing, fmt.Errorf("the system has no %s", name))
		}
	}
	return a, missing
}
