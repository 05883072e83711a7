package replay_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/replay"
	"paddock/internal/executor/store"
	"paddock/internal/executor/store/storetest"
	"paddock/internal/pb"
)

func TestTheDigestCoversWhatIsAsked(t *testing.T) {
	digest := replay.Digest("job_run", "w", &pb.RunJobRequest{Command: "a"})
	if !bytes.Equal(digest, replay.Digest("job_run", "w", &pb.RunJobRequest{Command: "a", Workspace: "name", WaitMs: new(uint32(1))})) {
		t.Error("a retry that waits longer counts as another request")
	}
	for _, other := range [][]byte{
		replay.Digest("job_run", "w", &pb.RunJobRequest{Command: "a", Cwd: "b"}),
		replay.Digest("job_run", "other", &pb.RunJobRequest{Command: "a"}),
		replay.Digest("file_read", "w", &pb.ReadFileRequest{Path: "a"}),
	} {
		if bytes.Equal(digest, other) {
			t.Error("two requests have one digest")
		}
	}
}

func TestAKeyIsRememberedUntilItIsOld(t *testing.T) {
	s, now := storetest.New(t), time.Now()
	book := replay.New(s)
	attempt := &pb.Attempt{RequestId: "r", Caller: "c", RequestKey: "k", Receipt: &pb.Receipt{Time: timestamppb.New(now)}}
	claim := func(wantEarlier bool) {
		t.Helper()
		if earlier, err := book.Claim(t.Context(), attempt); err != nil || (earlier != nil) != wantEarlier {
			t.Fatalf("got %v, %v", earlier, err)
		}
	}
	claim(false)
	if err := s.Write(replay.Close(attempt)...); err != nil {
		t.Fatal(err)
	}
	book.Release(attempt, nil)
	for _, age := range []time.Duration{replay.Retention - time.Minute, replay.Retention + time.Minute} {
		if err := book.Prune(t.Context(), now.Add(age)); err != nil {
			t.Fatal(err)
		}
		claim(age < replay.Retention)
	}
	// A result that the disk refused still keeps the call from running again.
	book.Release(attempt, attempt)
	claim(true)
}

func TestManyKeysAreForgottenInSteps(t *testing.T) {
	const keys = 9000
	s, now := storetest.New(t), time.Now()
	for i := range keys {
		made := timestamppb.New(now.Add(-time.Duration(i%3) * 2 * replay.Retention))
		s.Queue(replay.Close(&pb.Attempt{RequestId: "r", Caller: "c", RequestKey: fmt.Sprint(i), Receipt: &pb.Receipt{Time: made}})...)
	}
	prune := func(ctx context.Context, want error) (left int) {
		t.Helper()
		err := errors.Join(s.Flush(), replay.New(s).Prune(ctx, now), store.KeyedAttempts.Each(s, "", func(string, *pb.Attempt) { left++ }))
		if !errors.Is(err, want) {
			t.Fatal(err)
		}
		return left
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if left := prune(ended, context.Canceled); left == keys || left == keys/3 {
		t.Errorf("one step left %d keys", left)
	}
	if left := prune(t.Context(), nil); left != keys/3 {
		t.Errorf("%d keys are left", left)
	}
}
