package main

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/compiler/protogen"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

func writeReference(out *protogen.GeneratedFile, tools []declared) {
	out.P("<!-- Generated from proto/ by `make generate`. -->")
	out.P()
	out.P("# Tools")
	out.P()
	out.P("[Calls and replies](calls.md) has what all tools share: the reply format, errors, budgets,")
	out.P("and the `workspace`, `request_key`, `max_bytes` and `cursor` arguments.")
	for _, t := range tools {
		out.P()
		out.P("## `", t.GetName(), "`")
		out.P()
		out.P(markdown(prose(t.method.Comments)))
		out.P()
		out.P("Scope: `", tool.Name(t.GetScope()), "`. Effect: ", tool.Name(t.GetEffect()), ".")
		out.P()
		out.P("| Argument | Type | In the audit log | Notes |")
		out.P("|---|---|---|---|")
		writeArguments(out, t.method.Input, "")
		out.P()
		out.P("| Reply | Notes |")
		out.P("|---|---|")
		for _, field := range t.method.Output.Fields {
			name := "`" + string(field.Desc.Name()) + "`"
			if part := tool.Result(field.Desc).GetPart(); part != pb.Part_PART_UNSPECIFIED {
				name = "(" + tool.Name(part) + ")"
			}
			out.P("| ", name, " | ", markdown(prose(field.Comments)), " |")
		}
	}
}

var auditWords = map[pb.Audit]string{
	pb.Audit_AUDIT_KEEP: "kept", pb.Audit_AUDIT_DIGEST: "digest", pb.Audit_AUDIT_OMIT: "left out",
}

func writeArguments(out *protogen.GeneratedFile, message *protogen.Message, prefix string) {
	for _, field := range message.Fields {
		name, options := prefix+string(field.Desc.Name()), tool.Argument(field.Desc)
		property, _ := fieldSchema(field) // Listing the tool has refused any field without one.
		kind := property.Type
		if property.Enum != nil {
			kind = "`" + strings.Join(property.Enum, "`, `") + "`"
		}
		var notes []string
		if options.GetRequired() {
			notes = append(notes, "Required.")
		}
		if text := prose(field.Comments); text != "" {
			notes = append(notes, markdown(text))
		}
		if limit := options.GetMax(); limit > 0 {
			unit := "items"
			if property.Type == "string" {
				unit = "bytes"
			}
			notes = append(notes, fmt.Sprintf("At most %d %s.", limit, unit))
		}
		out.P("| `", name, "` | ", kind, " | ", auditWords[options.GetAudit()], " | ", strings.Join(notes, " "), " |")
		if field.Message != nil && field.Desc.IsList() {
			writeArguments(out, field.Message, name+"[].")
		}
	}
}

var markdown = strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace
