package grant_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"paddock/internal/executor/grant"
	"paddock/internal/executor/store"
	"paddock/internal/executor/store/storetest"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

type book struct {
	*grant.Book
	t     *testing.T
	store *store.Store
}

func open(t *testing.T, s *store.Store) book {
	t.Helper()
	must(t, s.Flush())
	b, err := grant.Open(s)
	must(t, err)
	return book{b, t, s}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func subject(workspace, caller string, kind pb.GrantKind, values ...string) grant.Subject {
	s, err := grant.NewSubject(workspace, caller, kind, values)
	if err != nil {
		panic(err)
	}
	return s
}

func ssh(host string) grant.Subject { return subject("w", "c", pb.GrantKind_GRANT_KIND_SSH, host) }

func (b book) add(s grant.Subject, term *pb.Term) *pb.Grant {
	b.t.Helper()
	g, err := b.Add(s, term, noon)
	must(b.t, err)
	return g
}

func (b book) use(s grant.Subject, at time.Time) *grant.Use {
	use, err := b.Use(s, at, func(_ *pb.Grant, changes ...store.Change) store.Ticket { return b.store.Queue(changes...) })
	if err != nil {
		b.t.Error(err)
	}
	return use
}

func (b book) ask(s grant.Subject, at time.Time, summary ...string) grant.Asked {
	b.t.Helper()
	asked, err := b.Ask(s, "name", at, func() ([]string, error) { return summary, nil })
	must(b.t, err)
	return asked
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestAGrantCoversOnlyItsSubject(t *testing.T) {
	b := open(t, storetest.New(t))
	type asked struct {
		workspace, caller string
		kind              pb.GrantKind
		values            []string
	}
	draw := func(t *rapid.T, callers ...string) asked {
		word := rapid.SampledFrom([]string{"a", "A", "a b", "b"})
		a := asked{word.Draw(t, "workspace"), rapid.SampledFrom(callers).Draw(t, "caller"), 0, nil}
		a.kind = rapid.SampledFrom([]pb.GrantKind{pb.GrantKind_GRANT_KIND_SSH, pb.GrantKind_GRANT_KIND_NETWORK, pb.GrantKind_GRANT_KIND_TOOL}).Draw(t, "kind")
		if a.values = []string{word.Draw(t, "value")}; a.kind == pb.GrantKind_GRANT_KIND_TOOL {
			a.values = append(a.values, word.Draw(t, "value"))
		}
		return a
	}
	var covered int
	rapid.Check(t, func(t *rapid.T) {
		given := draw(t, "", "one")
		g := b.add(subject(given.workspace, given.caller, given.kind, given.values...), nil)
		for range 50 {
			a := draw(t, "one", "two")
			want := a.workspace == given.workspace && a.kind == given.kind && slices.Equal(a.values, given.values) && (given.caller == "" || a.caller == given.caller)
			if got := b.Covers(subject(a.workspace, a.caller, a.kind, a.values...), noon); got != want {
				t.Fatalf("a grant for %v covers %v: %v", given, a, got)
			} else if got {
				covered++
			}
		}
		if _, err := b.Revoke(g.GetId()); err != nil {
			t.Fatal(err)
		}
	})
	if covered == 0 {
		t.Error("no grant ever covered anything")
	}
}

func TestUsesAreCountedUnderARaceAndAcrossARestart(t *testing.T) {
	b := open(t, storetest.New(t))
	b.add(ssh("build"), &pb.Term{Uses: 3})
	b.use(ssh("build"), noon).Release()

	b = open(t, b.store)
	var used atomic.Int32
	var racing sync.WaitGroup
	for range 20 {
		racing.Go(func() {
			if b.use(ssh("build"), noon) != nil {
				used.Add(1)
			}
		})
	}
	racing.Wait()
	if left := open(t, b.store).Grants(); used.Load() != 2 || len(left) != 0 {
		t.Errorf("the last two uses became %d, and left %v", used.Load(), left)
	}
}

func TestWhatReliesOnAGrantHearsOfItsEnd(t *testing.T) {
	all := func(_, _ string) bool { return true }
	for name, end := range map[string]func(book, *pb.Grant){
		"revoked":        func(b book, g *pb.Grant) { _, _ = b.Revoke(g.GetId()) },
		"expired":        func(b book, _ *pb.Grant) { b.Sweep(noon.Add(24*time.Hour), all) },
		"workspace gone": func(b book, _ *pb.Grant) { b.Sweep(noon, func(id, _ string) bool { return id != "w" }) },
	} {
		for _, uses := range []uint32{0, 1} {
			b := open(t, storetest.New(t))
			g := b.add(ssh("build"), &pb.Term{Uses: uses})
			use := b.use(ssh("build"), noon)
			if b.Sweep(noon.Add(24*time.Hour-time.Second), all); closed(use.Ended) || len(b.Grants()) != 1 {
				t.Fatalf("%s: the grant ended early", name)
			}
			end(b, g)
			if use.Release(); !closed(use.Ended) || b.use(ssh("build"), noon) != nil || len(open(t, b.store).Grants()) != 0 {
				t.Errorf("%s, %d uses: the grant lives on", name, uses)
			}
		}
	}
}

func TestATermIsBoundedAndHoldsWithNoSweep(t *testing.T) {
	b := open(t, storetest.New(t))
	for _, d := range []time.Duration{0, -time.Hour, 400 * 24 * time.Hour} {
		if _, err := b.Add(ssh("build"), &pb.Term{Duration: durationpb.New(d)}, noon); !fault.Is(err, fault.InvalidArgument) {
			t.Errorf("a term of %v: %v", d, err)
		}
	}
	b.add(ssh("build"), &pb.Term{Duration: durationpb.New(time.Minute)})
	has := func(at time.Time) bool { return b.Has("w", "c", pb.GrantKind_GRANT_KIND_SSH, at) }
	if late := noon.Add(time.Minute); !has(noon) || has(late) || b.use(ssh("build"), late) != nil || b.use(ssh("build"), noon) == nil {
		t.Error("the grant does not last exactly its minute")
	}
}

func TestRequestsAreMergedApprovedOnceAndStored(t *testing.T) {
	b := open(t, storetest.New(t))
	first := b.ask(ssh("build"), noon, "first")
	b = open(t, b.store)
	again := b.ask(ssh("build"), noon, "second")
	if r := again.Request; !first.New || again.New || r.GetId() != first.Request.GetId() || r.GetAsked() != 2 || r.GetSummary()[0] != "first" {
		t.Fatalf("%v and then %v", first, again)
	}
	other := b.ask(ssh("other"), noon)
	_, err := b.Approve(first.Request.GetId(), nil, noon)
	must(t, err)
	if !closed(again.Settled) || closed(other.Settled) || b.ask(ssh("build"), noon).Request != nil {
		t.Error("the approval did not settle exactly its request")
	}
	if b.use(ssh("other"), noon) != nil || b.use(ssh("build"), noon) == nil || b.use(ssh("build"), noon) != nil {
		t.Error("the approval is not one use of its own subject")
	}
	for id, at := range map[string]time.Time{first.Request.GetId(): noon, other.Request.GetId(): noon.Add(time.Hour)} {
		if _, err := b.Approve(id, nil, at); !fault.Is(err, fault.NotFound) {
			t.Errorf("approving a decided or expired request: %v", err)
		}
	}
}

func TestADenialAnswersForAWhile(t *testing.T) {
	b := open(t, storetest.New(t))
	asked := b.ask(ssh("build"), noon)
	_, err := b.Deny(asked.Request.GetId(), noon)
	must(t, err)
	if _, err := b.Approve(asked.Request.GetId(), nil, noon); !fault.Is(err, fault.Conflict) || !closed(asked.Settled) {
		t.Errorf("approving a denied request: %v", err)
	}
	b = open(t, b.store)
	if soon := b.ask(ssh("build"), noon.Add(time.Minute)); soon.New || !soon.Request.GetDenied() || len(b.Requests(noon)) != 0 {
		t.Errorf("soon after: %v", soon)
	}
	if later := b.ask(ssh("build"), noon.Add(10*time.Minute)); !later.New || later.Request.GetDenied() {
		t.Errorf("later: %v", later)
	}
}

func TestRequestsAreCappedByKindAndInAll(t *testing.T) {
	b := open(t, storetest.New(t))
	fill := func(nth func(string) grant.Subject) int {
		for n := 0; ; n++ {
			if _, err := b.Ask(nth(fmt.Sprint(n)), "name", noon, func() ([]string, error) { return nil, nil }); fault.Is(err, fault.RateLimited) {
				return n
			}
		}
	}
	hosts := fill(func(n string) grant.Subject { return subject("w", "c", pb.GrantKind_GRANT_KIND_NETWORK, n) })
	b.ask(ssh("build"), noon)
	callers := fill(func(n string) grant.Subject { return subject("w", n, pb.GrantKind_GRANT_KIND_LOOPBACK) })
	if hosts != 16 || hosts+1+callers != 128 || !b.ask(ssh("later"), noon.Add(time.Hour)).New {
		t.Errorf("%d hosts and %d callers were let in", hosts, callers)
	}
}

func TestASummaryIsOnlyTextAndSaysWhenItIsCut(t *testing.T) {
	b := open(t, storetest.New(t))
	got := b.ask(ssh("a"), noon, "caf\u00e9\x1b[2K\r\nforged\u202e\u3164\xff").Request.GetSummary()
	if want := `café\x1b[2K\r\nforged\u202e\u3164\xff`; len(got) != 1 || got[0] != want {
		t.Errorf("got %q", got)
	}
	got = b.ask(ssh("b"), noon, "top", strings.Repeat("x ", 20_000), "hidden").Request.GetSummary()
	if len(got) != 3 || len(got[1]) > 17_000 || !strings.Contains(got[2], "1 more lines are left out") {
		t.Errorf("got %.100q", got)
	}
}

func TestValuesTakesExactlyTheKindsParameters(t *testing.T) {
	for text, want := range map[string]string{
		"COMMIT=c url=u branch=b": "u b c", "url=u branch=b": "", "url=u url=v branch=b commit=c": "", "url=u branch=b commit=c force=1": "", "url= branch=b commit=c": "",
	} {
		var params []*pb.Param
		for word := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(word, "=")
			params = append(params, &pb.Param{Key: key, Value: value})
		}
		if got, err := grant.Values(pb.GrantKind_GRANT_KIND_GIT_PUSH, params); strings.Join(got, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%s: %q, %v", text, got, err)
		}
	}
	for number := range pb.GrantKind_name {
		name := pb.GrantKind(number)
		if _, err := grant.Values(name, nil); (err != nil && strings.Contains(err.Error(), "needs a kind")) != (name == 0) {
			t.Errorf("%v: %v", name, err)
		}
	}
}
