package atspi

import (
	"cmp"
	"context"
	"image"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/godbus/dbus/v5"

	"paddock/internal/desktopd/element"
)

const (
	// maxExtent is beyond any screen. GTK puts what is scrolled out of sight at the least number there is.
	maxExtent = 1 << 24
)

// Tree reads a process's elements.
func (b *Bus) Tree(ctx context.Context, pid int, menus bool) (*element.Tree, error) {
	apps, err := b.appsOf(ctx, pid)
	if err != nil {
		return nil, err
	}
	whole := &element.Tree{}
	for _, a := range apps {
		part, err := a.read(ctx, menus)
		if err != nil {
			return nil, err
		}
		whole.Add(part)
	}
	return whole, nil
}

// reader builds one tree a level at a time, from the app's cache as far as that goes.
type reader struct {
	line
	app      *app
	menus    bool
	items    map[dbus.ObjectPath]*item
	children map[dbus.ObjectPath][]ref
	seen     map[dbus.ObjectPath]bool
	branches []*branch
	partial  bool
}

// branch is an element that belongs in the tree.
type branch struct {
	*item
	node     *element.Node
	children []ref
	extents  struct{ X, Y, Width, Height int32 }
	number   float64
	choice   ref
	initial  initial
}

func (a *app) read(ctx context.Context, menus bool) (*element.Tree, error) {
	l, err := a.reading(ctx)
	if err != nil {
		return nil, err
	}
	r := &reader{
		line: l, app: a, menus: menus,
		items: map[dbus.ObjectPath]*item{}, children: map[dbus.ObjectPath][]ref{}, seen: map[dbus.ObjectPath]bool{a.root.Path: true},
	}
	if err := r.loadCache(ctx); err != nil {
		return nil, err
	}
	top := &branch{item: &item{Object: a.root, Children: -1}, node: &element.Node{}}
	for level, depth := []*branch{top}, 0; len(level) > 0; depth++ {
		if depth == element.MaxDepth {
			r.partial = true
			break
		}
		if err := r.listChildren(ctx, level); err != nil {
			return nil, err
		}
		if level, err = r.descend(ctx, level); err != nil {
			return nil, err
		}
	}
	r.noteFocus(ctx)
	if err := r.addDetails(ctx); err != nil {
		return nil, err
	}
	for _, window := range top.node.Children {
		window.Window = a.root.Name + string(window.Control.(*control).path)
	}
	return &element.Tree{Roots: top.node.Children, Partial: r.partial}, nil
}

// loadCache gets most of the tree in one call. The toolkit fills in each item as it is now.
func (r *reader) loadCache(ctx context.Context) error {
	var items []item
	if err := r.call(ctx, "/org/a11y/atspi/cache", prefix+"Cache.GetItems", &items); declined(err) {
		return nil
	} else if err != nil {
		return err
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.Index, b.Index) })
	for i := range items {
		it := &items[i]
		r.items[it.Object.Path] = it
		if it.Index >= 0 {
			r.children[it.Parent.Path] = append(r.children[it.Parent.Path], it.Object)
		}
	}
	return nil
}

func (r *reader) listChildren(ctx context.Context, level []*branch) error {
	var counts, lists []*request
	for _, b := range level {
		if b.Children < 0 {
			counts = append(counts, property(b.Object.Path, "Accessible", "ChildCount", &b.Children))
		}
	}
	if err := r.all(ctx, counts...); err != nil {
		return err
	}
	for _, b := range level {
		switch cached := r.children[b.Object.Path]; {
		case b.Children <= 0:
		case b.Children > element.MaxChildren:
			first, err := r.firstInView(ctx, b)
			if err != nil {
				return err
			}
			r.partial, b.children = true, make([]ref, element.MaxChildren)
			for i := range b.children {
				lists = append(lists, method(b.Object.Path, "Accessible.GetChildAtIndex", &b.children[i], first+int32(i)))
			}
		case int(b.Children) == len(cached):
			b.children = cached
		default:
			lists = append(lists, method(b.Object.Path, "Accessible.GetChildren", &b.children))
		}
	}
	return r.all(ctx, lists...)
}

// firstInView picks where to start in a long list, so that the part that is read is the part that shows.
func (r *reader) firstInView(ctx context.Context, b *branch) (index int32, err error) {
	var middle ref
	err = r.one(ctx, method(b.Object.Path, "Component.GetExtents", &b.extents, r.app.coordinates()))
	if e := b.extents; err == nil {
		err = r.one(ctx, method(b.Object.Path, "Component.GetAccessibleAtPoint", &middle, e.X+e.Width/2, e.Y+e.Height/2, r.app.coordinates()))
	}
	if err == nil && middle.Path != nullPath {
		err = r.one(ctx, method(middle.Path, "Accessible.GetIndexInParent", &index))
	}
	if declined(err) {
		err = nil
	}
	return min(max(index-element.MaxChildren/2, 0), b.Children-element.MaxChildren), err
}

