package macos

import (
	"strings"
	"unicode/utf16"
	"unsafe"

	"paddock/internal/desktopd/element"
)

const (
	encodingUTF8  = 0x08000100
	numberFloat64 = 6
	valuePoint    = 1
	valueSize     = 2
)

// pool owns the objects that one operation creates or copies. Whatever they
// hold is borrowed, and so lasts as long. Its readers check each object's type, and take NULL for nothing.
type pool struct {
	*api
	owned   []ref
	strings map[string]ref
}

func (a *api) pool() *pool { return &pool{api: a, strings: map[string]ref{}} }

func (p *pool) own(object ref) ref {
	if object != 0 {
		p.owned = append(p.owned, object)
	}
	return object
}

func (p *pool) drain() {
	for _, object := range p.owned {
		p.CFRelease(object)
	}
	p.owned = nil
	clear(p.strings)
}

func (p *pool) is(object ref, typeID func() uint64) bool {
	return object != 0 && p.CFGetTypeID(object) == typeID()
}

func (p *pool) str(text string) ref {
	if p.strings[text] == 0 {
		// The extra byte gives empty text an address, and invalid text would give NULL.
		bytes := append([]byte(strings.ToValidUTF8(text, "\uFFFD")), 0)
		p.strings[text] = p.own(p.CFStringCreateWithBytes(0, &bytes[0], int64(len(bytes)-1), encodingUTF8, false))
	}
	return p.strings[text]
}

// text reads no more than a tree keeps.
func (p *pool) text(object ref) string {
	if !p.is(object, p.CFStringGetTypeID) {
		return ""
	}
	units := make([]uint16, min(p.CFStringGetLength(object), element.MaxText+1))
	p.CFStringGetCharacters(object, 0, int64(len(units)), unsafe.SliceData(units)) //nolint:gosec // The length goes with it.
	return string(utf16.Decode(units))
}

// number takes a boolean for zero or one.
func (p *pool) number(object ref) (value float64, ok bool) {
	switch {
	case p.is(object, p.CFNumberGetTypeID):
		p.CFNumberGetValue(object, numberFloat64, &value) // It fails only to say that it rounded.
	case !p.is(object, p.CFBooleanGetTypeID):
		return 0, false
	case p.CFBooleanGetValue(object):
		value = 1
	}
	return value, true
}

func (p *pool) flag(object ref) bool {
	value, _ := p.number(object)
	return value != 0
}

func (p *pool) list(object ref) (items []ref) {
	if p.is(object, p.CFArrayGetTypeID) {
		for i := range p.CFArrayGetCount(object) {
			items = append(items, p.CFArrayGetValueAtIndex(object, i))
		}
	}
	return items
}

// pair reads a point or a size.
func (p *pool) pair(object ref, kind uint32) (value point) {
	if p.is(object, p.AXValueGetTypeID) {
		p.AXValueGetValue(object, kind, &value) // It leaves value alone if the kind is another.
	}
	return value
}
