package audit

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/proof"
)

const defaultRetention = 365 * 24 * time.Hour

// Retention is the setting, with its default filled in, and the checkpoint.
func (l *Log) Retention() (*pb.Retention, error) {
	r, err := store.Retention.Get(l.store, store.Sole)
	if r == nil {
		r = &pb.Retention{}
	}
	if r.GetKeep() == nil {
		r.Keep = durationpb.New(defaultRetention)
	}
	return r, err
}

// Retain changes how long records are kept.
func (l *Log) Retain(keep *durationpb.Duration) error {
	l.pruning.Lock()
	defer l.pruning.Unlock()
	r, err := l.Retention()
	if r.Keep = keep; err != nil {
		return err
	}
	return l.store.Write(store.Retention.Put(store.Sole, r))
}

// RetainAtLeast raises the setting to keep, and to the default, if it is below either.
func (l *Log) RetainAtLeast(keep time.Duration) error {
	r, err := l.Retention()
	if err != nil {
		return err
	}
	return l.Retain(durationpb.New(max(r.GetKeep().AsDuration(), keep, defaultRetention)))
}

// checkpoint is what is signed. Its first words keep it from passing for a proof.
func checkpoint(r *pb.Retention) []byte {
	return fmt.Appendf(nil, "paddock audit checkpoint %d %x %d", r.GetPrunedSeq(), r.GetPrunedHash(), r.GetPrunedTime().GetSeconds())
}

// start is the link before the first record that is kept.
func (l *Log) start(ctx context.Context) (link, error) {
	r, err := l.Retention()
	if err != nil || r.GetPrunedSeq() == 0 {
		return link{}, err
	}
	key, err := l.key()
	if err != nil {
		return link{}, err
	}
	if key.Verify(ctx, checkpoint(r), r.GetSignature()) != nil || len(r.GetPrunedHash()) != len(hash{}) {
		return link{}, errBroken(errors.New("its checkpoint is not signed with this installation's key"))
	}
	return link{seq: r.GetPrunedSeq(), hash: hash(r.GetPrunedHash())}, nil
}

// Prune drops the records that are older than the setting, behind a signed checkpoint. It vouches for
// none that breaks the chain, and always keeps the last one, from which the chain goes on. sure gives the present.
func (l *Log) Prune(ctx context.Context, sure func(keep time.Duration) time.Time) error {
	l.pruning.Lock()
	defer l.pruning.Unlock()
	l.flush()
	r, err := l.Retention()
	if err != nil {
		return err
	}
	now := sure(r.GetKeep().AsDuration())
	last, err := l.start(ctx)
	for from, end := last.seq, l.Len(); err == nil; {
		var changes []store.Change
		var broken error
		err = store.Audit.Ascend(l.store, store.Number(last.seq+1), func(key, value []byte) bool {
			var next link
			var record pb.AuditRecord
			if next, broken = follow(last, key, value); broken != nil || next.seq >= end || proto.Unmarshal(next.record, &record) != nil ||
				now.Sub(record.GetTime().AsTime()) <= r.GetKeep().AsDuration() {
				return false
			}
			last, changes = next, append(changes, store.Audit.Delete(string(key)))
			r.PrunedTime = timestamppb.New(record.GetTime().AsTime())
			return len(changes) < maxVisits
		})
		if err == nil && len(changes) > 0 {
			err = l.drop(ctx, r, last, changes)
		}
		if broken != nil {
			return errBroken(broken)
		}
		if err = errors.Join(err, ctx.Err()); len(changes) < maxVisits {
			if last.seq > from && err == nil {
				l.Event("audit_pruned", "", fmt.Sprintf("records up to %d, where the chain's hash is %x", last.seq, last.hash))
			}
			break
		}
	}
	return err
}

func (l *Log) drop(ctx context.Context, r *pb.Retention, last link, deletions []store.Change) error {
	key, err := l.key()
	if err != nil {
		return err
	}
	r.PrunedSeq, r.PrunedHash = last.seq, last.hash[:]
	if r.Signature, err = key.Sign(ctx, checkpoint(r)); err != nil {
		return err
	}
	return l.store.Write(append(deletions, store.Retention.Put(store.Sole, r))...)
}

// Evidence is the stretch of the chain from the first record that matches to the last. It is checked as it is read.
func (l *Log) Evidence(ctx context.Context, filter *Filter) (evidence proof.Chain, err error) {
	var others []proof.Link
	size := 0
	_, err = l.walk(ctx, func(previous, next link) error {
		var record pb.AuditRecord
		if err := proto.Unmarshal(next.record, &record); err != nil {
			return errBroken(err)
		}
		if !matches(filter, &record) {
			// Past the limit they only matter if another match follows, which is then refused.
			if digest := sha256.Sum256(next.record); len(evidence.Links) > 0 && len(others)*linkBytes <= proof.MaxBytes {
				others = append(others, proof.Link{Digest: digest[:]})
			}
			return nil
		}
		if size += len(others)*linkBytes + len(next.record); size > proof.MaxBytes {
			return proof.ErrTooLarge
		}
		if len(evidence.Links) == 0 {
			evidence.FirstSeq, evidence.Previous = next.seq, hex.EncodeToString(previous.hash[:])
		}
		evidence.Links = append(append(evidence.Links, others...), proof.Link{Record: slices.Clone(next.record)})
		evidence.Head, others = hex.EncodeToString(next.hash[:]), nil
		return nil
	})
	if err == nil && len(evidence.Links) == 0 {
		err = fault.New(fault.NotFound, "the audit log has no such record").WithHint("`adminctl audit tail` takes the same flags")
	}
	return evidence, err
}

// linkBytes is what a link with only a digest takes in a proof.
const linkBytes = 58
