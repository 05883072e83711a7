package e2e

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"io"
	"net/netip"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/jezek/xgb/xproto"
	"google.golang.org/grpc"

	"paddock/internal/e2e/rig"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/prompt"
	"paddock/internal/socket"
	"paddock/internal/tool"
)

func TestDesktopNeverActsOnAChangedTarget(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	app := d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")

	app.do("move")
	d.press(seen, "Save").fails("stale", "moved")
	app.neverSaid("pressed")
	fresh := d.observe("panel")
	d.act(fresh, `{"action":"press","ref":%q}`, seen.ref("Inert")).fails("stale", "not a ref of")
	d.press(fresh, "Save").ok()
	d.press(seen, "Twin").ok()
	app.says("pressed Save", "pressed Twin")

	app.do("stack")
	d.press(seen, "Twin").fails("stale", "cannot be told from another")
	hit := d.call("element_at", `{%s}`, seen.at("Twin")).ok()
	wantIn(t, hit.Body, "Twin")
	wantEqual(t, hit.Ref+hit.ObservationID, "")
	app.do("sync")
	wantEqual(t, strings.Count(app.output(), "pressed"), 2)

	// Another caller, with the same grant, cannot use the observation.
	own := d.client
	d.client = d.Connect("--workspace", d.Workspace, "--scopes", "desktop,read")
	d.press(seen, "Inert").fails("stale", "unknown")
	d.press(d.observe("panel"), "Inert").ok()

	// Nor does it hold for a new process that looks the same.
	d.client = own
	d.call("app", `{"action":"quit","app":"panel","wait_ms":20000}`).ok()
	second := d.panel("panel", 100, 100, magenta)
	wantEqual(t, d.ready("panel", "Pad").frame("Inert"), seen.frame("Inert"))
	d.press(seen, "Inert").fails("stale", "gone")
	second.neverSaid("pressed")
}

func TestDesktopObservationsExpire(t *testing.T) {
	t.Parallel()
	d := newDesk(t, "--observation-ttl", "2s")
	d.control("panel")
	app := d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")
	d.WaitFor("the expiry", func() bool { return d.act(seen, `{"action":"assert","verify":{"find":"Pad"}}`).IsError })
	d.press(seen, "Save").fails("stale", "expired")
	app.neverSaid("pressed")
	d.WaitFor("a fresh observation to work", func() bool { return !d.press(d.observe("panel"), "Save").IsError })
	app.says("pressed Save")
}

func TestDesktopKeepsOutOfPasswordFields(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	d.grant("desktop-clipboard", "access=read")
	app := d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")
	const secret, plain = `label="Secret"`, `label="Name"`

	wantIn(t, seen.line(secret), " secure ")
	wantNotIn(t, seen.line(secret), "value")
	wantNotIn(t, d.call("observe", `{"app":"panel","find":"hunter"}`).ok().Body+d.call("observe", `{"app":"panel","find":"●"}`).ok().Body, "ax:")
	d.act(seen, `{"action":"set_value","ref":%q,"value":"x"}`, seen.ref(secret)).fails("denied", "password")
	d.act(seen, `{"action":"assert","ref":%q,"verify":{"value":""}}`, seen.ref(secret)).fails("denied", "password")
	app.do("dawdle")
	d.input("panel", `{"action":"click",%s},{"action":"type","text":"ok\tleak"}`, seen.at(plain)).fails("denied", "after 3 characters", "is a password field")
	for _, keys := range []string{"a", "backspace", "ctrl+v"} {
		d.input("panel", `{"action":"click",%s},{"action":"key","key":%q}`, seen.at(secret), keys).fails("denied", "step 2", "password")
	}
	d.act(seen, `{"action":"menu","value":"File > Paste"}`).fails("denied", "password")
	d.input("panel", `{"action":"click","button":"middle",%s}`, seen.at(secret)).fails("denied", "password")
	d.input("panel", `{"action":"drag",%s,"dy":40}`, seen.at(plain)).fails("denied", "password")
	app.neverSaid("secret", "chose")
	d.input("panel", `{"action":"key","key":"shift+tab"},{"action":"type","text":"fine"}`).ok()
	app.says("name ok", "name fine")

	shot := d.call("screenshot", `{"app":"panel"}`).ok()
	wantEqual(t, len(shot.colours(seen.frame(secret))), 1)
	wantEqual(t, len(shot.colours(seen.frame(plain))) > 1, true)
	_, before, _ := strings.Cut(d.observe("panel").line(secret), "password_text")
	app.do("lengthen")
	wantIn(t, d.observe("panel").line(secret), before)
}

