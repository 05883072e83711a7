package allow

import (
	"slices"
	"strings"
	"testing"

	"paddock/internal/fault/faulttest"
)

// Git gets only options of the table, and reads the line as it was judged.
func FuzzLine(f *testing.F) {
	for _, seed := range []string{"git log -3 -pS x --stat=9 a..b -- -c", "commit -am --amend", "branch --contains", "stash -u", "diff --output=x", "tag -a v1 -m  -- x", "blame -L 1,2 a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		for _, side := range []struct {
			parse func([]string) (*Command, error)
			table map[string]entry
		}{{Read, reads}, {Write, writes}} {
			c, err := side.parse(strings.Split(line, " "))
			if faulttest.Refused(t, err) {
				continue
			}
			for _, w := range c.Words {
				if w.Option != "" && w.Option != "-" && side.table[c.Name].options.find(w.Option) == nil {
					t.Errorf("%q has the option %q", line, w.Option)
				}
			}
			if slices.ContainsFunc(c.Operands(), func(operand string) bool { return operand != "-" && strings.HasPrefix(operand, "-") }) {
				t.Errorf("%q has the operands %q", line, c.Operands())
			}
			c.fixed = nil
			again, err := side.parse(c.Args())
			if err != nil || again.Name != c.Name || !slices.Equal(again.Words, c.Words) || !slices.Equal(again.Paths, c.Paths) {
				t.Errorf("%q is written %q, which is read as %+v, %v", line, c.Args(), again, err)
			}
		}
	})
}
