package e2e

import (
	"fmt"
	"image"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// These tests do not run in parallel: a browser takes all of a small machine.

func TestBrowserTestsAReactAppWithTheNetworkOff(t *testing.T) {
	r := rig.New(t)
	r.Must(os.CopyFS(r.Workspace, os.DirFS(browserFixtures+"/app")))
	install := exec.Command("npm", "ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund")
	install.Dir = r.Workspace
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("installing the app: %v\n%s", err, out)
	}
	r.Own(r.Workspace)
	r.Write("notes.txt", "from the workspace")
	s := surfer{Rig: r, Client: r.Connect()}
	up := s.OK(&pb.RunJobRequest{Command: `NO_COLOR=1 node node_modules/vite/bin/vite.js --port ${PORT:-5173}`, Until: `localhost:\d+/`})
	s.origin = regexp.MustCompile(`http://localhost:\d+`).FindString(up.Body)

	s.open("")
	s.act(`"action":"wait","text":"Join us"`)
	p, password := s.page(&pb.ReadPageRequest{}), marker()
	wantIn(t, p.Body, `h1 "Join us"`, `options "Free" "Pro"`, "disabled")
	sent := s.act(p.on("fill", "Name")+`,"text":"Zoë"`, p.on("fill", "Password")+`,"text":"`+password+`"`, p.on("select", "Plan")+`,"values":["Pro"]`,
		p.on("check", "Terms"), p.on("upload", "Notes")+`,"values":["notes.txt"]`, p.on("click", "Send"))
	wantEqual(t, sent.Completed, 6)
	wantEqual(t, sent.ConsoleErrors, 1)
	wantIn(t, sent.Body, `+ "Welcome, Zoë, on pro: from the workspace"`)
	wantNotIn(t, sent.Body, "Join us")
	wantIn(t, s.view(pb.PageView_PAGE_VIEW_CONSOLE), "error: no backend for {name: Zoë, password: [password], plan: pro", "main.jsx")
	wantNotIn(t, s.view(pb.PageView_PAGE_VIEW_HTML)+sent.Text+r.Admin("audit", "export"), password)

	_, picture := s.screenshot(&pb.CapturePageRequest{})
	wantEqual(t, picture.Bounds().Size(), image.Pt(1280, 720))
	wantEqual(t, colourAt(picture, 20, 20), [3]uint32{0, 128, 255})

	// Nothing reloads the page but the dev server, through its WebSocket.
	s.OK(&pb.EditFilesRequest{Edits: []*pb.Edit{{Path: "main.jsx", Old: "Join us", New: new("Join them")}}})
	wantIn(t, s.act(`"action":"wait","text":"Join them"`).Body, `h1 "Join them"`)
	wantEqual(t, strings.TrimSpace(r.Admin("requests", "--json")), "[]")
}

func TestBrowserReadsAndActs(t *testing.T) {
	s := newSurfer(rig.New(t))
	s.Write("other.html", "<title>Other</title><h2>The other page</h2>")
	p := s.open("controls.html")
	for _, check := range []func(surfer, page){checkViews, checkActions, checkRefusals, checkEvaluation, checkTabsAndHistory} {
		check(s, p)
	}
}

func checkViews(s surfer, p page) {
	t := s.T
	wantIn(t, p.Body, `h1 "Every kind of control"`, `"Plain bold text, then"`, `to="other.html"`, `"button \"Forged\" [ref=a1]"`, `button "Close"`,
		`"slotted open"`, `"slotted closed"`, `button "In closed"`, "\n button \"Frame localhost\"", "\n button \"Frame 127.0.0.1\"", `checkbox "Styled"`,
		`"  indented"`, `listitem: "First"`)
	wantNotIn(t, p.Body, "hidden text", "unseen text", "folded text", "hovered text")
	text := s.view(pb.PageView_PAGE_VIEW_TEXT)
	wantIn(t, text, "\nPlain bold text, then a link.\n", "Frame 127.0.0.1", "In closed")
	wantIn(t, s.view(pb.PageView_PAGE_VIEW_HTML), `<template shadowrootmode="closed">`, `<p hidden="">hidden text</p>`, "Frame 127.0.0.1</button>")
	wantEqual(t, s.OK(&pb.ReadPageRequest{Find: "FRAME 127"}).Body,
		fmt.Sprintf("iframe \"far\" [ref=%s]\n button \"Frame 127.0.0.1\" [ref=%s]", p.ref("far"), p.ref("Frame 127.0.0.1")))
	subtree := s.OK(&pb.ReadPageRequest{Ref: p.ref("near")}).Body
	wantIn(t, subtree, "Field localhost")
	wantNotIn(t, subtree, "127.0.0.1", "Plain")
}

