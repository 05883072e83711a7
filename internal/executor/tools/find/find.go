// Package find holds the handlers of file_list and file_search.
//
// Both answer in the order of package walk, a page at a time. The executor keeps
// nothing between pages: a cursor holds the place, and grants nothing.
package find

import (
	"context"

	"paddock/internal/executor/call"
	"paddock/internal/executor/search/walk"
)

// Service implements pb.FindServiceServer.
type Service struct{}

// begin opens the walk and the page that follow a cursor, which may be empty.
// The query is whatever, besides the options, decides the result.
func begin(ctx context.Context, options walk.Options, query, cursorText string, maxBytes uint32) (*walk.Walker, *page, error) {
	root := call.From(ctx).Dir
	walker, err := walk.Open(ctx, root, options)
	if err != nil {
		return nil, nil, err
	}
	options.Path = root.Root() + "/" + walker.Path
	p := &page{maxBytes: maxBytes, query: fingerprint(options, query)}
	if cursorText != "" {
		if p.start, err = decodeCursor(cursorText, p.query); err != nil {
			walker.Close()
			return nil, nil, err
		}
		walker.Resume(p.start.path())
	}
	p.end = p.start
	return walker, p, nil
}
