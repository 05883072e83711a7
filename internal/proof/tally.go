package proof

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// Tally is what the records come to.
type Tally struct {
	Calls    Counts    `json:"calls"`
	Commands []Command `json:"commands"`
}

// Counts are of tool calls. One that was allowed may still have failed.
type Counts struct {
	Allowed int `json:"allowed"`
	Asked   int `json:"asked"`
	Denied  int `json:"denied"`
}

// Command is a job that was started.
type Command struct {
	RequestID string    `json:"request_id"`
	Time      time.Time `json:"time"`
	Command   string    `json:"command"`
	// Where is set for one outside the sandbox.
	Where    string `json:"where,omitempty"`
	State    string `json:"state"`
	ExitCode *int   `json:"exit_code,omitempty"`
}

// Verdict is what became of a call.
type Verdict string

// The verdicts.
const (
	Allowed Verdict = "allowed"
	Asked   Verdict = "asked"
	Denied  Verdict = "denied"
)

// Event is a call with its outcome, or any other record.
type Event struct {
	*pb.AuditRecord
	// Verdict is empty for what is no tool call.
	Verdict Verdict
	// Outcome is the record itself, unless that is an intent. It is nil if the proof ends before it.
	Outcome *pb.AuditRecord
}

// Result is the part of a record's result that a proof reads.
type Result struct {
	JobID    string `json:"job_id"`
	State    string `json:"state"`
	ExitCode *int   `json:"exit_code"`
	Profile  string `json:"profile"`
	Host     string `json:"host"`
	ChangeID string `json:"change_id"`
	Head     string `json:"head"`
}

// ResultOf is zero for a record with none.
func ResultOf(record *pb.AuditRecord) (result Result) {
	_ = json.Unmarshal([]byte(record.GetResult()), &result)
	return result
}

// Records checks that the links lead from Previous to Head, and returns those that are shown.
func (c Chain) Records() (records []*pb.AuditRecord, err error) {
	previous, err := hex.DecodeString(c.Previous)
	if err != nil || len(previous) != len(Hash{}) {
		return nil, errors.New("its chain has no start")
	}
	at := Hash(previous)
	for i, link := range c.Links {
		seq, record := c.FirstSeq+uint64(i), &pb.AuditRecord{}
		switch {
		case len(link.Record) == 0 && len(link.Digest) == len(Hash{}):
			at = Next(at, Hash(link.Digest))
		case len(link.Digest) == 0 && proto.Unmarshal(link.Record, record) == nil && record.GetSeq() == seq:
			at, records = Next(at, sha256.Sum256(link.Record)), append(records, record)
		default:
			return nil, fmt.Errorf("record %d is missing from its chain", seq)
		}
	}
	if hex.EncodeToString(at[:]) != c.Head {
		return nil, errors.New("its records do not lead to the end of its chain")
	}
	return records, nil
}

// Events joins each intent with its outcome.
func Events(records []*pb.AuditRecord) (events []*Event) {
	intents := map[string]*Event{}
	for _, record := range records {
		e := intents[record.GetRequestId()]
		if e == nil || record.GetKind() != pb.AuditKind_AUDIT_KIND_OUTCOME {
			e = &Event{AuditRecord: record}
			events = append(events, e)
		}
		if record.GetKind() == pb.AuditKind_AUDIT_KIND_INTENT {
			intents[record.GetRequestId()] = e
		} else {
			e.Outcome = record
		}
		// Opening a connection is recorded as a call, but is no request.
		if kind := e.GetKind(); kind == pb.AuditKind_AUDIT_KIND_INTENT || kind == pb.AuditKind_AUDIT_KIND_CALL && e.GetRequestId() != "" {
			e.Verdict = verdictOf(e.Outcome.GetError())
		}
	}
	return events
}

func verdictOf(code fault.Code) Verdict {
	switch code {
	case fault.ApprovalRequired:
		return Asked
	case fault.Denied, fault.Killed:
		return Denied
	default:
		return Allowed
	}
}

// Command is the one that an event's arguments give, if any.
func (e *Event) Command() string {
	var arguments struct {
		Command string   `json:"command"`
		Argv    []string `json:"argv"`
	}
	if json.Unmarshal([]byte(e.GetArguments()), &arguments) != nil || len(arguments.Argv) == 0 {
		return arguments.Command
	}
	return tool.Escape(fault.Words(arguments.Argv...), "")
}

// Count makes the tally of some records.
func Count(records []*pb.AuditRecord) Tally {
	tally, events, ends := Tally{Commands: []Command{}}, Events(records), map[string]Result{}
	for _, e := range slices.Backward(events) {
		if e.GetAction() == "job_ended" {
			ends[ResultOf(e.AuditRecord).JobID] = ResultOf(e.AuditRecord)
		}
	}
	for _, e := range events {
		switch e.Verdict {
		case Allowed:
			tally.Calls.Allowed++
		case Asked:
			tally.Calls.Asked++
		case Denied:
			tally.Calls.Denied++
		}
		result := ResultOf(e.Outcome)
		unknown := e.Outcome == nil || e.Outcome.GetError() == fault.OutcomeUnknown
		if e.GetKind() != pb.AuditKind_AUDIT_KIND_INTENT || e.GetAction() != "job_run" && e.GetAction() != "shell_run" || result.JobID == "" && !unknown {
			continue
		}
		if end, ended := ends[result.JobID]; ended {
			result = end
		}
		tally.Commands = append(tally.Commands, Command{
			RequestID: e.GetRequestId(), Time: e.GetTime().AsTime(), Command: e.Command(),
			Where: cmp.Or(result.Host, result.Profile), State: cmp.Or(result.State, "unknown"), ExitCode: result.ExitCode,
		})
	}
	return tally
}
