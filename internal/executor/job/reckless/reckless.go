// Package reckless spots a command that is plainly catastrophic, before it runs
// outside the sandbox. It is pure: it reads the text and looks at nothing else.
//
// It is a seat belt against a slip, and no boundary. It does not see into a
// script, another language, or a word that is only known once the command runs.
package reckless

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxDepth bounds how often the same text is read again, as a shell's argument or a function's body.
	maxDepth = 8
	// maxScriptBytes bounds all the text that is parsed, which a variable can multiply.
	maxScriptBytes = 1 << 20
)

// Command is a program and where it would run.
type Command struct {
	Argv, Env []string
	// Dir and Home are absolute.
	Dir, Home string
	Stdin     string
	// WholeEnv says that a variable which Env lacks is unset.
	WholeEnv bool
	// Banned names programs that must not run.
	Banned []string
}

// Finding is why a command should not run. At most one field is set.
type Finding struct {
	// Harm completes "the command would".
	Harm string
	// Banned is one of the command's.
	Banned string
	// Unreadable is the syntax error in a script for sh or bash, which may run more than was checked.
	Unreadable error
}

// Check returns the zero Finding for a command in which it sees no harm.
func Check(command Command) Finding {
	s := &shell{home: path.Clean(command.Home), banned: command.Banned, found: &Finding{}, parsed: new(0), dir: command.Dir, set: map[string]string{}}
	s.inherited = map[string]string{"HOME": command.Home}
	for _, variable := range command.Env {
		name, value, _ := strings.Cut(variable, "=")
		s.inherited[name] = value
	}
	if command.WholeEnv {
		s.settable = settable(strings.Join(command.Argv, " ") + "\n" + command.Stdin)
	}
	s.run(command.Argv, command.Stdin)
	return *s.found
}

// shell is what is known of a shell at one point of its script.
type shell struct {
	home   string
	banned []string
	found  *Finding
	parsed *int
	// settable has the names that the command may set, or is nil if any variable may have a value.
	settable map[string]bool

	depth          int
	dir            string
	inherited, set map[string]string
}

func (s *shell) report(finding Finding) {
	if *s.found == (Finding{}) {
		*s.found = finding
	}
}

func (s *shell) subshell() *shell {
	sub := *s
	sub.set = maps.Clone(s.set)
	return &sub
}

func (s *shell) script(text string, strict bool) {
	if s.depth >= maxDepth || *s.parsed+len(text) > maxScriptBytes {
		return
	}
	*s.parsed += len(text)
	s.depth++
	defer func() { s.depth-- }()
	// One statement at a time, as a shell runs those before an error.
	for stmt, err := range syntax.NewParser().StmtsSeq(strings.NewReader(text)) {
		if err != nil {
			if strict {
				s.report(Finding{Unreadable: err})
			}
			return
		}
		syntax.Walk(stmt, s.visit)
	}
}

func (s *shell) visit(node syntax.Node) bool {
	within := func(stmts []*syntax.Stmt) bool {
		sub := s.subshell()
		for _, stmt := range stmts {
			syntax.Walk(stmt, sub.visit)
		}
		return false
	}
	switch node := node.(type) {
	case *syntax.Subshell:
		return within(node.Stmts)
	case *syntax.CmdSubst:
		return within(node.Stmts)
	case *syntax.Stmt:
		s.statement(node)
	case *syntax.DeclClause:
		s.assign(node.Args)
	case *syntax.WordIter:
		s.remember(node.Name.Value, unknown)
	case *syntax.FuncDecl:
		if node.Name != nil && s.depth < maxDepth {
			if forksItself(node) {
				s.report(Finding{Harm: "start processes without end (a fork bomb)"})
			}
			sub := s.subshell()
			sub.depth++
			syntax.Walk(node.Body, sub.visit)
			return false
		}
	}
	return true
}

func (s *shell) statement(stmt *syntax.Stmt) {
	stdin := ""
	for _, redirect := range stmt.Redirs {
		switch redirect.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			stdin = s.text(redirect.Hdoc)
		case syntax.WordHdoc:
			stdin = s.text(redirect.Word)
		case syntax.RdrOut, syntax.AppOut, syntax.RdrClob, syntax.RdrAll, syntax.AppAll:
			s.overwrites(s.text(redirect.Word))
		}
	}
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	switch {
	case !ok:
	case len(call.Args) == 0:
		s.assign(call.Assigns)
	default:
		s.run(s.fields(call.Args), stdin)
	}
}

