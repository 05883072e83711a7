package service

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

// maxLinkBytes keeps a reply's first line short.
const maxLinkBytes = 2000

// response is as the service sent it, and may hold the secret.
type response struct {
	status   int
	header   http.Header
	location *url.URL
	body     []byte
	tooLarge bool
}

// reply shows only a few headers, and so no cookie. Each text is masked before it is cut.
func (got response) reply(r Request, mask func(string) string) *pb.CallServiceResponse {
	show := func(text string, limit int) string { return tool.Clip(mask(text), limit) }
	reply := &pb.CallServiceResponse{
		Status: uint32(got.status), ContentType: show(got.header.Get("Content-Type"), 100), RetryAfter: show(got.header.Get("Retry-After"), 40),
	}
	if got.location != nil {
		// A query is often a signature that opens the other place to whoever has it.
		bare := url.URL{Scheme: got.location.Scheme, Host: got.location.Host, Path: got.location.Path}
		reply.Location = show(bare.String(), maxLinkBytes)
	}
	next, total := got.paging(r.service.GetPreset())
	if reply.Total = total; next != "" {
		reply.NextPage = show(r.pagePath(mask(next)), maxLinkBytes)
	}
	if root := r.base.url.Path; got.status == http.StatusNotFound && root != "" && strings.HasPrefix(string(r.path), root+"/") {
		reply.Note = "the base URL already ends with " + root + ", so path can leave that out"
	}
	text := got.text()
	switch reply.Size = uint32(len(got.body)); {
	case got.tooLarge:
		reply.Size, reply.Note = 0, fmt.Sprintf("the response is over %d MiB, and is not shown; ask for a smaller page", maxResponseBytes>>20)
	case bytes.IndexByte(text, 0) >= 0, !utf8.Valid(text) && !strings.HasPrefix(reply.GetContentType(), "text/"):
		reply.Note = "the response is not text, and is not shown"
	default:
		reply.Body = mask(strings.ToValidUTF8(string(text), "\uFFFD"))
	}
	return reply
}

// text decodes the body by its charset. What reads as UTF-8 is left so, since servers often name Latin-1 by default.
func (got response) text() []byte {
	if got.tooLarge || utf8.Valid(got.body) && bytes.IndexByte(got.body, 0) < 0 {
		return got.body
	}
	_, params, _ := mime.ParseMediaType(got.header.Get("Content-Type"))
	named, err := htmlindex.Get(params["charset"])
	if err != nil || named == unicode.UTF8 {
		return got.body
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(named.NewDecoder()), got.body)
	if err != nil {
		return got.body
	}
	return text
}

// paging finds a list's next page and its length: in the body for Paperless-ngx, and else in the headers that Forgejo and many others send.
func (got response) paging(preset pb.Preset) (next string, total *uint64) {
	if preset == pb.Preset_PRESET_PAPERLESS_NGX {
		var page struct {
			Count *uint64 `json:"count"`
			Next  string  `json:"next"`
		}
		if json.Unmarshal(got.body, &page) != nil {
			return "", nil
		}
		return page.Next, page.Count
	}
	if n, err := strconv.ParseUint(got.header.Get("X-Total-Count"), 10, 32); err == nil {
		total = &n
	}
	return nextLink(strings.Join(got.header.Values("Link"), ",")), total
}

// nextLink reads a Link header (RFC 8288), whose URLs may hold commas.
func nextLink(header string) string {
	for _, link := range strings.Split(header, "<")[1:] {
		target, params, _ := strings.Cut(link, ">")
		for param := range strings.SplitSeq(strings.ToLower(params), ";") {
			key, value, _ := strings.Cut(param, "=")
			if strings.TrimSpace(key) == "rel" && slices.Contains(strings.Fields(strings.Trim(value, `", `)), "next") {
				return target
			}
		}
	}
	return ""
}

// pagePath turns a link into a path for the next call. Its host is ignored, since a server behind a proxy often has it wrong.
func (r Request) pagePath(link string) string {
	to, err := r.url().Parse(link)
	if err != nil {
		return ""
	}
	path, inside := r.base.under(to)
	if !inside {
		return ""
	}
	return strings.TrimSuffix(path.Escaped()+"?"+to.RawQuery, "?")
}
