package guard

import (
	"context"
	"os"
	"slices"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/executor/git"
	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

// Fence narrows a workspace for one caller. Each of its paths stands for itself and all beneath it, in any
// letter case. There are no patterns, since a sandbox can hold only a path that exists. It never changes.
type Fence struct {
	// These are folded, and the whole workspace is "".
	read, write, hide, protect []string
}

// NewFence takes clean, relative paths. What may be written may be read.
func NewFence(read, write, hide, protect []string) *Fence {
	keys := func(rels []string) (keys []string) {
		for _, rel := range rels {
			if rel == "." {
				rel = ""
			}
			keys = append(keys, fold(rel))
		}
		return keys
	}
	return &Fence{keys(slices.Concat(read, write)), keys(write), keys(hide), keys(protect)}
}

func withinAny(key string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return beneath(key, dir) })
}

func holdsAny(dir string, keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return beneath(key, dir) })
}

const fenceHint = "workspace_info shows the contract; only the operator can connect with another"

// Judge gives a path's verdict. A nil Fence allows all.
func (f *Fence) Judge(rel string) Verdict {
	if f == nil || rel == "" || rel == "." {
		return Verdict{}
	}
	v := Verdict{Class: Hidden, Source: Denied, Hint: fenceHint}
	switch key := fold(rel); {
	case withinAny(key, f.hide):
		v.Reason = "the contract's paths.deny covers it"
	case !withinAny(key, f.read) && !holdsAny(key, f.read):
		v.Reason = "the contract's paths.read does not cover it"
	case withinAny(key, f.protect):
		v.Class, v.Reason = Protected, "the contract's paths.read_only covers it"
	case !withinAny(key, f.write):
		v.Class, v.Reason = Protected, "the contract's paths.write does not cover it"
	default:
		return Verdict{}
	}
	return v
}

// Fenced reports whether a Fence is the cause.
func (v Verdict) Fenced() bool { return v.Hint == fenceHint }

// HidesGit reports whether the workspace's history is out of reach.
func (f *Fence) HidesGit() bool { return f.Judge(".git").Class == Hidden }

// pins gives a path of the fence that depends on the directory rel.
func (f *Fence) pins(rel string) (guarded string, ok bool) {
	if f != nil {
		for _, key := range slices.Concat(f.hide, f.protect) {
			if key != fold(rel) && beneath(key, fold(rel)) {
				return key, true
			}
		}
	}
	return "", false
}

type fenceKey struct{}

// WithFence has View and Sync answer within a fence.
func WithFence(ctx context.Context, f *Fence) context.Context {
	return context.WithValue(ctx, fenceKey{}, f)
}

func (g *Guard) updateFor(ctx context.Context, strict bool) (*View, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	view, err := g.update(strict)
	f, _ := ctx.Value(fenceKey{}).(*Fence)
	return view.Within(f), err
}

// Within is the view with this fence, in place of any other.
func (v *View) Within(f *Fence) *View {
	if v == nil || v.fence == f {
		return v
	}
	whole, firm, forDeleting := *v, *v.firm, *v.forDeleting
	whole.fence, firm.fence, forDeleting.fence = f, f, f
	whole.firm, whole.forDeleting = &firm, &forDeleting
	return &whole
}

// Enclosure is what a sandbox needs to enforce a fence, as the tree is now. Its paths are relative.
type Enclosure struct {
	// Writable has directories, or only "" for the whole workspace.
	Writable         []string
	hidden, readOnly []string
	// Flaw says why a job could get round it.
	Flaw error
	// missing says that this is only a path which does not exist.
	missing bool
}

