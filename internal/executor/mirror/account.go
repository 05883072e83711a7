package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"paddock/internal/fault"
)

const (
	shownCommits = 10
	shownFiles   = 20
	shownPassing = 5
	// Past mostCounted files or commits, or after countingTime, an account gives no more than totals.
	mostCounted  = 2000
	countingTime = 15 * time.Second
	pathWidth    = 100
)

// Push is a push that is being considered, with what is known of its remote.
type Push struct {
	Remote      Address
	Ref, Commit string
	Seen        Refs
}

// Account tells the operator what a push would publish. It reads only the mirror, which
// has no replace refs, grafts or attributes, and believes only what the remote itself has said.
func (m *Mirror) Account(ctx context.Context, p Push) ([]string, error) {
	walk := revisions(Refs{"": p.Commit}, p.Seen)
	count, err := m.git(ctx, walk, "rev-list", "--stdin", "--count")
	if err != nil {
		return nil, err
	}
	commits, err := strconv.Atoi(count)
	if err != nil {
		return nil, err
	}
	base, standing, err := m.standing(ctx, p, walk)
	if err != nil {
		return nil, err
	}
	amount := plural(commits, "commit")
	if len(p.Seen) == 0 {
		amount = "up to " + amount
	}
	branch := strings.TrimPrefix(p.Ref, "refs/heads/")
	lines := []string{fmt.Sprintf("push %s (%s, at %.12s) to %s", branch, amount, p.Commit, p.Remote), standing}

	counting, cancel := context.WithTimeout(ctx, countingTime)
	defer cancel()
	listed, err := m.commitLines(counting, walk, commits)
	lines = append(lines, listed...)
	if err == nil {
		listed, err = m.fileLines(counting, walk, commits, base, p.Commit)
		lines = append(lines, listed...)
	}
	if err != nil && ctx.Err() == nil && (counting.Err() != nil || fault.Is(err, fault.TooLarge)) {
		lines, err = append(lines, "the changes are too large to count here"), nil
	}
	return append(lines, "to read it all: "+fault.Command("git", "--git-dir", m.gitDir, "log", "-p", p.Commit, "--not", "--glob="+seenAs(p.Remote, "refs/*"))), err
}

// standing says how the push relates to the remote, and what its files are best compared with.
func (m *Mirror) standing(ctx context.Context, p Push, walk string) (base, text string, err error) {
	switch tip := p.Seen[p.Ref]; {
	case len(p.Seen) == 0:
		text = "this remote's state is not yet known, so the branch's whole history is counted; what the remote has is not sent again"
	case tip == "":
		text = "the branch is new, as far as is known from the last fetch or push"
	default:
		if forward, err := m.Contains(ctx, p.Commit, tip); forward || err != nil {
			return tip, fmt.Sprintf("a fast-forward from %.12s, where the branch was at the last fetch or push", tip), err
		}
		text = fmt.Sprintf("no fast-forward from %.12s, where the branch was at the last fetch or push; if it is still there, the push will fail", tip)
	}
	if len(p.Seen) > 0 {
		out, err := m.git(ctx, walk, "rev-list", "--stdin", "--boundary", "--topo-order")
		if out == "" || err != nil {
			return p.Commit, text, err
		}
		if _, boundary, ok := strings.Cut(out, "\n-"); ok {
			base, err = m.git(ctx, "", append([]string{"merge-base", p.Commit}, strings.Split(boundary, "\n-")...)...)
			return base, text, err
		}
	}
	base, err = m.git(ctx, "", "hash-object", "-t", "tree", "--stdin")
	return base, text, err
}

