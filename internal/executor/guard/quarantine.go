package guard

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/git"
	"paddock/internal/executor/ident"
	"paddock/internal/executor/nofollow"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	// maxHeld bounds the list. Older files stay in the directory, unlisted.
	maxHeld = 1000
	// maxTrailing bounds the descriptors kept on files that a job may still be writing.
	maxTrailing = 64
)

// quarantine holds files outside the workspace.
type quarantine struct {
	*rules
	dir      string
	held     []*pb.Quarantined
	trailing []trailing
}

// trailing is a file that was taken, often before its writer had written a byte.
// The quarantine holds a copy, so that no job keeps a way to change what the operator reviews.
type trailing struct {
	source *os.File
	record *pb.Quarantined
}

func newQuarantine(r *rules, dir string, held []*pb.Quarantined) *quarantine {
	return &quarantine{rules: r, dir: dir, held: slices.Clone(held)}
}

func (q *quarantine) list() []*pb.Quarantined { return slices.Clone(q.held) }

func pathOf(record *pb.Quarantined) string {
	if len(record.GetExactPath()) > 0 {
		return string(record.GetExactPath())
	}
	return record.GetPath()
}

func (q *quarantine) open() (fd int, err error) {
	if q.dir == "" {
		q.dir, err = os.MkdirTemp("", "paddock-quarantine-")
	} else {
		err = os.MkdirAll(q.dir, 0o700)
	}
	if err != nil {
		return -1, err
	}
	return unix.Open(q.dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// take returns a record once the path no longer holds what the job put there.
func (q *quarantine) take(found planted) (*pb.Quarantined, error) {
	record := &pb.Quarantined{Id: ident.New("q"), Path: found.rel, Reason: found.reason, Time: timestamppb.Now()}
	if !utf8.ValidString(found.rel) || strings.ContainsFunc(found.rel, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		record.Path, record.ExactPath = strconv.Quote(found.rel), []byte(found.rel)
	}
	dir, name := split(found.rel)
	parent, err := nofollow.OpenDir(q.root, dir)
	if errors.Is(err, fs.ErrPermission) && q.unlock(dir) == nil {
		parent, err = nofollow.OpenDir(q.root, dir)
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(parent)
	defer makeWritable(parent)()

	if found.cleaned == nil || q.clean(parent, name, found, record) != nil {
		if now, _ := nofollow.LstatAt(parent, name); found.cleaned != nil && now != found.stamp {
			return nil, unix.ENOENT
		}
		if err := q.remove(parent, dir, name, record); err != nil {
			return nil, err
		}
	}
	q.held = keepLast(append(q.held, record), maxHeld)
	return record, nil
}

// clean swaps a config for its cleaned form in one step, since the job's git may be reading it.
func (q *quarantine) clean(parent int, name string, found planted, record *pb.Quarantined) error {
	store, err := q.open()
	if err != nil {
		return err
	}
	defer unix.Close(store)
	temporary := ".paddock-" + record.GetId()
	err = errors.Join(
		create(store, record.GetId(), bytes.NewReader(found.content), found.stamp.Mode),
		create(parent, temporary, bytes.NewReader(found.cleaned), found.stamp.Mode))
	if now, _ := nofollow.LstatAt(parent, name); err == nil && now != found.stamp {
		err = unix.ENOENT
	}
	if err == nil {
		err = unix.Renameat(parent, temporary, parent, name)
	}
	if err != nil {
		return errors.Join(err, unix.Unlinkat(store, record.GetId(), 0), unix.Unlinkat(parent, temporary, 0))
	}
	record.KeptAt = filepath.Join(q.dir, record.GetId())
	return nil
}

func (q *quarantine) remove(parent int, dir, name string, record *pb.Quarantined) error {
	// A new name disarms a file at once, even with the disk full. It does nothing for a directory.
	stamp, err := nofollow.LstatAt(parent, name)
	if err == nil && !stamp.IsDir() {
		temporary := ".paddock-" + record.GetId()
		err = unix.Renameat(parent, name, parent, temporary)
		name = temporary
	}
	if err != nil {
		return err
	}
	store, err := q.open()
	if err == nil {
		defer unix.Close(store)
		err = q.carryOut(parent, name, store, record)
	}
	switch {
	case err == nil:
		record.KeptAt = filepath.Join(q.dir, record.GetId())
	case stamp.IsDir() && store < 0:
		return fault.New(fault.Unavailable, "the quarantine directory cannot be opened: %v", err)
	case stamp.IsDir():
		return err
	default:
		record.KeptAt = strings.ToValidUTF8(q.abs(join(dir, name)), "\uFFFD")
	}
	return nil
}

func (q *quarantine) carryOut(parent int, name string, store int, record *pb.Quarantined) error {
	source, err := copyFile(parent, name, store, record.GetId())
	if err != nil {
		return move(parent, name, store, record.GetId())
	}
	if len(q.trailing) == maxTrailing {
		q.trailing[0].finish()
		q.trailing = q.trailing[1:]
	}
	q.trailing = append(q.trailing, trailing{source, record})
	_ = unix.Unlinkat(parent, name, 0) // If a job has moved it, it is a file like any other.
	return nil
}

// freeze makes final the copies that are older than age.
func (q *quarantine) freeze(age time.Duration) {
	q.trailing = slices.DeleteFunc(q.trailing, func(t trailing) bool {
		old := age == 0 || time.Since(t.record.GetTime().AsTime()) >= age
		if old {
			t.finish()
		}
		return old
	})
}

// finish copies the file again, with what its writer has added. On failure the first copy stands.
func (t trailing) finish() {
	defer t.source.Close()
	stamp, err := nofollow.Fstat(int(t.source.Fd()))
	// With a link left, it has become another file of the workspace.
	if err != nil || stamp.Links > 0 {
		return
	}
	next := t.record.GetKeptAt() + ".new"
	if create(unix.AT_FDCWD, next, io.NewSectionReader(t.source, 0, maxCopy), stamp.Mode) == nil {
		_ = os.Rename(next, t.record.GetKeptAt())
	}
}

func (q *quarantine) find(idOrPath string) (*pb.Quarantined, error) {
	rel := filepath.Clean(idOrPath)
	if inner, inside := q.rel(rel); inside {
		rel = inner
	}
	var ids []string
	var found *pb.Quarantined
	for _, record := range q.held {
		if record.GetId() == idOrPath || record.GetPath() == idOrPath || pathOf(record) == rel {
			found, ids = record, append(ids, record.GetId())
		}
	}
	switch {
	case found == nil:
		return nil, fault.New(fault.NotFound, "%q is not in quarantine", idOrPath).
			WithHint("%s lists what is", fault.Command("adminctl", "workspace", "show", q.root))
	case len(ids) > 1:
		// Taking the newest would let a job replace the one that the operator has read.
		return nil, fault.New(fault.Conflict, "%q was quarantined %d times", idOrPath, len(ids)).
			WithHint("name the one that you have read by its id: %s", strings.Join(ids, ", "))
	}
	return found, nil
}

func (q *quarantine) release(idOrPath string) (*pb.Quarantined, error) {
	record, err := q.find(idOrPath)
	if err != nil {
		return nil, err
	}
	store, err := q.open()
	if err != nil {
		return nil, err
	}
	defer unix.Close(store)
	if _, err := nofollow.LstatAt(store, record.GetId()); err != nil {
		return nil, fault.New(fault.NotFound, "%s is not in the quarantine directory", record.GetId()).
			WithHint("if it is still at %q, move it into place yourself while no job runs", record.GetKeptAt())
	}
	dir, name := split(pathOf(record))
	parent, err := q.makeDirs(dir)
	if err != nil {
		return nil, fault.New(fault.Conflict, "%q is no longer a directory: %v", dir, err).WithHint("move what is there away, then try again")
	}
	defer unix.Close(parent)

	if record.GetReason() == reasonConfig && isCleaned(parent, name, store, record.GetId()) {
		_ = unix.Unlinkat(parent, name, 0) // If it stays, the move refuses.
	}
	if err := move(store, record.GetId(), parent, name); errors.Is(err, fs.ErrExist) {
		return nil, fault.New(fault.Conflict, "%q exists again", record.GetPath()).
			WithHint("compare it with %s, and delete it if you want that one", record.GetKeptAt())
	} else if err != nil {
		return nil, err
	}
	q.held = slices.DeleteFunc(q.held, func(r *pb.Quarantined) bool { return r == record })
	q.trailing = slices.DeleteFunc(q.trailing, func(t trailing) bool { return t.record == record && t.source.Close() == nil })
	return record, nil
}

// isCleaned reports whether a config in the workspace is as the guard wrote it, and sets nothing that the held one does not.
func isCleaned(parent int, name string, store int, id string) bool {
	current, whole, _ := readAt(parent, name)
	held, _, _ := readAt(store, id)
	kept, _ := git.ParseConfig(current)
	all, _ := git.ParseConfig(held)
	return whole && bytes.Equal(current, git.FormatConfig(kept)) &&
		!slices.ContainsFunc(kept, func(s git.Setting) bool { return !slices.Contains(all, s) })
}
