package e2e

import (
	"bytes"
	"encoding/json"
	"image"
	_ "image/jpeg"
	_ "image/png"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

const browserFixtures = "testdata/browser"

// surfer is a client whose job serves the workspace, which holds the fixture pages.
type surfer struct {
	*rig.Rig
	*rig.Client
	// origin is the job's server.
	origin string
}

func newSurfer(r *rig.Rig) surfer {
	r.T.Helper()
	r.Must(os.CopyFS(r.Workspace, os.DirFS(browserFixtures)))
	r.Own(r.Workspace)
	c := r.Connect()
	up := c.OK(&pb.RunJobRequest{Command: "node serve.mjs", Until: `up \d+`})
	return surfer{r, c, "http://localhost:" + strings.TrimSpace(strings.TrimPrefix(up.Body, "up "))}
}

// page is a browser tool's reply.
type page struct {
	rig.Reply
	TabID          string   `json:"tab_id"`
	URL            string   `json:"url"`
	Status         int      `json:"status"`
	Completed      int      `json:"completed_steps"`
	Dialog         string   `json:"dialog"`
	OpenedTabs     []string `json:"opened_tabs"`
	Downloads      []string `json:"downloads"`
	ConsoleErrors  int      `json:"console_errors"`
	FailedRequests int      `json:"failed_requests"`
}

func (s surfer) page(request proto.Message) page {
	s.T.Helper()
	p := page{Reply: s.OK(request)}
	head, _, _ := strings.Cut(p.Text, "\n")
	s.Must(json.Unmarshal([]byte(head), &p))
	return p
}

func (s surfer) open(path string) page {
	s.T.Helper()
	return s.page(&pb.OpenPageRequest{Url: s.origin + "/" + path})
}

// show opens a page with the content.
func (s surfer) show(html string) page {
	s.T.Helper()
	name := marker() + ".html"
	s.Write(name, "<!doctype html>"+html)
	return s.open(name)
}

// steps takes each as the JSON members of one step.
func steps(waitMS int, each ...string) string {
	return `{"wait_ms":` + strconv.Itoa(waitMS) + `,"steps":[{` + strings.Join(each, "},{") + `}]}`
}

// act runs steps in the tab that was used last.
func (s surfer) act(each ...string) page {
	s.T.Helper()
	p := page{Reply: s.Reply(s.SendJSON("browser_act", steps(25000, each...)))}
	if p.IsError {
		s.T.Fatalf("%s: %s", each, p.Text)
	}
	head, _, _ := strings.Cut(p.Text, "\n")
	s.Must(json.Unmarshal([]byte(head), &p))
	return p
}

// actFails returns the text of a failure with the code.
func (s surfer) actFails(code string, each ...string) string {
	s.T.Helper()
	reply := s.Reply(s.SendJSON("browser_act", steps(300, each...)))
	if reply.Error != code {
		s.T.Fatalf("%s: want %s, got %s", each, code, reply.Text)
	}
	return reply.Message + "; " + reply.Hint
}

func (s surfer) view(view pb.PageView) string {
	s.T.Helper()
	return s.OK(&pb.ReadPageRequest{View: view}).Text
}

func (s surfer) eval(expression string) string {
	s.T.Helper()
	return s.OK(&pb.EvaluateInPageRequest{Expression: expression}).Body
}

// ref is that of the first element with the name.
func (p page) ref(name string) string {
	found := regexp.MustCompile(regexp.QuoteMeta(strconv.Quote(name)) + ` \[ref=(\w+)\]`).FindStringSubmatch(p.Body)
	if found == nil {
		panic("no " + name + " in:\n" + p.Text)
	}
	return found[1]
}

// on is the start of a step on the first element with the name.
func (p page) on(action, name string) string {
	return `"action":"` + action + `","ref":"` + p.ref(name) + `"`
}

func (s surfer) screenshot(request *pb.CapturePageRequest) (head string, picture image.Image) {
	s.T.Helper()
	var result struct {
		Content []struct {
			Text string
			Data []byte
		}
	}
	s.Must(json.Unmarshal(s.Await(s.Send(request)).Result, &result))
	if len(result.Content) != 2 || len(result.Content[1].Data) > 700_000*3/4 {
		s.T.Fatalf("no picture within the budget: %s", result.Content[0].Text)
	}
	picture, _, err := image.Decode(bytes.NewReader(result.Content[1].Data))
	s.Must(err)
	return result.Content[0].Text, picture
}

func colourAt(picture image.Image, x, y int) [3]uint32 {
	r, g, b, _ := picture.At(x, y).RGBA()
	return [3]uint32{r >> 8, g >> 8, b >> 8}
}

// browserProcesses counts those of the rig's browsers whose command line has every word.
func browserProcesses(r *rig.Rig, words ...string) (pids []int) {
	for line := range strings.Lines(r.Run("ps", "-A", "-ww", "-o", "pid=,args=")) {
		lacks := func(word string) bool { return !strings.Contains(line, word) }
		if !lacks("--user-data-dir="+r.State.Sandboxes()) && !slices.ContainsFunc(words, lacks) {
			pid, _ := strconv.Atoi(strings.Fields(line)[0])
			pids = append(pids, pid)
		}
	}
	return pids
}

// witness is a server outside every sandbox that notes whatever reaches it, by TCP or UDP.
type witness struct {
	port, udpPort string

	mu   sync.Mutex
	seen []string
}

func newWitness(r *rig.Rig, handler http.Handler) *witness {
	w := &witness{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		if w.note(request.URL.Path); handler != nil {
			handler.ServeHTTP(out, request)
		}
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			w.note("connection")
		}
	}
	server.Start()
	udp, err := net.ListenPacket("udp4", "127.0.0.1:0")
	r.Must(err)
	r.T.Cleanup(func() {
		server.Close()
		_ = udp.Close()
	})
	go func() {
		for packet := make([]byte, 2000); ; w.note("udp") {
			if _, _, err := udp.ReadFrom(packet); err != nil {
				return
			}
		}
	}()
	_, w.port, _ = net.SplitHostPort(server.Listener.Addr().String())
	_, w.udpPort, _ = net.SplitHostPort(udp.LocalAddr().String())
	return w
}

func (w *witness) note(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = append(w.seen, what)
}

func (w *witness) saw(what string) bool { return strings.Contains(w.String(), " "+what+" ") }

func (w *witness) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return " " + strings.Join(w.seen, " ") + " "
}

// routes is the query with which routes.html tries to reach the witness under a name.
func (w *witness) routes(host string) string {
	return "routes.html?to=" + host + ":" + w.port + "&udp=" + w.udpPort
}
