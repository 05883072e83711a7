package browse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"path"
	"slices"
	"strings"
	"unicode"

	"paddock/internal/executor/browser"
	"paddock/internal/executor/call"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	downloadDir = "downloads"
	// maxNamesakes bounds the numbers that are tried on a name that is taken.
	maxNamesakes = 1000
)

func needScope(c *call.Call, scope pb.Scope, what string) error {
	if slices.Contains(c.Scopes, scope) {
		return nil
	}
	return fault.New(fault.Denied, "%s needs the scope %s, which this connection lacks", what, tool.Name(scope))
}

// withUploads reads every file first, so that one that is refused stops the call before any step runs.
func withUploads(ctx context.Context, c *call.Call, given []*pb.PageStep) (steps []browser.Step, err error) {
	room := int64(browser.MaxUploadBytes)
	for _, step := range given {
		next := browser.Step{PageStep: step}
		if step.GetAction() == pb.PageAction_PAGE_ACTION_UPLOAD {
			for _, name := range browser.Values(step) {
				file, err := readUpload(ctx, c, name, room)
				if err != nil {
					return nil, err
				}
				next.Files, room = append(next.Files, file), room-int64(len(file.Data))
			}
		}
		steps = append(steps, next)
	}
	return steps, nil
}

func readUpload(ctx context.Context, c *call.Call, name string, room int64) (browser.File, error) {
	if err := needScope(c, pb.Scope_SCOPE_READ, "an upload"); err != nil {
		return browser.File{}, err
	}
	file, err := c.Dir.Open(ctx, name)
	if err != nil {
		return browser.File{}, err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	if file.Size > room {
		return browser.File{}, fault.New(fault.TooLarge, "with %s, the call would upload more than %d MiB", file.Path, browser.MaxUploadBytes>>20).
			WithHint("send a larger file from a job, as with curl")
	}
	data := make([]byte, file.Size)
	if _, err := io.ReadFull(file, data); err != nil {
		return browser.File{}, fault.New(fault.Conflict, "%s changed while it was read", file.Path).WithHint("try again")
	}
	kind, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(name)), ";")
	return browser.File{Name: path.Base(name), Type: kind, Modified: file.ModTime.UnixMilli(), Data: data}, nil
}

// plainName makes a page's choice one ordinary name: no path, no dot file, no option and nothing invisible.
func plainName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == '/' || r == '\\' || r == unicode.ReplacementChar || !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, name)
	if name = strings.TrimLeft(name, ".- "); name == "" {
		return "download"
	}
	return name
}

// save never overwrites: a name that is taken gets a number.
func save(ctx context.Context, c *call.Call, name string, content io.Reader) (string, error) {
	if err := needScope(c, pb.Scope_SCOPE_WRITE, "saving it"); err != nil {
		return "", err
	}
	if c.Workspace.GetSettings().GetReadOnly() {
		return "", fault.New(fault.Denied, "the workspace is read-only")
	}
	name = plainName(name)
	stem, extension, dotted := strings.Cut(name, ".")
	if dotted {
		extension = "." + extension
	}
	for n := 2; n < maxNamesakes; n++ {
		if saved, err := create(ctx, c, path.Join(downloadDir, name), content); saved != "" || err != nil {
			return saved, err
		}
		name = fmt.Sprintf("%s-%d%s", stem, n, extension)
	}
	return "", fault.New(fault.Conflict, "%s/ holds too many files of that name", downloadDir)
}

// create returns no path if the name is taken.
func create(ctx context.Context, c *call.Call, name string, content io.Reader) (string, error) {
	batch, err := c.Dir.Begin(ctx, c.ID, []string{name})
	if errors.Is(err, workspace.ErrIsDirectory) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer batch.Close()
	target := batch.Target(0)
	if target.Exists {
		return "", nil
	}
	target.Replace(content, "")
	// One file lands by one rename, which needs no plan.
	return target.Path, batch.Commit(nil, false)
}
