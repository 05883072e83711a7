package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"paddock/internal/manual"
	"paddock/internal/paths"
)

var roffCharacters = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`)

// roff makes one line text, whatever it starts with.
func roff(line string) string { return `\&` + roffCharacters.Replace(line) + "\n" }

// man writes a page. A library would take Markdown, in which the help's globs and brackets are markup.
func (r release) man(page manual.Page) []byte {
	var out bytes.Buffer
	verbatim := func(lines []string) {
		out.WriteString(".PP\n.RS 4\n.EX\n")
		for _, line := range lines {
			out.WriteString(roff(line))
		}
		out.WriteString(".EE\n.RE\n")
	}
	entries := func(list []manual.Entry) {
		for _, entry := range list {
			out.WriteString(".TP\n.B " + roff(entry.Term) + roff(entry.Text))
		}
	}
	fmt.Fprintf(&out, ".TH %s 1 %s \"Paddock %s\" \"Paddock Manual\"\n.nh\n.ad l\n", strings.ToUpper(page.Program), r.date.Format(time.DateOnly), r.version)
	out.WriteString(".SH NAME\n" + roffCharacters.Replace(page.Program+" - "+page.Summary) + "\n")
	for i, command := range page.Commands {
		switch i {
		case 0:
			out.WriteString(".SH SYNOPSIS\n.B " + roff(command.Usage) + ".SH DESCRIPTION\n")
		case 1:
			out.WriteString(".SH COMMANDS\n")
			fallthrough
		default:
			out.WriteString(".SS " + roff(command.Usage))
		}
		for at, paragraph := range strings.Split(command.Text, "\n\n") {
			if strings.Contains(paragraph, "\n  ") {
				verbatim(strings.Split(paragraph, "\n"))
				continue
			} else if at > 0 {
				out.WriteString(".PP\n")
			}
			out.WriteString(roff(strings.ReplaceAll(paragraph, "\n", " ")))
		}
		entries(command.Options)
		if len(command.Examples) > 0 {
			out.WriteString(".PP\nFor example:\n")
			verbatim(command.Examples)
		}
	}
	out.WriteString(".SH ENVIRONMENT\n")
	entries(page.Environment)
	out.WriteString(".SH SEE ALSO\n")
	for _, program := range paths.Programs {
		if program != page.Program {
			fmt.Fprintf(&out, ".BR %s (1),\n", roffCharacters.Replace(program))
		}
	}
	out.WriteString("and the manual in " + docDir + ", under the prefix of the installation.\n")
	return out.Bytes()
}
