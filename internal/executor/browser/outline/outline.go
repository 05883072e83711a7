// Package outline works on a page's lines: what changed, what matches, and what fits a reply.
// It is pure, and the lines are untrusted text.
package outline

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"paddock/internal/tool"
)

// maxChangedLine keeps one long line from crowding the other changes out.
const maxChangedLine = 500

// Changes lists the lines that went, with "-", and those that came, with "+", within about limit bytes.
// If they do not all fit, those that went give way first.
func Changes(before, after []string, limit int) string {
	type change struct {
		text string
		came bool
	}
	var changes []change
	room := limit
	for _, d := range lcs.DiffLines(before, after) {
		// Past its depth limit, the search gives spans in which most lines are unchanged.
		went, came := withoutCommon(before[d.Start:d.End], after[d.ReplStart:d.ReplEnd])
		for _, line := range went {
			changes = append(changes, change{text: "- " + shown(line)})
		}
		for _, line := range came {
			changes = append(changes, change{"+ " + shown(line), true})
			room -= len(changes[len(changes)-1].text)
		}
	}
	var out strings.Builder
	left, roomForWent := 0, max(room, limit/4)
	for _, c := range changes {
		if out.Len()+len(c.text) > limit || !c.came && len(c.text) > roomForWent {
			left++
			continue
		}
		if out.WriteString(c.text); !c.came {
			roomForWent -= len(c.text)
		}
	}
	if left > 0 {
		fmt.Fprintf(&out, "… and %d more changed lines; browser_read has the page\n", left)
	}
	return out.String()
}

func shown(line string) string { return tool.Clip(strings.TrimLeft(line, " "), maxChangedLine) + "\n" }

// withoutCommon drops the lines that both sides have, as long as they keep their order.
func withoutCommon(before, after []string) (went, came []string) {
	places := map[string][]int{}
	for i, line := range before {
		places[line] = append(places[line], i)
	}
	next := 0
	for _, line := range after {
		at := places[line]
		for len(at) > 0 && at[0] < next {
			at = at[1:]
		}
		if places[line] = at; len(at) == 0 {
			came = append(came, line)
			continue
		}
		went, next = append(went, before[next:at[0]]...), at[0]+1
	}
	return append(went, before[next:]...), came
}

// Find keeps the lines that hold text in any letter case, each after the lines that it is indented under.
func Find(lines []string, text string) (found []string) {
	type ancestor struct {
		line  string
		depth int
		kept  bool
	}
	text = strings.ToLower(text)
	// A snapshot quotes what the page says.
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
	var path []ancestor
	for _, line := range lines {
		depth := len(line) - len(strings.TrimLeft(line, " "))
		for len(path) > 0 && path[len(path)-1].depth >= depth {
			path = path[:len(path)-1]
		}
		path = append(path, ancestor{line: line, depth: depth})
		if lower := strings.ToLower(line); !strings.Contains(lower, text) && !strings.Contains(lower, quoted) {
			continue
		}
		for i := range path {
			if !path[i].kept {
				found, path[i].kept = append(found, path[i].line), true
			}
		}
	}
	return found
}