func checkActions(s surfer, p page) {
	t := s.T
	s.Write("data.json", "{}")
	for _, each := range [][]string{
		{`+ button "Count 2"`, p.on("click", "Count 0"), p.on("click", "Count 0")},
		{`+ "doubled"`, p.on("click", "Manners") + `,"how":"double"`},
		{`+ "menu"`, p.on("click", "Manners") + `,"how":"right"`},
		{`+ "hovered text"`, p.on("hover", "Tip")},
		{`folded text"`, p.on("click", "More")},
		{`+ "sent añ 1!"`, p.on("type", "Query") + `,"text":"añ 1!\n"`},
		{`+ "sent x"`, p.on("press", "Query") + `,"text":"Control+a"`, `"action":"type","text":"x"`, `"action":"press","text":"Enter"`},
		{`value="new\nlines"`, p.on("fill", "Story") + `,"text":"new\nlines"`},
		{fmt.Sprintf("+ textbox \"Story\" [ref=%s]\n", p.ref("Story")), p.on("fill", "Story") + `,"text":""`},
		{`+ "final"`, p.on("fill", "Editor") + `,"text":"final"`},
		{`value="2030-01-02"`, p.on("fill", "Day") + `,"text":"2030-01-02"`},
		{`value="Apple","Plum"`, p.on("select", "Fruit") + `,"values":["Apple","p"]`},
		{`] checked`, p.on("check", "Styled"), p.on("check", "Styled")},
		{fmt.Sprintf("+ checkbox \"Styled\" [ref=%s]\n", p.ref("Styled")), p.on("uncheck", "Styled")},
		{`+ "picked data.json application/json"`, p.on("upload", "Choose") + `,"values":["data.json"]`},
		{`+ "dropped card"`, p.on("drag", "Card") + `,"to":"#bin"`},
		{`+ "slid"`, `"action":"drag","selector":"#knob","to":"#end"`},
		{`+ "scrolled"`, `"action":"scroll","selector":"[onscroll]","how":"down"`},
		{`+ "late answer"`, p.on("click", "Fetch")},
		{`+ "late click"`, p.on("click", "Unlock"), p.on("click", "Late")},
		{`+ "open shadow"`, p.on("click", "In open")},
		{`+ "closed shadow"`, p.on("click", "In closed")},
		{`+ "clicked at 127.0.0.1"`, p.on("click", "Frame 127.0.0.1")},
		{`+ "clicked at localhost"`, p.on("click", "Frame localhost")},
		{`value="far away"`, `"action":"fill","selector":"[aria-label='Field 127.0.0.1']","text":"far"`, `"action":"type","text":" away"`},
	} {
		wantIn(t, s.act(each[1:]...).Body, each[0])
	}
	wantEqual(t, s.eval("keys.slice(0, 5)"), `["KeyA","","Space","Digit1","Digit1"]`)
	s.eval("scrollTo(0, 0)")
	s.act(`"action":"scroll"`)
	wantEqual(t, s.eval("scrollY"), "576")
}

