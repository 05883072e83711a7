package element

import (
	"image"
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

// pasteWords are what the most used languages call the command.
var pasteWords = strings.Fields(`paste einfügen einsetzen coller pegar incolla colar plak plakken klistra indsæt lim liitä wklej vložit
	beillesztés lipește yapıştır enganxa tempel dán επικόλληση вставить вставити הדבק הדבקה لصق 貼り付け ペースト 粘贴 貼上 붙여넣기`)

// SaysPaste reports whether a title is that of a command to paste, such as "Paste as Text" or "貼り付け(P)".
func SaysPaste(title string) bool {
	first := strings.TrimLeft(Plain(title), "_&")
	if end := strings.IndexAny(first, " \t("); end >= 0 {
		first = first[:end]
	}
	return slices.Contains(pasteWords, first)
}

// Pastes reports whether the element is an item or a button that pastes.
func (f Fingerprint) Pastes() bool {
	return (strings.Contains(f.Role, "menu") || strings.Contains(f.Role, "button")) && (SaysPaste(f.Title) || SaysPaste(f.Description))
}

// IsMenuAt reports whether the element is the menu or list that fills a popup window, give or take its shadow.
func (n *Node) IsMenuAt(popup image.Rectangle) bool {
	if !slices.Contains([]string{"menu", "popup_menu", "window", "list", "list_box"}, n.Role) {
		return false
	}
	fills := func(r image.Rectangle) bool {
		shared, both := r.Intersect(popup), r.Union(popup)
		return 2*shared.Dx()*shared.Dy() > both.Dx()*both.Dy()
	}
	// In GTK's menu bar, a menu has the frame of its title.
	var items image.Rectangle
	for _, item := range n.Children {
		items = items.Union(item.Frame)
	}
	return fills(n.Frame) || fills(items)
}
