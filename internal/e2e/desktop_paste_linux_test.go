package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

// copied has another app put text on the clipboard, and waits until it is there.
func (d *desk) copied(text, target string) {
	d.T.Helper()
	copier := d.session.Command("xclip", "-quiet", "-selection", "clipboard", "-target", target)
	copier.Stdin = strings.NewReader(text)
	d.Must(d.session.Run(copier))
	d.WaitFor("the copy", func() bool {
		got, _ := d.session.Command("xclip", "-o", "-selection", "clipboard", "-target", target).Output()
		return string(got) == text
	})
}

// showing waits until the panel's tree has the text.
func (d *desk) showing(text string) (seen answer) {
	d.T.Helper()
	d.WaitFor("the panel to show "+text, func() bool {
		seen = d.observe("panel")
		return strings.Contains(seen.Body, text)
	})
	return seen
}

func TestDesktopPastesOnlyWithTheClipboardsGrant(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.control("panel")
	app := d.panel("panel", 100, 100, magenta)
	app.do("toolbar")
	seen := d.ready("panel", "Coller")
	d.copied("copied", "UTF8_STRING")
	name, secret, file := seen.at(`label="Name"`), seen.at(`label="Secret"`), seen.at(`"File"`)
	const item, escape = `menu_item "Paste"`, `{"action":"key","key":"escape"}`
	refused := func(steps string, args ...any) {
		t.Helper()
		d.input("panel", steps, args...).fails("approval_required", "Paste", "desktop-clipboard access=read")
	}

	d.input("panel", `{"action":"click",%s},{"action":"click","button":"right",%[1]s}`, name).ok()
	menu := d.showing(item)
	refused(`{"action":"click",%s}`, menu.at(item))
	refused(`{"action":"key","key":"p"}`)
	refused(`{"action":"type","text":"p"}`)
	refused(`{"action":"key","key":"down"},{"action":"key","key":"enter"}`)
	d.input("panel", escape).ok()
	refused(`{"action":"click",%s}`, seen.at("Coller"))
	d.act(seen, `{"action":"focus","ref":%q}`, seen.ref("Coller")).ok()
	refused(`{"action":"type","text":"x "}`)

	// Other items need no grant.
	d.input("panel", `{"action":"click",%s}`, file).ok()
	fileMenu := d.showing(item)
	d.input("panel", `{"action":"key","key":"down"},{"action":"key","key":"enter"}`).ok()
	app.says("chose Export…")
	refused(`{"action":"down",%s},{"action":"move",%s}`, file, fileMenu.at(item))
	d.input("panel", escape).ok()

	// What ran before the refusal does not run again under the same key.
	keyed := fmt.Sprintf(`{"app":"panel","request_key":"k","steps":[{"action":"click",%s},{"action":"click",%s}]}`, seen.at("Inert"), seen.at("Coller"))
	wantEqual(t, *d.call("input", "%s", keyed).fails("approval_required").Completed, 1)
	d.grant("desktop-clipboard", "access=read")
	d.call("input", "%s", keyed).fails("approval_required")
	app.neverSaid("copied", "chose Paste", "pressed Coller")
	wantEqual(t, strings.Count(app.output(), "pressed Inert"), 1)

	// The grant opens no road into a password field.
	d.input("panel", `{"action":"click","button":"right",%s}`, secret).fails("denied", "password")
	d.input("panel", `{"action":"down",%s},{"action":"move",%s}`, name, secret).fails("denied", "step 2", "password")
	d.input("panel", `{"action":"click",%s},{"action":"click",%s}`, secret, file).ok()
	fileMenu = d.showing(item)
	d.input("panel", `{"action":"click",%s}`, fileMenu.at(item)).fails("denied", "password")
	d.act(fileMenu, `{"action":"press","ref":%q}`, fileMenu.ref(item)).fails("denied", "password")
	app.neverSaid("secret", "chose Paste")

	// A list that opens over a password field still takes keys.
	d.input("panel", escape+`,{"action":"click",%s}`, seen.at("combo_box")).ok()
	d.showing("Green")
	d.input("panel", `{"action":"key","key":"end"},{"action":"key","key":"enter"}`).ok()
	app.says("colour Green")

	d.input("panel", `{"action":"click",%s},{"action":"click","button":"right",%[1]s}`, name).ok()
	d.input("panel", `{"action":"click",%s}`, d.showing(item).at(item)).ok()
	app.says("name copied")

	d.copied("secret", "x-kde-passwordManagerHint")
	d.input("panel", `{"action":"key","key":"ctrl+v"}`).fails("denied", "password manager")
	d.press(seen, "Coller").fails("denied", "password manager")
}

func TestDesktopSeesTheMenuOfAPressThatTheWindowManagerHeldUp(t *testing.T) {
	t.Parallel()
	// A held button hides the window manager's grab, and a popup makes it look like a menu's.
	for press, command := range map[string]string{"down": "sync", "click": "toast"} {
		t.Run(press, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t)
			d.control("panel")
			app, x := d.panel("panel", 100, 100, magenta), d.display()
			file := d.ready("panel", "Save").at(`"File"`)
			d.copied("copied", "UTF8_STRING")
			const item = `menu_item "Paste"`
			d.input("panel", `{"action":"click",%s}`, file).ok()
			paste := d.showing(item).at(item)
			choose := func() answer {
				t.Helper()
				d.input("panel", `{"action":"key","key":"escape"}`).ok()
				app.do(command)
				d.Must(d.session.Manager.Signal(syscall.SIGSTOP))
				sent := d.send("input", `{"app":"panel","steps":[{"action":%q,%s},{"action":"wait","ms":600},{"action":"click",%s}]}`, press, file, paste)
				d.WaitFor("the press", func() bool { return x.held() != 0 })
				// Nothing shows that the next step is being held back, so it gets time to go wrong.
				time.Sleep(time.Second)
				d.Must(d.session.Manager.Signal(syscall.SIGCONT))
				return d.await(sent)
			}
			choose().fails("approval_required", "Paste")
			app.neverSaid("chose Paste")
			d.grant("desktop-clipboard", "access=read")
			choose().ok()
			app.says("chose Paste")
		})
	}
}

func TestDesktopTakesAMenuThatItCannotReadForAPaste(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.session.Env = append(d.session.Env, "GSK_RENDERER=cairo")
	d.control("four")
	printed := d.logged(d.script("four.py", "four"))
	seen := d.ready("four", `button "Go" [`)
	d.copied("copied", "UTF8_STRING")

	d.input("four", `{"action":"click","button":"right",%s}`, seen.at("value_withheld")).ok()
	// Backspace does nothing in a menu, nor in an empty field.
	d.WaitFor("the menu", func() bool { return d.input("four", `{"action":"key","key":"backspace"}`).IsError })
	d.input("four", `{"action":"key","key":"p"}`).fails("approval_required", "desktop-clipboard")
	d.input("four", `{"action":"key","key":"escape"}`).ok()
	d.press(seen, "Go").ok()
	d.WaitFor("the press", func() bool { return printed() == "go \n" })
}
