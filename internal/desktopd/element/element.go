// Package element is an app's accessibility tree as both back ends give it, with
// fingerprints, redaction, search and diffs. It makes no system call.
//
// Every text in a tree is the app's own, and so untrusted.
package element

import (
	"context"
	"image"
	"iter"
	"strings"

	"paddock/internal/tool"
)

// The bounds of a tree.
const (
	MaxNodes    = 4000
	MaxDepth    = 64
	MaxChildren = 400
	// MaxText is the most bytes that are kept of a title or a value.
	MaxText = 4096
)

// State is a set of flags.
type State uint16

// The flags.
const (
	Disabled State = 1 << iota
	Focused
	Selected
	Checked
	Expanded
	Checkable
	// Settable elements take set_value.
	Settable
	// Secure elements have no value and no children once the tree is sealed.
	Secure
	// Unread fields may be secure without saying so. Their values are withheld, but they take input.
	Unread
	MultiLine
	// Numeric elements have a number for their value.
	Numeric
	// Closed elements are out of sight, as in a menu that is not open. Only their titles lead to them.
	Closed
)

// Fingerprint is what must be unchanged for a ref to hold.
type Fingerprint struct {
	// Window tells a dialog from the next one that looks the same.
	Window                                        string
	Role, Subrole, Identifier, Title, Description string
	// Label is the text beside a field that has no title.
	Label string
	// Frame is in whole screen points.
	Frame image.Rectangle
}

// Control acts on a live element, until its tree is released.
type Control interface {
	Press(context.Context) error
	SetValue(context.Context, string) error
	Focus(context.Context) error
	Select(context.Context) error
	ShowMenu(context.Context) error
}

// Node is one element.
type Node struct {
	Fingerprint
	Value    string
	State    State
	Children []*Node
	// Control is nil if the element cannot be addressed.
	Control Control
}

// Is reports whether the node has any of the flags.
func (n *Node) Is(flags State) bool { return n.State&flags != 0 }

// Set adds flags if on is true.
func (n *Node) Set(flags State, on bool) {
	if on {
		n.State |= flags
	}
}

// Holds reports whether the role or any text of the node holds text, in any letter case.
func (n *Node) Holds(text string) bool {
	text = strings.ToLower(text)
	for _, own := range [...]string{n.Title, n.Label, n.Value, n.Description, n.Identifier, n.Role} {
		if strings.Contains(strings.ToLower(own), text) {
			return true
		}
	}
	return false
}

// Tree is the windows and menus of an app at one moment.
type Tree struct {
	Roots []*Node
	// Partial is set if a bound left elements out.
	Partial bool
	// Releases free what the controls hold.
	Releases []func()
}

// Add takes over another tree.
func (t *Tree) Add(other *Tree) {
	t.Roots, t.Releases = append(t.Roots, other.Roots...), append(t.Releases, other.Releases...)
	t.Partial = t.Partial || other.Partial
}

// Release ends the use of the controls. The rest stays readable.
func (t *Tree) Release() {
	for _, release := range t.Releases {
		release()
	}
	t.Releases = nil
}

// Seal redacts, bounds and labels a tree that a back end has read. Nothing else may see it before.
func (t *Tree) Seal() {
	for _, root := range t.Roots {
		for n := range Walk(root) {
			// Some toolkits mask a field and give it no role for that.
			n.Set(Secure, n.Is(Settable) && n.Value != "" && strings.Trim(n.Value, "●•") == "" && !n.Is(MultiLine))
			if n.Is(Secure | Unread) {
				n.Value, n.Children = "", nil
			}
			n.Window = root.Window
			for _, text := range [...]*string{&n.Role, &n.Subrole, &n.Identifier, &n.Title, &n.Description, &n.Value} {
				*text = Bound(*text)
			}
		}
		label(root)
	}
}

// Bound is text as a sealed tree would hold it.
func Bound(text string) string { return tool.Prefix(text, MaxText) }

// Walk yields the roots and all beneath them, parents first.
func Walk(roots ...*Node) iter.Seq[*Node] {
	return func(yield func(*Node) bool) { walk(roots, yield) }
}

func walk(nodes []*Node, yield func(*Node) bool) bool {
	for _, n := range nodes {
		if !yield(n) || !walk(n.Children, yield) {
			return false
		}
	}
	return true
}

// Mismatch says why a fingerprint does not lead to one element. It completes "the element".
type Mismatch string

func (m Mismatch) Error() string { return string(m) }

// The mismatches.
const (
	Missing       Mismatch = "has changed or is gone"
	Moved         Mismatch = "has moved"
	Ambiguous     Mismatch = "cannot be told from another"
	Unaddressable Mismatch = "cannot be addressed"
)

// Resolve finds the one element with the fingerprint. Its error is a Mismatch.
func (t *Tree) Resolve(want Fingerprint) (found *Node, err error) {
	err = Missing
	for n := range Walk(t.Roots...) {
		switch {
		case n.Is(Closed) || n.placeless() != want.placeless():
		case n.Frame != want.Frame:
			err = Moved
		case found != nil:
			return nil, Ambiguous
		default:
			found = n
		}
	}
	switch {
	case found == nil:
		return nil, err
	case found.Control == nil:
		return nil, Unaddressable
	}
	return found, nil
}

func (f Fingerprint) placeless() Fingerprint {
	f.Frame = image.Rectangle{}
	return f
}
