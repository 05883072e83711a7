package handover

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The confined half may send anything. The file then holds one JSON value that it sent, or is as it was.
func FuzzDeposit(f *testing.F) {
	for _, seed := range []string{`{"a":[1]} {"b":2}`, `{"a":`, "\x00", "7"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sends string) {
		path := filepath.Join(t.TempDir(), "status")
		opened, err := Deposit(path)
		if err != nil {
			t.Fatal(err)
		}
		line, err := Open(opened.(*os.File))
		if err != nil {
			t.Fatal(err)
		}
		defer line.Close()
		// The other end hangs up once it has seen enough.
		_, _ = line.conn.Write([]byte(sends))
		_ = line.conn.CloseWrite()
		refusal, _ := io.ReadAll(line.conn)
		kept, err := os.ReadFile(path)
		if (err != nil) != (len(refusal) > 0) || err == nil && (!json.Valid(kept) || len(kept) > maxDeposit || !strings.Contains(sends, string(kept))) {
			t.Errorf("%q left %q, with the answer %q", sends, kept, refusal)
		}
	})
}