func TestDesktopSendsNothingThatAPasswordFieldMightGet(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	app := d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")

	app.do("stall")
	d.input("panel", `{"action":"click",%s},{"action":"type","text":"ok\tleak"}`, seen.at(`label="Name"`)).fails("denied", "after 3 characters", "password")
	d.input("panel", `{"action":"key","key":"shift+tab"},{"action":"type","text":"fine"}`).ok()
	app.says("name ok", "name fine")

	d.grant("desktop-clipboard", "access=read")
	d.copied("copied", "UTF8_STRING")
	const item = `menu_item "Paste"`
	paste := func(field string) answer {
		d.input("panel", `{"action":"click",%s},{"action":"click",%s}`, seen.at(field), seen.at(`"File"`)).ok()
		return d.input("panel", `{"action":"click",%s}`, d.showing(item).at(item))
	}
	paste(`label="Secret"`).fails("denied", "password")
	d.input("panel", `{"action":"key","key":"escape"},{"action":"key","key":"shift+tab"}`).ok()
	app.neverSaid("secret", "chose")
	paste(`label="Name"`).ok()
	app.says("chose Paste")

	// A combo box never says that it has the focus. Its arrows pass, and so does any key for its open list.
	d.input("panel", `{"action":"click",%s},{"action":"key","key":"tab"},{"action":"key","key":"down"}`, seen.at(`"Agree"`)).ok()
	app.says("colour Red")
	d.input("panel", `{"action":"key","key":"a"}`).fails("denied", "does not say where its focus is")
	d.input("panel", `{"action":"click",%s}`, seen.at("combo_box")).ok()
	d.showing("Green")
	d.input("panel", `{"action":"key","key":"a"},{"action":"key","key":"end"},{"action":"key","key":"enter"}`).ok()
	app.says("colour Green")
}

func TestDesktopPastesIntoNoPasswordFieldOfAnInactiveWindow(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	d.grant("desktop-clipboard", "access=read")
	app := d.panel("panel", 100, 100, magenta)
	d.ready("panel", "Pad")
	app.do("second")
	seen := d.ready("panel", "Elsewhere")
	d.copied("copied", "UTF8_STRING")
	const item = `menu_item "Paste"`

	d.input("panel", `{"action":"click",%s},{"action":"click",%s},{"action":"key","key":"ctrl+v"}`, seen.at(`label="Secret"`), seen.at("Elsewhere")).ok()
	app.says("second Elsewherecopied")
	d.act(d.observe("panel"), `{"action":"menu","value":"File > Paste"}`).fails("denied", "password")
	d.input("panel", `{"action":"click",%s}`, seen.at(`"File"`)).ok()
	d.input("panel", `{"action":"click",%s}`, d.showing(item).at(item)).fails("denied", "password")
	app.neverSaid("secret", "chose")

	d.input("panel", `{"action":"key","key":"escape"},{"action":"click",%s}`, seen.at(`label="Name"`)).ok()
	d.act(d.observe("panel"), `{"action":"menu","value":"File > Paste"}`).ok()
	app.says("name copied")
}

