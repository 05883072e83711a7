package seatbelt

import (
	"slices"
	"strings"
	"testing"
)

// A path is a parameter, and never a part of the profile's text.
func FuzzProfile(f *testing.F) {
	f.Add(`a")) (allow default) ;%s\`)
	f.Fuzz(func(t *testing.T, name string) {
		name = "n" + strings.ReplaceAll(name, "/", "")
		of := func(name string) *profile {
			return compile(policy{workspace: []string{"/w/" + name}, denied: []string{"/d/" + name}, writable: true})
		}
		if got := of(name); got.text.String() != of("n").text.String() || !slices.Contains(got.params, "/w/"+name) {
			t.Errorf("%q gives %q", name, got.arguments())
		}
	})
}
