// Package notes holds the handlers of state_get and state_set: notes that belong to a workspace and to none of its files.
//
// Every caller of the workspace shares them, so they are as untrusted as its files.
package notes

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/call"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// The limits of one workspace.
const (
	maxKeys  = 1000
	maxBytes = 4 << 20
)

// Service implements pb.StateServiceServer.
type Service struct {
	Store *store.Store
	// changing is held from the check of a revision until the next one is stored.
	changing sync.Mutex
}

// The note under the empty key, which no caller can name, holds the highest revision that was
// deleted. A new note starts above it, so that a revision never stands for two values of one key.
const deletedKey = ""

func prefix(ctx context.Context) string { return call.From(ctx).Workspace.GetId() + "/" }

func cleanKey(key string) (string, error) {
	if strings.ContainsFunc(key, unicode.IsControl) || strings.TrimSpace(key) != key {
		return "", fault.New(fault.InvalidArgument, "%q cannot be a key", key).WithHint("a key has no control character, and no space at either end")
	}
	return norm.NFC.String(key), nil
}

func notFound(key string) error {
	return fault.New(fault.NotFound, "there is no note %q", key).WithHint("state_get with no key lists them")
}

// GetState handles state_get.
func (s *Service) GetState(ctx context.Context, request *pb.GetStateRequest) (*pb.GetStateResponse, error) {
	key, err := cleanKey(request.GetKey())
	if err != nil {
		return nil, err
	}
	if key == "" {
		return s.list(ctx, request)
	}
	note, err := store.Notes.Get(s.Store, prefix(ctx)+key)
	if err != nil || note == nil {
		return nil, cmp.Or(err, notFound(key))
	}
	value, revision, at := note.GetValue(), note.GetRevision(), 0
	if request.GetCursor() != "" {
		switch _, err := fmt.Sscanf(request.GetCursor(), "%d:%d", &revision, &at); {
		case err == nil && revision != note.GetRevision():
			return nil, fault.New(fault.Stale, "the note has changed since that cursor was given").WithHint("read it again from the start")
		case err != nil || at < 0 || at > len(value) || len(tool.Prefix(value, at)) != at:
			return nil, fault.New(fault.InvalidArgument, "%q is not a cursor into this note", request.GetCursor()).WithHint("give the next_cursor of the last page")
		}
	}
	reply := &pb.GetStateResponse{Revision: revision, Updated: note.GetUpdated(), Text: tool.Prefix(value[at:], tool.BodyBudget(request.GetMaxBytes(), 0))}
	if at += len(reply.GetText()); at < len(value) {
		reply.NextCursor = fmt.Sprintf("%d:%d", revision, at)
	}
	return reply, nil
}

// list's cursor is the key that the next page starts with.
func (s *Service) list(ctx context.Context, request *pb.GetStateRequest) (*pb.GetStateResponse, error) {
	reply, count := &pb.GetStateResponse{}, uint32(0)
	var text strings.Builder
	err := store.Notes.Each(s.Store, prefix(ctx), func(stored string, note *pb.Note) {
		key := strings.TrimPrefix(stored, prefix(ctx))
		if key == deletedKey {
			return
		}
		if count++; key < request.GetCursor() || reply.GetNextCursor() != "" {
			return
		}
		line := fmt.Sprintf("%s\trevision=%d bytes=%d updated=%s\n", key, note.GetRevision(), len(note.GetValue()), note.GetUpdated().AsTime().Format(time.RFC3339))
		if text.Len() > 0 && text.Len()+len(line) > tool.BodyBudget(request.GetMaxBytes(), 512) {
			reply.NextCursor = key
		} else {
			text.WriteString(line)
		}
	})
	reply.Keys, reply.Text = &count, text.String()
	return reply, err
}

// SetState handles state_set.
func (s *Service) SetState(ctx context.Context, request *pb.SetStateRequest) (*pb.SetStateResponse, error) {
	key, err := cleanKey(request.GetKey())
	if err != nil {
		return nil, err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	var old, deleted *pb.Note
	others, size := 0, len(request.GetValue())
	err = store.Notes.Each(s.Store, prefix(ctx), func(stored string, note *pb.Note) {
		switch strings.TrimPrefix(stored, prefix(ctx)) {
		case key:
			old = note
		case deletedKey:
			deleted = note
		default:
			others, size = others+1, size+len(note.GetValue())
		}
	})
	switch {
	case err != nil:
		return nil, err
	case request.ExpectedRevision != nil && uint64(request.GetExpectedRevision()) != old.GetRevision():
		found := "does not exist"
		if old != nil {
			found = "has the revision " + strconv.FormatUint(old.GetRevision(), 10)
		}
		return nil, fault.New(fault.Conflict, "the note %q %s", key, found).WithHint("read it with state_get, and set it again with that revision, or 0 for a new one")
	case request.Value == nil && old == nil:
		return nil, notFound(key)
	case request.Value == nil:
		highest := &pb.Note{Revision: max(deleted.GetRevision(), old.GetRevision())}
		return &pb.SetStateResponse{Deleted: true}, s.write(prefix(ctx)+key, old, store.Notes.Delete(prefix(ctx)+key), store.Notes.Put(prefix(ctx)+deletedKey, highest))
	case others >= maxKeys || size > maxBytes:
		return nil, fault.New(fault.TooLarge, "a workspace keeps %d notes, with %d MiB in all", maxKeys, maxBytes>>20).WithHint("delete some, by state_set with no value")
	}
	note := &pb.Note{Value: request.GetValue(), Revision: cmp.Or(old, deleted).GetRevision() + 1, Updated: timestamppb.Now()}
	return &pb.SetStateResponse{Revision: note.GetRevision()}, s.write(prefix(ctx)+key, old, store.Notes.Put(prefix(ctx)+key, note))
}

// write follows a failed change with its undoing, since the store will try it again.
func (s *Service) write(stored string, old *pb.Note, changes ...store.Change) error {
	err := s.Store.Write(changes...)
	if err != nil && old != nil {
		s.Store.Queue(store.Notes.Put(stored, old))
	} else if err != nil {
		s.Store.Queue(store.Notes.Delete(stored))
	}
	return err
}

// Forget deletes all of a workspace's notes.
func Forget(s *store.Store, workspaceID string) error {
	return store.Notes.Each(s, workspaceID+"/", func(stored string, _ *pb.Note) { s.Queue(store.Notes.Delete(stored)) })
}
