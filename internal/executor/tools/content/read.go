package content

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/executor/charset"
	"paddock/internal/executor/edit"
	"paddock/internal/executor/picture"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// ReadFile implements file_read.
func (Service) ReadFile(ctx context.Context, req *pb.ReadFileRequest) (*pb.ReadFileResponse, error) {
	r := reading{from: cursor{endLine: req.GetEndLine(), encoding: req.GetEncoding()}, startLine: req.GetStartLine(), resumed: req.GetCursor() != ""}
	var err error
	if r.resumed {
		// Models repeat their first arguments beside the cursor, which already holds them.
		r.startLine = 0
		if r.from, err = parseCursor(req.GetCursor()); err != nil {
			return nil, err
		}
	}
	if r.from.endLine != 0 && r.from.endLine < r.startLine {
		return nil, fault.New(fault.InvalidArgument, "end_line %d is before start_line %d", r.from.endLine, r.startLine).
			WithHint("end_line is the last line to read, not a count")
	}
	file, err := call.From(ctx).Dir.Open(ctx, req.GetPath())
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if r.stream, err = newStream(ctx, file); err != nil {
		return nil, err
	}
	r.reply = &pb.ReadFileResponse{Path: strings.ToValidUTF8(file.Path, "\uFFFD")}
	r.budget = tool.BodyBudget(req.GetMaxBytes(), len(tool.JSON(r.reply))+maxCursorBytes)
	switch {
	case charset.IsBase64(r.from.encoding):
		err = r.base64()
	case r.from.encoding == "" && !r.resumed && picture.Is(r.stream.head):
		err = r.picture(ctx, file.Size)
	default:
		err = r.text()
	}
	if err != nil {
		return nil, err
	}
	r.reply.Sha256, r.reply.Size = r.stream.sha256(), new(uint64(r.stream.seen.size))
	if r.resumed && r.from.seal(r.reply.GetSha256()) != req.GetCursor() {
		return nil, staleCursor(file.Path)
	}
	if r.next != nil {
		r.reply.NextCursor = r.next.seal(r.reply.GetSha256())
	}
	return r.reply, nil
}

// reading is one call of file_read. Each way to read takes all of the stream.
type reading struct {
	from      cursor
	startLine uint32
	resumed   bool
	budget    int
	stream    *stream
	reply     *pb.ReadFileResponse
	next      *cursor
}

func (r *reading) base64() error {
	if r.startLine > 1 || r.from.endLine != 0 {
		return fault.New(fault.InvalidArgument, "base64 has no lines").WithHint("leave out start_line and end_line; next_cursor continues a long file")
	}
	// Whole groups of three bytes need no padding, so pages join into one valid text.
	size := r.budget / 4 * 3
	p := page{start: r.from.offset, limit: size + 1}
	if err := charset.Pieces(r.stream, r.stream.piece, func(piece []byte) error { p.add(piece); return nil }); err != nil {
		return err
	}
	r.reply.Encoding = "base64"
	if len(p.text) > size {
		p.text, r.next = p.text[:size], &cursor{offset: p.start + int64(size), encoding: "base64"}
	}
	r.reply.Text = base64.StdEncoding.EncodeToString(p.text)
	return nil
}

func (r *reading) picture(ctx context.Context, size int64) error {
	if size > picture.MaxFileBytes {
		return fault.New(fault.TooLarge, "%s is an image of more than %d MiB", r.reply.GetPath(), picture.MaxFileBytes>>20).
			WithHint("make a smaller copy with job_run, and read that")
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := data.ReadFrom(r.stream); err != nil {
		return err
	}
	fitted, err := picture.Fit(ctx, data.Bytes())
	r.reply.Image, r.reply.Note = &pb.Image{MimeType: fitted.MIME, Data: fitted.Data}, fitted.Note
	return err
}

func (r *reading) text() error {
	named, err := charset.Lookup(r.from.encoding)
	if err != nil {
		return err
	}
	set := named.ForFile(r.stream.head)
	// A cursor proves that the file passed these checks, or else it is stale.
	strict := set.Assumed && !r.resumed
	if strict && charset.IsBinary(r.stream.head) {
		return fault.New(fault.InvalidArgument, "%s is binary, not UTF-8 text", r.reply.GetPath()).
			WithHint("set `encoding` to base64 for its bytes or, if it is text after all, to its charset, such as utf-16le")
	}
	p := page{start: r.from.offset, startLine: r.startLine, endLine: r.from.endLine, limit: r.budget + 1}
	if set.Marked {
		p.start = max(p.start, int64(len(charset.BOM)))
	}
	err = charset.Pieces(decoded(r.stream, set), r.stream.piece, func(piece []byte) error {
		if strict {
			if bad := charset.FirstInvalid(piece); bad >= 0 {
				return r.notUTF8(piece[bad], int(p.breaks)+bytes.Count(piece[:bad], lf)+1)
			}
		}
		p.add(piece)
		return nil
	})
	if err != nil {
		return err
	}
	if set.Marked || !set.IsUTF8() {
		r.reply.Encoding = set.Name()
	}
	if p.seen == 0 || set.Marked && p.seen == int64(len(charset.BOM)) {
		r.reply.Note = "the file is empty"
		return nil
	}
	if r.reply.TotalLines = p.totalLines(); len(p.text) == 0 {
		r.reply.Note = fmt.Sprintf("start_line %d is past the end: the last line is %d", r.startLine, p.totalLines())
		return nil
	}
	budget := r.budget
	if !set.Assumed && bytes.ContainsRune(p.text, '\uFFFD') {
		r.reply.Note = "U+FFFD may stand for bytes that are not " + set.Family
		budget -= len(r.reply.GetNote())
	}
	text, more := p.cut(budget)
	r.reply.Text, r.reply.FirstLine, r.reply.LastLine = string(text), p.firstLine, p.firstLine+uint32(edit.CountLines(text))-1
	if more {
		r.next = &cursor{offset: p.start + int64(len(text)), endLine: r.from.endLine}
		if !named.Assumed {
			r.next.encoding = named.Family
		}
	}
	return nil
}

// decoded is the text of a file. UTF-8 that is only assumed comes as it is, so that it can be checked.
func decoded(r io.Reader, set charset.Charset) io.Reader {
	if set.Assumed {
		return r
	}
	return set.Reader(r)
}

func (r *reading) notUTF8(bad byte, line int) error {
	return fault.New(fault.InvalidArgument, "%s is not UTF-8 (byte 0x%02X on line %d), so it needs an `encoding`", r.reply.GetPath(), bad, line).
		WithHint("set `encoding` to its charset, such as windows-1252 or shift_jis, to utf-8 to see such bytes as U+FFFD, or to base64")
}
