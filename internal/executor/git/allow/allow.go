// Package allow says which git command lines git_read and git_write take. It is pure.
//
// Git reads options in more ways than a filter could follow, so no caller's word
// reaches it as an option: a line is parsed against a table and written out afresh,
// with each option in full and its value attached.
package allow

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// Word is an option or, if Option is empty, an operand.
type Word struct {
	// Option is the long name, with its dashes, or the short one if there is no other.
	Option, Value string
	valued        bool
}

func (w Word) String() string {
	if w.valued && strings.HasPrefix(w.Option, "--") {
		return w.Option + "=" + w.Value
	}
	return w.Option + w.Value
}

// Command is a line that passed.
type Command struct {
	// Name has a second word for the likes of "stash list".
	Name  string
	Shape Shape
	// Words come before any "--", in their order. No operand among them starts with a dash, other than "-" itself.
	Words []Word
	// Paths come after it, and are nil if there is none. None starts with a dash.
	Paths []string
	fixed []string
}

// Read parses a line for git_read.
func Read(args []string) (*Command, error) {
	return parse(args, "git_read", reads, "git_write", writes)
}

// Write parses a line for git_write.
func Write(args []string) (*Command, error) {
	return parse(args, "git_write", writes, "git_read", reads)
}

// Has reports whether any of the options is given.
func (c *Command) Has(options ...string) bool {
	return slices.ContainsFunc(c.Words, func(w Word) bool { return slices.Contains(options, w.Option) })
}

// Values are those of an option, or the operands for "".
func (c *Command) Values(option string) (values []string) {
	for _, w := range c.Words {
		if w.Option == option {
			values = append(values, w.Value)
		}
	}
	return values
}

// Value is an option's last, or "".
func (c *Command) Value(option string) string {
	if values := c.Values(option); values != nil {
		return values[len(values)-1]
	}
	return ""
}

// Operands are all of them, from both sides of "--".
func (c *Command) Operands() []string { return append(c.Values(""), c.Paths...) }

// Options is the line without its operands, and without the given options.
func (c *Command) Options(without ...string) []string {
	bare := *c
	bare.Paths, bare.Words = nil, slices.DeleteFunc(slices.Clone(c.Words), func(w Word) bool {
		return w.Option == "" || slices.Contains(without, w.Option)
	})
	return bare.Args()
}

// Args is the line for git.
func (c *Command) Args() []string {
	args := append(strings.Fields(c.Name), c.fixed...)
	for _, w := range c.Words {
		args = append(args, w.String())
	}
	if c.Paths != nil {
		args = append(append(args, "--"), c.Paths...)
	}
	return args
}

func parse(args []string, toolName string, table map[string]entry, otherTool string, other map[string]entry) (*Command, error) {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return nil, fault.New(fault.InvalidArgument, "an argument holds a NUL")
	}
	if len(args) > 0 && args[0] == "git" {
		args = args[1:]
	}
	if len(args) > 0 && args[0] == "--no-pager" {
		args = args[1:]
	}
	if len(args) == 0 || strings.ContainsAny(args[0], " \t") {
		return nil, fault.New(fault.InvalidArgument, "args must start with a subcommand, and give each word apart").WithHint(`such as ["log","-3"]`)
	}
	name, rest := subcommand(args)
	e, ok := table[name]
	if !ok {
		refusal := fault.New(fault.Denied, "%s does not run %q", toolName, tool.Clip("git "+name, 80))
		if _, ok := other[name]; ok {
			return nil, refusal.WithHint("%s does", otherTool)
		}
		return nil, refusal.WithHint("%s%s runs %s", advice(name), toolName, strings.Join(slices.Sorted(maps.Keys(table)), ", "))
	}
	c := &Command{Name: name, Shape: e.shape, fixed: strings.Fields(e.fixed)}
	if err := c.read(rest, e.options); err != nil {
		return nil, err
	}
	if most := e.operands; most != many && len(c.Operands()) > most {
		return nil, fault.New(fault.Denied, "%s runs git %s with at most %d operands", toolName, name, most).WithHint("%sit takes %s", advice(name), e.options)
	}
	if e.check != nil {
		if hint := e.check(c); hint != "" {
			return nil, fault.New(fault.Denied, "%s does not run this form of git %s", toolName, name).WithHint("%s", hint)
		}
	}
	return c, nil
}

