package jobs

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox"
)

// denial is a line of a job's output that shows a sign.
type denial struct {
	circumstances
	// line is as printed, and phrase is the sign's that it holds.
	line, phrase string
}

var (
	// moved is how GNU's mv, BSD's mv, Go, Node and Python name the two ends of a rename.
	moved = regexp.MustCompile(`(?:cannot move|rename) ['‘"]?(.+?)['’"]? (?:to|->) ['‘"]?(.+?)['’"]?(?:: |$)|: '(.+)' -> '(.+)'$|^rename (\S+) (\S+): `)
	// remark is what tar puts between a path and the error.
	remark = regexp.MustCompile(`^(Cannot|Can't|Couldn't) [a-z ]+$`)
)

func (d denial) refused() string {
	path, root := d.path(), d.job.GetWorkspacePath()
	from, to := d.move()
	if from != "" {
		// Where one end is outside, that is the cause.
		if path = to; paths.Within(to, root) {
			path = from
		}
	}
	inGit := slices.Contains(strings.Split(strings.TrimPrefix(path, root), "/"), ".git")
	switch {
	case strings.Contains(d.line, "dial ") || strings.Contains(d.line, "connect:") || strings.Contains(d.line, "connect EPERM"):
		return d.offline()
	case strings.Contains(d.line, "(publickey"):
		return ""
	case d.job.GetExitCode() == sandbox.ExitNotRunnable:
		return "the file may not be executable: chmod +x it, or run it through its interpreter"
	case inGit:
		return "likely cause: .git is read-only to jobs; git_write can add, commit, switch and merge, and git_fetch can fetch"
	case path != "" && !paths.Within(path, root):
		return "likely cause: outside the workspace, jobs can write only to $HOME and $TMPDIR, so point the program at one of those; " +
			"for reading, the operator can run " + d.set("--expose", "PATH")
	case d.job.GetReadOnly() && d.phrase != "permission denied":
		return "likely cause: the workspace is read-only; write to $TMPDIR, or the operator can run " + d.set("--read-only=false")
	case !d.mayWrite && d.phrase != "permission denied":
		return "likely cause: this client lacks the write scope, so its jobs see the workspace read-only; write to $TMPDIR, or the operator can add write to the client's --scopes"
	case d.contracted:
		return "likely cause: the contract, which workspace_info shows; commands can write only the directories in its paths.write, and nothing once budgets.changed_files is passed"
	case path == "":
		return "likely cause: jobs can write only to the workspace, $HOME and $TMPDIR, and not to protected or hidden paths; " + d.explain("PATH")
	case from != "":
		return "likely cause: one end of the move is, or holds, a protected or hidden path, which stays in place; move the other files one by one; " + d.explain(path)
	case d.phrase == "resource busy":
		return "likely cause: the path is, or holds, a protected or hidden one; if that is a file named like a secret that a job made, file_manage can delete it; " + d.explain(path)
	}
	return "likely cause: the path is protected or hidden; " + d.explain(path)
}

func (denial) notOwner() string {
	return "jobs cannot give files to another user; for tar, add --no-same-owner"
}

func (d denial) offline() string {
	if d.online {
		return "likely cause: the name is wrong, or the program ignores HTTPS_PROXY and ALL_PROXY, which name a job's only way to the network"
	}
	return "likely cause: this workspace's jobs have no network; the operator can run " + d.set("--network", "HOST") +
		", or give `--network packages` for the package registries"
}

func (d denial) notCached() string {
	if d.online {
		return ""
	}
	return "likely cause: the package is not cached, and this workspace's jobs have no network; the operator can run " + d.set("--network", "packages")
}

func (d denial) notInstalled() string {
	return "likely cause: the program is not installed, or lies where jobs cannot see; if the host has it, the operator can run " + d.set("--expose", "DIR")
}

func (d denial) missing() string {
	path := d.path()
	if path == "" || slices.ContainsFunc([]string{d.job.GetWorkspacePath(), "/tmp", "/usr", "/run/paddock"}, func(visible string) bool { return paths.Within(path, visible) }) {
		return ""
	}
	return "jobs see little outside the workspace; if the host has that path, the operator can run " + d.set("--expose", "PATH")
}

func (d denial) explain(path string) string {
	return fault.Command("adminctl", "workspace", "explain", d.job.GetWorkspacePath(), path) + " says which rule holds, and how to lift it"
}

// move is the two absolute paths of a rename that the line complains of, or neither.
func (d denial) move() (from, to string) {
	if ends := slices.DeleteFunc(moved.FindStringSubmatch(d.line), func(end string) bool { return end == "" }); len(ends) == 3 {
		if from, to = d.absolute(ends[1]), d.absolute(ends[2]); from != "" && to != "" {
			return from, to
		}
	}
	return "", ""
}

// path is the absolute path that the line complains of, or "". Programs put it in
// quotes, or else just before the phrase, or (zsh) just after it.
func (d denial) path() string {
	if found := lastQuoted(d.line); found != "" {
		return d.absolute(found)
	}
	fields := strings.Split(strings.TrimSpace(d.line), ": ")
	switch at := slices.IndexFunc(fields, func(field string) bool { return strings.Contains(strings.ToLower(field), d.phrase) }); {
	case at >= 0 && at+1 < len(fields):
		return d.absolute(fields[at+1])
	case at > 2 && remark.MatchString(fields[at-1]):
		return d.absolute(fields[at-2])
	case at > 0:
		return d.absolute(fields[at-1][strings.LastIndexByte(fields[at-1], ' ')+1:])
	}
	return ""
}

func (d denial) absolute(name string) string {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r == '`' || !unicode.IsGraphic(r) }) {
		return ""
	}
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(d.job.GetCwd(), name)
}

func lastQuoted(line string) string {
	for _, quotes := range [][2]string{{"'", "'"}, {"‘", "’"}, {`"`, `"`}} {
		if end := strings.LastIndex(line, quotes[1]); end > 0 {
			if start := strings.LastIndex(line[:end], quotes[0]); start >= 0 {
				return line[start+len(quotes[0]) : end]
			}
		}
	}
	return ""
}
