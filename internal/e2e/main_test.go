// Package e2e drives the real binaries, over real sockets, as clients and the operator do.
package e2e

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// marker is text that appears nowhere else on the machine.
func marker() string { return "marker" + rand.Text() }

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func wantNotIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in:\n%s", part, text)
		}
	}
}

func wantEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

// record is a line of `adminctl audit export`.
type record struct {
	Seq       uint64          `json:"seq"`
	Kind      string          `json:"kind"`
	RequestID string          `json:"request_id"`
	Caller    string          `json:"caller"`
	Action    string          `json:"action"`
	Arguments json.RawMessage `json:"arguments"`
	Result    json.RawMessage `json:"result"`
	Error     string          `json:"error"`
	Hash      string          `json:"hash"`
}

func export(r *rig.Rig, filters ...string) (records []record) {
	r.T.Helper()
	for line := range strings.Lines(r.Admin(append([]string{"audit", "export"}, filters...)...)) {
		var next record
		r.Must(json.Unmarshal([]byte(line), &next))
		records = append(records, next)
	}
	return records
}

// story is the records in short, such as "intent outcome:conflict".
func story(records []record) string {
	var words []string
	for _, r := range records {
		words = append(words, strings.TrimSuffix(r.Kind+":"+r.Error, ":"))
	}
	return strings.Join(words, " ")
}
