package desktopd

import (
	"regexp"
	"slices"
	"testing"
)

// A ref finds the element that it was given for, or nothing.
func FuzzRef(f *testing.F) {
	for _, seed := range []string{"ax:41", "ax:042", "ax:40", "ax:43", "41", "ax:18446744073709551657"} {
		f.Add(seed)
	}
	o := &observation{first: 41}
	o.prints = slices.Grow(o.prints, 2)[:2]
	given := regexp.MustCompile(`^ax:0*4[12]$`)
	f.Fuzz(func(t *testing.T, ref string) {
		if _, found := o.lookUp(ref); found != given.MatchString(ref) {
			t.Errorf("%q: found is %v", ref, found)
		}
	})
}
