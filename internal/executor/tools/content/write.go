package content

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"strings"
	"unicode/utf8"

	"paddock/internal/executor/call"
	"paddock/internal/executor/charset"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	modeReplace = pb.WriteMode_WRITE_MODE_REPLACE
	modeAppend  = pb.WriteMode_WRITE_MODE_APPEND
)

// WriteFile implements file_write.
func (Service) WriteFile(ctx context.Context, req *pb.WriteFileRequest) (*pb.WriteFileResponse, error) {
	w := writing{req: req, raw: charset.IsBase64(req.GetEncoding())}
	if req.GetMode() == modeReplace && req.GetExpectedSha256() == "" {
		return nil, fault.New(fault.InvalidArgument, "mode replace needs expected_sha256").
			WithHint("read the file, and pass its sha256; for a new file, leave mode out")
	}
	name := req.GetEncoding()
	if w.raw {
		name = ""
	}
	var err error
	if w.named, err = charset.Lookup(name); err != nil {
		return nil, err
	}
	c := call.From(ctx)
	batch, err := c.Dir.Begin(ctx, c.ID, []string{req.GetPath()})
	if err != nil {
		return nil, err
	}
	defer batch.Close()
	w.target = batch.Target(0)
	if err := w.survey(ctx); err != nil {
		return nil, err
	}
	added, err := w.bytes()
	if err != nil {
		return nil, err
	}
	reply := &pb.WriteFileResponse{Path: w.target.Path, Size: new(uint64(len(added))), Note: strings.Join(w.notes, "; ")}
	var content io.Reader = bytes.NewReader(added)
	if w.extends() {
		content = io.MultiReader(io.NewSectionReader(w.old.file, 0, w.old.stream.seen.size), content)
		if _, err := w.old.stream.seen.Write(added); err != nil {
			return nil, err
		}
		reply.Sha256, reply.Size = w.old.stream.sha256(), new(uint64(w.old.stream.seen.size))
	} else {
		reply.Sha256 = digest(added)
	}
	w.target.Replace(content, reply.GetSha256())
	if err := commit(c, batch, reply); err != nil {
		return nil, err
	}
	return reply, nil
}

// writing is one call of file_write.
type writing struct {
	req *pb.WriteFileRequest
	// raw is set when the content is base64, which is written byte for byte.
	raw    bool
	named  charset.Charset
	target *workspace.Target
	old    existing
	notes  []string
}

// existing is what a write needs to know of the file that is there. It is zero if none is.
type existing struct {
	file            *workspace.File
	stream          *stream
	charset         charset.Charset
	binary, invalid bool
	// breaks counts all line breaks, and crlfs those with a CR.
	breaks, crlfs int
	// lastCRLF is about the last line break, and endsInCR about the last piece.
	lastCRLF, endsInCR bool
}

func (w *writing) extends() bool {
	return w.req.GetMode() == modeAppend && w.old.file != nil && w.old.file.Size > 0
}

// survey checks that the mode and the expected hash allow the write, and fills in old.
func (w *writing) survey(ctx context.Context) (err error) {
	mode, expected, path := w.req.GetMode(), w.req.GetExpectedSha256(), w.target.Path
	switch {
	case w.target.Exists && mode != modeReplace && mode != modeAppend:
		return fault.New(fault.Conflict, "%s already exists", path).
			WithHint("set mode to append to add to it, or to replace, with the expected_sha256 that file_read gives; file_edit changes a part")
	case !w.target.Exists && expected == "":
		return nil
	case !w.target.Exists && mode != modeReplace:
		return fault.New(fault.Conflict, "%s does not exist, so it cannot match expected_sha256", path).WithHint("leave expected_sha256 out to create it")
	}
	old := &w.old
	if old.file, err = w.target.Open(); err != nil {
		return err
	}
	if old.stream, err = newStream(ctx, old.file); err != nil {
		return err
	}
	old.charset, old.binary = w.named.ForFile(old.stream.head), charset.IsBinary(old.stream.head)
	if err := charset.Pieces(decoded(old.stream, old.charset), old.stream.piece, old.note); err != nil || expected == "" {
		return err
	}
	return checkExpected(path, expected, old.stream.sha256())
}

func (e *existing) note(piece []byte) error {
	if len(piece) == 0 {
		return nil
	}
	e.invalid = e.invalid || !utf8.Valid(piece)
	if last := bytes.LastIndexByte(piece, '\n'); last >= 0 {
		split := e.endsInCR && piece[0] == '\n'
		if e.breaks, e.crlfs = e.breaks+bytes.Count(piece, lf), e.crlfs+bytes.Count(piece, []byte("\r\n")); split {
			e.crlfs++
		}
		e.lastCRLF = last == 0 && split || last > 0 && piece[last-1] == '\r'
	}
	e.endsInCR = piece[len(piece)-1] == '\r'
	return nil
}

// bytes is the request's content as it goes in the file.
func (w *writing) bytes() ([]byte, error) {
	text := w.req.GetContent()
	if w.raw {
		raw, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
		if err != nil {
			return nil, fault.New(fault.InvalidArgument, "content is not base64: %v", err).WithHint("use the standard alphabet, with + and /")
		}
		return raw, nil
	}
	set, keep := w.named, !w.req.GetVerbatim()
	crlf := w.old.crlfs*2 > w.old.breaks
	switch {
	case w.extends():
		set, crlf = w.old.charset, w.old.lastCRLF
		if set.Assumed && w.old.binary {
			return nil, fault.New(fault.InvalidArgument, "%s is binary, not UTF-8 text", w.target.Path).
				WithHint("set `encoding` to base64 to append bytes or, if it is text after all, to its charset, such as utf-16le")
		}
	case keep && w.old.charset.Marked && (set.Assumed || set.Family == w.old.charset.Family):
		set = w.old.charset
		w.notes = append(w.notes, "kept the file's encoding, "+set.Name())
	}
	if w.named.Assumed && w.old.invalid && !charset.IsASCII([]byte(text)) {
		return nil, charset.Mixed(w.target.Path)
	}
	if keep && crlf && strings.Contains(text, "\n") && !strings.Contains(text, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
		w.notes = append(w.notes, "lines end in CRLF, as the file's did; verbatim writes LF")
	}
	if set.Marked {
		if text = strings.TrimPrefix(text, charset.BOM); !w.extends() {
			text = charset.BOM + text
		}
	}
	return set.Encode([]byte(text))
}
