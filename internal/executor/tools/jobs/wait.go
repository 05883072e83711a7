package jobs

import (
	"context"
	"math"
	"time"

	"paddock/internal/executor/job"
	"paddock/internal/executor/job/plain"
	"paddock/internal/executor/job/until"
	"paddock/internal/fault"
	"paddock/internal/tool"
)

const (
	// gather lets the rest of a burst, and the exit that often follows it, into the same reply.
	gather = 100 * time.Millisecond
	// ponder is how long a program may be silent after a whole line, before its answer to an input counts as complete.
	ponder = time.Second
	// minSearch is how long until may search the output that is already there, however short the wait.
	minSearch   = 2 * time.Second
	searchBytes = 32 << 10
	// Neither a port nor a screen says when it changes, or is cheap to look at.
	lookEvery = 25 * time.Millisecond
)

// goal is what ends a wait, beside the job's end. Either of its parts does.
type goal struct {
	pattern string
	matcher *until.Matcher
	port    uint16
}

func newGoal(pattern string, port uint32) (g goal, err error) {
	if port > math.MaxUint16 {
		return g, fault.New(fault.InvalidArgument, "until_port is %d", port).WithHint("a port is a number from 1 to 65535")
	}
	if g.pattern, g.port = pattern, uint16(port); pattern != "" {
		g.matcher, err = until.Compile(pattern)
	}
	return g, err
}

func (g goal) isSet() bool { return g.matcher != nil || g.port != 0 }

var errNoPort = fault.New(fault.InvalidArgument, "the ports of another machine cannot be seen from here").WithHint("wait for a line of its output, with until")

// await waits for the job's end or for the goal, with the output from offset at. matched is nil with no goal.
func (g goal) await(ctx context.Context, j *job.Job, wait time.Duration, at int64) (matched *bool, err error) {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	if !g.isSet() {
		_, err := pause(ctx, j, timer, nil, nil)
		return nil, err
	}
	searching, cancel := context.WithTimeout(ctx, max(wait, minSearch))
	defer cancel()
	var looks <-chan time.Time
	if g.port != 0 && j.Listening != nil {
		ticker := time.NewTicker(lookEvery)
		defer ticker.Stop()
		looks = ticker.C
	}
	buf := make([]byte, searchBytes)
	for more, looked := true, (time.Time{}); ; {
		var changed <-chan struct{}
		found := false
		if g.matcher != nil {
			changed = j.Log().Changed()
			if found, err = g.search(searching, j, buf, &at); err != nil {
				return nil, err
			}
		}
		if looks != nil && !found && time.Since(looked) >= lookEvery/2 {
			found, looked = j.Listening(g.port), time.Now()
		}
		if found || !more {
			return &found, nil
		}
		if more, err = pause(ctx, j, timer, changed, looks); err != nil {
			return new(false), err
		}
	}
}

// search feeds the matcher the output from *at, less its escapes.
func (g goal) search(ctx context.Context, j *job.Job, buf []byte, at *int64) (bool, error) {
	for end := j.Log().Size(); *at < end; {
		data, from, err := j.Log().Read(buf, *at)
		if err != nil || ctx.Err() != nil {
			return false, err
		}
		if from > *at {
			g.matcher.Skip()
		}
		text, read := plain.Strip(data, j.Style())
		if g.matcher.Feed(text) {
			return true, nil
		}
		if *at = from + int64(read); read == 0 && from+int64(len(data)) >= end {
			break // The rest of an escape is to come.
		} else if read == 0 {
			*at += int64(len(data)) // It was dropped.
		}
	}
	return g.matcher.Matches(), nil
}

// awaitScreen waits for the job's end, or for its screen to match.
func (g goal) awaitScreen(ctx context.Context, j *job.Job, wait time.Duration) (*bool, error) {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for more := true; ; time.Sleep(lookEvery / 5) {
		changed := j.Log().Changed()
		shown, _, err := screenText(j)
		if err != nil {
			return nil, err
		}
		fresh, _ := until.Compile(g.pattern) // It has compiled before.
		if found := fresh.Feed([]byte(shown)) || fresh.Matches(); found || !more {
			return &found, nil
		}
		if more, err = pause(ctx, j, timer, changed, nil); err != nil {
			return new(false), err
		}
	}
}

// awaitOutput waits for the job's end, or for output past offset at.
func awaitOutput(ctx context.Context, j *job.Job, wait time.Duration, at int64) error {
	deadline, timer := time.Now().Add(wait), time.NewTimer(wait)
	defer timer.Stop()
	for {
		changed := j.Log().Changed()
		// A page, since part of a character is not yet anything to show.
		probe, err := j.Log().Page(at, 100, j.Style())
		switch {
		case err != nil || probe.Size-at >= tool.DefaultReplyBytes:
			return err
		case probe.Next > at:
			timer.Reset(min(gather, time.Until(deadline)))
			changed = nil
		}
		if more, err := pause(ctx, j, timer, changed, nil); !more {
			return err
		}
	}
}

// awaitQuiet waits for the job's end, or for its answer to an input at offset at to have settled. Output
// that stops in the middle of a line is probably a prompt. Output that never stops gets no longer than silence does.
func awaitQuiet(ctx context.Context, j *job.Job, wait time.Duration, at int64) error {
	deadline, timer := time.Now().Add(min(wait, 2*ponder)), time.NewTimer(wait)
	defer timer.Stop()
	for {
		changed, quiet := j.Log().Changed(), ponder
		if last, _ := j.Log().Last(1); j.Log().Size() > at && string(last) != "\n" {
			quiet = gather
		}
		timer.Reset(min(quiet, time.Until(deadline)))
		if more, err := pause(ctx, j, timer, changed, nil); !more || !time.Now().Before(deadline) {
			return err
		}
	}
}

// pause reports true when output or a tick came, and false when the job, the time or the call ended.
func pause(ctx context.Context, j *job.Job, timer *time.Timer, changed <-chan struct{}, tick <-chan time.Time) (bool, error) {
	select {
	case <-changed:
		return true, nil
	case <-tick:
		return true, nil
	case <-j.Done():
	case <-timer.C:
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	return false, nil
}
