package proof_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/proof"
)

func sample(t *testing.T) proof.Account {
	t.Helper()
	var head proof.Hash
	account := proof.Account{Chain: proof.Chain{FirstSeq: 1, Previous: hex.EncodeToString(head[:])}}
	for i, code := range []fault.Code{0, fault.Denied, 0, fault.ApprovalRequired, fault.NotFound} {
		record, err := proto.Marshal(&pb.AuditRecord{Seq: uint64(i + 1), Kind: pb.AuditKind_AUDIT_KIND_CALL, RequestId: "r", Error: code})
		if err != nil {
			t.Fatal(err)
		}
		digest, link := sha256.Sum256(record), proof.Link{Record: record}
		if i == 2 {
			link = proof.Link{Digest: digest[:]}
		}
		head, account.Chain.Links = proof.Next(head, digest), append(account.Chain.Links, link)
	}
	account.Chain.Head = hex.EncodeToString(head[:])
	account.Tally = proof.Tally{Calls: proof.Counts{Allowed: 2, Asked: 1, Denied: 1}, Commands: []proof.Command{}}
	return account
}

var key = proof.NewKey(make([]byte, 32))

func verify(t *testing.T, account proof.Account, signer proof.Key) error {
	t.Helper()
	file, err := proof.Seal(t.Context(), account, signer)
	if err != nil {
		t.Fatal(err)
	}
	pinned, err := proof.ParseKey(key.PEM())
	if err != nil {
		t.Fatal(err)
	}
	_, err = proof.Verify(t.Context(), file, pinned)
	return err
}

// These are signed with the right key, so only the chain can show them.
func TestEvidenceMustHoldTogether(t *testing.T) {
	if err := verify(t, sample(t), key); err != nil {
		t.Fatal(err)
	}
	if verify(t, sample(t), proof.NewKey(bytes.Repeat([]byte{1}, 32))) == nil {
		t.Error("another key passed")
	}
	for name, spoil := range map[string]func(*proof.Account){
		"an event dropped": func(a *proof.Account) { a.Chain.Links, a.Calls.Denied = slices.Delete(a.Chain.Links, 1, 2), 0 },
		"the tail cut":     func(a *proof.Account) { a.Chain.Links, a.Calls.Allowed = a.Chain.Links[:4], 1 },
		"a record changed": func(a *proof.Account) {
			a.Chain.Links[0].Record = bytes.ReplaceAll(a.Chain.Links[0].Record, []byte("r"), []byte("s"))
		},
		"a count changed": func(a *proof.Account) { a.Calls.Denied = 0 },
		"a command added": func(a *proof.Account) { a.Commands = append(a.Commands, proof.Command{}) },
	} {
		account := sample(t)
		if spoil(&account); !fault.Is(verify(t, account, key), fault.Conflict) {
			t.Errorf("it passed with %s", name)
		}
	}
}

func TestNoEditOfTheFileChangesWhatItSays(t *testing.T) {
	file, err := proof.Seal(t.Context(), sample(t), key)
	if err != nil {
		t.Fatal(err)
	}
	// The last digit of each base64 text has bits to spare, and JSON's names may come in any letter case.
	spare := func(at int) bool { return file[min(at+1, len(file)-1)] == '=' }
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(file)-1).Draw(t, "at")
		edited := slices.Concat(file[:at], []byte(rapid.StringMatching(`[0-9a-z]?`).Draw(t, "with")), file[at+1:])
		if rapid.Bool().Draw(t, "cut") {
			edited = file[:at]
		}
		if _, err := proof.Verify(t.Context(), edited, key); err == nil && !bytes.EqualFold(edited, file) && !spare(at) {
			t.Fatalf("%s passed", edited)
		}
	})
}
