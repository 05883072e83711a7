package service

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"paddock/internal/executor/egress"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	maxQueryBytes = 8 << 10
	// methodOverride would have many frameworks act on another method than the one that was judged.
	methodOverride = "_method"
)

// Request is one that its service allows.
type Request struct {
	service           *pb.Service
	base              base
	method            pb.HttpMethod
	path              Path
	query             url.Values
	body, contentType string
}

// NewRequest normalises a call, and judges it.
func NewRequest(s *pb.Service, call *pb.CallServiceRequest) (r Request, err error) {
	r = Request{service: s, method: cmp.Or(call.GetMethod(), get), body: call.GetBody()}
	if r.base, err = parseBase(s.GetUrl()); err != nil {
		return r, err
	}
	path, query, _ := strings.Cut(call.GetPath(), "?")
	if first, _, _ := strings.Cut(path, "/"); strings.HasSuffix(first, ":") {
		return r, invalid("the path is a whole URL").WithHint("give only the part after %s", s.GetUrl())
	}
	if err := r.aim(path, query); err != nil {
		return r, err
	}
	for key, value := range call.GetQuery() {
		r.query.Set(key, value)
	}
	switch {
	case len(r.query.Encode()) > maxQueryBytes:
		return r, fault.New(fault.TooLarge, "the query is longer than %d KiB", maxQueryBytes>>10).WithHint("ask for less at once")
	case r.body != "" && r.Reads():
		return r, invalid("a %s has no body", r.method.Verb()).WithHint("set method, or use query")
	case r.body != "":
		r.contentType = cmp.Or(call.GetContentType(), "application/json")
	}
	return r, r.judge()
}

func (r *Request) aim(path, query string) (err error) {
	if r.path, err = Normalise(path); err != nil {
		return err
	}
	if r.query, err = url.ParseQuery(query); err != nil {
		return invalid("the path's query cannot be read: %v", err).WithHint("put the parameters in query, which escapes them")
	}
	return nil
}

func (r Request) judge() error {
	if err := Judge(r.service, r.method, r.path); err != nil {
		return err
	}
	fields, err := r.bodyFields()
	if err != nil {
		return invalid("the body or its content_type is malformed: %v", err).WithHint("send JSON, or name the body's type, such as text/plain")
	}
	for _, name := range slices.AppendSeq(fields, maps.Keys(r.query)) {
		readings := namesOf(name)
		same := func(denied string) bool {
			return slices.ContainsFunc(readings, func(reading string) bool { return strings.EqualFold(denied, reading) })
		}
		if same(methodOverride) || slices.ContainsFunc(r.service.GetDenyParams(), same) {
			return fault.New(fault.Denied, "the service %s denies the parameter %q", r.service.GetName(), tool.Clip(name, 80)).WithHint("leave it out")
		}
	}
	return nil
}

// namesOf is what servers take a parameter's name for. PHP ends it at a NUL and reads a dot, a space or
// an unclosed bracket as an underscore; it and Rack read name[] as name; and Rack reads [name] so too.
func namesOf(name string) []string {
	whole, _, _ := strings.Cut(name, "\x00")
	whole = strings.TrimSpace(whole)
	stem := strings.TrimLeft(whole, "[]")
	if i := strings.IndexAny(stem, "[]"); i >= 0 {
		stem = stem[:i]
	}
	return []string{name, stem, underscores.Replace(stem), underscores.Replace(whole)}
}

var underscores = strings.NewReplacer(".", "_", " ", "_", "[", "_")

// bodyFields names what a server may take from the body as if it stood in the query.
func (r Request) bodyFields() (names []string, err error) {
	if r.body == "" {
		return nil, nil
	}
	if !httpguts.ValidHeaderFieldValue(r.contentType) {
		return nil, errors.New("the type has a control character")
	}
	kind, params, err := mime.ParseMediaType(r.contentType)
	switch {
	case err != nil:
		return nil, err
	case kind == "application/x-www-form-urlencoded":
		form, err := url.ParseQuery(r.body)
		return slices.Collect(maps.Keys(form)), err
	case strings.HasPrefix(kind, "multipart/"):
		for parts := multipart.NewReader(strings.NewReader(r.body), params["boundary"]); ; {
			part, err := parts.NextRawPart()
			if err == io.EOF { // A wrapped EOF is a body that breaks off.
				return names, nil
			} else if err != nil {
				return nil, err
			}
			// A lenient server finds a name where FormName finds none, or takes another of two.
			if kind == "multipart/form-data" && part.FormName() == "" || len(part.Header.Values("Content-Disposition")) > 1 {
				return nil, errors.New("a part does not have exactly one name")
			}
			names = append(names, part.FormName())
		}
	}
	var object map[string]json.RawMessage
	if json.Unmarshal([]byte(r.body), &object) == nil && object[methodOverride] != nil {
		names = append(names, methodOverride)
	}
	return names, nil
}

// Reads holds for a request that may be sent again.
func (r Request) Reads() bool { return covers(get, r.method) }

func (r Request) url() *url.URL {
	u := *r.base.url
	u.Path, u.RawQuery = u.Path+string(r.path), r.query.Encode()
	return &u
}

// Line is its method and URL.
func (r Request) Line() string { return r.method.Verb() + " " + r.url().String() }

// Origin is the service's scheme and host.
func (r Request) Origin() *url.URL { return &url.URL{Scheme: r.base.url.Scheme, Host: r.base.url.Host} }

// under returns the part of a URL's path that follows the base.
func (b base) under(u *url.URL) (Path, bool) {
	whole, err := Normalise(u.EscapedPath())
	rest, found := strings.CutPrefix(string(whole), b.url.Path)
	return Path(cmp.Or(rest, "/")), err == nil && found && (rest == "" || rest[0] == '/')
}

// redirected is the request that a redirect asks for, if it may be followed.
func (r Request) redirected(to *url.URL) (Request, error) {
	path, inside := r.base.under(to)
	switch host, err := egress.DestinationOf(to); {
	case err != nil || host != r.base.to || to.Scheme != r.base.url.Scheme:
		return r, errors.New("it leads to another origin")
	case !inside:
		return r, errors.New("it leads out of the service's base URL")
	case !r.Reads():
		return r, errors.New("only a GET or a HEAD is sent again")
	}
	if err := r.aim(path.Escaped(), to.RawQuery); err != nil {
		return r, err
	}
	return r, r.judge()
}
