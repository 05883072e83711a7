// Package output keeps what a job prints, within a cap, and cuts it into replies.
// The log holds it as it was printed; a reply has it folded, with known secrets masked.
//
// An offset counts bytes from the start of the output and never changes its
// meaning. Whatever a Log returns for an offset is what the job printed there: it
// may have dropped bytes, and then says so, but never reorders them, even when
// the process is killed between any two of its writes.
package output

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"
)

const (
	// maxWindow and flushEvery bound what a flood costs in memory and in disk writes.
	maxWindow  = 4 << 20
	flushEvery = time.Second
	// lastResort is what stays in memory of a finished job that the disk refused.
	lastResort = 16 << 10
)

// Log is the output of one job. It is safe for concurrent use.
//
// Up to the cap, output goes straight to the file. Past the cap, or while the
// disk refuses it, output gathers in a window that is flushed on a timer.
type Log struct {
	mu      sync.Mutex
	file    file
	window  window
	size    int64
	flush   *time.Timer   // Set while the window waits to be flushed.
	changed chan struct{} // Set while someone waits for output.
	closed  bool
	unread  bool // The file is an earlier process's, and has not been looked at yet.
}

// New returns an empty log. It makes the file at path when there is something to keep.
func New(path string, limit int64) *Log {
	l := &Log{file: newFile(path, limit)}
	l.window.limit = min(l.file.ring, maxWindow)
	return l
}

// Stored returns the closed log that an earlier process left at path. size is how
// much the job printed, or zero if only the file can tell.
func Stored(path string, limit, size int64) *Log {
	return &Log{file: newFile(path, limit), size: size, closed: true, unread: true}
}

func (l *Log) lock() {
	l.mu.Lock()
	if l.unread {
		l.unread = false
		l.file.load()
		l.size = max(l.size, l.file.to)
	}
}

// Append adds output. It cannot fail: what the disk refuses counts as dropped.
func (l *Log) Append(data []byte) {
	l.lock()
	defer l.mu.Unlock()
	at := l.size
	l.size += int64(len(data))
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
	if n := min(int64(len(data)), l.file.room(at)); n > 0 && l.window.empty() && l.file.write(at, data[:n]) == nil {
		at, data = at+n, data[n:]
	}
	if len(data) == 0 {
		return
	}
	l.window.append(at, data)
	if l.flush == nil {
		l.flush = time.AfterFunc(flushEvery, func() {
			l.lock()
			defer l.mu.Unlock()
			l.flush = nil
			if !l.closed {
				l.flushWindow()
			}
		})
	}
}

// flushWindow leaves the window as it is if the disk refuses it.
func (l *Log) flushWindow() {
	if l.window.empty() {
		return
	}
	kept := l.window.span()
	if l.file.write(kept.from, l.window.last(kept.len())) == nil {
		l.window = window{limit: l.window.limit}
	}
}

// Close marks the end of the output. The log can still be read.
func (l *Log) Close() {
	l.lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.flush != nil {
		l.flush.Stop()
	}
	l.flushWindow()
	if !l.window.empty() {
		last := l.window.last(min(l.window.span().len(), lastResort))
		l.window = window{limit: lastResort}
		l.window.append(l.size-int64(len(last)), last)
	}
	l.file.close()
}

// Remove deletes a closed log's file. Its output then counts as dropped.
func (l *Log) Remove() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size == 0 {
		return nil
	}
	l.unread, l.file.extent = false, extent{}
	if err := os.Remove(l.file.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Size is how much the job has printed.
func (l *Log) Size() int64 {
	l.lock()
	defer l.mu.Unlock()
	return l.size
}

// Changed returns a channel that the next Append closes.
func (l *Log) Changed() <-chan struct{} {
	l.lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

// Read fills buf with unbroken output from the first kept byte at or after offset
// at, and returns where that is. With nothing kept there, it returns the log's end.
func (l *Log) Read(buf []byte, at int64) (data []byte, from int64, err error) {
	l.lock()
	defer l.mu.Unlock()
	run := l.runAround(at)
	run.from = min(max(at, run.from), run.to)
	data = buf[:min(int64(len(buf)), run.len())]
	return data, run.from, l.fill(data, run.from)
}

// span is the output from one offset up to another.
type span struct{ from, to int64 }

func (s span) len() int64 { return s.to - s.from }

// runs lists the unbroken stretches that are kept, in order.
func (l *Log) runs() []span {
	var runs []span
	for _, kept := range []span{{0, l.file.first}, l.file.span, l.window.span()} {
		switch last := len(runs) - 1; {
		case kept.len() == 0:
		case last >= 0 && runs[last].to == kept.from:
			runs[last].to = kept.to
		default:
			runs = append(runs, kept)
		}
	}
	return runs
}

func (l *Log) dropped() int64 {
	dropped := l.size
	for _, run := range l.runs() {
		dropped -= run.len()
	}
	return dropped
}

// fill reads kept output into all of buf.
func (l *Log) fill(buf []byte, at int64) error {
	onDisk := int64(len(buf))
	if !l.window.empty() {
		onDisk = min(onDisk, max(l.window.span().from-at, 0))
		l.window.read(buf[onDisk:], at+onDisk)
	}
	return l.file.read(buf[:onDisk], at)
}