// subcommand splits off the one or two words that name a command.
func subcommand(args []string) (name string, rest []string) {
	name, rest = args[0], args[1:]
	second := ""
	if len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		second = rest[0]
	}
	switch {
	case second != "" && (name == "stash" || name == "remote"),
		name == "reflog" && slices.Contains([]string{"show", "list", "exists", "expire", "delete", "drop", "write"}, second):
		return name + " " + second, rest[1:]
	case name == "stash":
		return "stash push", rest
	case name == "reflog":
		return "reflog show", rest
	}
	return name, rest
}

func (c *Command) read(args []string, known options) error {
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		var err error
		switch {
		case arg == "--":
			c.Paths = append([]string{}, args...)
			for i, path := range c.Paths {
				// Some commands, such as blame, take an option even here.
				if strings.HasPrefix(path, "-") {
					c.Paths[i] = "./" + path
				}
			}
			return nil
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			c.Words = append(c.Words, Word{Value: arg})
		case strings.HasPrefix(arg, "--"):
			name, value, attached := strings.Cut(arg, "=")
			args, err = c.take(known, name, value, attached, args)
		case strings.Trim(arg[1:], "0123456789") == "" && known.find("-NUM") != nil:
			c.Words = append(c.Words, Word{Option: "-", Value: arg[1:]})
		default:
			// Letters may be bundled, up to the first that takes a value.
			for letters := arg[1:]; letters != "" && err == nil; {
				name, value := "-"+letters[:1], ""
				if letters = letters[1:]; known.find(name).takesValue() {
					value, letters = letters, ""
				}
				args, err = c.take(known, name, value, value != "", args)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take adds one option, with its value from args if need be, and returns the rest of them.
func (c *Command) take(known options, name, value string, valued bool, args []string) ([]string, error) {
	o := known.find(name)
	if o == nil {
		return nil, fault.New(fault.Denied, "git %s is not run with %q", c.Name, tool.Clip(strings.ToValidUTF8(name, "?"), 80)).
			WithHint("%sit takes, spelt in full: %s", cmp.Or(advice(c.Name+" "+name), advice(c.Name)), known)
	}
	if !valued && len(args) > 0 && (o.kind == required || o.kind == nextIfAny) {
		value, valued, args = args[0], true, args[1:]
	}
	word := Word{Option: o.names[len(o.names)-1], Value: value, valued: valued}
	switch {
	case valued && o.kind == flag:
		return nil, fault.New(fault.InvalidArgument, "%s takes no value", name)
	case o.kind == required && (!valued || word.String() == word.Option):
		return nil, fault.New(fault.InvalidArgument, "%s needs a value", name)
	case valued && o.values != nil && !slices.Contains(o.values, value):
		return nil, fault.New(fault.Denied, "%s is not run with %q", name, tool.Clip(value, 80)).WithHint("it takes %s", strings.Join(o.values, ", "))
	case o.kind == nextIfAny && !valued:
		word.Value, word.valued = "HEAD", true
	}
	c.Words = append(c.Words, word)
	return args, nil
}

// kind is how an option takes a value. Each is the mark that follows its names in a table.
// The mark ? is for an optional value, which counts only if it is attached.
type kind byte

const (
	flag     kind = 0
	required kind = '='
	// nextIfAny is required, except at the end of the line, where it is HEAD.
	nextIfAny kind = '~'
)

type option struct {
	names  []string
	kind   kind
	values []string
}

func (o *option) takesValue() bool { return o != nil && o.kind != flag }

// options lists a command's, apart by spaces. Each is its names apart by "|", then
// its kind, then perhaps the only values that it may have, apart by commas.
type options string

func (all options) find(name string) *option {
	for text := range strings.FieldsSeq(string(all)) {
		var o option
		if i := strings.IndexAny(text, "=?~"); i >= 0 {
			if o.kind = kind(text[i]); i+1 < len(text) {
				o.values = strings.Split(text[i+1:], ",")
			}
			text = text[:i]
		}
		if o.names = strings.Split(text, "|"); slices.Contains(o.names, name) {
			return &o
		}
	}
	return nil
}

func (all options) String() string {
	var names []string
	for text := range strings.FieldsSeq(string(all)) {
		names = append(names, text[:strings.IndexAny(text+"=", "=?~")])
	}
	return cmp.Or(strings.Join(names, " "), "no option")
}