func TestDesktopKeepsOutOfMaskedEntriesOfGTK4(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.session.Env = append(d.session.Env, "GSK_RENDERER=cairo")
	d.control("four")
	printed := d.logged(d.script("four.py", "four"))
	seen := d.ready("four", `button "Go" [`)
	const masked = `text "GtkEntry" secure`
	last := seen
	_, last.Body, _ = strings.Cut(seen.Body, `"Show"`)
	holds := func(text string) {
		t.Helper()
		d.press(seen, "Show").ok()
		d.WaitFor(text, func() bool { return strings.HasSuffix(printed(), "masked "+text+"\n") })
	}

	d.act(seen, `{"action":"set_value","ref":%q,"value":"x"}`, seen.ref(masked)).fails("denied", "password")
	d.input("four", `{"action":"click",%s},{"action":"type","text":"x"}`, seen.at(masked)).fails("denied", "password")
	wantEqual(t, len(d.call("screenshot", `{"app":"four"}`).ok().colours(seen.frame(masked))), 1)
	d.act(seen, `{"action":"set_value","ref":%q,"value":"guess"}`, last.ref("GtkEntry")).fails("denied", "password")
	holds("[hunter2] []")
	d.input("four", `{"action":"click",%s},{"action":"type","text":"guess"}`, last.at("GtkEntry")).fails("denied", "after 1 character", "password")
	holds("[hunter2] [g]")

	d.input("four", `{"action":"click",%s},{"action":"type","text":"*.go é"},{"action":"click",%s}`, seen.at("value_withheld"), seen.at(`"Go"`)).ok()
	d.WaitFor("a plain entry to take text", func() bool { return strings.HasSuffix(printed(), "go *.go é\n") })
}

func TestDesktopWithholdsOtherApps(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	app := d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")
	// Its pad lies just over the first one's.
	other := d.panel("other", 160, 130, cyan)
	d.WaitFor("the cover", func() bool { return d.call("element_at", `{%s}`, seen.at("Pad")).Error == "approval_required" })

	list := d.call("observe", `{}`).ok()
	wantIn(t, list.Body, `app "other" no_grant`, "Title of panel")
	wantNotIn(t, list.Body+d.call("observe", `{"find":"Title of other"}`).ok().Body, "Title of other")
	asked := d.call("observe", `{"app":"other"}`).fails("approval_required", "app=other access=observe")
	d.call("screenshot", `{"app":"other"}`).fails("approval_required")
	d.call("screenshot", `{}`).fails("approval_required", "desktop-screen")
	d.call("app", `{"action":"quit","app":"other"}`).fails("approval_required", "access=control")
	colours := d.call("screenshot", `{"app":"panel"}`).ok().colours(image.Rectangle{})
	wantEqual(t, colours[cyan] == 0 && colours[magenta] > 1000 && colours[grey] > 10_000, true)

	// Window B covers A.
	d.input("panel", `{"action":"click",%s}`, seen.at("Pad")).fails("denied", "not one of panel")
	d.input("panel", `{"action":"type","text":"stray"}`).fails("denied", "focus")
	other.neverSaid("down", "pressed", "name", "row", "agree")
	app.neverSaid("down", "name")

	// One approval is one look, and no more than a look.
	d.Admin("approve", asked.ApprovalID, d.passphrase)
	theirs := d.observe("other")
	d.call("observe", `{"app":"other"}`).fails("approval_required")
	d.grant("desktop", "app=Other", "access=observe")
	d.press(theirs, "Save").fails("approval_required", "access=control")
	other.neverSaid("pressed")

	wantEqual(t, d.call("app", `{"action":"activate","app":"panel"}`).ok().Verified, true)
	d.input("panel", `{"action":"click",%s}`, seen.at("Pad")).ok()
	app.says("down 1 100 50")
	// A dialog that grabs the keyboard gets the keys, wherever the focus is.
	d.input("panel", `{"action":"click",%s}`, seen.at(`label="Name"`)).ok()
	other.do("grab")
	d.input("panel", `{"action":"type","text":"stray"}`).fails("denied", "focus")
	other.do("ungrab")
	d.input("panel", `{"action":"type","text":"home"}`).ok()
	app.says("name home")
	other.neverSaid("name")

	// No grant covers a password manager, not even that of the whole screen.
	const yellow = "#ffff00"
	d.panel("keepassxc", 1050, 500, yellow)
	d.WaitFor("its window", func() bool { return d.call("element_at", `{"x":1300,"y":700}`).Error == "denied" })
	d.AdminFails("password manager", "grant", "add", "desktop", "--workspace", d.Workspace, d.passphrase, "app=KeePassXC", "access=observe")
	d.call("observe", `{"app":"keepassxc"}`).fails("denied", "password manager")
	wantNotIn(t, d.call("observe", `{}`).ok().Body, "keepass")
	d.grant("desktop-screen")
	whole := d.call("screenshot", `{}`).ok()
	colours = whole.colours(image.Rectangle{})
	wantEqual(t, colours[yellow] == 0 && colours[cyan] > 1000 && colours[magenta] > 1000, true)
	wantEqual(t, whole.Scale, 1.0204)
	wantEqual(t, len(whole.colours(seen.frame("Pad").Inset(4))), 1)

	d.call("app", `{"action":"launch","app":"xterm"}`).fails("approval_required")
	wantIn(t, d.Admin("requests"), "control xterm, which is full host access")
}

