package atspi

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/godbus/dbus/v5"

	"paddock/internal/desktopd/seat"
)

// byCharacter is of AtspiTextGranularity.
const byCharacter = uint32(0)

// initial is the first character of an entry of GTK 4, which reports a masked one as plain.
// Only the difference between what it draws and what it holds gives it away, so an empty one cannot be told.
type initial struct {
	drawn string
	held  int32
}

func (i *initial) questions(path dbus.ObjectPath) []*request {
	drawn := method(path, "Text.GetStringAtOffset", &i.drawn, int32(0), byCharacter)
	drawn.rest = []any{new(int32), new(int32)}
	return []*request{drawn, method(path, "Text.GetCharacterAtOffset", &i.held, int32(0))}
}

func (i *initial) masked() bool {
	first, _ := utf8.DecodeRuneInString(i.drawn)
	return i.drawn != "" && (strings.ContainsRune("●•", first) || i.held != 0 && first != i.held)
}

func (l line) initial(ctx context.Context, path dbus.ObjectPath) (*initial, error) {
	i := &initial{}
	return i, l.all(ctx, i.questions(path)...)
}

// refuseMasked tries an empty entry with the value's first character, and takes that back if it is masked.
func (c *control) refuseMasked(ctx context.Context, value string) error {
	l, err := c.app.reading(ctx)
	if err != nil {
		return err
	}
	i, err := l.initial(ctx, c.path)
	if err != nil || i.drawn != "" || value == "" {
		return err
	}
	_, size := utf8.DecodeRuneInString(value)
	if err := c.setText(ctx, value[:size]); err != nil {
		return err
	}
	if i, err = l.initial(ctx, c.path); err != nil || !i.masked() {
		return err
	}
	if err := c.setText(ctx, ""); err != nil {
		return err
	}
	return seat.ErrSecure
}
