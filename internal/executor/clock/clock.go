// Package clock tells when the wall clock has jumped, by comparing it with the machine's
// uptime, which nobody can set. It cannot tell which of the two readings was the right one.
//
// So each use errs on its safe side. Authority believes a jump forwards, and takes its deadlines
// along on a jump backwards. Whatever is deleted for its age does not count a jump forwards as age.
package clock

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/store"
	"paddock/internal/pb"
)

const (
	// slack is the most by which the two clocks may part without that being a jump.
	slack = 2 * time.Second
	// night is how much of the time across a restart of the machine, which nothing measures, is believed.
	night = 24 * time.Hour
	// saveEvery bounds how far back the clock can be set unseen across a power cut.
	saveEvery = 10 * time.Minute
	maxLeaps  = 64
	// longest keeps sums of jumps from overflowing.
	longest = 140 * 365 * 24 * time.Hour
)

var boot = sync.OnceValue(bootID)

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(sleeplessClock, &now) // It fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}

// Now reads the clock that nobody can set.
func Now() *pb.Moment { return &pb.Moment{Boot: boot(), Uptime: durationpb.New(uptime())} }

// Between is the least time that can have passed from one moment to a later one.
func Between(earlier, later *pb.Moment) time.Duration {
	if passed := later.GetUptime().AsDuration() - earlier.GetUptime().AsDuration(); earlier.GetBoot() == later.GetBoot() && passed >= 0 {
		return passed
	}
	return later.GetUptime().AsDuration()
}

// Reading is both clocks at one instant.
type Reading struct {
	Wall   time.Time
	Boot   string
	Uptime time.Duration
}

// Read reads them.
func Read() Reading {
	for {
		// A pause between the two, such as a stop signal's, would look like a jump.
		if before, wall, after := uptime(), time.Now(), uptime(); after-before < slack/10 {
			return Reading{wall.Round(0), boot(), after}
		}
	}
}

// Watch follows the wall clock, from one executor to the next. It is safe for concurrent use.
type Watch struct {
	store *store.Store
	read  func() Reading
	// seen is the wall clock at the last Follow, in seconds.
	seen atomic.Int64

	// following is held for a whole Follow. mu is not, since what a jump moves may be waiting for Sure.
	following sync.Mutex

	mu    sync.Mutex
	state *pb.ClockState
}

// Open goes on from what the store knows. read is Read, outside tests.
func Open(s *store.Store, read func() Reading) (*Watch, error) {
	state, err := store.Clock.Get(s, store.Sole)
	w := &Watch{store: s, read: read, state: state}
	if err == nil && state == nil {
		w.state = &pb.ClockState{}
		w.save(read(), 0)
	}
	return w, err
}

func (w *Watch) save(now Reading, steady time.Duration) {
	w.state.Wall, w.state.Steady = timestamppb.New(now.Wall), durationpb.New(steady)
	w.state.Moment = &pb.Moment{Boot: now.Boot, Uptime: durationpb.New(now.Uptime)}
	w.store.Queue(store.Clock.Put(store.Sole, w.state))
}

// Jump is a change of the wall clock. Without Measured, the machine may only have been off for that long.
type Jump struct {
	By       time.Duration
	Measured bool
}

// Follow looks for a jump since the last look. Nobody gets past it until jumped has dealt with one.
func (w *Watch) Follow(jumped func(Jump)) {
	w.following.Lock()
	defer w.following.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	now, then := w.read(), w.state.GetMoment()
	defer w.seen.Store(now.Wall.Unix())
	shown := min(max(now.Wall.Sub(w.state.GetWall().AsTime()), -longest), longest)
	passed := now.Uptime - then.GetUptime().AsDuration()
	measured := now.Boot == then.GetBoot() && passed >= 0
	if !measured {
		// The uptime is no lower bound: the state may have come from another machine a moment ago.
		passed = min(max(shown, 0), now.Uptime+night)
	}
	steady := w.state.GetSteady().AsDuration() + passed
	switch jump := shown - passed; {
	case jump.Abs() > slack:
		w.mu.Unlock()
		jumped(Jump{jump, measured || jump < 0})
		w.mu.Lock()
		w.leap(jump, steady)
	case measured && passed < saveEvery:
		return
	}
	w.save(now, steady)
}

// Behind reports whether the wall clock shows a time that it has shown before. It is cheap enough for every call.
func (w *Watch) Behind() bool { return time.Now().Unix() < w.seen.Load() }

func (w *Watch) leap(size, steady time.Duration) {
	if size <= 0 {
		return
	}
	leaps := append(w.state.GetLeaps(), &pb.Leap{Size: durationpb.New(size), Steady: durationpb.New(steady)})
	if len(leaps) > maxLeaps {
		leaps[1].Size = durationpb.New(min(leaps[0].GetSize().AsDuration()+leaps[1].GetSize().AsDuration(), longest))
		leaps = leaps[1:]
	}
	w.state.Leaps = leaps
}

// Discount keeps the time since a moment from counting as age, for what has been brought back from then.
func (w *Watch) Discount(since time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.read()
	w.leap(min(now.Wall.Sub(since), longest), w.state.GetSteady().AsDuration()+w.passed(now))
	w.store.Queue(store.Clock.Put(store.Sole, w.state))
}

// passed is the least time since the state was saved.
func (w *Watch) passed(now Reading) time.Duration {
	return Between(w.state.GetMoment(), &pb.Moment{Boot: now.Boot, Uptime: durationpb.New(now.Uptime)})
}

// Sure is the present for whatever is kept for so long: what is older than keep by it is truly
// older than keep. It is the wall clock, less what that has gained in the last stretch of that length.
func (w *Watch) Sure(keep time.Duration) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.read()
	passed := w.passed(now)
	// The wall clock may have jumped since the last Follow.
	sure, steady := w.state.GetWall().AsTime().Add(passed), w.state.GetSteady().AsDuration()+passed
	if now.Wall.Before(sure.Add(slack)) {
		sure = now.Wall
	}
	for _, leap := range w.state.GetLeaps() {
		if steady-leap.GetSteady().AsDuration() <= keep {
			sure = sure.Add(-leap.GetSize().AsDuration())
		}
	}
	return sure
}
