package executor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"paddock/internal/executor/registry"
	"paddock/internal/executor/replay"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// salvaged is what a store that does not continue the backup still says. Any of it may be missing.
type salvaged struct {
	workspaces []*pb.Workspace
	remote     *pb.RemoteSettings
	retention  *pb.Retention
}

// salvage takes from the current store whatever restricts, as far as that can be read.
// Used request keys and spent budgets go straight into the backup's store.
func (r *restoration) salvage() (known salvaged, err error) {
	from := r.state
	if _, err := os.Lstat(from.Store()); errors.Is(err, fs.ErrNotExist) {
		from = from.SetAside()
	}
	// It reads a copy, since bbolt may never let go of the lock on a damaged file.
	copied := r.stage.Dir.Store() + ".salvage"
	for _, suffix := range []string{"", store.PendingSuffix} {
		defer func() { err = cmp.Or(err, os.RemoveAll(copied+suffix)) }()
		if err := copyFile(from.Store()+suffix, copied+suffix); errors.Is(err, fs.ErrNotExist) && suffix == "" {
			return known, nil
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return known, err
		}
	}
	err = store.Salvage(copied, func(b store.Bucket, key, value []byte) error {
		message, err := b.Decode(key, value)
		switch record := message.(type) {
		case *pb.Workspace:
			if record.GetScratch() {
				registry.Rehome(record, r.state)
			}
			known.workspaces = append(slices.DeleteFunc(known.workspaces, func(ws *pb.Workspace) bool { return ws.GetId() == record.GetId() }), record)
		case *pb.RemoteSettings:
			known.remote = record
		case *pb.Retention:
			known.retention = record
		case *pb.Contract, *pb.Spending:
			return r.saved.Load(b, key, value)
		case *pb.Attempt:
			if b.Name() == store.KeyedAttempts.Bucket().Name() {
				return r.saved.Load(b, key, value)
			}
			closeAttempt(r.saved, record)
		}
		return err
	})
	return known, cmp.Or(err, r.saved.Flush())
}

func closeAttempts(s *store.Store) error {
	return store.OpenAttempts.Each(s, "", func(_ string, attempt *pb.Attempt) { closeAttempt(s, attempt) })
}

// closeAttempt keeps the key of a call that was under way from running again. Its plan is for files as they were then.
func closeAttempt(in *store.Store, attempt *pb.Attempt) {
	attempt.Reply, attempt.Fault = nil, fault.New(fault.OutcomeUnknown, "a backup was restored that does not say how this call ended").WithHint("%s", errUnknown.Hint).Proto()
	in.Queue(replay.Close(attempt)...)
}
