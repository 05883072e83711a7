package seatbelt

import (
	"bufio"
	"crypto/rand"
	"io"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"time"
)

const (
	tagPrefix = "paddock-loopback-"
	// logDelay is how long a failed command waits for the log to catch up.
	logDelay = 50 * time.Millisecond
)

var tagPattern = regexp.MustCompile(tagPrefix + "[A-Z2-7]+")

// refusals follows the system's log for the tags of commands that were refused a
// port, since the kernel tells nobody else. It only ever leads to a hint, so one
// that cannot read the log, or a nil one, hears nothing.
type refusals struct {
	// lifeline ends the reader when it closes, as it does if the executor dies.
	lifeline io.Closer
	ended    chan struct{}

	mu      sync.Mutex
	awaited map[string]chan struct{}
}

func newTag() string { return tagPrefix + rand.Text() }

func (m *machine) followRefusals() *refusals {
	cmd := exec.Command("/bin/sh", "-c", `"$@" & exec >&-; read _; kill 0`, "sh",
		m.logProgram, "stream", "--style", "compact", "--predicate", `eventMessage CONTAINS "`+tagPrefix+`"`)
	// In a session of its own, `kill 0` reaches only the shell and the reader.
	cmd.Env, cmd.Dir, cmd.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setsid: true}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil
	}
	var output io.Reader
	// Start closes whichever pipes were made, if it has an error to return.
	if output, cmd.Err = cmd.StdoutPipe(); cmd.Start() != nil {
		return nil
	}
	r := &refusals{lifeline: lifeline, ended: make(chan struct{}), awaited: map[string]chan struct{}{}}
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if heard := r.take(string(tagPattern.Find(lines.Bytes()))); heard != nil {
				close(heard)
			}
		}
		close(r.ended)
		lifeline.Close()
		_ = cmd.Wait() // It ends itself by a signal.
	}()
	return r
}

func (r *refusals) take(tag string) chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	heard := r.awaited[tag]
	delete(r.awaited, tag)
	return heard
}

// expect returns a function to call once, when the tag's command has ended.
func (r *refusals) expect(tag string) (refused func(failed bool) bool) {
	if r == nil {
		return func(bool) bool { return false }
	}
	heard := make(chan struct{})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaited[tag] = heard
	return func(failed bool) bool {
		if failed {
			select {
			case <-heard:
			case <-r.ended:
			case <-time.After(logDelay):
			}
		}
		return r.take(tag) == nil
	}
}

func (r *refusals) close() {
	if r != nil {
		r.lifeline.Close()
	}
}
