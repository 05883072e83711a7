package host

import (
	"testing"
)

// Nothing that came before leaks into the next process's entry.
func FuzzLsof(f *testing.F) {
	f.Add("p1\nPUDP\nn*:53\nPTCP\nna:1->b:2\nTST=LISTEN\nn")
	f.Fuzz(func(t *testing.T, before string) {
		found := parseLsof(before + "\np7\nPTCP\nn[::1]:80\nTST=LISTEN\n")
		if len(found) == 0 || found[len(found)-1] != (listener{protocol: "tcp", address: "::1", port: 80, pid: 7}) {
			t.Errorf("after %q it finds %v", before, found)
		}
	})
}
