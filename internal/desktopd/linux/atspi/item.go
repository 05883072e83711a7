package atspi

import (
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"

	"paddock/internal/desktopd/element"
)

// roles are in the order of AtspiRole.
var roles = strings.Fields(`unknown accelerator_label alert animation arrow calendar canvas check_box check_menu_item color_chooser
	column_header combo_box date_editor desktop_icon desktop_frame dial dialog directory_pane drawing_area file_chooser
	filler focus_traversable font_chooser frame glass_pane html_container icon image internal_frame label
	layered_pane list list_item menu menu_bar menu_item option_pane page_tab page_tab_list panel
	password_text popup_menu progress_bar button radio_button radio_menu_item root_pane row_header scroll_bar scroll_pane
	separator slider spin_button split_pane status_bar table table_cell table_column_header table_row_header tearoff_menu_item
	terminal text toggle_button tool_bar tool_tip tree tree_table unknown viewport window
	extended header footer paragraph ruler application autocomplete editbar embedded entry
	chart caption document_frame heading page section redundant_object form link input_method_window
	table_row tree_item document_spreadsheet document_presentation document_text document_web document_email comment list_box group
	image_map notification info_bar level_bar title_bar block_quote audio video definition article
	landmark log marquee math rating timer static math_fraction math_root subscript
	superscript description_list description_term description_value footnote content_deletion content_insertion mark suggestion button_menu
	switch`)

const rolePassword = 40

// The bits of AtspiStateType.
const (
	stateChecked   = 4
	stateDefunct   = 6
	stateEditable  = 7
	stateExpanded  = 10
	stateFocused   = 12
	stateMultiLine = 17
	statePressed   = 20
	stateSelected  = 23
	stateSensitive = 24
	stateShowing   = 25
	stateVisible   = 30
	stateCheckable = 41
	stateReadOnly  = 43
)

// item is an element as Cache.GetItems gives it.
type item struct {
	Object, App, Parent ref
	Index               int32
	// Children is negative if the cache does not list them.
	Children    int32
	Interfaces  []string
	Name        string
	Role        uint32
	Description string
	States      []uint32
}

// questions fill in an item that the cache lacks.
func (it *item) questions() []*request {
	path := it.Object.Path
	return []*request{
		method(path, "Accessible.GetRole", &it.Role), method(path, "Accessible.GetState", &it.States),
		method(path, "Accessible.GetInterfaces", &it.Interfaces), property(path, "Accessible", "Name", &it.Name),
		property(path, "Accessible", "Description", &it.Description), property(path, "Accessible", "ChildCount", &it.Children),
	}
}

func (it *item) is(state int) bool {
	return state/32 < len(it.States) && it.States[state/32]&(1<<(state%32)) != 0
}

func (it *item) has(iface string) bool { return slices.Contains(it.Interfaces, prefix+iface) }

func (it *item) role() string {
	if int(it.Role) >= len(roles) {
		return "unknown"
	}
	return roles[it.Role]
}

// mayMask is for GTK 4, which gives an entry that masks its text the role of any other, and can give the text itself.
func (it *item) mayMask(a *app) bool {
	return a.gtk4.Load() && (it.role() == "text" || it.role() == "entry") && !it.is(stateMultiLine)
}

func (it *item) node(a *app, parent dbus.ObjectPath) *element.Node {
	n := &element.Node{Fingerprint: element.Fingerprint{Role: it.role(), Title: it.Name, Description: it.Description}}
	switch n.Role {
	case "check_box", "check_menu_item", "radio_button", "radio_menu_item", "toggle_button", "switch":
		n.State |= element.Checkable
	}
	n.Set(element.Checkable, it.is(stateCheckable) || it.is(stateChecked))
	n.Set(element.Checked, it.is(stateChecked) || n.Is(element.Checkable) && it.is(statePressed))
	n.Set(element.Disabled, !it.is(stateSensitive))
	n.Set(element.Focused, it.is(stateFocused))
	n.Set(element.Selected, it.is(stateSelected))
	n.Set(element.Expanded, it.is(stateExpanded))
	n.Set(element.Secure, it.Role == rolePassword)
	n.Set(element.Numeric, it.has("Value"))
	n.Set(element.Settable, !it.is(stateReadOnly) &&
		(it.has("EditableText") && it.is(stateEditable) || it.has("Value") && n.Role != "progress_bar" && n.Role != "level_bar"))
	n.Set(element.MultiLine, it.is(stateMultiLine))
	n.Set(element.Unread, it.mayMask(a))
	n.Control = &control{app: a, path: it.Object.Path, parent: parent, numeric: it.has("Value"), mayMask: it.mayMask(a)}
	return n
}
