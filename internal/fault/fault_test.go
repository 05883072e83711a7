package fault_test

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
)

func TestAnErrorCrossesGRPCWhole(t *testing.T) {
	sent := &fault.Error{Code: fault.Denied, Message: "caf\xe9", Hint: "ask", NeedsPassphrase: true}
	got := fault.From(sent.GRPCStatus().Err())
	if want := (fault.Error{Code: fault.Denied, Message: "caf\uFFFD", Hint: "ask", NeedsPassphrase: true}); *got != want {
		t.Errorf("got %+v", got)
	}
}

func TestAPrefixChangesOnlyTheMessageOfACopy(t *testing.T) {
	shared := &fault.Error{Code: fault.ApprovalRequired, Message: "100% sure", Hint: "ask", ApprovalID: "a_1"}
	want := fault.Error{Code: fault.ApprovalRequired, Message: "step 2: 100% sure", Hint: "ask", ApprovalID: "a_1"}
	if got := shared.WithPrefix("step %d: ", 2); *got != want || shared.Message != "100% sure" {
		t.Errorf("got %+v from %+v", got, shared)
	}
}

func TestAFullDiskIsNoBug(t *testing.T) {
	if got := fault.From(fmt.Errorf("write: %w", syscall.ENOSPC)); got.Code != fault.Unavailable || got.Hint == "" {
		t.Errorf("got %+v", got)
	}
}

func TestAShellReadsACommandsWordsAsGiven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringOf(rapid.RuneFrom([]rune("a ='\"$`\\*~;#{},!é"))).Draw(t, "word")
		line := fault.Command("printf", "%s|", word, "end")
		out, err := exec.Command("sh", "-c", strings.TrimSuffix(line[1:], "`")).Output()
		if err != nil || string(out) != word+"|end|" {
			t.Fatalf("%s printed %q: %v", line, out, err)
		}
	})
}