func TestDesktopAuditsNoTextOfAnApp(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")
	name := seen.ref(`label="Name"`)

	d.act(seen, `{"action":"set_value","ref":%q,"value":"private","verify":{"value":"other"}}`, name).fails("conflict", "private")
	d.act(seen, `{"action":"assert","ref":%q,"verify":{"value":"other"}}`, name).fails("conflict", "private")
	d.act(seen, `{"action":"menu","value":"File > private"}`).fails("not_found", "private", "Export")
	log := d.Admin("audit", "tail", "--json")
	wantIn(t, log, "not verified", "does not hold", "no such item")
	wantNotIn(t, log, "private", "Export")
}

func TestDesktopCallsAreBoundByAContract(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	warned, err := d.Command("adminctl", "grant", "add", "desktop", "--workspace", d.Workspace, d.passphrase, "app=xterm", "access=control").CombinedOutput()
	d.Must(err)
	wantIn(t, string(warned), "control xterm, which is full host access")
	app := d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")
	connect := func(calls, length, output string) {
		file := d.Write(filepath.Join(d.Home, "contract.toml"), fmt.Sprintf(`task = "Fill in the form"
			[tools]
			allow = ["desktop_observe", "desktop_input", "desktop_app"]
			ask = ["desktop_screenshot"]
			[budgets]
			calls = %s
			time = %q
			output = %q`, calls, length, output))
		d.client = d.Connect("--workspace", d.Workspace, "--scopes", "desktop", "--contract", file)
	}
	const click = `{"action":"click",%s}`

	connect("4", "1h", "1MB")
	d.press(d.observe("panel"), "Save").fails("denied", "does not allow desktop_act")
	d.call("screenshot", `{"app":"panel"}`).fails("approval_required")
	d.call("app", `{"action":"activate","app":"xterm"}`).fails("denied", "could not bind", "terminal")
	d.input("panel", click, seen.at("Inert")).ok()
	d.input("panel", click, seen.at(`"Save"`)).fails("denied", "budgets.calls")

	connect("100", "1h", "500B")
	d.observe("panel")
	d.input("panel", click, seen.at(`"Save"`)).fails("denied", "budgets.output")

	connect("10000", "2s", "1MB")
	d.input("panel", `{"action":"wait","ms":3000},`+click, seen.at(`"Save"`)).fails("denied", "budgets.time")
	d.input("panel", click, seen.at(`"Save"`)).fails("denied", "budgets.time")
	app.says("pressed Inert")
	app.neverSaid("pressed Save")
}

