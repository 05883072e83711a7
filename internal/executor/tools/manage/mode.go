package manage

import (
	"io/fs"
	"strconv"
	"strings"

	"paddock/internal/fault"
)

// parseMode reads chmod's notation, and returns what it does to a mode.
func parseMode(text string) (func(fs.FileMode) fs.FileMode, error) {
	text = strings.TrimSpace(text)
	special := fault.New(fault.Denied, "the setuid, setgid and sticky bits cannot be set").WithHint("give only permissions, such as 755 or +x")
	invalid := fault.New(fault.InvalidArgument, "%q is not a mode", text).WithHint("give three octal digits, such as 755, or a change, such as +x or u+w,go-rwx")
	digits := strings.TrimPrefix(text, "0o")
	if octal, err := strconv.ParseUint(digits, 8, 12); err == nil && len(digits) >= 3 {
		if octal > 0o777 {
			return nil, special
		}
		return func(fs.FileMode) fs.FileMode { return fs.FileMode(octal) }, nil
	}
	var changes []change
	for clause := range strings.SplitSeq(text, ",") {
		rest := strings.TrimLeft(clause, "ugoa")
		who := clause[:len(clause)-len(rest)]
		for first := true; first || rest != ""; first = false {
			if rest == "" || !strings.ContainsAny(rest[:1], "+-=") {
				return nil, invalid
			}
			next := strings.TrimLeft(rest[1:], "rwxXst")
			c := change{who, rest[0], rest[1 : len(rest)-len(next)]}
			if strings.ContainsAny(c.what, "st") {
				return nil, special
			}
			changes, rest = append(changes, c), next
		}
	}
	return func(mode fs.FileMode) fs.FileMode {
		for _, c := range changes {
			mode = c.apply(mode)
		}
		return mode
	}, nil
}

// change is one step of a symbolic mode, such as ug+rw.
type change struct {
	who  string
	op   byte
	what string
}

func (c change) apply(mode fs.FileMode) fs.FileMode {
	var who, what fs.FileMode
	for _, letter := range c.who {
		who |= map[rune]fs.FileMode{'u': 0o700, 'g': 0o070, 'o': 0o007, 'a': 0o777}[letter]
	}
	for _, letter := range c.what {
		if letter != 'X' || mode.IsDir() || mode&0o111 != 0 {
			what |= map[rune]fs.FileMode{'r': 0o444, 'w': 0o222, 'x': 0o111, 'X': 0o111}[letter]
		}
	}
	if who == 0 {
		who = 0o777
		if c.op != '-' {
			// As chmod does under the usual umask, so that +w does not open a file to everyone.
			what &^= 0o022
		}
	}
	switch c.op {
	case '+':
		return mode | who&what
	case '-':
		return mode &^ (who & what)
	}
	return mode&^who | who&what
}
