package clock_test

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"paddock/internal/executor/clock"
	"paddock/internal/executor/store"
	"paddock/internal/executor/store/storetest"
)

const day = 24 * time.Hour

type machine struct {
	clock.Reading
	watch *clock.Watch
}

func newMachine(t *testing.T, s *store.Store) *machine {
	t.Helper()
	m := &machine{Reading: clock.Reading{Wall: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Boot: "first"}}
	err := store.Clock.Bucket().Clear(s)
	if err == nil {
		m.watch, err = clock.Open(s, func() clock.Reading { return m.Reading })
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func (m *machine) pass(d time.Duration) { m.Wall, m.Uptime = m.Wall.Add(d), m.Uptime+d }

func (m *machine) restart(off time.Duration) {
	m.Wall, m.Boot, m.Uptime = m.Wall.Add(off), m.Boot+"+", 0
}

func (m *machine) follow() (seen clock.Jump) {
	m.watch.Follow(func(jump clock.Jump) { seen = jump })
	return seen
}

func TestOnlyTimeThatMayNotHavePassedIsDoubted(t *testing.T) {
	m := newMachine(t, storetest.New(t))
	for _, step := range []struct {
		name    string
		act     func()
		jump    clock.Jump
		doubted time.Duration
	}{
		{"a long sleep", func() { m.pass(90 * day) }, clock.Jump{}, 0},
		{"a night off", func() { m.restart(day / 2) }, clock.Jump{}, 0},
		{"a month off", func() { m.restart(31 * day) }, clock.Jump{By: 30 * day}, 30 * day},
		{"a jump ahead", func() { m.pass(5 * day); m.Wall = m.Wall.Add(day) }, clock.Jump{By: day, Measured: true}, 31 * day},
		{"a start in the past", func() { m.pass(3 * day); m.follow(); m.restart(-day) }, clock.Jump{By: -day, Measured: true}, day},
		{"a quiet week", func() { m.pass(7 * day) }, clock.Jump{}, 0},
		{"a move to a machine that has been up for long", func() { m.restart(time.Hour); m.Uptime = 30 * day }, clock.Jump{}, 0},
	} {
		step.act()
		if jump, doubted := m.follow(), m.Wall.Sub(m.watch.Sure(7*day)); jump != step.jump || doubted != step.doubted {
			t.Errorf("after %s: %+v, with %s in doubt", step.name, jump, doubted)
		}
	}
}

func TestNothingLooksOlderThanItsLimitBeforeItIs(t *testing.T) {
	s := storetest.New(t)
	rapid.Check(t, func(r *rapid.T) {
		const keep = 7 * day
		m := newMachine(t, s)
		stamps := map[time.Duration]time.Time{}
		for i := range rapid.IntRange(1, 150).Draw(r, "steps") {
			m.pass(time.Duration(rapid.IntRange(1, 48).Draw(r, fmt.Sprint("hours", i))) * time.Hour)
			m.Wall = m.Wall.Add(time.Duration(rapid.IntRange(-100, 100).Draw(r, fmt.Sprint("jump", i))) * day)
			unseen := m.watch.Sure(keep)
			m.follow()
			stamps[m.Uptime] = m.Wall
			sure := m.watch.Sure(keep)
			for made, stamp := range stamps {
				if m.Uptime-made <= keep && max(sure.Sub(stamp), 0) > keep || made < m.Uptime && m.Uptime-made <= keep && unseen.Sub(stamp) > keep {
					r.Fatalf("what was made %s ago would be deleted", m.Uptime-made)
				}
			}
		}
	})
}

func TestSureAnswersWhileAJumpIsDealtWith(t *testing.T) {
	m := newMachine(t, storetest.New(t))
	before := m.Wall
	m.Wall = m.Wall.Add(day)
	var sure time.Time
	m.watch.Follow(func(clock.Jump) { sure = m.watch.Sure(day) })
	if !sure.Equal(before) {
		t.Errorf("got %s, want %s", sure, before)
	}
}
