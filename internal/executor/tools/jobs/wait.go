package jobs

import (
	"context"
	"time"

	"paddock/internal/executor/job"
	"paddock/internal/executor/job/until"
	"paddock/internal/tool"
)

const (
	// gather lets the rest of a burst, and the exit that often follows it, into the same reply.
	gather = 100 * time.Millisecond
	// minSearch is how long until may search the output that is already there, however short the wait.
	minSearch   = 2 * time.Second
	searchBytes = 32 << 10
)

func compile(pattern string) (*until.Matcher, error) {
	if pattern == "" {
		return nil, nil
	}
	return until.Compile(pattern)
}

// await waits for the job's end or, with a pattern, for a match in the output from offset at.
func await(ctx context.Context, j *job.Job, wait time.Duration, pattern *until.Matcher, at int64) (matched *bool, err error) {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	if pattern == nil {
		_, err := pause(ctx, j, timer, nil)
		return nil, err
	}
	searching, cancel := context.WithTimeout(ctx, max(wait, minSearch))
	defer cancel()
	buf := make([]byte, searchBytes)
	for more := true; ; {
		changed := j.Log().Changed()
		for end := j.Log().Size(); at < end && searching.Err() == nil; {
			data, from, err := j.Log().Read(buf, at)
			if err != nil {
				return nil, err
			}
			if from > at {
				pattern.Skip()
			}
			if pattern.Feed(data) {
				return new(true), nil
			}
			at = from + int64(len(data))
		}
		if found := at >= j.Log().Size() && pattern.Matches(); found || !more {
			return &found, nil
		}
		if more, err = pause(ctx, j, timer, changed); err != nil {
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
		probe, err := j.Log().Page(at, 100)
		switch {
		case err != nil || probe.Size-at >= tool.DefaultReplyBytes:
			return err
		case probe.Next > at:
			timer.Reset(min(gather, time.Until(deadline)))
			changed = nil
		}
		if more, err := pause(ctx, j, timer, changed); !more {
			return err
		}
	}
}

// pause reports true when output came, and false when the job, the time or the call ended.
func pause(ctx context.Context, j *job.Job, timer *time.Timer, changed <-chan struct{}) (bool, error) {
	select {
	case <-changed:
		return true, nil
	case <-j.Done():
	case <-timer.C:
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	return false, nil
}
