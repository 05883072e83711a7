package e2e

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"image"
	_ "image/png" // Screenshots.
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"

	"paddock/internal/e2e/rig"
	"paddock/internal/e2e/xsession"
	"paddock/internal/paths"
	"paddock/internal/socket"
)

// desk is a rig with a desktop of its own, and a stdio client with the desktop scope.
type desk struct {
	*rig.Rig
	session    *xsession.Session
	passphrase string
	client     *rig.Client
	desktopd   *exec.Cmd
}

func newDesk(t *testing.T, flags ...string) *desk {
	t.Helper()
	d := bareDesk(t, rig.New(t))
	d.startDesktopd(nil, flags...)
	return d
}

func bareDesk(t *testing.T, r *rig.Rig) *desk {
	t.Helper()
	dir := r.Mkdir(filepath.Join(filepath.Dir(r.Home), "x"))
	r.Must(os.Chmod(dir, 0o700))
	session, err := xsession.Start(dir, r.Command)
	r.Must(err)
	t.Cleanup(session.Close)
	d := &desk{Rig: r, session: session, passphrase: r.SetPassphrase()}
	r.Admin("workspace", "add", r.Workspace)
	d.client = r.Connect("--workspace", r.Workspace, "--scopes", "desktop")
	return d
}

// logged starts a program with its output in a file, and returns a reader of that.
func (d *desk) logged(cmd *exec.Cmd) (output func() string) {
	d.T.Helper()
	file, err := os.Create(filepath.Join(d.T.TempDir(), "output"))
	d.Must(err)
	defer file.Close()
	if cmd.Stdout = file; filepath.Base(cmd.Path) == paths.Desktopd {
		cmd.Stderr = file
	}
	d.Must(d.session.Run(cmd))
	return func() string { return d.Read(file.Name()) }
}

func (d *desk) startDesktopd(env []string, flags ...string) {
	d.T.Helper()
	d.desktopd = d.session.Command(paths.Desktopd, flags...)
	d.desktopd.Env = append(d.desktopd.Env, env...)
	log := d.logged(d.desktopd)
	d.T.Cleanup(func() { wantNotIn(d.T, log(), "panic", "WARN") })
	d.WaitFor("desktopd", func() bool { return strings.Contains(log(), "is running") })
}

func (d *desk) grant(words ...string) (id string) {
	d.T.Helper()
	out := d.Admin(append([]string{"grant", "add", "--workspace", d.Workspace, d.passphrase}, words...)...)
	return regexp.MustCompile(`g_\w+`).FindString(out)
}

func (d *desk) control(app string) string { return d.grant("desktop", "app="+app, "access=control") }

// answer is a reply with the desktop tools' fields.
type answer struct {
	rig.Reply
	ObservationID string `json:"observation_id"`
	Completed     *int   `json:"completed_steps"`
	Ref           string
	Verified      bool
	X, Y, Width   int
	Scale         float64

	t *testing.T
}

func (d *desk) await(id int) answer {
	d.T.Helper()
	a := answer{Reply: d.client.Reply(id), t: d.T}
	head, _, _ := strings.Cut(a.Text, "\n")
	d.Must(json.Unmarshal([]byte(head), &a))
	return a
}

// send takes a tool's name without its prefix, and arguments as a client writes them.
func (d *desk) send(tool, format string, args ...any) int {
	var line bytes.Buffer
	d.Must(json.Compact(&line, fmt.Appendf(nil, format, args...)))
	return d.client.SendJSON("desktop_"+tool, line.String())
}

func (d *desk) call(tool, format string, args ...any) answer {
	d.T.Helper()
	return d.await(d.send(tool, format, args...))
}

func (d *desk) observe(app string) answer {
	d.T.Helper()
	return d.call("observe", `{"app":%q}`, app).ok()
}

func (d *desk) act(seen answer, steps string, args ...any) answer {
	d.T.Helper()
	return d.call("act", `{"observation_id":%q,"steps":[%s]}`, seen.ObservationID, fmt.Sprintf(steps, args...))
}

func (d *desk) press(seen answer, label string) answer {
	d.T.Helper()
	return d.act(seen, `{"action":"press","ref":%q}`, seen.ref(`button "`+label+`"`))
}

func (d *desk) input(app, steps string, args ...any) answer {
	d.T.Helper()
	return d.call("input", `{"app":%q,"steps":[%s]}`, app, fmt.Sprintf(steps, args...))
}

// ready waits until the app shows the text and has the keyboard.
func (d *desk) ready(app, text string) (seen answer) {
	d.T.Helper()
	d.WaitFor(app+" to show "+text, func() bool {
		return strings.Contains(d.call("observe", `{"app":%q}`, app).Body, text) && d.call("app", `{"action":"activate","app":%q}`, app).Verified
	})
	// The window may still be on its way to where the window manager puts it.
	refs := regexp.MustCompile(`ax:\d+`)
	d.WaitFor(app+" to be still", func() bool {
		before := seen.Body
		d.call("screenshot", `{"app":%q}`, app)
		seen = d.observe(app)
		return refs.ReplaceAllString(before, "") == refs.ReplaceAllString(seen.Body, "")
	})
	return seen
}

