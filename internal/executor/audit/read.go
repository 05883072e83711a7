package audit

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	maxPageEntries = 1000
	maxPageBytes   = 8 << 20
	// A long read transaction would hold up a writer that must grow the file.
	maxVisits = 20_000
)

// Filter selects records. Its Workspace is an id.
type Filter = pb.AuditFilter

func matches(f *Filter, record *pb.AuditRecord) bool {
	at := record.GetTime().AsTime()
	return (f.GetWorkspace() == "" || f.GetWorkspace() == record.GetWorkspaceId()) &&
		(f.GetAction() == "" || f.GetAction() == record.GetAction()) &&
		(f.GetCaller() == "" || f.GetCaller() == record.GetCaller()) &&
		(f.GetSince() == nil || !at.Before(f.GetSince().AsTime())) &&
		(f.GetUntil() == nil || at.Before(f.GetUntil().AsTime())) &&
		(!f.GetErrorsOnly() || record.GetError() != pb.ErrorCode_ERROR_CODE_UNSPECIFIED)
}

// page gathers the matches among the records that it visits.
type page struct {
	filter  *Filter
	limit   int
	entries []*pb.AuditEntry
	bytes   int
	visits  int
	last    uint64
	err     error
}

func (p *page) full() bool { return len(p.entries) >= p.limit || p.bytes >= maxPageBytes }

func (p *page) visit(key, value []byte) bool {
	var record pb.AuditRecord
	at, err := parseLink(key, value)
	if err == nil {
		err = proto.Unmarshal(at.record, &record)
	}
	if err != nil {
		p.err = fault.New(fault.Conflict, "the audit log is damaged: %v", err).WithHint("run `adminctl audit verify`")
		return false
	}
	if matches(p.filter, &record) {
		p.entries = append(p.entries, &pb.AuditEntry{Record: &record, Hash: hex.EncodeToString(at.hash[:])})
		p.bytes += len(value)
	}
	p.last = at.seq
	p.visits++
	return !p.full() && p.visits%maxVisits != 0
}

// flush makes every record readable. If the disk refuses, the earlier ones still are.
func (l *Log) flush() { _ = l.store.Flush() }

// Page returns the next matches after seq. There may be none and yet more to come.
func (l *Log) Page(filter *Filter, seq uint64) (*pb.ReadAuditResponse, error) {
	l.flush()
	p := page{filter: filter, limit: maxPageEntries, last: seq}
	err := store.Audit.Ascend(l.store, store.Number(seq+1), p.visit)
	return &pb.ReadAuditResponse{Entries: p.entries, NextSeq: p.last, More: p.full() || p.visits == maxVisits}, errors.Join(err, p.err)
}

// Last returns the last n matches, oldest first.
func (l *Log) Last(ctx context.Context, filter *Filter, n int) (*pb.ReadAuditResponse, error) {
	end := l.Len()
	l.flush()
	p := page{filter: filter, limit: min(n, maxPageEntries), last: end + 1}
	for !p.full() {
		visits := p.visits
		if err := errors.Join(store.Audit.DescendBelow(l.store, store.Number(p.last), p.visit), p.err, ctx.Err()); err != nil {
			return nil, err
		}
		if p.visits == visits {
			break
		}
	}
	slices.Reverse(p.entries)
	return &pb.ReadAuditResponse{Entries: p.entries, NextSeq: end}, nil
}

// Verify recomputes the whole chain. If a receipt's hash is given, the chain must
// hold it, and at seq unless that is zero.
func (l *Log) Verify(ctx context.Context, receiptHash string, seq uint64) (*pb.VerifyAuditResponse, error) {
	want, err := hex.DecodeString(strings.TrimSpace(receiptHash))
	if err != nil || len(want) != 0 && len(want) != len(hash{}) || len(want) == 0 && seq != 0 {
		return nil, fault.New(fault.InvalidArgument, "%q is not a chain hash", receiptHash).
			WithHint("give all 64 digits of a receipt's audit_hash")
	}
	var first, matched uint64
	last, err := l.walk(ctx, func(previous, next link) error {
		first = cmp.Or(first, next.seq)
		for _, at := range []link{previous, next} {
			if at.seq > 0 && string(at.hash[:]) == string(want) {
				matched = at.seq
			}
		}
		return nil
	})
	pruned := max(first, 1) - 1
	if err == nil && len(want) > 0 && (matched == 0 || seq != 0 && matched != seq) {
		hint := "if the receipt is from this installation, the log was cut or rewritten"
		if pruned > 0 && seq < pruned {
			hint = fmt.Sprintf("it may be among the first %d records, which were pruned; else, %s", pruned, hint)
		}
		err = fault.New(fault.Conflict, "the chain of %d records is intact, but does not hold that receipt", last.seq).WithHint("%s", hint)
	}
	if err != nil {
		return nil, err
	}
	return &pb.VerifyAuditResponse{Records: &last.seq, HeadHash: hex.EncodeToString(last.hash[:]), MatchedSeq: matched, PrunedRecords: pruned}, nil
}

func errBroken(why error) error {
	return fault.New(fault.Conflict, "the audit chain is broken: %v", why).WithHint("the store was damaged, or changed outside Paddock; keep a copy of it as evidence, as `adminctl restore FILE` does")
}

// walk visits each record that is kept, once it has been found to follow from the one before.
func (l *Log) walk(ctx context.Context, visit func(previous, next link) error) (last link, err error) {
	l.pruning.RLock()
	defer l.pruning.RUnlock()
	l.flush()
	return l.walkHeld(ctx, visit)
}

// Snapshot visits all that the store held at one commit: its tables, and then the chain, which is checked.
func (l *Log) Snapshot(ctx context.Context, visit store.Visitor) (records uint64, err error) {
	l.pruning.RLock()
	defer l.pruning.RUnlock()
	l.flush()
	end, err := l.store.Snapshot(visit)
	if err != nil {
		return 0, err
	}
	_, err = l.walkHeld(ctx, func(_, next link) error {
		key := store.Number(next.seq)
		if key > end {
			return io.EOF
		}
		records++
		return visit(store.Audit, []byte(key), slices.Concat(next.hash[:], next.record))
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return records, err
}

func (l *Log) walkHeld(ctx context.Context, visit func(previous, next link) error) (last link, err error) {
	last, err = l.start(ctx)
	for visits := maxVisits; visits == maxVisits && err == nil; {
		visits = 0
		var stopped error
		err = store.Audit.Ascend(l.store, store.Number(last.seq+1), func(key, value []byte) bool {
			previous := last
			if last, stopped = follow(previous, key, value); stopped != nil {
				stopped = errBroken(stopped)
			} else {
				stopped = visit(previous, last)
			}
			visits++
			return stopped == nil && visits < maxVisits
		})
		err = cmp.Or(stopped, err, ctx.Err())
	}
	return last, err
}

func follow(previous link, key, value []byte) (link, error) {
	next, err := parseLink(key, value)
	switch {
	case err != nil:
		return previous, err
	case next.seq != previous.seq+1:
		return previous, fmt.Errorf("record %d is missing", previous.seq+1)
	case next.hash != chain(previous.hash, next.record):
		return previous, fmt.Errorf("record %d does not match its hash", next.seq)
	}
	return next, nil
}
