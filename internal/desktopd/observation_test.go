package desktopd

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"paddock/internal/desktopd/element"
)

func TestARefBelongsToOneObservationOfOneOwner(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		store := &observations{term: time.Minute}
		var made []*observation
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, 3), 1, 90).Draw(t, "sizes") {
			var nodes []*element.Node
			for j := range size {
				nodes = append(nodes, &element.Node{Fingerprint: element.Fingerprint{Title: fmt.Sprint(i, j)}})
			}
			made = append(made, store.add(fmt.Sprint(i%2), "app", nodes, func(_ int, ref string) string { return ref }))
		}
		for i, o := range made {
			_, ownErr := store.byID(o.owner, o.id)
			_, otherErr := store.byID(fmt.Sprint((i+1)%2), o.id)
			if kept := (len(made)-1-i)/2 < maxEachOwner; otherErr == nil || (ownErr == nil) != kept {
				t.Fatalf("observation %d of %d: %v, %v", i, len(made), ownErr, otherErr)
			}
			for j, ref := range o.lines {
				for _, other := range made {
					if found, has := other.lookUp(ref); has != (other == o) || has && found.Title != fmt.Sprint(i, j) {
						t.Fatalf("%s of observation %d gave %v", ref, i, found)
					}
				}
			}
		}
	})
}
