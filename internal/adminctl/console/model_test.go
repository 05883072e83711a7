package console

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"google.golang.org/grpc"
	"pgregory.net/rapid"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

// desk drives a model by a clock of its own, for the timings that a real terminal cannot hold steady.
type desk struct {
	grpc.ClientConnInterface
	*model
	clock time.Time
	sent  []string
}

func newDesk(width, height int) *desk {
	d := &desk{clock: time.Now().Round(0)}
	kill := func(context.Context) (string, error) {
		d.sent = append(d.sent, "kill")
		return "", nil
	}
	d.model = &model{
		ctx: context.Background(), config: Config{Kill: kill, Term: time.Hour, LockAfter: time.Minute},
		admin: pb.NewAdminServiceClient(d), kills: &sync.WaitGroup{}, now: func() time.Time { return d.clock },
		passphrase: "unlocked", typed: typed{at: d.clock.Add(-time.Second)},
	}
	d.Update(tea.WindowSizeMsg{Width: width, Height: height})
	return d
}

func (d *desk) Invoke(_ context.Context, method string, request, _ any, _ ...grpc.CallOption) error {
	if named, ok := request.(interface{ GetId() string }); ok {
		d.sent = append(d.sent, method[strings.LastIndex(method, "/")+1:]+" "+named.GetId())
	}
	return nil
}

func (d *desk) wait(length time.Duration) { d.clock = d.clock.Add(length) }

func (d *desk) waiting(ids ...string) {
	activity := &pb.GetActivityResponse{PassphraseSet: true}
	for _, id := range ids {
		activity.Requests = append(activity.Requests, &pb.ApprovalRequest{Id: id, Summary: []string{"about " + id}})
	}
	d.Update(polled{activity: activity})
}

// hit presses the characters of text at one instant.
func (d *desk) hit(text string) {
	for _, r := range text {
		d.Update(tea.KeyPressMsg{Code: r, Text: strings.Trim(string(r), "\r")})
	}
	d.wait(burstGap)
	if d.typed.waiting {
		d.deliver(keyAlone{})
	}
}

func (d *desk) deliver(msg tea.Msg) {
	if _, cmd := d.Update(msg); cmd != nil {
		d.deliver(cmd())
	}
}

func (d *desk) down() {
	d.Update(tea.KeyPressMsg{Code: tea.KeyDown})
	d.wait(settleTime)
}

func (d *desk) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(d.sent, want) {
		t.Fatalf("sent %q, want %q, on\n%s", d.sent, want, ansi.Strip(d.View().Content))
	}
	d.sent = nil
}

func TestAKeyApprovesOnlyWhatItWasMeantFor(t *testing.T) {
	// Each ends with b selected, unapproved, and about to settle.
	for name, mishap := range map[string]func(*desk){
		"just arrived": func(d *desk) {
			d.waiting("b")
			d.hit("a")
			d.hit("d")
		},
		"the selected one went": func(d *desk) {
			d.waiting("a", "b")
			for range 100 {
				d.wait(pollEvery)
				d.waiting("b")
			}
			d.hit("a")
			d.down()
		},
		"it went and another came": func(d *desk) {
			d.waiting("a")
			d.waiting()
			d.wait(2 * settleTime)
			d.waiting("b")
			d.wait(2 * settleTime)
			d.hit("a")
			d.down()
		},
		"a held key": func(d *desk) {
			d.waiting("a", "b")
			d.wait(settleTime)
			d.hit("a")
			d.hit("a")
			d.expect(t, "Approve a")
			d.waiting("b")
			for range 100 {
				d.hit("a")
			}
		},
		"a paste that is not marked": func(d *desk) {
			d.waiting("b")
			d.wait(settleTime)
			d.hit("a Kid")
			d.hit("Kat")
			d.hit("aa")
			d.hit("a\r")
			d.hit("\ra")
		},
		"a window that hid it": func(d *desk) {
			d.Update(tea.WindowSizeMsg{Width: 20, Height: 5})
			d.waiting("b")
			d.wait(settleTime)
			d.hit("a")
			d.Update(tea.WindowSizeMsg{Width: 80, Height: 24})
			d.hit("a")
		},
		"the list moved": func(d *desk) {
			d.waiting("a", "b")
			d.down()
			d.waiting("c", "d", "b", "e")
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(80, 24)
			mishap(d)
			d.expect(t)
			d.wait(settleTime)
			d.hit("a")
			d.expect(t, "Approve b")
		})
	}
}

