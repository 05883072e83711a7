package content

import (
	"context"

	"paddock/internal/executor/charset"
	"paddock/internal/executor/edit"
	"paddock/internal/executor/patch"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// PatchFiles implements file_patch.
func (Service) PatchFiles(ctx context.Context, req *pb.PatchFilesRequest) (*pb.PatchFilesResponse, error) {
	sections, err := patch.Parse(req.GetPatch())
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, section := range sections {
		if section.From != "" {
			paths = append(paths, section.From)
		}
		paths = append(paths, section.Path)
	}
	c, err := begin(ctx, paths)
	if err != nil {
		return nil, err
	}
	defer c.batch.Close()
	files := make([]*file, len(paths))
	for i := range paths {
		if files[i], err = c.load(i, ""); err != nil {
			return nil, err
		}
	}
	for _, section := range sections {
		source := files[0]
		if section.From != "" {
			files = files[1:]
		}
		if err := c.applySection(ctx, section, source, files[0]); err != nil {
			return nil, err
		}
		files = files[1:]
	}
	r, err := c.stage(true)
	if err != nil {
		return nil, err
	}
	reply := &pb.PatchFilesResponse{
		Files: r.files, OtherFiles: r.otherFiles, MoreFiles: uint32(len(r.otherFiles)),
		DryRun: req.GetDryRun(), Truncated: r.truncated, Note: r.note, Diff: string(r.diff),
	}
	if err := c.land(reply, req.GetDryRun()); err != nil {
		return nil, err
	}
	return reply, nil
}

// applySection applies one section to f. Its source is f too, except in a rename or a copy.
func (c *change) applySection(ctx context.Context, section *patch.File, source, f *file) error {
	creates := section.Action == patch.Create || section.Action == patch.Modify && !f.present && section.StartsFile()
	moves := section.From != "" && section.From != section.Path
	switch {
	case !creates && !source.present:
		return source.missing()
	case moves && source == f:
		return fault.New(fault.InvalidArgument, "%s and %s are the same file", section.From, section.Path).
			WithHint("file_manage with action move can change the letter case of a name")
	case (creates || moves) && f.present:
		return fault.New(fault.Conflict, "the patch makes %s, which already exists", f.target.Path).
			WithHint("to change it, give that name in both headers, with hunks that have context; file_write can replace it")
	case moves:
		if err := c.move(source, f, section.Action == patch.Copy); err != nil {
			return err
		}
	}
	f.present = true
	if len(section.Hunks) > 0 {
		if err := c.step(ctx, f.doc, func() error { return patch.Apply(f.doc, section.Hunks) }); err != nil {
			return err
		}
	}
	switch runs := f.mode&0o100 != 0; {
	case section.Mode == patch.Executable && !runs:
		f.mode |= f.mode & 0o444 >> 2 // Whoever may read it may run it.
	case section.Mode == patch.NotExecutable && runs:
		f.mode &^= 0o111
	}
	if section.Action == patch.Delete {
		return f.remove(len(section.Hunks) > 0)
	}
	return nil
}

// move gives f the contents of source, which keeps them only for a copy.
func (c *change) move(source, f *file, copied bool) error {
	if !copied {
		f.contents, source.present = source.contents, false
		f.doc.Path = f.target.Path
		return source.open(nil, "")
	}
	// Git writes the hunks of a copy against the source as it was before the patch.
	raw := source.raw
	if source.origin == "" {
		raw = source.doc.Text()
	}
	if err := c.hold(int64(len(raw))); err != nil {
		return err
	}
	if err := f.open(raw, ""); err != nil {
		return err
	}
	f.origin, f.copied, f.oldMode, f.mode = source.origin, true, source.oldMode, source.oldMode
	return nil
}

// remove deletes the file. If the patch listed its lines, they must have been all of them.
func (f *file) remove(listed bool) error {
	left := f.doc.Text()
	if listed && len(left) > 0 && string(left) != charset.BOM {
		return fault.New(fault.Conflict, "the patch deletes %s, but does not remove all of its lines (%d left)", f.target.Path, edit.CountLines(left)).
			WithHint("read the file again; a section with headers and no hunk deletes it whatever it holds")
	}
	f.present = false
	return f.doc.Splice([]edit.Splice{{End: len(left)}})
}