func checkRefusals(s surfer, p page) {
	t := s.T
	wantIn(t, s.actFails("timeout", p.on("hover", "Tip"), p.on("click", "Covered"), p.on("click", "Fetch")), "step 2 (click)", "1 of 3 steps ran", "covered by <div#cover>")
	wantIn(t, s.actFails("conflict", `"action":"click","selector":".twin"`), "matches 2 elements", p.ref("Twin"))
	wantIn(t, s.actFails("timeout", `"action":"click","selector":"#absent"`), "matches nothing")
	wantIn(t, s.actFails("invalid_argument", `"action":"click","selector":"a:has-text('x')"`), "not a CSS selector")
	wantIn(t, s.actFails("invalid_argument", p.on("fill", "Manners")+`,"text":"x"`), "takes no text")
	wantIn(t, s.actFails("invalid_argument", p.on("fill", "Day")+`,"text":"soon"`), "date input")
	wantIn(t, s.actFails("invalid_argument", p.on("click", "Delete Ann"), `"action":"fill"`), "step 2", "no step ran")
	wantIn(t, s.actFails("timeout", `"action":"wait","text":"Twin","how":"gone"`), "still there")
	s.eval("row.textContent = 'Delete Bob'")
	wantIn(t, s.actFails("stale", p.on("click", "Delete Ann")), `is now "Delete Bob"`)
	wantNotIn(t, s.view(pb.PageView_PAGE_VIEW_TEXT), "through the cover", "deleted")

	s.eval("cover.remove()")
	wantIn(t, s.act(p.on("click", "Covered")).Body, "through the cover")
	bob := s.page(&pb.ReadPageRequest{Find: "bob"})
	wantIn(t, s.act(bob.on("click", "Delete Bob")).Body, "deleted")
	s.eval("row.remove()")
	wantIn(t, s.actFails("stale", bob.on("click", "Delete Bob")), "no longer on the page")
}

func checkEvaluation(s surfer, p page) {
	t := s.T
	wantEqual(t, s.eval(`const o = {n: 1n, m: new Map([[1, 2]]), e: said}; o.self = o; await o`), `{"n":"1","m":[[1,2]],"e":"<output#said>","self":"[circular]"}`)
	wantEqual(t, s.eval(`fetch('/slow').then((r) => r.text())`), "late answer")
	wantEqual(t, s.eval(`[typeof require, typeof process, typeof refOf].join()`), "undefined,undefined,undefined")
	wantEqual(t, s.OK(&pb.EvaluateInPageRequest{Ref: p.ref("Field 127.0.0.1"), Expression: "element.value + location.hostname"}).Body, "far away127.0.0.1")
	wantIn(t, s.Fails("invalid_argument", &pb.EvaluateInPageRequest{Expression: "absent()"}).Message, "ReferenceError")
}

func checkTabsAndHistory(s surfer, p page) {
	t := s.T
	popups := s.act(p.on("click", "Popup")).OpenedTabs
	if len(popups) != 1 {
		t.Fatalf("the popups are %q", popups)
	}
	wantIn(t, s.OK(&pb.OpenPageRequest{TabId: popups[0]}).Body, "The other page")
	s.actFails("stale", p.on("click", "a link"))
	wantIn(t, s.view(pb.PageView_PAGE_VIEW_TABS), p.TabID+" "+p.URL+` "Controls"`, popups[0])
	s.OK(&pb.ClosePageRequest{TabId: popups[0]})
	s.Fails("not_found", &pb.ReadPageRequest{TabId: popups[0]})

	s.Write("closing.html", `<button onclick="window.close()">Bye</button>`)
	closing := s.page(&pb.OpenPageRequest{TabId: s.page(&pb.EvaluateInPageRequest{Expression: "void open('closing.html')"}).OpenedTabs[0]})
	wantEqual(t, s.act(closing.on("click", "Bye")).Completed, 1)
	s.WaitFor("the popup to close itself", func() bool { return !strings.Contains(s.view(pb.PageView_PAGE_VIEW_TABS), closing.TabID) })

	s.eval("onbeforeunload = (event) => event.preventDefault()")
	wantIn(t, s.act(p.on("click", "a link")).Dialog, "beforeunload")
	wantEqual(t, s.act(`"action":"dialog","how":"dismiss"`).URL, p.URL)
	wantEqual(t, s.act(p.on("click", "a link"), `"action":"dialog","how":"accept"`, `"action":"wait","url":"/other.html"`).Body, `h2 "The other page"`)
	s.actFails("stale", p.on("click", "Fetch"))
	wantIn(t, s.act(`"action":"history","how":"back"`).Body, "Every kind")
	wantIn(t, s.act(`"action":"history","how":"forward"`).Body, "The other page")
	s.actFails("not_found", `"action":"history","how":"forward"`)
	s.Write("other.html", "edited")
	wantEqual(t, s.act(`"action":"history","how":"reload"`).Body, `"edited"`)
	missing := s.page(&pb.OpenPageRequest{TabId: p.TabID, Url: s.origin + "/absent", Viewport: "390x844"})
	wantEqual(t, missing.Status, 404)
	wantIn(t, s.view(pb.PageView_PAGE_VIEW_NETWORK), "GET "+s.origin+"/absent: 404 Not Found")
	wantEqual(t, s.eval("innerWidth"), "390")
}

