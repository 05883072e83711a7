package content

import (
	"bytes"
	"context"
	"io"
	"io/fs"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/call"
	"paddock/internal/executor/charset"
	"paddock/internal/executor/edit"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
)

const (
	// maxHeldBytes bounds the text of all the files of one call.
	maxHeldBytes = 256 << 20
	// maxWorkBytes bounds the sum, over a call's steps, of the size of the file that each works on.
	maxWorkBytes = 2 << 30
)

// change is an edit or a patch: files are locked, changed in memory step by step, and then land together.
type change struct {
	call  *call.Call
	batch *workspace.Batch
	// files has each target once, in the order in which they were first loaded.
	files      []*file
	byTarget   map[*workspace.Target]*file
	held, work int64
}

// file is one target of a change.
type file struct {
	target *workspace.Target
	// present says whether a file is there as the change now stands.
	present bool
	contents
}

// contents is what a rename takes to another target.
type contents struct {
	doc *edit.Document
	// origin is the path that raw was read from, or empty for a new file.
	origin        string
	raw           []byte
	binary        bool
	copied        bool
	oldMode, mode fs.FileMode
}

func begin(ctx context.Context, paths []string) (*change, error) {
	c := &change{call: call.From(ctx), byTarget: map[*workspace.Target]*file{}}
	var err error
	c.batch, err = c.call.Dir.Begin(ctx, c.call.ID, paths)
	return c, err
}

// load returns the file of the i'th path, which it reads on first use.
func (c *change) load(i int, encoding string) (*file, error) {
	target := c.batch.Target(i)
	if f := c.byTarget[target]; f != nil {
		return f, nil
	}
	f := &file{target: target, present: target.Exists}
	var raw []byte
	var mode fs.FileMode
	if target.Exists {
		source, err := target.Open()
		if err != nil {
			return nil, err
		}
		if source.Size > edit.MaxBytes {
			return nil, fault.New(fault.TooLarge, "%s is larger than %d MiB, the most that is edited", target.Path, edit.MaxBytes>>20).
				WithHint("use a command such as sed through job_run, or file_manage to move or delete it")
		}
		if err := c.hold(source.Size); err != nil {
			return nil, err
		}
		raw, mode = make([]byte, source.Size), source.Mode
		if _, err := io.ReadFull(source, raw); err != nil {
			return nil, fault.New(fault.Conflict, "%s could not be read to its end (%v), so it may be changing", target.Path, err).WithHint("try again")
		}
	}
	if err := f.open(raw, encoding); err != nil {
		return nil, err
	}
	if target.Exists {
		f.origin, f.oldMode, f.mode = target.Path, mode, mode
	}
	c.files, c.byTarget[target] = append(c.files, f), f
	return f, nil
}

// open gives the file the contents of a new one that holds raw.
func (f *file) open(raw []byte, encoding string) error {
	const usualMode = 0o666 // The umask narrows it.
	named, err := charset.Lookup(encoding)
	if err != nil {
		return err
	}
	doc, err := edit.Open(f.target.Path, raw, named)
	if err != nil {
		return err
	}
	f.contents = contents{doc: doc, raw: raw, binary: charset.IsBinary(doc.Text()), oldMode: usualMode, mode: usualMode}
	return nil
}

// missing is the error for a file that is not present.
func (f *file) missing() error {
	if _, err := f.target.Open(); err != nil {
		return err
	}
	return fault.New(fault.NotFound, "an earlier part of the patch removes %s", f.target.Path).WithHint("after a rename, use the new name")
}

func (c *change) hold(size int64) error {
	if c.held += size; c.held > maxHeldBytes {
		return fault.New(fault.TooLarge, "the files of this call hold more than %d MiB", maxHeldBytes>>20).WithHint("split it into several calls")
	}
	return nil
}

// step changes a document, within the call's limits.
func (c *change) step(ctx context.Context, doc *edit.Document, apply func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	size := int64(len(doc.Text()))
	if c.work += size; c.work > maxWorkBytes {
		return fault.New(fault.TooLarge, "the call has too many separate changes for a file as large as %s", doc.Path).WithHint("split it into several calls")
	}
	if err := apply(); err != nil {
		return err
	}
	return c.hold(max(int64(len(doc.Text()))-size, 0))
}

// stage tells the batch what each target is to become, and describes that.
func (c *change) stage(gitHeaders bool) (*report, error) {
	r := &report{}
	changed := false
	for _, f := range c.files {
		if !f.present {
			if f.target.Exists {
				f.target.Remove()
				r.list(f.target.Path, "")
				changed = true
			}
			continue
		}
		raw, err := f.doc.Bytes()
		if err != nil {
			return nil, err
		}
		sha256, placed := digest(raw), f.origin != f.target.Path
		if placed || f.doc.Changed() {
			f.target.Replace(bytes.NewReader(raw), sha256)
			changed = true
		}
		if f.mode != f.oldMode || placed && f.origin != "" {
			f.target.SetMode(f.mode)
			changed = true
		}
		r.list(f.target.Path, sha256)
	}
	if !changed {
		r.note = "nothing changed: the new text is the same as the old"
	}
	r.diffs(c.files, gitHeaders)
	return r, nil
}

func (c *change) land(reply proto.Message, dryRun bool) error {
	if dryRun {
		return nil
	}
	return commit(c.call, c.batch, reply)
}
