package proc

import (
	"os"
	"testing"
)

// A process chooses its name, and must not choose its other fields by that.
func FuzzStat(f *testing.F) {
	f.Add("sh")
	f.Add(") Z 1 1 1 0\n(")
	dir := Dir(f.TempDir())
	f.Fuzz(func(t *testing.T, name string) {
		if err := os.WriteFile(dir.Path("stat"), []byte("9 ("+name+") S 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := dir.Stat(); err != nil || got != (Stat{Parent: 4, Threads: 20, Started: 22, ResidentBytes: 24 * uint64(os.Getpagesize())}) {
			t.Errorf("%q gives %+v, %v", name, got, err)
		}
	})
}
