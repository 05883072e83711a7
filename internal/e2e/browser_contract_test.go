package e2e

import (
	"fmt"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestBrowserIsBoundByItsCallersContract(t *testing.T) {
	r := rig.New(t)
	names := serveNames(r)
	passphrase := r.SetPassphrase()
	listed, unlisted := newWitness(r, saying("listed")), newWitness(r, saying("unlisted"))
	secret := marker()
	r.Write("private/list", secret)
	r.Write("notes", "public notes")
	r.Mkdir("downloads")
	free := newSurfer(r)
	r.Admin("workspace", "set", r.Workspace, "--network", "public,127.0.0.1:"+listed.port+",127.0.0.1:"+unlisted.port, passphrase)
	connect := func(write string, args ...string) surfer {
		file := saveContract(r, `tools.allow = ["*"]
			network.allow = ["listed.test:`+listed.port+`"]
			paths = {read = ["."], write = ["`+write+`"], deny = ["private"]}`+noBudgets)
		return surfer{Rig: r, Client: r.Connect(append(args, "--workspace", r.Workspace, "--contract", file)...)}
	}
	serving := func(s surfer) surfer {
		up := s.OK(&pb.RunJobRequest{Command: "node serve.mjs", Until: `up \d+`})
		s.origin = "http://localhost:" + strings.TrimSpace(strings.TrimPrefix(up.Body, "up "))
		return s
	}
	s, other := serving(connect("downloads")), serving(connect("notes"))

	// network.allow binds pages, whatever the workspace allows, and files no request.
	wantIn(t, s.OK(&pb.OpenPageRequest{Url: "listed.test:" + listed.port}).Body, "listed")
	wantIn(t, s.Fails("denied", &pb.OpenPageRequest{Url: "unlisted.test:" + unlisted.port}).Message, "network.allow")
	for host, why := range map[string]string{"unlisted.test": "network.allow", "127.0.0.1": "no job under this contract"} {
		s.open(unlisted.routes(host))
		s.act(`"action":"wait","text":"all tried"`)
		wantIn(t, s.view(pb.PageView_PAGE_VIEW_NETWORK), why)
	}
	wantEqual(t, unlisted.String(), "  ")
	wantEqual(t, names.wasAsked("unlisted.test"), false)
	wantEqual(t, len(requestedHosts(r)), 0)

	// localhost is that of the callers with the same contract, or with none.
	for _, from := range []surfer{s, other, free} {
		for _, to := range []surfer{s, other, free} {
			if from.origin != to.origin {
				from.Fails("unavailable", &pb.OpenPageRequest{Url: to.origin + "/notes"})
			}
		}
	}
	free.OK(&pb.ClosePageRequest{})
	wantNotIn(t, s.open("private/list").Body, secret)
	twin := connect("downloads", "--scopes", "browser")
	wantIn(t, twin.OK(&pb.OpenPageRequest{Url: s.origin + "/notes"}).Body, "public notes")
	twin.OK(&pb.ClosePageRequest{})

	wantIn(t, s.Fails("denied", &pb.OpenPageRequest{Attach: true}).Message, "contract")
	r.Admin("workspace", "set", r.Workspace, "--trusted-host", passphrase)
	r.Admin("grant", "add", "browser-attach", "--workspace", r.Workspace, "endpoint=127.0.0.1:"+unlisted.port, passphrase)
	wantIn(t, s.Fails("denied", &pb.OpenPageRequest{Attach: true}).Message, "contract")
	wantEqual(t, unlisted.String(), "  ")

	const html = `<a href="/download?name=report.csv">Report</a><input type="file" aria-label="File" onchange="this.files[0].text().then((text) => this.after(text))">`
	p := s.show(html)
	wantIn(t, s.actFails("denied", p.on("upload", "File")+`,"values":["private/list"]`), "contract")
	s.act(p.on("upload", "File")+`,"values":["notes"]`, `"action":"wait","text":"public notes"`)
	saved := s.act(p.on("click", "Report"))
	wantEqual(t, fmt.Sprint(saved.Downloads), "[downloads/report.csv]")
	s.OK(&pb.UndoChangeRequest{ChangeId: saved.ChangeID})
	wantEqual(t, r.Exists("downloads/report.csv"), false)
	wantIn(t, other.act(other.show(html).on("click", "Report")).Note, "was not saved", "contract")
	wantEqual(t, r.Exists("downloads/report.csv"), false)
}