func TestDesktopGivesUpOnAFrozenApp(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	app := d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")

	d.Must(app.Process.Signal(syscall.SIGSTOP))
	for _, id := range []int{
		d.send("observe", `{"app":"panel"}`), d.send("screenshot", `{"app":"panel"}`),
		d.send("act", `{"observation_id":%q,"steps":[{"action":"press","ref":%q}]}`, seen.ObservationID, seen.ref(`"Save"`)),
		d.send("input", `{"app":"panel","steps":[{"action":"click",%s}]}`, seen.at(`"Save"`)),
	} {
		d.await(id).fails("timeout", "does not answer")
	}
	wantIn(t, d.call("observe", `{}`).ok().Body, "Title of panel")
	d.Must(app.Process.Signal(syscall.SIGCONT))
	app.neverSaid("pressed")
	d.press(seen, "Save").ok()
	app.says("pressed Save")
}

func TestDesktopStopsAndLetsGo(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	grant := d.control("panel")
	app := d.panel("panel", 100, 100, magenta)
	seen, held := d.ready("panel", "Pad"), d.display().held
	interrupted := func(interrupt func()) answer {
		t.Helper()
		id := d.send("input", `{"app":"panel","steps":[{"action":"down","key":"shift"},{"action":"down",%s},{"action":"wait","ms":40000},
			{"action":"up",%[1]s},{"action":"click",%s}]}`, seen.at("Pad"), seen.at(`"Save"`))
		d.WaitFor("a key and a button to be down", func() bool { return held() == xproto.KeyButMaskShift|xproto.KeyButMaskButton1 })
		interrupt()
		result := d.await(id)
		d.WaitFor("them to be released", func() bool { return held() == 0 })
		return result
	}

	wantEqual(t, *interrupted(func() { d.Admin("grant", "revoke", grant) }).fails("denied", "revoked").Completed, 2)
	d.control("panel")
	interrupted(func() { d.Admin("kill") }).fails("killed")
	d.press(seen, "Save").fails("killed")
	d.Admin("resume", d.passphrase)
	d.control("panel")
	interrupted(d.Crash).fails("outcome_unknown")

	d.observe("panel")
	pid := d.ExecutorPID()
	interrupted(func() { d.Must(syscall.Kill(pid, syscall.SIGSTOP)) }).fails("outcome_unknown", "hung")
	d.Must(syscall.Kill(pid, syscall.SIGCONT))
	interrupted(func() { d.Must(d.desktopd.Process.Signal(syscall.SIGTERM)) }).fails("unavailable", "stopping")
	app.neverSaid("pressed")
}

func TestDesktopPausesForThePassphrase(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	app := d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")

	for _, asker := range []struct {
		args  []string
		opens string
	}{{[]string{"grant", "add", "desktop-screen", "--workspace", d.Workspace}, ""}, {[]string{"watch"}, "u"}} {
		cmd := d.session.Command("adminctl", asker.args...)
		cmd.Env = append(cmd.Env, "TERM=xterm")
		terminal, theirs, err := pty.Open()
		d.Must(err)
		d.Must(pty.Setsize(terminal, &pty.Winsize{Rows: 24, Cols: 100}))
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = theirs, theirs, theirs, true
		d.Must(d.session.Run(cmd))
		theirs.Close()
		t.Cleanup(func() { terminal.Close() })
		for shown := []byte{}; !bytes.Contains(shown, []byte("assphrase")) && !bytes.Contains(shown, []byte("unlock")); {
			more := make([]byte, 4096)
			shown = append(shown, more[:rig.Must(terminal.Read(more))]...)
		}
		go func() { _, _ = io.Copy(io.Discard, terminal) }()
		var pressed time.Time
		d.WaitFor("the prompt", func() bool {
			// The console takes keys that come fast for pasted text.
			if !prompt.Showing(d.State) && time.Since(pressed) > time.Second/2 {
				pressed = time.Now()
				rig.Must(terminal.WriteString(asker.opens))
			}
			return prompt.Showing(d.State)
		})

		before := app.output()
		const press = `{"observation_id":%q,"request_key":%q,"wait_ms":%d,"steps":[{"action":"press","ref":%q}]}`
		d.call("act", press, seen.ObservationID, asker.args[0], 0, seen.ref("Inert")).fails("unavailable", "passphrase")
		waiting := d.send("act", press, seen.ObservationID, asker.args[0], 30_000, seen.ref("Inert"))
		d.call("screenshot", `{"app":"panel","wait_ms":100}`).fails("unavailable", "passphrase")
		wantEqual(t, app.output(), before)
		rig.Must(terminal.WriteString(strings.Repeat("\x7f", 20) + rig.Passphrase + "\r"))
		d.await(waiting).ok()
		d.WaitFor("the press", func() bool { return app.output() == before+"pressed Inert\n" })
	}
}