func TestAHammeredKillKeyKillsAndLocks(t *testing.T) {
	d := newDesk(80, 24)
	d.hit("KKKK")
	d.expect(t, "kill")
	if d.passphrase != "" || !d.killed {
		t.Fatal("a stray key could resume")
	}
}

func TestItLocksWhenIdle(t *testing.T) {
	d := newDesk(80, 24)
	d.waiting("a", "b")
	d.wait(d.config.LockAfter / 2)
	d.hit("a")
	d.expect(t, "Approve a")
	d.waiting("b")
	d.wait(d.config.LockAfter)
	d.hit("a")
	d.expect(t)
	if d.passphrase != "" || d.prompt == nil {
		t.Fatal("it did not ask again")
	}
	d.deliver(tea.KeyPressMsg{Code: 'k', Mod: tea.ModCtrl})
	d.expect(t, "kill")
}

func TestTheScreenFitsAndShowsAllThatIsApproved(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\x1b[2J", "\r", "\n", "\t", "\x9b", "\u202e", "é", "e\u0301", "日本", "👍🏽", " ", "word ", strings.Repeat("x", 90)})
	text := rapid.Map(rapid.SliceOfN(pieces, 0, 12), func(parts []string) string { return strings.Join(parts, "") })
	squeeze := strings.NewReplacer(" ", "", "┆", "").Replace
	rapid.Check(t, func(t *rapid.T) {
		width, height := rapid.IntRange(1, 130).Draw(t, "width"), rapid.IntRange(1, 50).Draw(t, "height")
		d, hostile := newDesk(width, height), text.Draw(t, "hostile")
		summary := rapid.SliceOfN(text, 0, 30).Draw(t, "summary")
		activity := &pb.GetActivityResponse{PassphraseSet: true, Workspaces: []*pb.Workspace{{Name: hostile}}}
		for i := range rapid.IntRange(1, 12).Draw(t, "count") {
			activity.Requests = append(activity.Requests, &pb.ApprovalRequest{Id: fmt.Sprint("a", i), Workspace: hostile, Summary: summary})
			activity.Jobs = append(activity.Jobs, &pb.Job{Id: fmt.Sprint("j", i), Command: hostile, Host: hostile})
			activity.Calls = append(activity.Calls, &pb.LiveCall{Tool: hostile, Arguments: hostile})
		}
		d.Update(polled{activity: activity})
		d.say(hostile)

		seen := map[int]string{}
		for len(d.sent) == 0 {
			lines := strings.Split(d.View().Content, "\n")
			for _, line := range lines {
				if ansi.StringWidth(line) > width || strings.Contains(line, "\x1b[2J") ||
					strings.ContainsFunc(ansi.Strip(line), func(r rune) bool { return !unicode.IsGraphic(r) }) {
					t.Fatalf("the line %q", line)
				}
			}
			if len(lines) > height || (len(lines) < height && !d.tiny()) {
				t.Fatalf("%d lines", len(lines))
			}
			if d.tiny() {
				return
			}
			plan := d.layout()
			for i := range plan.summaryRows {
				seen[d.cursor.scroll+i] = ansi.Strip(lines[3+plan.requestRows+i])
			}
			d.wait(settleTime)
			d.hit("a")
			d.hit(" ")
		}
		var shown strings.Builder
		for i := range len(seen) {
			shown.WriteString(seen[i])
		}
		if want := squeeze(tool.Escape(strings.Join(summary, " "), "")); !strings.HasPrefix(squeeze(shown.String()), want+"grants:") {
			t.Fatalf("approved %q after showing %q", want, &shown)
		}
	})
}
