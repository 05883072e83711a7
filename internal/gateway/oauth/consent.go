package oauth

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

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
	return page{cmp.Or(checked.GetClient().GetName(), "(it gave no name)"), redirectURI(r).Hostname(), carried(r.Form)}, true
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
