package ssh

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"paddock/internal/tool"
)

// Whatever a caller gives, the script has the same syntax, but for quoted text. It is parsed, and never run.
func FuzzScript(f *testing.F) {
	f.Add("echo 'a'\n}", "~/$(b)", "A=`c`'", `\0'`+"\x00")
	f.Fuzz(func(t *testing.T, line, dir, variable, stdin string) {
		shape := func(c Command) (nodes []string) {
			// The reference parser takes only UTF-8.
			file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(strings.ToValidUTF8(c.Script(), "?")), "")
			if err != nil {
				t.Fatalf("%v in %s", err, c.Script())
			}
			for node := range syntax.Preorder(file) {
				_, quoted := node.(*syntax.SglQuoted)
				if literal, _ := node.(*syntax.Lit); !quoted && (literal == nil || literal.Value != `\'`) {
					nodes = append(nodes, fmt.Sprintf("%T", node))
				}
			}
			return nodes
		}
		given := Command{Line: ":" + line, Dir: dir, Env: []string{variable}, Stdin: tool.Prefix("a"+stdin, inputBytes)}
		if !slices.Equal(shape(given), shape(Command{Line: "a", Env: []string{"A=b"}, Stdin: "a"})) {
			t.Errorf("text became syntax in %s", given.Script())
		}
	})
}
