package workspace

import "testing"

// APFS folds case in full, and HFS+ ignores a zero-width joiner.
func TestSpellingsOfOnePathShareALock(t *testing.T) {
	for a, b := range map[string]string{"Src/Café": "src/cafe\u0301", "straße": "STRASSE", "note\u200ds": "notes"} {
		if lockKey(a) != lockKey(b) || lockKey(a) == lockKey(b+"x") {
			t.Errorf("%q has the key %q, and %q has %q", a, lockKey(a), b, lockKey(b))
		}
	}
}

func TestEverySpellingOfARepositorysPartCounts(t *testing.T) {
	for name, want := range map[string]bool{"Objects": true, "re\u200dfs": true, "object": false} {
		if isRepositoryPart(name) != want {
			t.Errorf("%q is a part: %t", name, !want)
		}
	}
}
