package outline

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"paddock/internal/executor/ident"
	"paddock/internal/fault"
	"paddock/internal/tool"
)

// shelved is how many long texts can be read on at once.
const shelved = 4

// Shelf keeps the latest long texts, so that their pages fit together however
// the page has changed since. Its zero value is ready, and it is safe for concurrent use.
type Shelf struct {
	mu    sync.Mutex
	texts []text
}

type text struct{ id, content string }

// First returns as much of content as fits limit, and a cursor if there is more.
func (s *Shelf) First(content string, limit int) (page, cursor string) {
	if len(content) <= limit {
		return content, ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t := text{ident.New("p"), content}
	s.texts = append(slices.Delete(s.texts, 0, max(len(s.texts)+1-shelved, 0)), t)
	return t.page(0, limit)
}

// Next returns the page at a cursor.
func (s *Shelf) Next(cursor string, limit int) (page, next string, err error) {
	id, number, _ := strings.Cut(cursor, ".")
	offset, err := strconv.Atoi(number)
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.texts, func(t text) bool { return t.id == id })
	if err == nil && i < 0 {
		return "", "", fault.New(fault.Stale, "the cursor is not one of the browser's last %d long readings", shelved).WithHint("read again without it")
	}
	if err != nil || offset < 0 || offset >= len(s.texts[i].content) || !utf8.RuneStart(s.texts[i].content[offset]) {
		return "", "", fault.New(fault.InvalidArgument, "%q is not a cursor", cursor).WithHint("pass next_cursor as it came")
	}
	page, next = s.texts[i].page(offset, limit)
	return page, next, nil
}

// page ends with a line, unless that would leave it half empty.
func (t text) page(offset, limit int) (page, cursor string) {
	page = tool.Prefix(t.content[offset:], max(limit, utf8.UTFMax))
	if offset+len(page) == len(t.content) {
		return page, ""
	}
	if end := strings.LastIndexByte(page, '\n'); end >= len(page)/2 {
		page = page[:end+1]
	}
	return page, t.id + "." + strconv.Itoa(offset+len(page))
}
