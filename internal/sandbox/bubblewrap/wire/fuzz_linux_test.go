package wire

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Any bytes in a command arrive as they are, and each message with its own descriptors.
func FuzzMessages(f *testing.F) {
	f.Add("a\xff\x00", uint8(3))
	f.Add(strings.Repeat("x", 5000), uint8(0))
	f.Fuzz(func(t *testing.T, text string, count uint8) {
		ends, err := Pair()
		if err != nil {
			t.Fatal(err)
		}
		client, clientErr := NewClient(ends[0])
		server, serverErr := NewServer(ends[1])
		if clientErr != nil || serverErr != nil {
			t.Fatal(clientErr, serverErr)
		}
		defer server.Close()
		counts, want := []int{int(count % maxDescriptors), 0, 1}, Request{Run: &Run{Argv: []string{text, ""}, Dir: text}}
		go func() {
			defer client.Close()
			for _, n := range counts {
				_ = client.Send(want, slices.Repeat([]int{unix.Stdin}, n)...) // Receive shows a failure.
			}
		}()
		for _, n := range counts {
			got, fds, err := server.Receive()
			if CloseAll(fds); err != nil || len(fds) != n || !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v with %d descriptors, not %d: %v", got.Run, len(fds), n, err)
			}
		}
	})
}
