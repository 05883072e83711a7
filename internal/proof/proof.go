// Package proof is a signed account of what callers did, which anyone with the installation's public key can check.
//
// It is an in-toto statement in a DSSE envelope. Its evidence is a stretch of the audit chain: the records
// that it is about in full, and the others only as hashes. A file is untrusted until Verify has passed it.
package proof

import (
	"crypto/sha256"
	"time"
)

// The types that name the formats.
const (
	PayloadType   = "application/vnd.in-toto+json"
	StatementType = "https://in-toto.io/Statement/v1"
	PredicateType = "urn:paddock:proof:v1"
)

// MaxBytes bounds a statement.
const MaxBytes = 20 << 20

// Statement is what is signed.
type Statement struct {
	Type          string    `json:"_type"`
	Subject       []Subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     Account   `json:"predicate"`
}

// Subject is the chain's end, or a file as the last change left it.
type Subject struct {
	Name   string `json:"name"`
	Digest struct {
		SHA256 string `json:"sha256"`
	} `json:"digest"`
}

// Account is the predicate.
type Account struct {
	Created time.Time `json:"created"`
	Paddock string    `json:"paddock"`
	// What it was asked about. An empty one of these four narrows nothing.
	Workspace string    `json:"workspace,omitempty"`
	Caller    string    `json:"caller,omitempty"`
	Since     time.Time `json:"since,omitzero"`
	Until     time.Time `json:"until,omitzero"`
	// PrunedUntil is set if records of that span may have been pruned.
	PrunedUntil time.Time `json:"pruned_until,omitzero"`

	Workspaces []Workspace `json:"workspaces"`
	Contracts  []Contract  `json:"contracts"`
	// Tally follows from Chain.
	Tally
	Chain Chain `json:"chain"`
}

// Workspace is one that the records are about.
type Workspace struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	StartCommit string   `json:"start_commit,omitempty"`
	EndCommit   string   `json:"end_commit,omitempty"`
	Changes     []Change `json:"changes"`
	// Forgotten lists the changes that the records name and history no longer has.
	Forgotten []string `json:"forgotten,omitempty"`
}

// Contract is one that bound a caller.
type Contract struct {
	SHA256 string   `json:"sha256"`
	Terms  []string `json:"terms"`
}

// Change is one act's effect on the files.
type Change struct {
	ID           string    `json:"id"`
	Time         time.Time `json:"time"`
	RequestID    string    `json:"request_id,omitempty"`
	Tool         string    `json:"tool,omitempty"`
	Title        string    `json:"title,omitempty"`
	Unattributed bool      `json:"unattributed,omitempty"`
	// Shared says that another command ran meanwhile, and some of it may be that one's.
	Shared     bool     `json:"shared,omitempty"`
	NotCovered []string `json:"not_covered,omitempty"`
	Files      []File   `json:"files"`
}

// File is one path of a change.
type File struct {
	Path   string `json:"path"`
	What   string `json:"what"`
	Before string `json:"sha256_before,omitempty"`
	After  string `json:"sha256_after,omitempty"`
	Diff   string `json:"diff,omitempty"`
	Note   string `json:"note,omitempty"`
}

// Chain is the audit log from the first record that the proof is about to the last.
type Chain struct {
	FirstSeq uint64 `json:"first_seq"`
	// Previous is the chain's hash before the first link, and Head after the last.
	Previous string `json:"previous"`
	Head     string `json:"head"`
	Links    []Link `json:"links"`
}

// Link has a record's stored bytes, or for one that is no part of the proof only their SHA-256.
type Link struct {
	Record []byte `json:"record,omitempty"`
	Digest []byte `json:"digest,omitempty"`
}

// Hash is a link of the chain.
type Hash = [sha256.Size]byte

// Next is the chain's hash after a record with the given SHA-256.
func Next(previous, record Hash) Hash { return sha256.Sum256(append(previous[:], record[:]...)) }
