package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	kb        = "KB"
	orderRows = 100
	pagePort  = "8123"
)

// pageServer runs beside each browser's server, on the loopback that it sees.
const pageServer = `const page = require('fs').readFileSync('orders.html');
require('http').createServer((_, response) => response.writeHead(200, {'content-type': 'text/html'}).end(page))
  .listen(` + pagePort + `, '127.0.0.1', () => console.log('up'));`

// orders is a page of about 10 KB, and every text and control name on it.
func orders() (html string, texts, controls []string) {
	var rows strings.Builder
	for i := range orderRows {
		cells := []string{fmt.Sprintf("Order %d", 1000+i), fmt.Sprintf("Customer %03d", i), fmt.Sprintf("$%d.50", 100+7*i)}
		texts, controls = append(texts, cells...), append(controls, fmt.Sprintf("Edit %d", 1000+i))
		fmt.Fprintf(&rows, "<tr><td>%s</td><td><button>%s</button></td></tr>\n", strings.Join(cells, "</td><td>"), controls[i])
	}
	return `<!doctype html><title>Orders</title><nav><a href="/home">Home</a> <a href="/help">Help</a></nav><main><h1>Open orders</h1>
<form><label>Search <input></label><label><input type="checkbox">Paid</label></form>
<button onclick="count.textContent = 'Added ' + ++count.dataset.n + ' times'">Add</button><p id="count" data-n="0">Nothing added</p>
<table><tr><th>Number</th><th>Buyer</th><th>Total</th><th>Actions</th></tr>` + rows.String() + `</table></main>`,
		append(texts, "Open orders", "Nothing added", "Number", "Buyer", "Total", "Actions"), append(controls, "Home", "Help", "Search", "Paid", "Add")
}

// browsers are both sides, each with the page open.
type browsers struct {
	ours, theirs *client
	tab          string
	dir          string
	visits       int
}

func startBrowsers(r *rig) (*browsers, error) {
	html, _, _ := orders()
	// In the order in which Paddock picks one.
	program, err := exec.LookPath("google-chrome")
	if err != nil {
		program, err = exec.LookPath("chromium")
	}
	if err := errors.Join(err, r.put("orders.html", html), r.put("serve.cjs", pageServer)); err != nil {
		return nil, err
	}
	b := &browsers{dir: r.theirs}
	if b.ours, b.theirs, err = r.pair(func() (*client, error) { return r.playwright(program) }); err != nil {
		return nil, err
	}
	if _, _, err := b.ours.call("job_run", args{"command": "node serve.cjs", "until": "up"}); err != nil {
		return nil, err
	}
	opened, _, err := b.ours.call("browser_open", args{})
	var first struct {
		TabID string `json:"tab_id"`
	}
	if err == nil {
		err = json.NewDecoder(strings.NewReader(opened)).Decode(&first)
	}
	b.tab = first.TabID
	return b, err
}

// playwright starts Playwright MCP with its settle wait off, and the page's server in its network namespace.
func (r *rig) playwright(program string) (*client, error) {
	config, err := json.Marshal(args{"browser": args{"browserName": "chromium", "isolated": true, "launchOptions": args{
		// Its sandbox is on exactly when Paddock's browser's is.
		"executablePath": program, "headless": true, "chromiumSandbox": os.Geteuid() != 0,
	}}})
	configFile := filepath.Join(r.dir, "playwright.json")
	if err := errors.Join(err, os.WriteFile(configFile, config, 0o600)); err != nil {
		return nil, err
	}
	cmd := r.command(r.ctx, r.bwrap, "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent", "--chdir", r.theirs,
		"/bin/sh", "-c", `("$0" serve.cjs </dev/null &) | head -n 1 >/dev/null; exec "$0" "$@"`,
		r.node, filepath.Join(r.peers, "node_modules", ".bin", "playwright-mcp"), "--config", configFile, "--timeout-settle", "0")
	c, err := r.start(cmd)
	if err != nil {
		return nil, err
	}
	return c, c.handshake()
}

func (b *browsers) nextURL() string {
	b.visits++
	return fmt.Sprintf("http://localhost:%s/orders?visit=%d", pagePort, b.visits)
}

func (b *browsers) openOurs() (snapshot string, took float64, err error) {
	got, took, err := b.ours.callPaddock("browser_open", args{"url": b.nextURL(), "tab_id": b.tab})
	return got.body, took, complete(err, got.body)
}

func (b *browsers) openTheirs() (snapshot string, took float64, err error) {
	snapshot, took, err = b.callTheirs("browser_navigate", args{"url": b.nextURL()})
	return snapshot, took, complete(err, snapshot)
}

// callTheirs returns the snapshot that comes with an action. Reading it from the file that the reply names is not timed.
func (b *browsers) callTheirs(name string, arguments args) (snapshot string, took float64, err error) {
	text, took, err := b.theirs.call(name, arguments)
	link := regexp.MustCompile(`\[Snapshot\]\((.*)\)`).FindStringSubmatch(text)
	if err != nil || link == nil {
		return text, took, err
	}
	content, err := os.ReadFile(filepath.Join(b.dir, link[1]))
	return string(content), took, err
}

func refOf(snapshot, name string) string {
	_, rest, _ := strings.Cut(snapshot, `"`+name+`" `)
	line, _, _ := strings.Cut(rest, "\n")
	_, rest, _ = strings.Cut(line, "[ref=")
	ref, _, _ := strings.Cut(rest, "]")
	return ref
}

// complete fails a snapshot that lacks one of the page's texts, or a ref for one of its controls.
func complete(err error, snapshot string) error {
	_, texts, controls := orders()
	for _, text := range texts {
		if err == nil && !strings.Contains(snapshot, text) {
			err = fmt.Errorf("the snapshot lacks %q: %.500s", text, snapshot)
		}
	}
	for _, name := range controls {
		if err == nil && refOf(snapshot, name) == "" {
			err = fmt.Errorf("the snapshot has no ref for %q: %.500s", name, snapshot)
		}
	}
	return err
}

// openPage measures the time of a navigation with its snapshot, or the size of that.
func openPage(size bool) func(*rig) (sample, sample, error) {
	measure := func(open func() (string, float64, error)) sample {
		return func() (float64, error) {
			snapshot, took, err := open()
			if size {
				return float64(len(snapshot)) / 1000, err
			}
			return took, err
		}
	}
	return func(r *rig) (sample, sample, error) {
		b, err := startBrowsers(r)
		if err != nil {
			return nil, nil, err
		}
		return measure(b.openOurs), measure(b.openTheirs), nil
	}
}

func clickButton(r *rig) (ours, theirs sample, err error) {
	b, err := startBrowsers(r)
	if err != nil {
		return nil, nil, err
	}
	ourPage, _, ourErr := b.openOurs()
	theirPage, _, theirErr := b.openTheirs()
	counting := func(click func() (string, float64, error)) sample {
		clicks := 0
		return func() (float64, error) {
			clicks++
			seen, took, err := click()
			if want := fmt.Sprintf("Added %d times", clicks); err == nil && !strings.Contains(seen, want) {
				err = fmt.Errorf("the answer to a click lacks %q: %.500s", want, seen)
			}
			return took, err
		}
	}
	return counting(func() (string, float64, error) {
			return b.ours.call("browser_act", args{"tab_id": b.tab, "steps": []args{{"action": "click", "ref": refOf(ourPage, "Add")}}})
		}), counting(func() (string, float64, error) {
			return b.callTheirs("browser_click", args{"element": "Add", "target": refOf(theirPage, "Add")})
		}), errors.Join(ourErr, theirErr)
}
