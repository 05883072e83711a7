package element

import (
	"errors"
	"image"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

type inert struct{ Control }

// genNode draws from few values, so that twins and near twins are common.
func genNode(depth int) *rapid.Generator[*Node] {
	return rapid.Custom(func(t *rapid.T) *Node {
		pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "text") }
		x := rapid.IntRange(0, 2).Draw(t, "x")
		n := &Node{
			Fingerprint: Fingerprint{Role: pick("button", "text", "panel", RoleLabel), Title: pick("", "OK", "Name"), Frame: image.Rect(20*x, 0, 20*x+10, 10)},
			Value:       pick("", "a", "●●"), State: rapid.SampledFrom([]State{0, Checked, Settable, Secure}).Draw(t, "state"), Control: inert{},
		}
		if depth > 0 {
			n.Children = rapid.SliceOfN(genNode(depth-1), 0, 3).Draw(t, "children")
		}
		return n
	})
}

func drawTree(t *rapid.T) (*Tree, []*Node) {
	tree := &Tree{Roots: []*Node{genNode(3).Draw(t, "root")}}
	tree.Seal()
	return tree, slices.Collect(Walk(tree.Roots...))
}

func TestARefLeadsToItsOwnElementOrNowhere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tree, nodes := drawTree(t)
		target := rapid.SampledFrom(nodes).Draw(t, "target")
		seen := target.Fingerprint
		twinned := slices.ContainsFunc(nodes, func(n *Node) bool { return n != target && n.Fingerprint == seen })
		found, err := tree.Resolve(seen)
		if twinned {
			if found != nil || !errors.Is(err, Ambiguous) {
				t.Fatalf("a twin gave %v, %v", found, err)
			}
			return
		}
		target.Value, target.State = "changed", target.State^Focused
		if again, _ := tree.Resolve(seen); found != target || again != target {
			t.Fatalf("got %v, then %v, %v", found, again, err)
		}
		rapid.SampledFrom([]func(){
			func() { target.Role += "x" }, func() { target.Subrole += "x" }, func() { target.Identifier += "x" }, func() { target.Title += "x" },
			func() { target.Description += "x" }, func() { target.Label += "x" }, func() { target.Window += "x" }, func() { target.Frame.Max.Y++ },
			func() { target.Control = nil }, func() { target.State |= Closed },
		}).Draw(t, "change")()
		if found, err := tree.Resolve(seen); found != nil || err == nil {
			t.Fatalf("a changed element gave %v, %v", found, err)
		}
	})
}

func TestADiffTurnsOneTreeIntoTheOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, _ := drawTree(t)
		second, _ := drawTree(t)
		before, after := Outline(first.Roots...), Outline(second.Roots...)
		if changes := Diff(before, before); len(changes) > 0 {
			t.Fatalf("a tree differs from itself: %v", changes)
		}
		lines := map[string]int{}
		for _, entry := range before {
			lines[entry.Describe(Brief)]++
		}
		for _, change := range Diff(before, after) {
			if change.Before != nil {
				lines[change.Before.Describe(Brief)]--
			}
			if change.After != nil {
				lines[change.After.Describe(Brief)]++
			}
		}
		for _, entry := range after {
			lines[entry.Describe(Brief)]--
		}
		for line, count := range lines {
			if count != 0 {
				t.Fatalf("%s is off by %d", line, count)
			}
		}
	})
}

func TestSealingLeavesNothingOfASecret(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, nodes := drawTree(t)
		for _, n := range nodes {
			if n.Is(Secure) && (n.Value != "" || n.Children != nil) || n.Is(Settable) && n.Value == "●●" {
				t.Fatalf("%+v", n)
			}
		}
	})
}

func TestAnyTextStaysOnItsLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.String().Draw(t, "text")+"\n\xff", rapid.SampledFrom([]int{1, 5000}).Draw(t, "times"))
		n := &Node{Fingerprint: Fingerprint{Role: text, Subrole: text, Identifier: text, Title: text, Description: text, Label: text}, Value: text}
		if line := n.Describe(MaxText); len(line) > maxDescription || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("%d bytes: %.200q", len(line), line)
		}
	})
}

func TestAFieldTakesTheLabelBesideIt(t *testing.T) {
	label := func(title string, x, y int) *Node {
		return &Node{Fingerprint: Fingerprint{Role: RoleLabel, Title: title, Frame: image.Rect(x, y, x+40, y+16)}}
	}
	field := func(x, y int) *Node {
		return &Node{Fingerprint: Fingerprint{Frame: image.Rect(x, y, x+100, y+24)}, State: Settable}
	}
	fields := []*Node{field(100, 20), field(100, 120), field(100, 400)}
	labels := []*Node{label("Heading", 100, 0), label("Far", 0, 24), label("Near", 50, 24), label("Right", 210, 24), label("Above", 100, 100)}
	(&Tree{Roots: []*Node{{Children: append(labels, fields...)}}}).Seal()
	if got := []string{fields[0].Label, fields[1].Label, fields[2].Label}; !slices.Equal(got, []string{"Near", "Above", ""}) {
		t.Errorf("got %q", got)
	}
}

func TestWhatPastes(t *testing.T) {
	for title, want := range map[string]bool{
		"Paste": true, "Paste and Match Style": true, "Paste…": true, "Coller": true, "貼り付け(P)": true, "Pastel": false, "Copy": false, "": false,
	} {
		if got := (Fingerprint{Role: "menu_item", Title: title}).Pastes(); got != want || (Fingerprint{Role: "frame", Title: title}).Pastes() {
			t.Errorf("%q: got %t", title, got)
		}
	}
}