func TestBrowserKeepsPasswordsOutOfEveryView(t *testing.T) {
	s := newSurfer(rig.New(t))
	typed, preset := `p&ss "wörd" `+marker(), marker()
	p := s.show(`<form action="absent"><input type="password" name="p" aria-label="Typed" oninput="this.setAttribute('value', this.value);
		echo.textContent = document.title = this.value; console.log(JSON.stringify([this.value])); fetch('absent?' + encodeURIComponent(this.value))">
		<input type="password" value="` + preset + `"><input type="password" value="pin"><input value="ordinary"><button>Go</button></form>
		<p id="echo"></p><button onclick="document.querySelectorAll('input').forEach((i) => i.type = 'text')">Show</button>`)
	all := p.Text + s.act(p.on("fill", "Typed")+`,"text":`+fmt.Sprintf("%q", typed), p.on("click", "Show")).Text
	everyView := func() {
		for view := pb.PageView_PAGE_VIEW_SNAPSHOT; view <= pb.PageView_PAGE_VIEW_TABS; view++ {
			all += s.view(view)
		}
	}
	everyView()
	wantEqual(t, s.OK(&pb.ReadPageRequest{Find: preset[:10]}).Body, "")
	all += s.eval("document.forms[0].p.value") + s.act(p.on("click", "Go")).Text
	everyView()
	wantNotIn(t, all+s.Admin("audit", "export"), typed[len(typed)-20:], preset, `"pin"`)
	wantIn(t, all, `value="ordinary"`, "password filled", `log: ["[password]"]`, "absent?[password]: 404", "absent?p=[password]")
}

func TestBrowserCopesWithLargePages(t *testing.T) {
	s := newSurfer(rig.New(t))
	var rows strings.Builder
	for i := range 8000 {
		fmt.Fprintf(&rows, `<tr><td>Row %d<td><button onclick="this.parentNode.previousSibling.append(' done')">Pick %[1]d</button>`, i)
	}
	p := s.show(`<nav aria-label="Top"><a href="/">Home</a></nav><table>` + rows.String())
	wantEqual(t, len(p.Text) <= 16000, true)
	wantIn(t, p.Text, "narrows with ref or find")
	wantEqual(t, strings.Count(s.OK(&pb.ReadPageRequest{Ref: p.ref("Top")}).Body, "\n"), 1)
	clicked := s.act(s.page(&pb.ReadPageRequest{Find: `"Row 7777"`}).on("click", "Pick 7777"))
	wantIn(t, clicked.Body, `+ row: "Row 7777 done"`)
	wantEqual(t, len(clicked.Text) < 1000, true)
	// The cursor goes on in the page as it was.
	whole := p.Body
	for cursor := p.NextCursor; cursor != ""; {
		next := s.OK(&pb.ReadPageRequest{Cursor: cursor, MaxBytes: 40000})
		whole, cursor = whole+next.Body, next.NextCursor
	}
	wantEqual(t, strings.Count(whole, `button "Pick `), 8000)
	wantNotIn(t, whole, "done")

	s.show(`<body style="margin: 0"><div style="width: 1200px; height: 30000px; background: linear-gradient(red 15680px, blue 15680px)"></div>
		<div id="spot" style="position: absolute; top: 20000px; left: 50px; width: 200px; height: 100px; background: lime"></div>`)
	head, tile := s.screenshot(&pb.CapturePageRequest{Tile: 11})
	wantIn(t, head, `"offset_y":15680`, `"scale":1,`, `"tiles":20`)
	wantEqual(t, tile.Bounds().Size(), image.Pt(1280, 1568))
	wantEqual(t, colourAt(tile, 10, 2), [3]uint32{0, 0, 255})
	s.Fails("invalid_argument", &pb.CapturePageRequest{Tile: 21})
	head, spot := s.screenshot(&pb.CapturePageRequest{Selector: "#spot"})
	wantIn(t, head, `"offset_x":50,"offset_y":20000`)
	wantEqual(t, spot.Bounds().Size(), image.Pt(200, 100))
	wantEqual(t, colourAt(spot, 199, 99), [3]uint32{0, 255, 0})
	s.OK(&pb.OpenPageRequest{TabId: s.page(&pb.ReadPageRequest{}).TabID, Viewport: "3136x1000"})
	head, wide := s.screenshot(&pb.CapturePageRequest{})
	wantIn(t, head, `"scale":0.5`)
	wantEqual(t, wide.Bounds().Size(), image.Pt(1568, 500))
}

