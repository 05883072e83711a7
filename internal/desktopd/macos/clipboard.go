package macos

import (
	"context"
	"slices"
	"unsafe"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

const (
	plainText = "public.utf8-plain-text"
	// concealed is how password managers mark what they copy.
	concealed = "org.nspasteboard.ConcealedType"
)

func errPasteboard(status int32) error {
	if status == 0 {
		return nil
	}
	return fault.New(fault.Unavailable, "the clipboard gave the error %d", status).WithHint("try again")
}

func (s *Seat) withClipboard(use func(p *pool, board ref) error) error {
	s.board.Lock()
	defer s.board.Unlock()
	p := s.pool()
	defer p.drain()
	var board ref
	if err := errPasteboard(s.PasteboardCreate(p.str("com.apple.pasteboard.clipboard"), &board)); err != nil {
		return err
	}
	s.PasteboardSynchronize(p.own(board))
	return use(p, board)
}

// ReadClipboard gives the first item's text, if it has any.
func (s *Seat) ReadClipboard(context.Context) (text string, err error) {
	err = s.withClipboard(func(p *pool, board ref) error {
		var count uint64
		var item uintptr
		var flavors, data ref
		if status := s.PasteboardGetItemCount(board, &count); status != 0 || count == 0 {
			return errPasteboard(status)
		}
		if status := s.PasteboardGetItemIdentifier(board, 1, &item); status != 0 {
			return errPasteboard(status)
		}
		if status := s.PasteboardCopyItemFlavors(board, item, &flavors); status != 0 {
			return errPasteboard(status)
		}
		offered := p.list(p.own(flavors))
		has := func(want string) bool {
			return slices.ContainsFunc(offered, func(flavor ref) bool { return p.text(flavor) == want })
		}
		if has(concealed) {
			return seat.ErrConcealed
		} else if !has(plainText) {
			return nil
		}
		if status := s.PasteboardCopyItemFlavorData(board, item, p.str(plainText), &data); p.own(data) == 0 {
			return errPasteboard(status)
		}
		size := s.CFDataGetLength(data)
		if size > seat.MaxClipboard {
			return seat.ErrClipboard
		}
		text = string(unsafe.Slice(s.CFDataGetBytePtr(data), size)) //nolint:gosec // The data's own length.
		return nil
	})
	return text, err
}

// WriteClipboard replaces all items.
func (s *Seat) WriteClipboard(_ context.Context, text string) error {
	return s.withClipboard(func(p *pool, board ref) error {
		if status := s.PasteboardClear(board); status != 0 {
			return errPasteboard(status)
		}
		s.PasteboardSynchronize(board)
		bytes := append([]byte(text), 0)
		return errPasteboard(s.PasteboardPutItemFlavor(board, 1, p.str(plainText), p.own(s.CFDataCreate(0, &bytes[0], int64(len(text)))), 0))
	})
}
