package oauth

import (
	"crypto/sha256"
	_ "embed" // For the page.
	"encoding/base64"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/pb"
)

var (
	//go:embed consent.html
	pageSource string
	//go:embed consent.css
	pageStyle string

	pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageSource)) })
)

// page is the consent page, or with no Fields only a problem.
type page struct {
	Style        template.CSS
	Action       string
	Client, Host string
	// Local is set for a client on the computer that the browser runs on.
	Local         bool
	Fields        url.Values
	Problem, Hint string
}

// show writes the page. Its policy has no form-action, which browsers apply to every redirect after the
// post: a client's callback may lead on to another origin. No script runs, so nothing can change the form.
func (p page) show(w http.ResponseWriter, problem error) {
	status := http.StatusOK
	if problem != nil {
		var shown *fault.Error
		// A 401 would have to carry a challenge.
		if status, shown = classify(problem); status == http.StatusUnauthorized {
			status = http.StatusBadRequest
		}
		p.Problem, p.Hint = shown.Message, strings.ReplaceAll(shown.Hint, "`", "")
	}
	p.Style, p.Action = template.CSS(pageStyle), ingress.ConsentPath //nolint:gosec // It is the embedded file.
	sum := sha256.Sum256([]byte(pageStyle))
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy",
		"default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("X-Frame-Options", "DENY")
	// Under no-referrer, a browser would post the form with Origin: null.
	header.Set("Referrer-Policy", "same-origin")
	w.WriteHeader(status)
	_ = pageTemplate().Execute(w, p) // It fails only if the browser has gone.
}

// carried is the part of an authorization request that travels through the page, which keeps no state of its own.
func carried(form url.Values) url.Values {
	kept := url.Values{}
	for _, name := range []string{"client_id", "redirect_uri", "response_type", "scope", "state", "resource", "code_challenge", "code_challenge_method"} {
		if form.Has(name) {
			kept[name] = form[name]
		}
	}
	return kept
}

func authorization(form url.Values) *pb.Authorization {
	return &pb.Authorization{
		ClientId: form.Get("client_id"), RedirectUri: form.Get("redirect_uri"), ResponseType: form.Get("response_type"), Scope: form.Get("scope"),
		Resources: form["resource"], CodeChallenge: form.Get("code_challenge"), CodeChallengeMethod: form.Get("code_challenge_method"),
	}
}

// check has answered the request unless the browser may be sent to its redirect URI.
func (s *server) check(w http.ResponseWriter, r *http.Request) (checked *pb.CheckAuthorizationResponse, ok bool) {
	err := parseForm(w, r)
	if err == nil {
		checked, err = s.judge.CheckAuthorization(r.Context(), &pb.CheckAuthorizationRequest{Authorization: authorization(r.Form)})
	}
	if err != nil {
		page{}.show(w, err)
	}
	return checked, err == nil
}

// open is check for the page itself, which also passes a refusal on to the client.
func (s *server) open(w http.ResponseWriter, r *http.Request) (p page, ok bool) {
	checked, ok := s.check(w, r)
	if !ok {
		return p, false
	}
	if refusal := checked.GetRefusal(); refusal != nil {
		s.sendBack(w, r, url.Values{"error": {refusal.GetOauthError()}, "error_description": {describe(fault.FromProto(refusal))}})
		return p, false
	}
	host := redirectURI(r).Hostname()
	return page{Client: checked.GetClient().GetName(), Host: host, Local: ingress.IsLoopback(host), Fields: carried(r.Form)}, true
}

func (s *server) ask(w http.ResponseWriter, r *http.Request) {
	if p, ok := s.open(w, r); ok {
		p.show(w, nil)
	}
}

func (s *server) answer(w http.ResponseWriter, r *http.Request) {
	// Origin has been checked, where the browser sends one.
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" {
		http.Error(w, "the form was posted from another site", http.StatusForbidden)
		return
	}
	r.URL.RawQuery = ""
	p, ok := s.open(w, r)
	if !ok {
		return
	}
	if r.Form.Get("decision") == "cancel" {
		s.sendBack(w, r, url.Values{"error": {"access_denied"}})
		return
	}
	reply, err := s.judge.Consent(r.Context(), &pb.ConsentRequest{Authorization: authorization(r.Form), PairingCode: r.Form.Get("code")})
	if err != nil {
		p.show(w, err)
		return
	}
	s.sendBack(w, r, url.Values{"code": {reply.GetCode()}})
}

// redirectURI is that of a request which has been checked.
func redirectURI(r *http.Request) *url.URL {
	u, _ := url.Parse(r.Form.Get("redirect_uri"))
	return u
}

// sendBack answers with 303, after which the browser does not post the pairing code on to the client.
func (s *server) sendBack(w http.ResponseWriter, r *http.Request, answer url.Values) {
	answer.Set("iss", s.issuer)
	if r.Form.Has("state") {
		answer.Set("state", r.Form.Get("state"))
	}
	to := redirectURI(r)
	to.RawQuery = strings.TrimPrefix(to.RawQuery+"&"+answer.Encode(), "&")
	http.Redirect(w, r, to.String(), http.StatusSeeOther)
}
