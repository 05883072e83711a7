package history

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/store"
	"paddock/internal/pb"
)

// journal is a file of frames, to which each is added in one write. That is not synced: it
// outlasts the executor at once, and costs a file tool no second wait for the disk.
type journal struct {
	file *os.File
	size int64
	// frames counts them all, the replaced ones too.
	frames int
	// closed has the finished changes, oldest first, and open the frames of the others.
	closed, open []frame
	// changes has that of each closed frame. It only grows, so readers share it.
	changes     []*pb.Change
	storedBytes int64
}

type frame struct {
	*pb.JournalFrame
	// body is where that starts in the file.
	body int64
}

func (f frame) id() string { return f.GetChange().GetId() }

// openJournal cuts off a last frame that is not whole.
func openJournal(path string) (*journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	j, r := &journal{file: file}, bufio.NewReader(file)
	for {
		next := &pb.JournalFrame{}
		if err = protodelim.UnmarshalFrom(r, next); err == nil {
			_, err = r.Discard(int(next.GetBodyBytes()))
		}
		if _, unreadable := errors.AsType[*os.PathError](err); unreadable {
			return nil, errors.Join(err, file.Close())
		} else if err != nil || next.GetChange().GetId() == "" {
			return j, file.Truncate(j.size)
		}
		j.note(next, int64(protowire.SizeBytes(proto.Size(next))))
	}
}

func (j *journal) note(next *pb.JournalFrame, headBytes int64) {
	f := frame{next, j.size + headBytes}
	j.size, j.frames, j.storedBytes = f.body+int64(next.GetBodyBytes()), j.frames+1, next.GetStoredBytes()
	if next.GetOpen() {
		j.open = append(j.open, f)
		return
	}
	j.open = slices.DeleteFunc(j.open, func(earlier frame) bool { return earlier.id() == f.id() })
	if next.GetChange().GetPaths() > 0 {
		j.closed, j.changes = append(j.closed, f), append(j.changes, next.GetChange())
	}
}

func (j *journal) append(next *pb.JournalFrame, body []byte) error {
	next.BodyBytes = uint64(len(body))
	pb.RepairText(next)
	head := protowire.AppendBytes(nil, store.Encode(next))
	if _, err := j.file.WriteAt(slices.Concat(head, body), j.size); err != nil {
		return errors.Join(err, j.file.Truncate(j.size))
	}
	j.note(next, int64(len(head)))
	return nil
}

func (j *journal) rawBody(f frame) ([]byte, error) {
	var body bytes.Buffer
	_, err := io.CopyN(&body, io.NewSectionReader(j.file, f.body, j.size), int64(f.GetBodyBytes()))
	return body.Bytes(), err
}

func (j *journal) body(f frame) (*pb.JournalBody, error) {
	raw, err := j.rawBody(f)
	body := &pb.JournalBody{}
	return body, errors.Join(err, proto.Unmarshal(raw, body))
}

// rewrite returns a journal of only these frames, which has durably taken this one's place.
func (j *journal) rewrite(path string, frames []frame, storedBytes int64) (*journal, error) {
	file, err := os.OpenFile(path+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	next := &journal{file: file}
	for _, f := range frames {
		var body []byte
		if body, err = j.rawBody(f); err == nil {
			err = next.append(&pb.JournalFrame{Change: f.GetChange(), Open: f.GetOpen(), StoredBytes: storedBytes}, body)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		// With no change left, this one still says what is stored.
		err = errors.Join(next.append(&pb.JournalFrame{Change: &pb.Change{Id: "pruned"}, StoredBytes: storedBytes}, nil), file.Sync())
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	j.file.Close()
	return next, nil
}
