package browser

import (
	"slices"
	"strings"
	"unicode/utf8"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// maxTyped bounds the characters of one step, each of which is two events.
const maxTyped = 2000

// form is which fields an action takes, as names. Of those that a "|" joins, it needs exactly one.
type form struct{ needs, may, manners string }

func formOf(action pb.PageAction) form {
	const target = "ref|selector"
	switch action {
	case pb.PageAction_PAGE_ACTION_CLICK:
		return form{target, "how", "left right double"}
	case pb.PageAction_PAGE_ACTION_TYPE, pb.PageAction_PAGE_ACTION_PRESS:
		return form{needs: "text", may: target}
	case pb.PageAction_PAGE_ACTION_FILL:
		return form{needs: target + " text"}
	case pb.PageAction_PAGE_ACTION_SELECT, pb.PageAction_PAGE_ACTION_UPLOAD:
		return form{needs: target + " values|text"}
	case pb.PageAction_PAGE_ACTION_SCROLL:
		return form{"", target + " how", "up down left right"}
	case pb.PageAction_PAGE_ACTION_DRAG:
		return form{needs: target + " to"}
	case pb.PageAction_PAGE_ACTION_DIALOG:
		return form{"how", "text", "accept dismiss"}
	case pb.PageAction_PAGE_ACTION_HISTORY:
		return form{"how", "", "back forward reload"}
	case pb.PageAction_PAGE_ACTION_WAIT:
		return form{target + "|text|url", "how", "gone"}
	}
	return form{needs: target}
}

// CheckSteps refuses a list in which any step is malformed, so that none of it runs.
func CheckSteps(steps []*pb.PageStep) error {
	for i, step := range steps {
		if why := checkStep(step); why != "" {
			return fault.New(fault.InvalidArgument, "step %d (%s) %s", i+1, tool.Name(step.GetAction()), why).WithHint("no step ran")
		}
	}
	return nil
}

func checkStep(step *pb.PageStep) (why string) {
	f := formOf(step.GetAction())
	given := map[string]bool{
		"ref": step.GetRef() != "", "selector": step.GetSelector() != "", "values": len(step.GetValues()) > 0,
		"to": step.GetTo() != "", "url": step.GetUrl() != "", "how": step.GetHow() != pb.Manner_MANNER_UNSPECIFIED,
		// Filling with nothing clears a field.
		"text": step.GetText() != "" || step.Text != nil && step.GetAction() == pb.PageAction_PAGE_ACTION_FILL,
	}
	needs := strings.Fields(f.needs)
	for _, group := range slices.Concat(needs, strings.Fields(f.may)) {
		names, count := strings.Split(group, "|"), 0
		for _, name := range names {
			if given[name] {
				count++
			}
			delete(given, name)
		}
		if count > 1 {
			return "takes only one of " + strings.Join(names, ", ")
		} else if count == 0 && slices.Contains(needs, group) {
			return "needs " + strings.Join(names, " or ")
		}
	}
	for _, name := range []string{"ref", "selector", "text", "values", "to", "url", "how"} {
		if given[name] {
			return "takes no " + name
		}
	}
	if step.GetHow() != pb.Manner_MANNER_UNSPECIFIED && !slices.Contains(strings.Fields(f.manners), tool.Name(step.GetHow())) {
		return "takes as how only " + strings.ReplaceAll(f.manners, " ", ", ")
	}
	if step.GetRef() != "" && !refForm().MatchString(step.GetRef()) {
		return "needs as ref a12 for a snapshot's [ref=a12]; a CSS selector goes in selector"
	}
	switch step.GetAction() {
	case pb.PageAction_PAGE_ACTION_WAIT:
		if step.GetText() != "" && strings.TrimSpace(step.GetText()) == "" {
			return "needs text that is more than spaces"
		}
	case pb.PageAction_PAGE_ACTION_TYPE:
		if utf8.RuneCountInString(step.GetText()) > maxTyped {
			return "has too much text to type key by key; fill takes it"
		}
	case pb.PageAction_PAGE_ACTION_PRESS:
		if _, ok := parseChord(step.GetText()); !ok {
			return "needs a key such as a, Enter, Escape, ArrowDown or Control+a"
		}
	}
	return ""
}

// Values are a step's options or paths. One may be given as its text.
func Values(step *pb.PageStep) []string {
	if step.GetText() != "" {
		return []string{step.GetText()}
	}
	return step.GetValues()
}
