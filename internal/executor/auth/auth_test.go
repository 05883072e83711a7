package auth_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/executor/auth"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

func TestWrongPassphrasesAreLimitedAcrossRestarts(t *testing.T) {
	after := func(boot string, uptime time.Duration) *pb.Moment {
		return &pb.Moment{Boot: boot, Uptime: durationpb.New(uptime)}
	}
	s, now := filepath.Join(t.TempDir(), "passphrase"), after("first", time.Hour)
	check := func(given string, at *pb.Moment) error { return auth.NewPassphrase(s).Check(given, "test", at) }
	if err := check("anything", now); !fault.Is(err, fault.Denied) {
		t.Fatalf("with none set: %v", err)
	}
	if err := auth.NewPassphrase(s).Set("", "short", now); !fault.Is(err, fault.InvalidArgument) {
		t.Fatalf("a short one: %v", err)
	}
	if err := auth.NewPassphrase(s).Set("", "caf\u00e9 au lait", now); err != nil {
		t.Fatal(err)
	}
	if err := auth.NewPassphrase(s).Set("", "another one", now); err == nil || !fault.From(err).NeedsPassphrase {
		t.Fatalf("replacing it with none given: %v", err)
	}
	for range 5 {
		if err := check("wrong", now); !fault.Is(err, fault.Denied) {
			t.Fatalf("a wrong one: %v", err)
		}
	}
	const right = "cafe\u0301 au lait"
	for _, at := range []*pb.Moment{after("first", time.Hour+59*time.Second), after("second", 59*time.Second)} {
		if err := check(right, at); !fault.Is(err, fault.RateLimited) {
			t.Fatalf("during the wait: %v", err)
		}
	}
	if err := check(right, after("first", time.Hour+61*time.Second)); err != nil {
		t.Fatalf("after the wait: %v", err)
	}
}

func TestTheSameDirectoriesAndScopesAreOneCaller(t *testing.T) {
	read, both := []pb.Scope{pb.Scope_SCOPE_READ}, []pb.Scope{pb.Scope_SCOPE_WRITE, pb.Scope_SCOPE_READ}
	id := auth.LocalID([]string{"/a", "/b"}, read, "")
	if id != auth.LocalID([]string{"/b", "/a", "/b"}, read, "") || id == auth.LocalID([]string{"/a", "/b"}, both, "") || id == auth.LocalID([]string{"/a /b"}, read, "") {
		t.Error("the ids do not follow the directories and scopes")
	}

	var tokens auth.Tokens
	token := tokens.Issue(auth.Caller{ID: id, Workspaces: []string{"a"}})
	if again := tokens.Issue(auth.Caller{ID: id, Workspaces: []string{"b"}}); again != token {
		t.Error("each trade grows the table")
	}
	if caller, err := tokens.Caller(token); err != nil || !slices.Equal(caller.Workspaces, []string{"a", "b"}) {
		t.Errorf("got %v, %v", caller, err)
	}
	tokens.RevokeAll()
	if _, err := tokens.Caller(token); err == nil || !fault.From(err).NeedsToken {
		t.Errorf("a revoked token: %v", err)
	}
}