// descend makes the next level from the children that show.
func (r *reader) descend(ctx context.Context, level []*branch) (next []*branch, err error) {
	var questions []*request
	for _, b := range level {
		b.children = slices.DeleteFunc(b.children, func(child ref) bool {
			// What another process embeds in this one is that process's to show.
			skip := child.Name != r.app.root.Name || child.Path == nullPath || r.seen[child.Path]
			if !skip && r.items[child.Path] == nil {
				if skip = len(questions) >= 6*element.MaxNodes; skip {
					r.partial = true
				} else {
					r.items[child.Path] = &item{Object: child}
					questions = append(questions, r.items[child.Path].questions()...)
				}
			}
			r.seen[child.Path] = true
			return skip
		})
	}
	if err := r.all(ctx, questions...); err != nil {
		return nil, err
	}
	for _, b := range level {
		for _, child := range b.children {
			it := r.items[child.Path]
			// A menu that shows may be only its title, and a combo box's closed list is a menu too.
			inMenu := strings.Contains(b.node.Role, "menu") || b.node.Role == element.RoleComboBox || b.node.Is(element.Closed)
			// Early versions of GTK 4 say that only the window shows, and list no child that does not.
			closed := !it.is(stateShowing) && !it.is(stateFocused) && (!r.app.gtk4.Load() || b.Object == r.app.root || !it.is(stateVisible)) || b.node.Is(element.Closed)
			if it.is(stateDefunct) || closed && (!r.menus || !inMenu || !it.is(stateVisible) && it.Name != "") {
				continue
			}
			if len(r.branches) == element.MaxNodes {
				r.partial = true
				return nil, nil
			}
			grown := &branch{item: it, node: it.node(r.app, b.Object.Path)}
			grown.node.Set(element.Closed, closed)
			b.node.Children, r.branches = append(b.node.Children, grown.node), append(r.branches, grown)
			if !grown.node.Is(element.Secure | element.Unread) {
				next = append(next, grown)
			}
		}
	}
	return next, nil
}

// addDetails asks for what no cache holds: places, identifiers and values.
func (r *reader) addDetails(ctx context.Context) error {
	var questions []*request
	for _, b := range r.branches {
		n, path := b.node, b.Object.Path
		if n.Is(element.Closed) || n.Mute() && (!b.has("Text") || n.Role == element.RoleLabel) {
			continue
		}
		questions = append(questions, method(path, "Component.GetExtents", &b.extents, r.app.coordinates()))
		if n.Role != element.RoleLabel {
			questions = append(questions, property(path, "Accessible", "AccessibleId", &n.Identifier))
		}
		switch {
		case n.Is(element.Secure):
		case n.Is(element.Unread):
			questions = append(questions, b.initial.questions(path)...)
		case n.Role == element.RoleComboBox && b.has("Selection"):
			questions = append(questions, method(path, "Selection.GetSelectedChild", &b.choice, int32(0)))
		case n.Is(element.Numeric):
			questions = append(questions, property(path, "Value", "CurrentValue", &b.number))
		case b.has("Text") && (n.Title == "" || b.has("EditableText") || n.Role == "terminal"):
			questions = append(questions, method(path, "Text.GetText", &n.Value, int32(0), int32(element.MaxText)))
		}
	}
	if err := r.all(ctx, questions...); err != nil {
		return err
	}
	questions = nil
	for _, b := range r.branches {
		if b.choice.Name == r.app.root.Name && b.choice.Path != nullPath {
			questions = append(questions, property(b.choice.Path, "Accessible", "Name", &b.node.Value))
		}
	}
	if err := r.all(ctx, questions...); err != nil {
		return err
	}
	for _, b := range r.branches {
		n, e := b.node, b.extents
		if b.initial.masked() {
			n.State = n.State&^element.Unread | element.Secure
		}
		// GTK names a combo box after its choice and describes a slider by its value, so using either would change its fingerprint.
		if n.Role == element.RoleComboBox && n.Title == n.Value {
			n.Title = ""
		} else if n.Role == "slider" && strings.ContainsAny(n.Description, "0123456789") {
			n.Description = ""
		}
		if n.Is(element.Numeric) && !n.Is(element.Secure) {
			n.Value = strconv.FormatFloat(math.Round(b.number*1e6)/1e6, 'f', -1, 64)
		}
		// A container's text has this mark in place of each child.
		n.Value = strings.ReplaceAll(n.Value, "\uFFFC", "")
		// GTK says of every row that it shows, however far it is scrolled away.
		n.Set(element.Closed, n.Role == "table_cell" && e.X <= -maxExtent)
		if e.X > -maxExtent && e.Y > -maxExtent && e.Width > 0 && e.Height > 0 {
			n.Frame = image.Rect(int(e.X), int(e.Y), int(e.X)+int(e.Width), int(e.Y)+int(e.Height))
		}
	}
	return nil
}