// Enclosure finds the fence's paths on disk, under whatever spelling they have there.
func (v *View) Enclosure() (e Enclosure) {
	f := v.fence
	if f == nil {
		return Enclosure{Writable: []string{""}}
	}
	if slices.Contains(f.write, "") {
		e.Writable = []string{""}
	}
	all := slices.Concat(f.read, f.hide, f.protect)
	found := map[string]bool{}
	var visit func(dir string)
	visit = func(dir string) {
		entries, err := os.ReadDir(v.abs(dir))
		if err != nil {
			e.Flaw = fault.New(fault.Denied, "the contract cannot be enforced, since %q cannot be listed", dir).WithHint("the operator can check its mode")
		}
		for _, entry := range entries {
			rel := join(dir, entry.Name())
			key, class, link := fold(rel), f.Judge(rel).Class, entry.Type()&os.ModeSymlink != 0
			found[key] = true
			switch {
			case link && holdsAny(key, all):
				e.Flaw = fault.New(fault.Denied, "the contract cannot be enforced, since %q is a link, and what it leads to has another name", rel).
					WithHint("the operator can name the real path in the contract")
				continue
			case link:
				continue
			case class == Hidden:
				e.hidden = append(e.hidden, rel)
				continue
			case slices.Contains(f.protect, key):
				e.readOnly = append(e.readOnly, rel)
			case slices.Contains(f.write, key) && entry.IsDir() && !withinAny(rel, e.Writable) && v.ClassifyDir(rel).Class == Ordinary:
				e.Writable = append(e.Writable, rel)
			}
			if entry.IsDir() && slices.ContainsFunc(all, func(inner string) bool { return inner != key && beneath(inner, key) }) {
				visit(rel)
			}
		}
	}
	visit("")
	for _, key := range slices.Concat(f.hide, f.protect) {
		// What lies above it may stand in a job's way.
		above, _ := split(key)
		if !found[key] && e.Flaw == nil && key != ".git" && withinAny(key, f.write) && !withinAny(above, slices.Concat(f.hide, f.protect)) {
			e.missing = true
			e.Flaw = fault.New(fault.Denied, "the contract cannot be enforced on commands, since %q does not exist, and a sandbox cannot keep them from creating it", key).
				WithHint("the operator can create it, or take it out of the contract")
		}
	}
	return e
}

// IsFenced reports whether the view is narrower than the workspace's.
func (v *View) IsFenced() bool { return v.fence != nil }

// fenced adds the fence's masks to the guard's own.
func (v *View) fenced(masks sandbox.Masks) sandbox.Masks {
	if v.fence == nil {
		return masks
	}
	e := v.Enclosure()
	add := func(masks, rels []string) []string {
		masks = slices.Clone(masks)
		for _, rel := range rels {
			masks = append(masks, v.abs(rel))
		}
		slices.Sort(masks)
		return slices.Compact(masks)
	}
	masks.Hidden, masks.ReadOnly = add(masks.Hidden, e.hidden), add(masks.ReadOnly, e.readOnly)
	return masks
}

// CheckFence refuses a fence that hides a file which history would still show, or that names a link.
// checked, if set, is a commit whose history has passed before.
func (g *Guard) CheckFence(ctx context.Context, f *Fence, checked string) error {
	view, err := g.Sync(WithFence(ctx, f))
	if err != nil {
		return err
	}
	// A path that is missing troubles only commands.
	e := view.Enclosure()
	if e.Flaw != nil && !e.missing {
		return e.Flaw
	}
	if len(f.hide) == 0 && slices.Contains(f.read, "") {
		return nil
	}
	tracked := g.firstTracked(ctx, view, func(top, rel string) bool {
		repository, inside := view.rel(top + "/.git")
		return f.Judge(rel).Class == Hidden && (inside && f.Judge(repository).Class != Hidden || !inside && !f.HidesGit())
	})
	if tracked != "" {
		return fault.New(fault.Denied, "the contract cannot be enforced, since it hides %q, which git tracks, so history would still show it", tracked).
			WithHint("the operator can move it to paths.read_only, or add .git to paths.deny")
	}
	// A workspace that is only a part of its repository gets no history.
	if f.HidesGit() || g.config.Git == nil || g.config.Repository.GetWorkTree() != g.rules.root {
		return ctx.Err()
	}
	args := []string{"rev-list", "--all", "--reflog", "--max-count=1"}
	if checked != "" {
		args = append(args, "--ignore-missing", "^"+checked)
	}
	args = append(args, "--")
	for _, rel := range slices.Concat(f.hide, e.hidden) {
		args = append(args, ":(top,icase,literal)"+rel, ":(top,icase,literal)"+norm.NFC.String(rel))
	}
	commit, err := g.config.Git.Output(ctx, git.Command{Args: args, NoWorkTree: true, MaxOutput: 4096})
	if commit != "" {
		return fault.New(fault.Denied, "the contract cannot be enforced, since the commit %.12s has changed a path that it hides, so history would still show that", commit).
			WithHint("the operator can add .git to paths.deny")
	}
	return err
}
