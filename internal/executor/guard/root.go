package guard

import "strings"

// Unfit says why a workspace at an absolute path would lose a guard, because the
// name that it goes by is in that path itself. The reason completes "it ...", and is empty if none would.
func Unfit(root string) (reason string) {
	names := strings.Split(fold(root), "/")
	for i, name := range names {
		rest := strings.Join(names[i+1:], "/")
		rule, runs := hostRule(name)
		// A project may well be called mise.
		runs = runs && (name != "mise" || rest != "" || i > 0 && names[i-1] == ".config")
		switch {
		case name == ".git":
			return "is part of a git repository's own data"
		case name == ".aws" && rest == "":
			return "holds credentials"
		case runs && rule.covers(rest):
			return "is protected: " + rule.reason
		case runs && rule.holds(rest):
			return "holds protected files: " + rule.reason
		}
	}
	return ""
}
