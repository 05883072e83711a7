package repo

import (
	"slices"
	"strings"
	"testing"

	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

// The pages of git's output make that output, and a made-up cursor gives a part of it or a refusal.
func FuzzPages(f *testing.F) {
	f.Add("a line\né\xff\xe2\x82 and another one, longer\n", "7.00", uint8(0))
	f.Fuzz(func(t *testing.T, output, other string, room uint8) {
		budget, want := 8+int(room), string([]rune(output))
		read := func(cursor string) (*pb.ReadGitResponse, error) {
			reply := &pb.ReadGitResponse{}
			p, err := newPage("log", cursor, budget)
			if err != nil {
				return reply, err
			}
			for piece := range slices.Chunk([]byte(output), 5) {
				_, _ = p.Write(piece)
			}
			return reply, p.fill(reply, "")
		}
		if reply, err := read(other); !faulttest.Refused(t, err) && !strings.Contains(want, reply.GetOutput()) {
			t.Errorf("%q gives %v", other, reply)
		}
		for rest, cursor := want, ""; rest != ""; {
			reply, err := read(cursor)
			if got := reply.GetOutput(); err != nil || got == "" || len(got) > budget || !strings.HasPrefix(rest, got) {
				t.Fatalf("%q gives %v, %v", cursor, reply, err)
			}
			rest, cursor = rest[len(reply.GetOutput()):], reply.GetNextCursor()
		}
	})
}
