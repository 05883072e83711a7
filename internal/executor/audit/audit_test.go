package audit

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"paddock/internal/executor/store"
	"paddock/internal/executor/store/storetest"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/proof"
	"paddock/internal/tool"
)

func filled(t *testing.T, records int) *Log {
	t.Helper()
	s := storetest.New(t)
	var log *Log
	for i := range records {
		// The chain must go on where it was after a restart.
		if i == 0 || i == records/2 {
			err := s.Flush()
			if log, _ = Open(s, testKey); err != nil {
				t.Fatal(err)
			}
		}
		log.Event(fmt.Sprint("action", i%1000), "", "")
	}
	return log
}

func TestPagesAndTailsCrossTransactions(t *testing.T) {
	const records = 2*maxVisits + 500
	log := filled(t, records)
	filter := &Filter{Action: "action7"}
	var paged []uint64
	for page := (&pb.ReadAuditResponse{More: true}); page.GetMore(); {
		var err error
		if page, err = log.Page(filter, page.GetNextSeq()); err != nil {
			t.Fatal(err)
		}
		for _, entry := range page.GetEntries() {
			paged = append(paged, entry.GetRecord().GetSeq())
		}
	}
	last, err := log.Last(t.Context(), filter, 100)
	if err != nil || len(paged) != 41 || len(last.GetEntries()) != 41 || last.GetNextSeq() != records {
		t.Fatalf("%d paged and %d last: %v", len(paged), len(last.GetEntries()), err)
	}
	for i, seq := range paged {
		if want := uint64(i*1000 + 8); seq != want || last.GetEntries()[i].GetRecord().GetSeq() != want {
			t.Errorf("match %d is record %d", i, seq)
		}
	}
	verified, err := log.Verify(t.Context(), last.GetEntries()[30].GetHash(), 0)
	if err != nil || verified.GetRecords() != records || verified.GetMatchedSeq() != 30_008 {
		t.Errorf("got %v, %v", verified, err)
	}
}

func TestVerifyNamesTheFirstBreak(t *testing.T) {
	for want, damage := range map[string]store.Change{
		"record 1 is missing":     store.Audit.Delete(store.Number(1)),
		"record 4 is missing":     store.Audit.Delete(store.Number(4)),
		"record 9 does not match": store.Audit.Put(store.Number(9), make([]byte, 40)),
		"not a record":            store.Audit.Put(store.Number(2), nil),
	} {
		log := filled(t, 9)
		log.store.Queue(damage)
		if _, err := log.Verify(t.Context(), "", 0); !fault.Is(err, fault.Conflict) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestSummariesFollowTheOptions(t *testing.T) {
	const hashOfX = "sha256:2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881 (1 bytes)"
	for got, want := range map[string]string{
		Arguments(&pb.EditFilesRequest{Edits: []*pb.Edit{{Path: "a", Old: "x"}}}):             `{"edits":[{"path":"a","old":"` + hashOfX + `"}]}`,
		Arguments(&pb.SetPassphraseRequest{NewPassphrase: []byte("x")}):                       `{}`,
		Arguments(&pb.RunJobRequest{Argv: []string{"a", "--token", "x", "b"}}):                `{"argv":["a","--token","[masked]","b"]}`,
		Arguments(&pb.RunJobRequest{Argv: []string{"env", "-pa", "/bin/mysql", "-px", "-p"}}): `{"argv":["env","-pa","/bin/mysql","-p[masked]","-p"]}`,
		Arguments(&pb.RunJobRequest{Env: map[string]string{"API_TOKEN": "x"}}):                `{"env":{"API_TOKEN":"` + hashOfX + `"}}`,
		Result(&pb.EditFilesResponse{Files: []*pb.ChangedFile{{Path: "a"}}, Diff: "content"}): `{"files":[{"path":"a"}]}`,
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheLongestValidCommandIsKeptWhole(t *testing.T) {
	const end = "; rm -rf src"
	padded := func(size int) string { return strings.Repeat("😀", (size-len(end))/4) + end }
	request := &pb.RunJobRequest{Command: padded(120_000), Argv: []string{padded(tool.MaxListBytes / 2), padded(tool.MaxListBytes / 2)}}
	if err := tool.Validate(request); err != nil || strings.Count(Arguments(request), end) != 3 {
		t.Errorf("part of it is missing: %v", err)
	}
	request.Argv = append(request.Argv, "one more")
	if err := tool.Validate(request); !fault.Is(err, fault.TooLarge) {
		t.Errorf("a longer one got %v", err)
	}
}

func TestAnyRequestMakesASmallRecord(t *testing.T) {
	huge, token := strings.Repeat("x", 1<<20), "ghp_"+strings.Repeat("a1B2", 9)
	many := map[string]string{}
	for i := range 50_000 {
		many[fmt.Sprint("NAME", i)] = ""
	}
	for says, request := range map[string]*pb.RunJobRequest{
		"last":          {Argv: []string{huge, huge, "last"}},
		"1048576 bytes": {Env: map[string]string{huge: "", token: "", "PASSWORD=" + token: ""}},
		"(45904 more)":  {Env: many},
		"(995904 more)": {Argv: slices.Repeat([]string{"word"}, 1_000_000)},
	} {
		if got := Arguments(request); len(got) > maxKeptBytes || !json.Valid([]byte(got)) || !strings.Contains(got, says) || strings.Contains(got, token) {
			t.Errorf("want %q, got %d bytes: %.300s", says, len(got), got)
		}
	}
}

func testKey() (proof.Key, error) { return proof.NewKey(make([]byte, 32)), nil }
