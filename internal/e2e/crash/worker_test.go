package crash

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// state is all that one worker owns: each file's content by path, or what stands for that.
type state map[string]string

// with is the state after some changes, given as names and contents. An empty content removes.
func (s state) with(changes ...string) state {
	next := maps.Clone(s)
	for pair := range slices.Chunk(changes, 2) {
		if next[pair[0]] = pair[1]; pair[1] == "" {
			delete(next, pair[0])
		}
	}
	return next
}

func (s state) differences(want state) (told string) {
	all := maps.Clone(s)
	maps.Copy(all, want)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if s[name] != want[name] {
			told += fmt.Sprintf("\n  %s is %s, not %s", name, brief(s[name]), brief(want[name]))
		}
	}
	return told
}

func brief(content string) string {
	return fmt.Sprintf("%d bytes ending %q", len(content), content[max(len(content)-40, 0):])
}

// call is one mutation, and what it would make of its worker's state.
type call struct {
	name          string
	request       proto.Message
	before, after state
	key           string
	// lingers marks a command that leaves processes running.
	lingers bool
	reply   rig.Reply
}

// worker makes one call at a time, on things that no other worker touches, so that their state is known exactly.
type worker struct {
	*trial
	dir    string
	random *rand.Rand
	next   func(*worker) *call
	// observe reads the state; with none of its own, a worker has the files in dir.
	observe func() state
	state   state
	serial  int
	took    map[string]time.Duration
	// last is the latest call, unless it is in doubt whether that ran.
	last *call

	mu    sync.Mutex
	calls []*call // Of this round.
}

func (w *worker) path(name string) string { return w.dir + "/" + name }

// files leaves out the temporary ones, which have a check of their own.
func (w *worker) files() state {
	found := state{}
	w.Must(filepath.WalkDir(w.Path(w.dir), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case isTemporary(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case isTemporary(entry.Name()) || entry.IsDir():
			return nil
		}
		content, err := os.ReadFile(path)
		found[strings.TrimPrefix(path, w.Workspace+"/")] = string(content)
		return err
	}))
	return found
}

func (w *worker) plan() *call {
	w.serial++
	c := w.next(w)
	if c.before = w.state; w.random.IntN(3) > 0 {
		c.key = fmt.Sprint(w.dir, "-", w.serial)
		setKey(c.request, c.key)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, c)
	return c
}

func setKey(request proto.Message, key string) {
	message := request.ProtoReflect()
	message.Set(message.Descriptor().Fields().ByName("request_key"), protoreflect.ValueOfString(key))
}

// send reports whether the call was acknowledged.
func (w *worker) send(c *call) bool {
	start := time.Now()
	if c.reply = w.client.Call(c.request); !c.succeeded() {
		return false
	}
	// A call that waited for a restart says little about the next.
	w.took[c.name] = min(time.Since(start), 2*w.took[c.name]+20*time.Millisecond)
	w.state, w.last = c.after, c
	return true
}

func (c *call) succeeded() bool {
	return !c.reply.IsError && (c.reply.ExitCode == nil || *c.reply.ExitCode == 0)
}

func (c *call) journaled() bool {
	return slices.ContainsFunc(tool.All(), func(t *tool.Tool) bool {
		return t.Request.Descriptor() == c.request.ProtoReflect().Descriptor() && t.GetJournaled()
	})
}

// checkFilesAreWhole runs while no executor does. A batch may be part done then, but no file.
func (w *worker) checkFilesAreWhole() {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A command writes in place, and may not have died yet.
	if len(w.calls) == 0 || w.dir == jobsDir || w.dir == hostDir || w.dir == shellDir {
		return
	}
	// A reply that was on its way may have let one more call be planned.
	latest := w.calls[max(len(w.calls)-2, 0):]
	found := w.files()
	for path := range latest[0].before {
		mayBeGone := slices.ContainsFunc(latest, func(c *call) bool { return c.before[path] == "" || c.after[path] == "" })
		if strings.HasPrefix(path, w.dir+"/") && !mayBeGone && found[path] == "" {
			w.T.Errorf("the kill left no %s", path)
		}
	}
	for path, content := range found {
		if !slices.ContainsFunc(latest, func(c *call) bool { return content != "" && (content == c.before[path] || content == c.after[path]) }) {
			w.T.Errorf("the kill left %s with %s", path, brief(content))
		}
	}
}

// settle repeats the round's keyed calls, and then holds the state to what the replies said.
func (w *worker) settle() {
	for _, c := range w.calls {
		if w.counts["calls"]++; c.key != "" {
			w.repeat(c)
		}
		if w.chain.expect(c.reply); c.succeeded() {
			w.counts["calls acknowledged"]++
		}
	}
	found, allowed := w.observe(), []state{w.state}
	if len(w.calls) > 0 {
		c := w.calls[len(w.calls)-1]
		switch w.last = nil; {
		case c.succeeded():
			allowed, w.last = []state{c.after}, c
		case c.reply.Error == "unavailable" && c.key == "" && c.reply.Receipt.AuditSeq == 0:
			w.counts["calls that never reached an executor"]++
		case c.reply.Error == "outcome_unknown" && (c.key == "" || !c.journaled()):
			w.counts["calls answered outcome_unknown: "+c.name]++
			allowed = append(allowed, c.after)
			if undo, ok := c.request.(*pb.UndoChangeRequest); ok {
				// An undo that was cut short is finished by running it again.
				w.chain.expect(w.client.OK(&pb.UndoChangeRequest{ChangeId: undo.GetChangeId()}))
				found, allowed = w.observe(), []state{c.after}
			}
		default:
			w.T.Errorf("%s (key %q) answered %s", c.name, c.key, c.reply.Text)
		}
	}
	if !slices.ContainsFunc(allowed, func(s state) bool { return maps.Equal(s, found) }) {
		for _, s := range allowed {
			w.T.Errorf("%s is not as its replies say:%s", w.dir, found.differences(s))
		}
		for _, c := range w.calls {
			w.T.Logf("%s (key %q): %s", c.name, c.key, tool.Clip(c.reply.Text, 300))
		}
	}
	w.state = found
}

// repeat sends a keyed call again. An answer that an executor gave must come back as it was.
func (w *worker) repeat(c *call) {
	first := c.reply
	c.reply = w.client.Call(c.request)
	if first.Receipt.AuditSeq == 0 {
		w.counts["keyed calls retried with no answer yet"]++
		return
	}
	w.counts["keyed calls repeated after an answer"]++
	if again := c.reply; !again.Replayed || again.Receipt != first.Receipt || again.Error != first.Error || again.Body != first.Body || again.ChangeID != first.ChangeID {
		w.T.Errorf("%s (key %q) answered\n%s\nand then\n%s", c.name, c.key, first.Text, again.Text)
	}
}
