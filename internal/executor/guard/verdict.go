package guard

import (
	"fmt"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Class is how far a path is guarded.
type Class int

// The classes, from the weakest.
const (
	// Ordinary paths are not guarded.
	Ordinary Class = iota
	// Protected paths can be read, but not written, created, moved or removed.
	Protected
	// Hidden paths cannot be read either.
	Hidden
)

func (c Class) String() string {
	return [...]string{Ordinary: "ordinary", Protected: "protected", Hidden: "hidden"}[c]
}

// Source is what guards a path.
type Source int

// The sources, from the firmest.
const (
	// Denied is a deny rule. No approval lifts it.
	Denied Source = iota - 1
	// BuiltIn is the guard's own lists, and the operator's hidden patterns.
	BuiltIn
	// Leftover is a secret-named file that appeared while a job ran. It may go to the trash.
	Leftover
	// Asked is an ask rule, which an approval lifts for one call.
	Asked
)

// Verdict is a path's class and, unless that is Ordinary, the cause and the way through.
type Verdict struct {
	Class  Class
	Source Source
	// Reason completes "the path is protected: ..." or "the path is hidden: ...".
	Reason string
	Hint   string
	// Rule is set if one of the operator's rules is the cause.
	Rule *pb.Rule
	// IfKey marks a name such as cert.pem where nothing is yet. It is Hidden only if what comes there HoldsKey.
	IfKey bool
	// dotenv files are loaded by programs that fail if they cannot be read.
	dotenv bool
	// linkOnly keeps a link as it is, and says nothing of the paths through it.
	linkOnly bool
}

// or is the stricter of two verdicts, or else the firmer.
func (v Verdict) or(other Verdict) Verdict {
	if other.Class > v.Class || other.Class == v.Class && other.Source < v.Source {
		return other
	}
	return v
}

// ByName reports whether a path is hidden only for being named like a secret.
func (v Verdict) ByName() bool { return v.Reason == reasonSecret }

const reasonSecret = "it is named like a secret, and git does not track it"

func protected(reason string) Verdict {
	hint := "no setting lifts this; write the contents under another name, for the operator to review and move into place"
	if reason == reasonGit {
		hint = "no setting lifts this; use git_write, or ask the operator to run the git command"
	}
	return Verdict{Class: Protected, Reason: reason, Hint: hint}
}

// hidden is the verdict that the given --unhide pattern would lift.
func (r *rules) hidden(reason, unhide string) Verdict {
	return Verdict{Class: Hidden, Reason: reason, Hint: "the operator can show it with " + fault.Command("adminctl", "workspace", "set", r.root, "--unhide", unhide)}
}

// hiddenByPattern applies the operator's patterns to the folded path itself.
func (r *rules) hiddenByPattern(key string) (Verdict, bool) {
	text, ok := r.hide.match(key)
	if !ok || r.unhide.cover(key) {
		return Verdict{}, false
	}
	return r.hidden(fmt.Sprintf("the operator hides %q", text), text), true
}
