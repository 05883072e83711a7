package audit

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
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
	l.flush()
	var last link
	var matched uint64
	var broken error
	for visits := maxVisits; visits == maxVisits && broken == nil; {
		visits = 0
		err := store.Audit.Ascend(l.store, store.Number(last.seq+1), func(key, value []byte) bool {
			if last, broken = follow(last, key, value); broken == nil && string(last.hash[:]) == string(want) {
				matched = last.seq
			}
			visits++
			return broken == nil && visits < maxVisits
		})
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	const remedy = "the store was changed outside Paddock; keep a copy of it as evidence"
	switch {
	case broken != nil:
		return nil, fault.New(fault.Conflict, "the audit chain is broken: %v", broken).WithHint(remedy)
	case len(want) > 0 && (matched == 0 || seq != 0 && matched != seq):
		return nil, fault.New(fault.Conflict, "the chain of %d records is intact, but does not hold that receipt", last.seq).
			WithHint("if the receipt is from this installation, the log was cut or rewritten")
	}
	return &pb.VerifyAuditResponse{Records: &last.seq, HeadHash: hex.EncodeToString(last.hash[:]), MatchedSeq: matched}, nil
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
