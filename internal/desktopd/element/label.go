package element

import "image"

// How far a label may be from its field, in points.
const (
	reachLeft = 200
	reachUp   = 24
)

// label names each untitled field after the text to its left, or else just above it.
// Many toolkits record no relation between the two.
func label(window *Node) {
	var labels, fields []*Node
	for n := range Walk(window) {
		switch {
		case n.Is(Closed) || n.Frame.Empty():
		case n.Role == RoleLabel && n.Title != "":
			labels = append(labels, n)
		case n.Title == "" && (n.Is(Settable|Secure) || n.Role == RoleComboBox):
			fields = append(fields, n)
		}
	}
	for _, field := range fields {
		best := reachLeft + reachUp + 1
		for _, candidate := range labels {
			if d, beside := distance(candidate.Frame, field.Frame); beside && d < best {
				best, field.Label = d, candidate.Title
			}
		}
	}
}

func distance(label, field image.Rectangle) (d int, beside bool) {
	middle := (label.Min.Y + label.Max.Y) / 2
	if gap := field.Min.X - label.Max.X; middle >= field.Min.Y && middle < field.Max.Y {
		return gap, gap >= 0 && gap <= reachLeft
	}
	gap := field.Min.Y - label.Max.Y
	return reachLeft + gap, gap >= 0 && gap <= reachUp && label.Min.X < field.Max.X && field.Min.X < label.Max.X
}
