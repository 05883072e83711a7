package e2e

import (
	"os"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestBrowserIsNotMisledByOrdinaryPages(t *testing.T) {
	s := newSurfer(rig.New(t))

	// A click on a control is not one on another within it.
	p := s.show(`<p id="said"></p><div onclick="said.append('opened')" style="position: relative; width: 200px; height: 100px">Card
		<button onclick="event.stopPropagation(); said.append('deleted')" style="position: absolute; inset: 30px">Delete</button></div>
		<input type="checkbox" id="terms" hidden><label for="terms">I accept <a href="/absent">the terms and conditions of this site</a></label>
		<div role="menuitem" style="width: fit-content"><button onclick="said.append(' chosen')">Only</button></div>`)
	acted := s.act(p.on("click", "Card Delete"), p.on("check", "I accept the terms and conditions of this site"), p.on("click", "Only"))
	wantIn(t, acted.Body, `+ "opened chosen"`, "checked")
	wantEqual(t, acted.URL, p.URL)
	wantIn(t, s.act(`"action":"uncheck","selector":"#terms"`).Body, "- checkbox")

	// A form's fields hide its own properties of the same names.
	p = s.show(`<form aria-label="Booking"><input name="children"><input name="matches"><input name="attributes"><input name="localName"></form>`)
	s.act(p.on("hover", "Booking"))
	wantIn(t, s.view(pb.PageView_PAGE_VIEW_HTML), `<input name="attributes">`)

	p = s.show(`<button><svg><style>.a { fill: red }</style><title>Trash</title><desc>Made with Draw</desc></svg></button>
		<svg><title>Sales</title><metadata>unseen</metadata><defs><text>unseen</text></defs><text y="20">March</text></svg>
		<div id="panel" style="height: 0; overflow: hidden">Answer <button>Within</button><p style="position: fixed; top: 0">Escaped</p></div>
		<input type="button" value="Unfold" onclick="panel.style.height = 'auto'; this.value = 'Fold up'">`)
	wantIn(t, p.Body, `button "Trash"`, `img "Sales"`, `"March"`, `"Escaped"`)
	wantNotIn(t, p.Body+s.view(pb.PageView_PAGE_VIEW_TEXT), "fill", "Draw", "unseen", "Answer", "Within")
	wantIn(t, s.act(p.on("click", "Unfold"), `"action":"wait","text":"Fold up"`).Body, `+ "Answer"`, `+ button "Within"`)

	p = s.show(`<button onclick="this.after('[' + prompt('Name?', 'Ann') + ']')">Ask</button>`)
	wantIn(t, s.act(p.on("click", "Ask"), `"action":"dialog","how":"accept"`).Body, `"[Ann]"`)
	wantIn(t, s.act(p.on("click", "Ask"), `"action":"dialog","how":"accept","text":""`).Body, `"[][Ann]"`)
	s.actFails("invalid_argument", `"action":"wait","ref":"#spinner","how":"gone"`)
	s.actFails("invalid_argument", `"action":"wait","text":" "`)

	left := s.page(&pb.EvaluateInPageRequest{Expression: "location = '/slow'; await new Promise(() => {})"})
	wantIn(t, left.Note, "navigated")
	wantEqual(t, left.URL, s.origin+"/slow")

	// It has no doctype.
	s.Write("part.html", `<button onclick="this.append('ed')">Press</button>`)
	p = s.show(`<object data="part.html">fallback</object><embed src="part.html" type="text/html"><a href="/download?name=a.csv">Report</a>`)
	wantEqual(t, strings.Count(p.Body, `button "Press"`), 2)
	wantNotIn(t, p.Body, "fallback")
	wantIn(t, s.act(p.on("click", "Press")).Body, `+ button "Pressed"`)

	// A call that fails saves no download.
	wantEqual(t, s.Reply(s.SendJSON("browser_act", steps(2000, p.on("click", "Report"), `"action":"wait","text":"absent"`))).Error, "timeout")
	wantIn(t, s.OK(&pb.ClosePageRequest{}).Note, "no call had saved")
}

func TestBrowserStartsNoMailProgram(t *testing.T) {
	s := newSurfer(rig.New(t))
	p := s.show(`<a href="mailto:ann@site.test">Write</a>`)
	wantIn(t, s.act(p.on("click", "Write")).Body, "blocked")
	wantNotIn(t, s.view(pb.PageView_PAGE_VIEW_CONSOLE), "external handler")
	wantIn(t, s.act(`"action":"history","how":"back"`).Body, `link "Write"`)
}

func TestBrowserIsCheckedByDoctor(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	program := r.Home + "/programs/browser"
	r.Env = append(r.Env, "PADDOCK_BROWSER="+program)
	health := func() string {
		for _, check := range rig.AdminJSON[[]struct{ Name, Health string }](r, "doctor") {
			if check.Name == "browser" {
				return check.Health
			}
		}
		return ""
	}
	wantEqual(t, health(), "warning")
	r.Write(program, "#!/bin/sh\n")
	wantEqual(t, health(), "warning")
	r.Must(os.Chmod(program, 0o755))
	wantEqual(t, health(), "ok")
}

func TestAPopupsDialogIsAnsweredFromTheTabsThatItHoldsUp(t *testing.T) {
	s := newSurfer(rig.New(t))
	s.Write("asks.html", `<!doctype html><script>const sure = confirm('Sure?'); opener?.document.body.append('said ' + sure)</script>`)
	p := s.show(`<button onclick="window.open('asks.html')">Same</button><button onclick="this.after(window.open().prompt('Name?'))">Blank</button>
		<button onclick="window.open('asks.html', '', 'noopener')">Apart</button>
		<button onclick="window.open(origin.replace('localhost', '127.0.0.1') + '/asks.html')">Elsewhere</button>
		<button onclick="window.open('asks.html?isolated')">Isolated</button>`)

	asked := s.act(p.on("click", "Same"), `"action":"wait","text":"said"`)
	wantEqual(t, asked.Dialog, "confirm Sure?")
	wantEqual(t, len(asked.OpenedTabs), 1)
	wantIn(t, s.Fails("conflict", &pb.ReadPageRequest{}).Text, "Sure?")
	s.Fails("conflict", &pb.OpenPageRequest{TabId: p.TabID, Url: p.URL})
	wantIn(t, s.act(`"action":"dialog","how":"accept"`, `"action":"wait","text":"said"`).Body, "said true")
	wantIn(t, s.act(p.on("click", "Blank"), `"action":"dialog","how":"accept","text":"Ann"`).Body, `+ "Ann"`)

	// These have processes of their own.
	for _, name := range []string{"Apart", "Elsewhere", "Isolated"} {
		popups := s.act(p.on("click", name)).OpenedTabs
		wantEqual(t, len(popups), 1)
		s.WaitFor("the popup's dialog", func() bool { return s.Call(&pb.ReadPageRequest{TabId: popups[0]}).Error == "conflict" })
		wantIn(t, s.OK(&pb.ReadPageRequest{TabId: p.TabID}).Body, `button "Same"`)
	}
}
