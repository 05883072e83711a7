// Package manual says how each program is used, once, for both its --help and its man page.
// adminctl makes its Page from its commands.
package manual

import (
	"strings"

	"paddock/internal/version"
)

// Page is all that one program says of itself.
type Page struct {
	Program string
	// Summary follows the program's name and a dash.
	Summary string
	// Commands begins with the program as a whole.
	Commands    []Command
	Environment []Entry
}

// Command is one way to run a program.
type Command struct {
	// Usage begins with the program's name.
	Usage string
	// Text has a blank line between paragraphs. Lines that are indented keep their layout.
	Text     string
	Options  []Entry
	Examples []string
}

// Entry explains an option or a variable.
type Entry struct{ Term, Text string }

// Version is the answer to --version.
func Version(program string) string { return program + " " + version.Name + "\n" }

// Help is the answer to --help.
func (p Page) Help() string {
	var text strings.Builder
	entries := func(list []Entry) {
		text.WriteString("\n")
		for _, entry := range list {
			text.WriteString("  " + entry.Term + "\n" + wrap(entry.Text, "        "))
		}
	}
	for _, command := range p.Commands {
		text.WriteString("Usage: " + command.Usage + "\n")
		for paragraph := range strings.SplitSeq(command.Text, "\n\n") {
			text.WriteString("\n" + wrap(paragraph, "  "))
		}
		if len(command.Options) > 0 {
			entries(command.Options)
		}
		text.WriteString("\n  Examples:\n    " + strings.Join(command.Examples, "\n    ") + "\n\n")
	}
	text.WriteString("Environment:\n")
	entries(p.Environment)
	return text.String()
}

func wrap(paragraph, margin string) (lines string) {
	const width = 80
	line := ""
	for word := range strings.FieldsSeq(paragraph) {
		if line != "" && len(margin+line+word) >= width {
			lines, line = lines+margin+line[1:]+"\n", ""
		}
		line += " " + word
	}
	return lines + margin + strings.TrimPrefix(line, " ") + "\n"
}