func TestBrowserReportsDialogsAndMovesFilesThroughTheFileLayer(t *testing.T) {
	r := rig.New(t)
	secret := marker()
	r.Write(".env", secret)
	r.Write("denied", secret)
	r.Write("held", secret)
	r.Admin("workspace", "add", r.Workspace, "--deny", "file_read:denied", "--ask", "file_read:held")
	s := newSurfer(r)
	s.Write("downloads/report.csv", "the operator's")
	html := `<script>alert('on load')</script><p id="said"></p><button onclick="said.append(confirm('Sure?'))">Ask</button>
		<button onclick="said.append(prompt('Name?'))">Prompt</button><a href="/download?name=report.csv">Report</a><a href="/download?name=.envrc">Dotted</a>
		<button onclick="Object.assign(document.createElement('a'), {href: window.URL.createObjectURL(new Blob(['made'])), download: 'made.txt'}).click()">Make</button>
		<input type="file" aria-label="File" onchange="this.files[0].text().then((text) => said.append(text))">`
	first := s.show(html)
	wantEqual(t, first.Dialog, "alert on load")
	wantIn(t, s.Fails("conflict", &pb.ReadPageRequest{}).Text, "on load", "accept")
	p := s.act(`"action":"dialog","how":"accept"`)

	began := time.Now()
	asked := s.act(p.on("click", "Ask"), p.on("click", "Report"))
	wantEqual(t, time.Since(began) < 2*time.Second, true)
	wantEqual(t, asked.Dialog, "confirm Sure?")
	wantEqual(t, asked.Completed, 1)
	wantIn(t, s.act(`"action":"dialog","how":"dismiss"`).Body, `+ "false"`)
	wantIn(t, s.act(p.on("click", "Prompt"), `"action":"dialog","how":"accept","text":"Ann"`).Body, `+ "falseAnn"`)

	wantEqual(t, fmt.Sprint(s.act(p.on("click", "Report")).Downloads), "[downloads/report-2.csv]")
	wantEqual(t, s.Read("downloads/report-2.csv")+s.Read("downloads/report.csv"), "a,b\n1,2\nthe operator's")
	wantEqual(t, fmt.Sprint(s.act(p.on("click", "Dotted")).Downloads), "[downloads/envrc]")

	wantEqual(t, fmt.Sprint(s.act(p.on("click", "Make")).Downloads), "[downloads/made.txt]")

	s.Must(os.Symlink(".env", s.Path("link")))
	for _, path := range []string{".env", "link", "denied", "held", s.Write(s.Home+"/outside", secret)} {
		s.actFails("denied", p.on("upload", "File")+`,"values":["`+path+`"]`)
	}
	s.Must(os.Truncate(s.Write("large", ""), 32<<20+1))
	s.actFails("too_large", p.on("upload", "File")+`,"values":["large"]`)
	s.act(p.on("upload", "File")+`,"values":["downloads/report.csv"]`, `"action":"wait","text":"the operator's"`)
	wantNotIn(t, s.view(pb.PageView_PAGE_VIEW_TEXT), secret)
	wantEqual(t, fmt.Sprint(s.open("download?name=direct.csv").Downloads), "[downloads/direct.csv]")

	// Another caller has another browser, and here no right to the workspace's files.
	s.OK(&pb.EvaluateInPageRequest{TabId: first.TabID, Expression: "document.cookie = 'who=first'"})
	other := surfer{r, r.Connect("--workspace", r.Workspace, "--scopes", "browser"), s.origin}
	other.Fails("not_found", &pb.ReadPageRequest{TabId: first.TabID})
	other.show(html)
	p = other.act(`"action":"dialog","how":"accept"`)
	wantEqual(t, other.eval("document.cookie"), "")
	wantEqual(t, s.eval("document.cookie"), "who=first")
	wantIn(t, other.actFails("denied", p.on("upload", "File")+`,"values":["downloads/report.csv"]`), "scope read")
	wantIn(t, other.act(p.on("click", "Report")).Text, "was not saved", "scope write")
	wantEqual(t, s.Exists("downloads/report-3.csv"), false)
}
