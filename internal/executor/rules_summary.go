package executor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"paddock/internal/executor/policy"
	"paddock/internal/executor/secret"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// maxHeadline keeps a summary's first line fit for a notification.
	maxHeadline = 200
	// maxShownContent bounds each text that a call would write or feed to a job, so that none pushes the paths out of sight.
	maxShownContent = 2000
)

// describeCall is the operator's account of a call that a rule holds. The grant
// book masks and escapes each line, and bounds the whole.
func describeCall(p *passage, held *workspace.Held) []string {
	var account account
	account.add("", p.request.ProtoReflect())
	about := strings.Join(account.brief, ", ")
	if held.Path != "" {
		about = held.Path + " (" + about + ")"
	}
	headline := tool.Clip(secret.Mask(strings.TrimSpace(p.tool.GetName()+" "+strings.TrimSuffix(about, " ()"))), maxHeadline)
	lines := []string{headline, "held by the connection's contract"}
	if held.Rule != nil {
		lines[1] = "held by the rule " + policy.Format(held.Rule)
	}
	if len(held.Paths) > 0 {
		lines = append(lines, "its paths lead to: "+strings.Join(slices.Compact(slices.Sorted(slices.Values(held.Paths))), ", "))
	}
	return slices.Concat(lines, account.kept, account.contents)
}

// account is a request's arguments.
type account struct {
	// kept has the lines of those that the audit log keeps, and contents of those that it only digests.
	kept, contents []string
	// brief has each kept one as a single text.
	brief []string
}

func (a *account) add(prefix string, message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !message.Has(field) || slices.Contains(incidental, field.Name()) {
			continue
		}
		name, value := prefix+string(field.Name()), message.Get(field)
		switch {
		case field.IsMap():
			entries := map[string]string{}
			value.Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
				entries[key.String()] = value.String()
				return true
			})
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				a.addText(field, name, key+"="+entries[key])
			}
		case field.IsList() && field.Message() != nil:
			for j := range value.List().Len() {
				a.add(fmt.Sprintf("%s[%d].", name, j), value.List().Get(j).Message())
			}
		case field.IsList():
			var masker secret.Words
			words := make([]string, value.List().Len())
			for j := range words {
				words[j] = masker.Mask(value.List().Get(j).String())
			}
			a.addText(field, name, fault.Command(words...))
		case field.Enum() != nil:
			a.addText(field, name, tool.Name(dynamicpb.NewEnumType(field.Enum()).New(value.Enum())))
		default:
			a.addText(field, name, value.String())
		}
	}
}

func (a *account) addText(field protoreflect.FieldDescriptor, name, text string) {
	// Text is masked before it is cut or split, since half a secret is no longer recognised.
	if tool.Argument(field).GetAudit() == pb.Audit_AUDIT_KEEP {
		text = secret.Mask(text)
		a.brief, a.kept = append(a.brief, name+": "+text), append(a.kept, labelled(name, text)...)
		return
	}
	start := tool.Prefix(text, 16*maxShownContent)
	masked := secret.Mask(start)
	shown := tool.Prefix(masked, maxShownContent)
	if len(shown) < len(masked) || len(start) < len(text) {
		name += fmt.Sprintf(" (cut: only the start of %d bytes is shown)", len(text))
	}
	a.contents = append(a.contents, labelled(name, shown)...)
}

// labelled marks each line of a longer text, so that none can pass for the executor's own.
func labelled(name, text string) []string {
	if !strings.Contains(text, "\n") {
		return []string{name + ": " + text}
	}
	lines := []string{name + ":"}
	for line := range strings.Lines(text) {
		lines = append(lines, "  | "+strings.TrimSuffix(line, "\n"))
	}
	return lines
}
