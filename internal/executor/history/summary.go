package history

import (
	"fmt"
	"path"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/executor/guard"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// What a reply may spend on a change.
const (
	listedPaths    = 20
	listedBytes    = 1000
	uncoveredPaths = 5
	pathBytes      = 200
	// sampled is how many paths a list of changes shows of each.
	sampled = 3
)

// Shown is a path as one short line.
func Shown(rel string) string { return tool.Clip(tool.Escape(rel, ""), pathBytes) }

// Visible is a path, or a line that starts with one, cut short at a directory whose entries the view hides.
func Visible(view *guard.View, text string) string {
	for at := range len(text) - 1 {
		if text[at] == '/' && view != nil && view.ClassifyDir(text[:at]).Class == guard.Hidden {
			return text[:at] + "/…"
		}
	}
	return text
}

// AllVisible is Visible for a list.
func AllVisible(view *guard.View, texts []string) (visible []string) {
	for _, text := range texts {
		visible = append(visible, Visible(view, text))
	}
	return slices.Compact(visible)
}

func summarise(entries []Entry, uncovered []string) *pb.ChangeSummary {
	summary, room := &pb.ChangeSummary{}, listedBytes
	// In a long list, a directory that came or went stands for all that was in it.
	whole := map[string]bool{}
	for _, e := range entries {
		if !e.Before.SameContent(e.After) && (!e.Before.Kept() || !e.After.Kept()) {
			uncovered = append(uncovered, Shown(e.Path)+" (too large to keep, or unreadable)")
		}
		if e.Stranded {
			uncovered = append(uncovered, Shown(e.Path)+" ("+WhyStranded+")")
		}
		name := Shown(e.Path)
		if e.Before.Kind == Dir || e.After.Kind == Dir {
			name, whole[e.Path] = name+"/", e.Before.Kind != e.After.Kind
		}
		if len(entries) > listedPaths && whole[path.Dir(e.Path)] || len(summary.Changed) == listedPaths || len(name) > room {
			summary.MoreChanged++
		} else {
			summary.Changed, room = append(summary.Changed, name), room-len(name)
		}
	}
	slices.Sort(uncovered)
	if summary.NotCovered = slices.Compact(uncovered); len(summary.NotCovered) > uncoveredPaths {
		summary.NotCovered = append(summary.NotCovered[:uncoveredPaths:uncoveredPaths], fmt.Sprintf("and %d more", len(summary.NotCovered)-uncoveredPaths))
	}
	return summary
}

// Fit lists fewer of a summary's changed paths, if it takes more than room bytes of a reply.
func Fit(summary *pb.ChangeSummary, room int) *pb.ChangeSummary {
	for len(summary.GetChanged()) > 0 && len(tool.JSON(summary)) > room {
		summary = proto.CloneOf(summary)
		summary.Changed, summary.MoreChanged = summary.GetChanged()[:len(summary.GetChanged())-1], summary.GetMoreChanged()+1
	}
	return summary
}

// Fill sets each field of a reply that the summary has too.
func Fill(reply proto.Message, summary *pb.ChangeSummary) {
	to := reply.ProtoReflect()
	summary.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch same := to.Descriptor().Fields().ByName(field.Name()); {
		case same == nil:
		case same.IsList():
			list := to.NewField(same).List()
			for i := range value.List().Len() {
				list.Append(value.List().Get(i))
			}
			to.Set(same, protoreflect.ValueOfList(list))
		default:
			to.Set(same, value)
		}
		return true
	})
}
