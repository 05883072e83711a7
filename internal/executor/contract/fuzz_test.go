package contract

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/policy"
	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

// A contract names only paths in the workspace, and means the same however it was saved.
func FuzzContract(f *testing.F) {
	f.Add("task = 'é'\n[tools]\nallow = ['File_*']\n[paths]\nread = ['.']\nwrite = ['src/**']\n[network]\nallow = ['*.example.com:443']\n" +
		"[git]\npush = 'ask'\nbranches = ['a/*']\n[budgets]\ncalls = 200\ntime = '1d'\noutput = '5MB'\n")
	f.Add("paths.read = ['a/../..']\nbudgets = {calls = -1}")
	f.Add("budgets.output = '1,5GB'")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse(&pb.ContractFile{Text: []byte(text)})
		if faulttest.Refused(t, err) {
			return
		}
		for _, rel := range slices.Concat(c.GetRead(), c.GetWrite(), c.GetDeny(), c.GetReadOnly()) {
			if !fs.ValidPath(rel) {
				t.Errorf("it names %q", rel)
			}
		}
		if _, err := proto.Marshal(c.Contract); err != nil || min(c.GetCalls(), c.GetSeconds(), c.GetChangedFiles(), c.GetOutputBytes()) < unlimited {
			t.Errorf("%v cannot be kept: %v", c.Contract, err)
		}
		if strings.ContainsAny(text, "\r\x00\uFEFF\uFFFD") {
			return
		}
		if again, err := Parse(&pb.ContractFile{Text: []byte("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"))}); err != nil || again.Hash != c.Hash {
			t.Errorf("with a BOM and CRLF it is another: %v", err)
		}
	})
}

// No plan gets a tool that the contract leaves out, or more calls than its budget.
func FuzzPlan(f *testing.F) {
	f.Add(`[{"tool":"file_read","arguments":{"path":"a"}},{"tool":"job_run","arguments":{"command":"a"}}]`)
	f.Add(`{"tool":"file_write","arguments":{"path":"src/a","content":""}}` + "\n" + `{"tool":"file_patch","arguments":{"patch":"--- a/b\n+++ b/b\n@@\n+c\n"}}`)
	c, err := Parse(&pb.ContractFile{Text: []byte("tools.allow = ['file_*']\npaths = {read = ['.'], write = ['src']}\nbudgets = {calls = 1, time = '1h', changed_files = 1, output = '1MB'}")})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, plan string) {
		judged, err := c.Check([]byte(plan))
		if faulttest.Refused(t, err) != (len(judged) == 0) {
			t.Fatalf("%v with %v", judged, err)
		}
		allowed := 0
		for _, call := range judged {
			if name := strings.ToLower(strings.TrimSpace(call.GetTool())); call.GetVerdict() != policy.Deny && name != always {
				if allowed++; allowed > 1 || !strings.HasPrefix(name, "file_") {
					t.Errorf("it allows %v", judged)
				}
			}
		}
	})
}
