package element

import (
	"slices"
	"strings"
)

// The roles that both back ends give the same name, since the core looks for them.
const (
	RoleComboBox = "combo_box"
	RoleLabel    = "label"
	RoleMenuBar  = "menu_bar"
)

// Plain is a menu title without its case, and without the dots that announce a dialog.
func Plain(title string) string {
	return strings.ToLower(strings.TrimSpace(strings.TrimRight(strings.TrimSpace(title), ".…")))
}

// Items lists the nearest titled elements beneath the parents: a menu's entries, or a list's options.
func Items(parents ...*Node) (items []*Node) {
	for _, parent := range parents {
		for _, child := range parent.Children {
			if child.Title != "" {
				items = append(items, child)
			} else {
				items = append(items, Items(child)...)
			}
		}
	}
	return items
}

// Item finds the one entry with the title. Its error is a Mismatch.
func Item(title string, parents ...*Node) (*Node, error) {
	found := slices.DeleteFunc(Items(parents...), func(n *Node) bool { return Plain(n.Title) != Plain(title) })
	switch {
	case len(found) == 0:
		return nil, Missing
	case len(found) > 1:
		return nil, Ambiguous
	case found[0].Control == nil:
		return nil, Unaddressable
	}
	return found[0], nil
}