func (a answer) ok() answer {
	a.t.Helper()
	if a.IsError {
		a.t.Fatalf("the call failed: %s", a.Text)
	}
	return a
}

func (a answer) fails(code string, parts ...string) answer {
	a.t.Helper()
	if a.Error != code {
		a.t.Fatalf("want %s, got %s", code, a.Text)
	}
	wantIn(a.t, a.Message+"; "+a.Hint, parts...)
	return a
}

func (a answer) line(with string) string {
	a.t.Helper()
	for line := range strings.Lines(a.Body) {
		if strings.Contains(line, with) {
			return line
		}
	}
	a.t.Fatalf("no line has %s in:\n%s", with, a.Text)
	return ""
}

func (a answer) ref(with string) string {
	a.t.Helper()
	return regexp.MustCompile(`ax:\d+`).FindString(a.line(with))
}

func (a answer) frame(with string) image.Rectangle {
	a.t.Helper()
	line := a.line(with)
	var x, y, width, height int
	if _, err := fmt.Sscanf(line[max(strings.LastIndex(line, "["), 0):], "[%d,%d %dx%d]", &x, &y, &width, &height); err != nil {
		a.t.Fatalf("no frame in %s", line)
	}
	return image.Rect(x, y, x+width, y+height)
}

// at is the middle of an element, as a step's arguments.
func (a answer) at(with string) string {
	a.t.Helper()
	middle := a.frame(with).Min.Add(a.frame(with).Size().Div(2))
	return fmt.Sprintf(`"x":%d,"y":%d`, middle.X, middle.Y)
}

// colours counts a screenshot's pixels by colour, within an area of the screen or with a zero one everywhere.
func (a answer) colours(within image.Rectangle) map[string]int {
	a.t.Helper()
	picture, _, err := image.Decode(bytes.NewReader(a.Image))
	if err != nil {
		a.t.Fatalf("%v in the reply %s", err, a.Text)
	}
	counts := map[string]int{}
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if within.Empty() || image.Pt(a.X+int(float64(x)*a.Scale), a.Y+int(float64(y)*a.Scale)).In(within) {
				r, g, b, _ := picture.At(x, y).RGBA()
				counts["#"+hex.EncodeToString([]byte{byte(r >> 8), byte(g >> 8), byte(b >> 8)})]++
			}
		}
	}
	return counts
}

// script prepares a fixture to run as the app of that name.
func (d *desk) script(fixture, name string, args ...string) *exec.Cmd {
	d.T.Helper()
	source := rig.Must(os.ReadFile(filepath.Join("testdata", fixture)))
	return d.session.Command("/usr/bin/python3", append([]string{d.Write(filepath.Join(d.Home, name), string(source))}, args...)...)
}

// panel is a running copy of testdata/panel.py.
type panel struct {
	*exec.Cmd
	d      *desk
	stdin  io.Writer
	output func() string
}

func (d *desk) panel(name string, x, y int, colour string) *panel {
	d.T.Helper()
	p := &panel{d: d, Cmd: d.script("panel.py", name, fmt.Sprint(x), fmt.Sprint(y), colour)}
	p.stdin = rig.Must(p.StdinPipe())
	p.output = d.logged(p.Cmd)
	p.do("sync")
	return p
}

// do has the app obey a command, which it gets to only after the events before it.
func (p *panel) do(command string) {
	p.d.T.Helper()
	before := strings.Count(p.output(), "done "+command)
	_, err := fmt.Fprintln(p.stdin, command)
	p.d.Must(err)
	p.d.WaitFor("the app to "+command, func() bool { return strings.Count(p.output(), "done "+command) > before })
}

func (p *panel) says(lines ...string) {
	p.d.T.Helper()
	for _, line := range lines {
		p.d.WaitFor("the app to say "+line, func() bool { return strings.Contains(p.output(), line+"\n") })
	}
}

func (p *panel) neverSaid(parts ...string) {
	p.d.T.Helper()
	p.do("sync")
	wantNotIn(p.d.T, p.output(), parts...)
}

// display is the test's own connection to the X server, for what the operator would do and see.
type display struct{ *xgb.Conn }

// connecting serialises the library's set-up of an extension, which is not safe for concurrent use.
var connecting sync.Mutex

func (d *desk) display() display {
	connecting.Lock()
	defer connecting.Unlock()
	conn := rig.Must(xgb.NewConnDisplay(d.session.Display))
	d.T.Cleanup(conn.Close)
	d.Must(xtest.Init(conn))
	return display{conn}
}

// held is the modifiers and buttons that are down.
func (x display) held() uint16 {
	return rig.Must(xproto.QueryPointer(x.Conn, xproto.Setup(x.Conn).DefaultScreen(x.Conn).Root).Reply()).Mask
}

func (x display) key(code byte, events ...byte) {
	for _, event := range events {
		xtest.FakeInput(x.Conn, event, code, 0, 0, 0, 0, 0)
	}
	x.Sync()
}

func (d *desk) desktopdListens() bool {
	conn, err := socket.Connect(d.State.DesktopSocket())
	return err == nil && conn.Close() == nil
}