func (m *Mirror) commitLines(ctx context.Context, walk string, commits int) (lines []string, err error) {
	out, err := m.git(ctx, walk, "log", "--stdin", "--topo-order", fmt.Sprint("-", shownCommits), "--shortstat", "--no-renames",
		"--diff-merges=first-parent", "--abbrev=12", "--format=%x00%h%x00%<(24,trunc)%an%x00%<(72,trunc)%s%x00")
	if err != nil {
		return nil, err
	}
	shorter := strings.NewReplacer(" changed", "", " insertions(+)", " added", " insertion(+)", " added", " deletions(-)", " removed", " deletion(-)", " removed")
	// What the commit's author wrote comes last on its line, so that it cannot pass for the figures.
	for fields := strings.Split(out, "\x00")[1:]; len(fields) >= 4; fields = fields[4:] {
		size := shorter.Replace(strings.TrimSpace(fields[3]))
		if size == "" {
			size = "no change"
		}
		lines = append(lines, fmt.Sprintf("  %s (%s) %s: %s", fields[0], size, clip(strings.TrimSpace(fields[1])), clip(strings.TrimSpace(fields[2]))))
	}
	return withRest(lines, commits), nil
}

func (m *Mirror) fileLines(ctx context.Context, walk string, commits int, base, commit string) ([]string, error) {
	diff := func(format string) ([]string, error) {
		out, err := m.git(ctx, "", "diff-tree", "-r", "-z", "--no-renames", format, base, commit)
		return records(out), err
	}
	names, err := diff("--name-only")
	if err != nil {
		return nil, err
	}
	if len(names) > mostCounted {
		return []string{plural(len(names), "file") + " changed in all, too many to list"}, nil
	}
	stats, err := diff("--numstat")
	if err != nil {
		return nil, err
	}
	var files []string
	var allAdded, allRemoved int
	for _, stat := range stats {
		var added, removed int
		size := "binary"
		if _, err := fmt.Sscanf(stat, "%d\t%d", &added, &removed); err == nil {
			size, allAdded, allRemoved = fmt.Sprintf("+%d -%d", added, removed), allAdded+added, allRemoved+removed
		}
		if fields := strings.SplitN(stat, "\t", 3); len(files) < shownFiles {
			files = append(files, fmt.Sprintf("  %-12s %s", size, clip(fields[len(fields)-1])))
		}
	}
	lines := append([]string{fmt.Sprintf("%s changed in all, +%d -%d", plural(len(names), "file"), allAdded, allRemoved)}, withRest(files, len(names))...)
	if commits > mostCounted {
		return append(lines, "there are too many commits to check for files that they add and remove again"), nil
	}

	// A file that one commit adds and another removes is published too.
	out, err := m.git(ctx, walk, "log", "--stdin", "--format=", "--name-only", "-z", "--no-renames", "--diff-merges=combined")
	passing := map[string]bool{}
	for _, name := range records(out) {
		passing[name] = true
	}
	for _, name := range names {
		delete(passing, name)
	}
	if len(passing) > 0 {
		files = nil
		for _, name := range slices.Sorted(maps.Keys(passing))[:min(len(passing), shownPassing)] {
			files = append(files, "  "+clip(name))
		}
		lines = slices.Concat(lines, []string{plural(len(passing), "file") + " changed and changed back, which the history still publishes"}, withRest(files, len(passing)))
	}
	return lines, err
}

// Submodules names some of the submodules that commit's history moves and that of published does not.
func (m *Mirror) Submodules(ctx context.Context, commit string, published Refs) (paths []string, err error) {
	if _, err := m.git(ctx, "", "cat-file", "-e", commit+":.gitmodules"); exitCode(err) != 0 {
		return nil, nil
	}
	out, err := m.git(ctx, revisions(Refs{"": commit}, published), "log", "--stdin", fmt.Sprint("-", mostCounted), "--format=", "--raw", "-z", "--no-renames")
	if fault.Is(err, fault.TooLarge) {
		return []string{"(too many changes to tell which)"}, nil
	}
	// A change is ":OLDMODE NEWMODE ..." and then its path.
	for fields := records(out); len(fields) >= 2 && len(paths) < shownPassing; fields = fields[2:] {
		if path := clip(fields[1]); strings.Contains(fields[0], " 160000 ") && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths, err
}

func records(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

// clip keeps the end of a text, where a path has its file's name.
func clip(text string) string {
	if runes := []rune(text); len(runes) > pathWidth {
		return "…" + string(runes[len(runes)-pathWidth:])
	}
	return text
}

func withRest(lines []string, total int) []string {
	if total > len(lines) {
		return append(lines, fmt.Sprintf("  and %d more", total-len(lines)))
	}
	return lines
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
