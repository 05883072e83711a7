package glob

import "strings"

// bracket reads the [...] that starts text, as git's wildmatch does, and
// reports whether it holds char. The width is 0 if it is malformed.
func (d dialect) bracket(text string, char rune) (in bool, width int) {
	i := 1
	negated := strings.HasPrefix(text, "[!") || strings.HasPrefix(text, "[^")
	if negated {
		i++
	}
	var low rune // The start of a range, or 0 where none can start.
	for first := i; i < len(text); {
		rest := text[i:]
		if rest[0] == ']' && i > first {
			return in != negated, i + 1
		}
		if name, ok := className(rest); ok {
			ranges := classRanges(name)
			if ranges == "" {
				break
			}
			for ; ranges != ""; ranges = ranges[2:] {
				in = in || rune(ranges[0]) <= char && char <= rune(ranges[1])
			}
			low, i = 0, i+len("[::]")+len(name)
		} else if rest[0] == '-' && low != 0 && len(rest) > 1 && rest[1] != ']' {
			high, size := d.escapedChar(rest[1:])
			in = in || low <= char && char <= high
			low, i = 0, i+1+size
		} else {
			one, size := d.escapedChar(rest)
			in = in || one == char
			low, i = one, i+size
		}
	}
	return false, 0
}

// className reads the [:name:] that starts text.
func className(text string) (string, bool) {
	// Looking only a little way ahead keeps [:[:[:... linear.
	const longest = 16
	rest, ok := strings.CutPrefix(text, "[:")
	if !ok {
		return "", false
	}
	name, _, ok := strings.Cut(rest[:min(len(rest), longest)], "]")
	if !ok {
		return "", false
	}
	return strings.CutSuffix(name, ":")
}

// classRanges gives a POSIX class as pairs of first and last bytes.
func classRanges(name string) string {
	switch name {
	case "alnum":
		return "09AZaz"
	case "alpha":
		return "AZaz"
	case "blank":
		return "\t\t  "
	case "cntrl":
		return "\x00\x1f\x7f\x7f"
	case "digit":
		return "09"
	case "graph":
		return "!~"
	case "lower":
		return "az"
	case "print":
		return " ~"
	case "punct":
		return "!/:@[`{~"
	case "space":
		return "\t\n\r\r  "
	case "upper":
		return "AZ"
	case "xdigit":
		return "09AFaf"
	}
	return ""
}
