package oauth

import (
	"crypto/sha256"
	_ "embed" // For the style.
	"encoding/base64"
	"html"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/ingress"
)

//go:embed consent.css
var pageStyle string

// markup is HTML of our own. It is not a template, whose reflection would make
// the linker keep every method, and each stdio gateway a third larger.
type markup string

// fill puts texts in place of the marks §. A mark stands between tags or in a quoted attribute.
func (m markup) fill(texts ...string) markup {
	var filled strings.Builder
	rest := string(m)
	for _, text := range texts {
		var part string
		part, rest, _ = strings.Cut(rest, "§")
		filled.WriteString(part + html.EscapeString(text))
	}
	filled.WriteString(rest)
	return markup(filled.String())
}

const (
	head markup = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Connect to Paddock</title>
`
	heading markup = `<main>
<p class="brand">Paddock</p>
<h1>§</h1>
`
	who markup = `<dl>
<dt>It calls itself</dt>
<dd><bdi>§</bdi></dd>
<dt>Access goes to</dt>
<dd>§ <span>§</span></dd>
</dl>
`
	alert    markup = `<div class="problem" role="alert"><p>§.</p><p>§</p></div>` + "\n"
	openForm markup = `<form method="post" action="§">` + "\n"
	hidden   markup = `<input type="hidden" name="§" value="§">` + "\n"
	question markup = `<label for="code">Pairing code, from <code>adminctl connect</code></label>
<input type="text" id="code" name="code" placeholder="XXXX-XXXX-XXXX" maxlength="64" required autofocus autocomplete="one-time-code" autocapitalize="characters" autocorrect="off" spellcheck="false">
<button type="submit">Connect</button>
<button type="submit" name="decision" value="cancel" formnovalidate>Cancel</button>
</form>
<p class="note">Go on only if you have just added Paddock to that client yourself. The code decides which workspaces it gets,
and what it may do there. This page never asks for your passphrase.</p>
`
)

// page is the consent page. With no fields, it only shows a problem.
type page struct {
	client, host string
	fields       url.Values
}

// show writes the page. Its policy has no form-action, which browsers apply to every redirect after the
// post: a client's callback may lead on to another origin. No script runs, so nothing can change the form.
func (p page) show(w http.ResponseWriter, problem error) {
	status, trouble := http.StatusOK, markup("")
	if problem != nil {
		var shown *fault.Error
		// A 401 would have to carry a challenge.
		if status, shown = classify(problem); status == http.StatusUnauthorized {
			status = http.StatusBadRequest
		}
		trouble = alert.fill(shown.Message, strings.ReplaceAll(shown.Hint, "`", ""))
	}
	body := heading.fill("This client cannot connect") + trouble
	if p.fields != nil {
		aside := ""
		if ingress.IsLoopback(p.host) {
			aside = "(a program on the device that shows this page)"
		}
		body = heading.fill("Let this client work on your computer?") + who.fill(p.client, p.host, aside) + trouble + openForm.fill(ingress.ConsentPath)
		for _, name := range slices.Sorted(maps.Keys(p.fields)) {
			for _, value := range p.fields[name] {
				body += hidden.fill(name, value)
			}
		}
		body += question
	}

	sum, header := sha256.Sum256([]byte(pageStyle)), w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy",
		"default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("X-Frame-Options", "DENY")
	// Under no-referrer, a browser would post the form with Origin: null.
	header.Set("Referrer-Policy", "same-origin")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, string(head)+"<style>"+pageStyle+"</style>\n"+string(body)+"</main>\n") // It fails only if the browser has gone.
}
