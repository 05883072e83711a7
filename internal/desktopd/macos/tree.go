package macos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
)

const secureField = "AXSecureTextField"

// reader builds one tree, breadth first, so that a bound cuts detail and not whole windows.
type reader struct {
	*pool
	pid   int
	menus bool
	tree  *element.Tree
	// systemMenu is the Apple menu, which every app's menu bar has, and which is not the app's.
	systemMenu ref
	seen       map[uint64][]ref
	count      int
}

// Tree keeps each element retained until the tree is released.
func (s *Seat) Tree(ctx context.Context, pid int, menus bool) (*element.Tree, error) {
	r := &reader{pool: s.pool(), pid: pid, menus: menus, seen: map[uint64][]ref{}}
	r.tree = &element.Tree{Releases: []func(){r.drain}}
	if err := r.read(ctx); err != nil {
		r.drain()
		return nil, err
	}
	return r.tree, nil
}

func (r *reader) read(ctx context.Context) (err error) {
	if err := r.trusted(); err != nil {
		return err
	}
	app := r.app(r.pid)
	if role, err := r.attribute(app, "AXRole"); err != nil {
		return err
	} else if role == 0 {
		return seat.ErrNoTree
	}
	_ = r.set(app, "AXManualAccessibility", r.True) // Electron builds no tree without it, and other apps do not know it.
	if r.systemMenu, err = r.appleMenu(app); err != nil {
		return err
	}
	top := &element.Node{Control: &control{element: app}}
	level := []*element.Node{top}
	for depth := 0; len(level) > 0 && depth < element.MaxDepth; depth++ {
		var next []*element.Node
		for _, parent := range level {
			if err := r.addChildren(ctx, parent); err != nil && !errors.Is(err, seat.ErrGone) {
				return err
			}
			next = append(next, parent.Children...)
		}
		level = next
	}
	r.tree.Roots, r.tree.Partial = top.Children, r.tree.Partial || len(level) > 0
	for _, root := range r.tree.Roots {
		root.Window = fmt.Sprint(r.pid, ":", r.CFHash(root.Control.(*control).element))
	}
	return nil
}

func (p *pool) appleMenu(app ref) (ref, error) {
	bar, err := p.attribute(app, "AXMenuBar")
	if err != nil {
		return 0, err
	}
	first, err := p.elements(bar, "AXChildren", 1)
	return cmp.Or(first...), err
}

func (r *reader) addChildren(ctx context.Context, parent *element.Node) error {
	hasMenu := parent.Role == "menu_bar_item" || parent.Role == "menu_item"
	closed := parent.Is(element.Closed) || hasMenu && !parent.Is(element.Selected)
	if parent.Is(element.Secure) || closed && !r.menus {
		return nil
	}
	of, which := parent.Control.(*control).element, "AXChildren"
	if parent.Role == "table" || parent.Role == "outline" {
		which = "AXVisibleRows"
	}
	children, err := r.elements(of, which, element.MaxChildren+1)
	if err == nil && len(children) == 0 && which != "AXChildren" {
		children, err = r.elements(of, "AXChildren", element.MaxChildren+1)
	}
	if err != nil {
		return err
	}
	for i, child := range children {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if i == element.MaxChildren || r.count == element.MaxNodes {
			r.tree.Partial = true
			break
		}
		same, hash := func(other ref) bool { return other != 0 && r.CFEqual(child, other) }, r.CFHash(child)
		if same(r.systemMenu) || slices.ContainsFunc(r.seen[hash], same) {
			continue
		}
		r.seen[hash], r.count = append(r.seen[hash], child), r.count+1
		n, err := r.node(child)
		switch {
		case errors.Is(err, seat.ErrGone):
		case err != nil:
			return err
		case n.Role == "menu_item" && n.Title == servicesMenu:
		default:
			n.Set(element.Closed, closed)
			parent.Children = append(parent.Children, n)
		}
	}
	return nil
}

// servicesMenu runs other apps, Terminal among them.
const servicesMenu = "Services"

func (r *reader) node(of ref) (*element.Node, error) {
	values, err := r.attributes(of, "AXRole", "AXSubrole", "AXIdentifier", "AXTitle", "AXDescription",
		"AXPosition", "AXSize", "AXEnabled", "AXFocused", "AXSelected", "AXExpanded")
	if err != nil {
		return nil, err
	}
	role, subrole, c := r.text(values[0]), r.text(values[1]), &control{pool: r.pool, element: of}
	n := &element.Node{Control: c, Fingerprint: element.Fingerprint{
		Role: roleName(role), Subrole: roleName(subrole), Identifier: r.text(values[2]), Title: r.text(values[3]), Description: r.text(values[4]),
		Frame: r.frame(values[5], values[6]),
	}}
	enabled, known := r.number(values[7])
	n.Set(element.Disabled, known && enabled == 0)
	n.Set(element.Focused, r.flag(values[8]))
	n.Set(element.Selected, r.flag(values[9]))
	n.Set(element.Expanded, r.flag(values[10]))
	n.Set(element.Secure, role == secureField || subrole == secureField)
	// With no role, nothing shows that it is not a secure field.
	if n.Is(element.Secure) || role == "" {
		return n, nil
	}
	value, err := r.attribute(of, "AXValue")
	number, numeric := r.number(value)
	switch {
	case err != nil:
		return nil, err
	case role == "AXStaticText":
		n.Role, n.Title = element.RoleLabel, cmp.Or(r.text(value), n.Title)
		return n, nil
	case role == "AXCheckBox" || role == "AXRadioButton" || role == "AXDisclosureTriangle":
		n.State |= element.Checkable
		n.Set(element.Checked, number == 1)
		return n, nil
	case numeric:
		n.State, n.Value, c.numeric = n.State|element.Numeric, strconv.FormatFloat(number, 'f', -1, 64), true
	default:
		n.Value = r.text(value)
	}
	if value != 0 || strings.HasPrefix(role, "AXText") || role == "AXComboBox" {
		var settable bool
		err = r.AXUIElementIsAttributeSettable(of, r.str("AXValue"), &settable).reading()
		n.Set(element.Settable, settable)
		n.Set(element.MultiLine, role == "AXTextArea")
	}
	return n, err
}

func (p *pool) frame(position, size ref) image.Rectangle {
	corner, extent := p.pair(position, valuePoint), p.pair(size, valueSize)
	return rect{corner.X, corner.Y, extent.X, extent.Y}.rounded()
}

// roleName turns AXPopUpButton into pop_up_button.
func roleName(role string) string {
	var name strings.Builder
	for _, r := range strings.TrimPrefix(role, "AX") {
		if unicode.IsUpper(r) && name.Len() > 0 {
			name.WriteByte('_')
		}
		name.WriteRune(unicode.ToLower(r))
	}
	return name.String()
}

// elementAt asks the whole system, which knows what covers what.
func (p *pool) elementAt(at image.Point) (hit ref, code axError) {
	code = p.AXUIElementCopyElementAtPosition(p.own(p.AXUIElementCreateSystemWide()), float32(at.X), float32(at.Y), &hit)
	return p.own(hit), code
}

// Hit finds nothing where an app's hit test gives an element that its tree leaves out.
func (s *Seat) Hit(_ context.Context, tree *element.Tree, at image.Point) (*element.Node, error) {
	p := s.pool()
	defer p.drain()
	hit, code := p.elementAt(at)
	for n := range element.Walk(tree.Roots...) {
		if hit != 0 && s.CFEqual(hit, n.Control.(*control).element) {
			return n, nil
		}
	}
	return nil, code.reading()
}
