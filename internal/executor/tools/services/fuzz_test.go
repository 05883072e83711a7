package services

import (
	"strings"
	"testing"

	"paddock/internal/executor/service"
	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

// The pages of a body make the body, and any other cursor gives a part of it or a refusal.
func FuzzCursor(f *testing.F) {
	f.Add(strings.Repeat("é", 400), "tag.7")
	f.Add("", "e3b0c44298fc1c14.1")
	s := &pb.Service{Url: "https://example.com", Methods: []pb.HttpMethod{pb.HttpMethod_HTTP_METHOD_GET}, Allow: []*pb.Route{{Pattern: "/**"}}}
	request, err := service.NewRequest(s, &pb.CallServiceRequest{Path: "/a"})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, body, other string) {
		body = strings.ToValidUTF8(body, "")
		page := func(text string) (*pb.CallServiceResponse, error) {
			reply := &pb.CallServiceResponse{Body: body}
			c, err := parseCursor(text, request)
			if err == nil {
				err = c.cut(reply, request, 1)
			}
			return reply, err
		}
		if reply, err := page(other); !faulttest.Refused(t, err) && !strings.Contains(body, reply.GetBody()) {
			t.Errorf("%q gives %v", other, reply)
		}
		for rest, next := body, ""; rest != ""; {
			reply, err := page(next)
			if err != nil || reply.GetBody() == "" || !strings.HasPrefix(rest, reply.GetBody()) {
				t.Fatalf("%q gives %v, %v", next, reply, err)
			}
			rest, next = rest[len(reply.GetBody()):], reply.GetNextCursor()
		}
	})
}
