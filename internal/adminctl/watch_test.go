package adminctl

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// window is a terminal with adminctl in it.
type window struct {
	*rig.Rig
	cmd    *exec.Cmd
	pty    *os.File
	closed chan struct{}

	mu     sync.Mutex
	screen *vt.Emulator
	raw    bytes.Buffer
}

func openWindow(r *rig.Rig, args ...string) *window {
	r.T.Helper()
	w := &window{Rig: r, cmd: r.Command(paths.Adminctl, args...), screen: vt.NewEmulator(80, 24), closed: make(chan struct{})}
	w.cmd.Env = append(w.cmd.Env, "TERM=xterm-256color")
	var err error
	w.pty, err = pty.StartWithSize(w.cmd, &pty.Winsize{Cols: 80, Rows: 24})
	r.Must(err)
	// The terminal answers queries, as real ones do.
	go func() { _, _ = io.Copy(w.pty, w.screen) }()
	go func() {
		defer close(w.closed)
		_, _ = io.Copy(w, w.pty)
	}()
	r.T.Cleanup(func() {
		if r.T.Failed() {
			r.T.Log("the screen:\n" + w.text())
		}
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait()
		w.pty.Close()
	})
	return w
}

func (w *window) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.raw.Write(data)
	return w.screen.Write(data)
}

func (w *window) text() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.screen.String()
}

func (w *window) shows(pattern string) {
	w.T.Helper()
	want := regexp.MustCompile(pattern)
	w.WaitFor(pattern, func() bool { return want.MatchString(w.text()) })
}

func (w *window) send(keys string) {
	w.T.Helper()
	// Anything sooner is part of a paste.
	time.Sleep(200 * time.Millisecond)
	_, err := w.pty.WriteString(keys)
	w.Must(err)
}

// approve presses a key once the selection has been there long enough.
func (w *window) approve(id, key string) {
	w.T.Helper()
	w.shows("▸ " + id)
	time.Sleep(time.Second)
	w.send(key)
}

func (w *window) resize(columns, rows uint16) {
	w.T.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.screen.Resize(int(columns), int(rows))
	w.Must(pty.Setsize(w.pty, &pty.Winsize{Cols: columns, Rows: rows}))
}

// output is all that the program wrote, once it has exited well.
func (w *window) output() string {
	w.T.Helper()
	w.WaitFor("adminctl to exit", func() bool {
		select {
		case <-w.closed:
			return true
		default:
			return false
		}
	})
	w.Must(w.cmd.Wait())
	if w.screen.IsAltScreen() {
		w.T.Error("the terminal was not given back")
	}
	return w.raw.String()
}

var colour = regexp.MustCompile(`\x1b\[(\d*;)*3[1-6](;\d+)*m`)

func TestConsoleAnswersRequests(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.SetPassphrase()
	r.Admin("workspace", "add", r.Workspace, "--ask", "job_run")
	trace := filepath.Join(r.Home, "trace")
	r.Env = append(r.Env, "TEA_TRACE="+trace)
	client := r.Connect()
	w := openWindow(r, "watch")
	w.shows("Nothing is waiting")
	hold := func(command string) (*pb.RunJobRequest, string) {
		call := &pb.RunJobRequest{Command: command}
		client.Fails("approval_required", call)
		waiting := rig.AdminJSON[[]struct{ ID string }](r, "requests")
		return call, waiting[len(waiting)-1].ID
	}
	once, onceID := hold("echo once # \x1b]0;title\a")
	refused, refusedID := hold("echo refused")
	often, oftenID := hold("echo often")

	w.approve(onceID, "a")
	w.shows("Passphrase to approve " + onceID + " once")
	w.send("K and q are letters here\r")
	w.shows("(?s)the passphrase is wrong.*Passphrase to")
	client.Fails("approval_required", once)
	w.send(rig.Passphrase + "\r")
	w.shows("(?s)unlocked.*Approved " + onceID)
	client.OK(once)

	w.approve(refusedID, "\x1b[200~a\x1b[201~")
	w.shows("Pasted text is ignored")
	w.send("d")
	w.shows("Denied " + refusedID)
	client.Fails("denied", refused)

	w.approve(oftenID, "t")
	w.shows("Approved " + oftenID + " for 1h")
	client.OK(often)
	client.OK(often)
	client.Fails("approval_required", once)
	w.shows(`job_run +ok +.*echo often`)

	w.send("q")
	if out := w.output(); strings.Contains(out, "horse") || strings.Contains(out, "\x1b]0;") || !colour.MatchString(out) || r.Exists(trace) {
		t.Errorf("it wrote %q, and a trace: %t", out, r.Exists(trace))
	}
}

func TestConsoleStopsThings(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.SetPassphrase()
	r.Env = append(r.Env, "NO_COLOR=please")
	client := r.Connect()
	w := openWindow(r, "watch")
	w.shows("accepting calls")

	call := client.Send(&pb.RunJobRequest{Command: "sleep 300"})
	w.shows(`(?s)Jobs \(1\).*sleep 300.*job_run +running`)
	w.send("\x1b[B")
	w.shows("s stop job")
	w.send("s")
	if state := client.Reply(call).State; state != "stopped" {
		t.Fatalf("the job is %s", state)
	}

	r.Crash()
	w.shows("no executor")
	marker := filepath.Base(filepath.Dir(r.Home))
	client.Background("echo up; sleep 300; : " + marker + "-job")
	r.WaitFor("the job", func() bool { return r.Processes(marker+"-job") > 0 })
	w.shows(`(?s)accepting calls.*Jobs \(1\)`)

	executor := r.ExecutorPID()
	r.Must(syscall.Kill(executor, syscall.SIGSTOP))
	w.shows("not answering")
	w.resize(24, 5)
	w.shows("too small")
	w.send("K")
	w.shows("KILL SWITCH THROWN")
	r.WaitFor("the job to end", func() bool { return r.Processes(marker+"-job") == 0 })
	r.Must(syscall.Kill(executor, syscall.SIGCONT))
	client.Fails("killed", &pb.ListJobsRequest{})

	w.resize(120, 40)
	w.shows(`(?s)─{100}.*None is running.*r resume`)
	w.send("r")
	w.shows("Passphrase to resume")
	w.send("\x1b[200~" + rig.Passphrase + "\n\x1b[201~\r")
	w.shows("accepting calls")
	client.OK(&pb.ListJobsRequest{})

	r.Must(w.cmd.Process.Signal(syscall.SIGTERM))
	if out := w.output(); colour.MatchString(out) {
		t.Errorf("it wrote colour: %q", out)
	}
}

func TestOtherCommandsSendTheTerminalNothingButText(t *testing.T) {
	t.Parallel()
	if out := openWindow(rig.New(t), "stop").output(); out != "No executor is running.\r\n" {
		t.Errorf("got %q", out)
	}
}