func TestDesktopSocketsNeedTheirAuthority(t *testing.T) {
	t.Parallel()
	d := bareDesk(t, rig.AsSuiteUser(t))
	d.startDesktopd(nil)
	d.control("panel")
	app := d.panel("panel", 100, 100, magenta)
	seen := d.ready("panel", "Pad")
	ctx, gateway := t.Context(), d.Serve()
	own, public, admission := dial(d.Rig, d.State.DesktopSocket()), dial(d.Rig, d.State.PublicDesktopSocket()), dial(d.Rig, d.State.AdmissionSocket())
	holding := func(scopes ...pb.Scope) context.Context {
		session := rig.Must(pb.NewSessionServiceClient(dial(d.Rig, d.State.LocalSocket())).
			OpenSession(ctx, &pb.OpenSessionRequest{Directories: []string{d.Workspace}, Scopes: scopes}))
		return socket.WithToken(socket.WithOrigin(ctx, gateway.Issuer(), netip.IPv6Loopback()), session.GetToken())
	}
	locally, unscoped := holding(pb.Scope_SCOPE_DESKTOP), holding(tool.DefaultScopes()...)
	remotely := socket.WithToken(socket.WithOrigin(ctx, gateway.Issuer(), netip.IPv6Loopback()), gateway.SignIn("--scopes", "desktop").Access)

	for _, method := range tool.Methods() {
		isTool, isCheck := tool.Options(method).GetScope() == pb.Scope_SCOPE_DESKTOP, method.Name() == "CheckDesktop"
		for _, try := range []struct {
			how      string
			ctx      context.Context
			conn     *grpc.ClientConn
			admitted bool
		}{
			{"with no token", ctx, own, isCheck}, {"with other scopes", unscoped, own, isCheck},
			{"locally", locally, own, isTool || isCheck}, {"remotely", remotely, public, isTool},
			{"with a remote token on the local socket", remotely, own, isCheck}, {"with a local token on the public socket", locally, public, false},
			{"on the admission socket", socket.WithPassphrase(locally, rig.Passphrase), admission, false},
		} {
			if code := invoke(try.ctx, try.conn, method, sample(method.Input())); (code != fault.Denied) != try.admitted || code == fault.Internal {
				t.Errorf("%s %s: got %v", method.Name(), try.how, code)
			}
		}
	}

	// A token that was good is of no use without an executor.
	save := seen.frame(`"Save"`).Min.Add(image.Pt(9, 9))
	click := func() error {
		_, err := pb.NewDesktopServiceClient(public).SendDesktopInput(remotely, &pb.SendDesktopInputRequest{App: "panel", Steps: []*pb.InputStep{
			{Action: pb.InputAction_INPUT_ACTION_CLICK, X: new(int32(save.X)), Y: new(int32(save.Y))},
		}})
		return err
	}
	d.Admin("stop")
	wantEqual(t, fault.Is(click(), fault.Unavailable), true)
	app.neverSaid("pressed")
	d.Admin("status")
	d.Must(click())
	app.says("pressed Save")

	d.Admin("workspace", "set", d.Workspace, "--deny", "desktop_input")
	wantIn(t, fault.From(click()).Message, "denies desktop_input")
}
