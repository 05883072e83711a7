package guard

import (
	"bytes"
	"strings"
	"testing"

	"paddock/internal/executor/git"
)

// What a job sees of a config is one that git can read, and holds no password of a URL.
func FuzzScrubConfig(f *testing.F) {
	f.Add("[remote \"origin\"]\n\turl = ", "example.com/a.git\n")
	f.Add("[url \"", "example.com\"]\ninsteadOf = a\n[http]extraHeader = b")
	f.Add("# ", "example.com\n[")
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "Zq7Xw9Kj"
		if strings.Contains(before+after, password[:4]) {
			return
		}
		content := []byte(before + "https://user:" + password + "@" + after)
		clean, found := scrubConfig(content)
		if _, err := git.ParseConfig(clean); err != nil || !found || bytes.Contains(clean, []byte(password)) || bytes.Contains(scrubText(content), []byte(password)) {
			t.Errorf("%q became %q and %q: %v", content, clean, scrubText(content), err)
		}
	})
}
