package element

import (
	"fmt"
	"image"
	"strconv"
	"strings"

	"paddock/internal/tool"
)

const (
	// Brief is how much of each text a line shows, unless its element was asked for by its ref.
	Brief = 160
	// maxDescription keeps one element within the default reply, however much of it needs escaping.
	maxDescription = 12_000
)

var stateWords = [...]struct {
	flag State
	word string
}{{Secure, "secure"}, {Unread, "value_withheld"}, {Disabled, "disabled"}, {Focused, "focused"}, {Selected, "selected"}, {Checked, "checked"}, {Expanded, "expanded"}}

// layoutRoles only arrange their children.
var layoutRoles = map[string]bool{
	"filler": true, "panel": true, "group": true, "section": true, "viewport": true, "separator": true, "split_pane": true,
	"split_group": true, "unknown": true, "image": true, "icon": true, RoleLabel: true, "": true,
}

// Mute reports whether the element neither says nor does anything itself.
func (n *Node) Mute() bool {
	return layoutRoles[n.Role] && n.Title == "" && n.Value == "" && n.Description == "" && !n.Is(Settable|Checkable|Secure|Focused)
}

// Entry is an element that is worth a line.
type Entry struct {
	*Node
	Depth int
}

// Outline lists the elements that say or do something, each with its depth among those.
func Outline(roots ...*Node) (entries []Entry) {
	var visit func(nodes []*Node, depth int, above string)
	visit = func(nodes []*Node, depth int, above string) {
		for _, n := range nodes {
			switch {
			case n.Is(Closed):
			case n.Mute() || n.Role == RoleLabel && n.Title == above && n.Value == "" && !n.Is(Focused):
				visit(n.Children, depth, above)
			default:
				entries = append(entries, Entry{n, depth})
				visit(n.Children, depth+1, n.Title)
			}
		}
	}
	visit(roots, 0, "")
	return entries
}

// Describe is the element in one line, with each text cut at limit bytes. No text can forge another line or field.
func (n *Node) Describe(limit int) string {
	var line strings.Builder
	line.WriteString(word(n.Role))
	if n.Subrole != "" {
		line.WriteString("/" + word(n.Subrole))
	}
	for _, text := range [...]struct {
		key, text string
		limit     int
	}{{" ", n.Title, limit}, {" label=", n.Label, Brief}, {" value=", n.Value, limit}, {" desc=", n.Description, Brief}, {" id=", n.Identifier, Brief}} {
		if text.text != "" {
			line.WriteString(text.key + Quote(text.text, text.limit))
		}
	}
	if line.Len() > maxDescription {
		return n.Describe(limit / 2)
	}
	for _, state := range stateWords {
		if n.Is(state.flag) {
			line.WriteString(" " + state.word)
		}
	}
	if n.Is(Checkable) && !n.Is(Checked) {
		line.WriteString(" unchecked")
	}
	if !n.Frame.Empty() {
		line.WriteString(" " + Place(n.Frame))
	}
	return line.String()
}

// Quote makes an app's text safe within a line.
func Quote(text string, limit int) string {
	return tool.Escape(strconv.QuoteToGraphic(tool.Clip(text, limit)), "")
}

// Place is a frame as replies show it.
func Place(frame image.Rectangle) string {
	return fmt.Sprintf("[%d,%d %dx%d]", frame.Min.X, frame.Min.Y, frame.Dx(), frame.Dy())
}

func word(role string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, tool.Prefix(role, 40))
}
