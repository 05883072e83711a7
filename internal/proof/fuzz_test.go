package proof

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

func fuzzKey() Key { return NewKey(bytes.Repeat([]byte{7}, 32)) }

func fuzzAccount(arguments, result string) Account {
	record, _ := proto.Marshal(&pb.AuditRecord{Seq: 1, Kind: pb.AuditKind_AUDIT_KIND_INTENT, Action: "job_run", RequestId: "r", Arguments: arguments, Result: result})
	head := Next(Hash{}, sha256.Sum256(record))
	chain := Chain{FirstSeq: 1, Previous: strings.Repeat("0", 64), Head: hex.EncodeToString(head[:]), Links: []Link{{Record: record}}}
	records, _ := chain.Records()
	return Account{Chain: chain, Tally: Count(records)}
}

// No change to a file passes, unless it says the same.
func FuzzVerify(f *testing.F) {
	account := fuzzAccount(`{"command":"make"}`, "")
	sealed, err := Seal(f.Context(), account, fuzzKey())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sealed)
	f.Add(append([]byte("\uFEFF"), sealed...))
	f.Fuzz(func(t *testing.T, file []byte) {
		if got, err := Verify(t.Context(), file, fuzzKey()); faulttest.Refused(t, err) == bytes.Equal(file, sealed) && err != nil {
			t.Errorf("the file itself fails: %v", err)
		} else if err == nil && !reflect.DeepEqual(got.Account, account) {
			t.Errorf("it passed as %+v", got.Account)
		}
	})
}

// Whatever a caller got into the log, the proof of it verifies.
func FuzzSeal(f *testing.F) {
	f.Add(`{"argv":["a b","\ud800\u001b"]}`, `{"job_id":"j","exit_code":3}`)
	f.Add(`{"command":"<\u0000>","argv":7}`, `[`)
	f.Fuzz(func(t *testing.T, arguments, result string) {
		sealed, err := Seal(t.Context(), fuzzAccount(strings.ToValidUTF8(arguments, ""), strings.ToValidUTF8(result, "")), fuzzKey())
		if err == nil {
			_, err = Verify(t.Context(), sealed, fuzzKey())
		}
		if err != nil {
			t.Error(err)
		}
	})
}

func FuzzKey(f *testing.F) {
	f.Add(fuzzKey().PEM())
	f.Fuzz(func(t *testing.T, saved []byte) {
		if key, err := ParseKey(saved); !faulttest.Refused(t, err) {
			if again, err := ParseKey(key.PEM()); err != nil || !again.public.Equal(key.public) {
				t.Errorf("%s does not read back: %v", key.PEM(), err)
			}
		}
	})
}
