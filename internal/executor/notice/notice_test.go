package notice

import (
	"fmt"
	"testing"

	"paddock/internal/executor/store/storetest"
	"paddock/internal/pb"
)

func TestNoticesAreBoundedAndPrivate(t *testing.T) {
	s := storetest.New(t)
	board := New(s)
	for i := range maxNotices + 5 {
		caller := ""
		if i == maxNotices {
			caller = "owner"
		}
		if err := board.Post("w", &pb.Notice{Caller: caller, Text: fmt.Sprint(i)}); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Flush(); err != nil {
		t.Fatal(err)
	}
	board = New(s)
	all, _ := board.For("w", "owner", nil)
	if len(all) != maxNotices || all[0].GetText() != "5" {
		t.Fatalf("the owner sees %v", all)
	}
	both := []string{all[0].GetId(), all[maxNotices-5].GetId()}
	others, _ := board.For("w", "other", both)
	owners, _ := board.For("w", "owner", nil)
	if len(others) != maxNotices-2 || len(owners) != maxNotices-1 {
		t.Errorf("after another's acknowledgement, it sees %d and the owner %d", len(others), len(owners))
	}
}