// forksItself reports whether a function does nothing but call itself, twice or more and side by side.
func forksItself(function *syntax.FuncDecl) bool {
	calls, others, parallel := 0, 0, false
	for node := range syntax.Preorder(function.Body) {
		switch node := node.(type) {
		case *syntax.Stmt:
			parallel = parallel || node.Background
		case *syntax.BinaryCmd:
			parallel = parallel || node.Op == syntax.Pipe
		case *syntax.IfClause, *syntax.CaseClause, *syntax.ForClause, *syntax.TestClause:
			others++
		case *syntax.CallExpr:
			if len(node.Args) > 0 && node.Args[0].Lit() == function.Name.Value {
				calls++
			} else {
				others++
			}
		}
	}
	return parallel && calls >= 2 && others == 0
}

// wrappers run the rest of their arguments. Each lists its options that take the next word.
var wrappers = map[string][]string{
	"sudo":    {"-u", "-g", "-h", "-p", "-C", "-D", "-R", "-T", "-U", "-r", "-t", "--user", "--group", "--chdir"},
	"doas":    {"-u", "-C"},
	"env":     {"-u", "-C", "-P", "--unset", "--chdir"},
	"timeout": {"-s", "-k", "--signal", "--kill-after"},
	"xargs":   {"-I", "-n", "-P", "-L", "-s", "-d", "-E", "-a"},
	"exec":    {"-a"}, "nice": {"-n"}, "ionice": {"-c", "-n"}, "stdbuf": {"-i", "-o", "-e"}, "time": {"-f", "-o"}, "caffeinate": {"-t", "-w"},
	"npx": {"-p", "--package"}, "uvx": {"--from", "--with"},
	"command": nil, "builtin": nil, "nohup": nil, "setsid": nil, "busybox": nil, "pkexec": nil, "bunx": nil,
}

// packageSuffix is what a package's name has beyond its program's.
var packageSuffix = regexp.MustCompile(`(-(code|cli|chat|ai))?(@.*)?$`)

// unwrap returns the command that a wrapper runs.
func (s *shell) unwrap(wrapper string, args []string) []string {
	for len(args) > 0 {
		switch arg := args[0]; {
		case wrapper == "command" && (arg == "-v" || arg == "-V"):
			return nil
		case wrapper == "env" && (arg == "-S" || arg == "--split-string"):
			s.subshell().script(strings.Join(args[1:], " "), false)
			return nil
		case slices.Contains(wrappers[wrapper], arg) && len(args) > 1:
			args = args[2:]
		case strings.HasPrefix(arg, "-") || strings.Contains(arg, "="):
			args = args[1:]
		case wrapper == "timeout":
			return args[1:]
		default:
			return args
		}
	}
	return nil
}

func (s *shell) run(argv []string, stdin string) {
	for len(argv) > 0 {
		// A Mac finds a program in any letter case.
		program, args := strings.ToLower(path.Base(argv[0])), argv[1:]
		if at := slices.IndexFunc(s.banned, func(name string) bool { return strings.EqualFold(name, program) }); at >= 0 {
			s.report(Finding{Banned: s.banned[at]})
		}
		if _, wraps := wrappers[program]; !wraps {
			// A project's own script may have any name.
			if !strings.Contains(argv[0], "/") || strings.HasSuffix(path.Dir(argv[0]), "bin") {
				s.perform(program, args, stdin)
			}
			return
		}
		if argv = s.unwrap(program, args); len(argv) > 0 && slices.Contains([]string{"npx", "bunx", "uvx"}, program) {
			argv = append([]string{packageSuffix.ReplaceAllString(path.Base(argv[0]), "")}, argv[1:]...)
		}
	}
}

func (s *shell) perform(program string, args []string, stdin string) {
	options, operands := split(args)
	switch program {
	case "sh", "bash", "dash", "ash", "ksh", "zsh", "fish", "su":
		if at := slices.IndexFunc(args, func(arg string) bool { return hasOption([]string{arg}, "c", "--command") }); at >= 0 {
			if _, operands = split(args[at+1:]); len(operands) > 0 {
				s.subshell().script(operands[0], s.depth == 0 && (program == "sh" || program == "bash"))
			}
		} else if len(operands) == 0 || hasOption(options, "s", "") {
			s.subshell().script(stdin, false)
		}
	case "eval":
		s.script(strings.Join(args, " "), false)
	case "cd", "pushd":
		if s.dir = s.absolute(append(operands, s.lookUp("HOME"))[0]); slices.Contains(args, "-") {
			s.dir = unknown
		}
	case "popd":
		s.dir = unknown
	default:
		s.judge(program, options, operands)
	}
}
