package content

import (
	"context"

	"paddock/internal/executor/charset"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// EditFiles implements file_edit.
func (Service) EditFiles(ctx context.Context, req *pb.EditFilesRequest) (*pb.EditFilesResponse, error) {
	edits := req.GetEdits()
	paths := make([]string, len(edits))
	for i, e := range edits {
		paths[i] = e.GetPath()
	}
	c, err := begin(ctx, paths)
	if err != nil {
		return nil, err
	}
	defer c.batch.Close()
	files, err := c.loadEdited(edits)
	if err != nil {
		return nil, err
	}
	for i, e := range edits {
		doc := files[i].doc
		if err := c.step(ctx, doc, func() error { return doc.Replace(e.GetOld(), e.GetNew(), e.GetReplaceAll()) }); err != nil {
			return nil, inEdit(err, i, len(edits), doc.Changed())
		}
	}
	r, err := c.stage(false)
	if err != nil {
		return nil, err
	}
	reply := &pb.EditFilesResponse{
		Files: r.files, OtherFiles: r.otherFiles, MoreFiles: uint32(len(r.otherFiles)),
		DryRun: req.GetDryRun(), Truncated: r.truncated, Note: r.note, Diff: string(r.diff),
	}
	if err := c.land(reply, req.GetDryRun()); err != nil {
		return nil, err
	}
	return reply, nil
}

// loadEdited returns the file of each edit, once every one exists and is as expected.
func (c *change) loadEdited(edits []*pb.Edit) ([]*file, error) {
	encodings, err := c.encodings(edits)
	if err != nil {
		return nil, err
	}
	files, hashes := make([]*file, len(edits)), map[*file]string{}
	for i, e := range edits {
		f, err := c.load(i, encodings[c.batch.Target(i)])
		if err != nil {
			return nil, err
		}
		if files[i] = f; !f.present {
			return nil, f.missing()
		}
		if e.GetExpectedSha256() == "" {
			continue
		}
		if hashes[f] == "" {
			hashes[f] = digest(f.raw)
		}
		if err := checkExpected(f.target.Path, e.GetExpectedSha256(), hashes[f]); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// encodings returns the charset that any of a file's edits names.
func (c *change) encodings(edits []*pb.Edit) (map[*workspace.Target]string, error) {
	families := map[*workspace.Target]string{}
	for i, e := range edits {
		if e.GetEncoding() == "" {
			continue
		}
		if charset.IsBase64(e.GetEncoding()) {
			return nil, fault.New(fault.InvalidArgument, "file_edit changes text, so its encoding cannot be base64").
				WithHint("file_write takes base64; with latin1, each character here stands for one byte")
		}
		set, err := charset.Lookup(e.GetEncoding())
		if err != nil {
			return nil, err
		}
		target := c.batch.Target(i)
		if earlier := families[target]; earlier != "" && earlier != set.Family {
			return nil, fault.New(fault.InvalidArgument, "the edits of %s name two encodings, %s and %s", target.Path, earlier, set.Family).WithHint("name one")
		}
		families[target] = set.Family
	}
	return families, nil
}

// inEdit says which of several edits failed.
func inEdit(err error, i, count int, afterOthers bool) error {
	if count == 1 {
		return err
	}
	failed := fault.From(err).WithPrefix("edit %d of %d failed, so none was made: ", i+1, count)
	if afterOthers {
		failed.Message += " (as the edits before it leave the file)"
	}
	return failed
}
