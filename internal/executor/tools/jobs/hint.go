package jobs

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// maxLineBytes is more than an error message takes.
const maxLineBytes = 1000

// A sign is how programs word one kind of refusal, and what to say about it.
type sign struct {
	// phrases are in lower case.
	phrases []string
	// always marks words that are worth a hint even if the job did not fail.
	always bool
	hint   func(denial) string
}

// signs are in order of how surely they point at the sandbox.
var signs = []sign{
	{[]string{"read-only file system"}, true, denial.refused},
	{[]string{
		"network is unreachable", "enetunreach", "could not resolve host", "temporary failure in name resolution",
		"temporary failure resolving", "eai_again", "getaddrinfo enotfound", "nodename nor servname", "name or service not known",
		"no such host", "dial tcp: lookup", "unknownhostexception",
	}, true, denial.offline},
	{[]string{"operation not permitted", "permission denied"}, true, denial.refused},
	{[]string{"resource busy"}, false, denial.refused},
	{[]string{"command not found", "executable file not found"}, false, denial.notInstalled},
	{[]string{"no such file or directory"}, false, denial.missing},
}

// denial is a line of a job's output that shows a sign.
type denial struct {
	job *pb.Job
	// mayWrite is set if the caller has the write scope.
	mayWrite bool
	// line is as printed, and phrase is the sign's that it holds.
	line, phrase string
}

// diagnose guesses which of the sandbox's rules a job ran into, or returns "".
func diagnose(record *pb.Job, mayWrite bool, printed string) string {
	failed := record.GetState() == pb.JobState_JOB_STATE_EXITED && record.GetExitCode() != 0
	if failed && record.GetExitCode() == 127 {
		return denial{job: record}.notInstalled()
	}
	// Only ASCII is folded, so that an index in one text holds in the other.
	folded := []byte(printed)
	for i, b := range folded {
		if 'A' <= b && b <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	lower := string(folded)
	for _, s := range signs {
		for _, phrase := range s.phrases {
			at := strings.Index(lower, phrase)
			if at < 0 || !failed && !s.always {
				continue
			}
			line, _, _ := strings.Cut(printed[strings.LastIndexByte(printed[:at], '\n')+1:], "\n")
			if len(line) > maxLineBytes {
				continue
			}
			if hint := s.hint(denial{record, mayWrite, line, phrase}); hint != "" {
				return hint
			}
		}
	}
	return ""
}

func (d denial) refused() string {
	path, root := d.path(), d.job.GetWorkspacePath()
	inGit := slices.Contains(strings.Split(strings.TrimPrefix(path, root), "/"), ".git")
	readOnly := d.phrase == "read-only file system"
	switch {
	case strings.Contains(d.line, "dial ") || strings.Contains(d.line, "connect:") || strings.Contains(d.line, "connect EPERM"):
		return d.offline()
	case d.job.GetExitCode() == 0 && !strings.Contains(strings.ToLower(d.line), ": "+d.phrase) && !readOnly:
		return "" // Prose or source code, since an error message has a colon there.
	case d.job.GetExitCode() == 126:
		return "the file may not be executable: chmod +x it, or run it through its interpreter"
	case inGit:
		return "likely cause: .git is read-only to jobs, so git can read but not add, commit or switch; leave the changes in the working tree, and the operator commits them"
	case path != "" && !paths.Within(path, root):
		return "likely cause: outside the workspace, jobs can write only to $HOME and $TMPDIR, so point the program at one of those; " +
			"for reading, the operator can run " + d.set("--expose", "PATH")
	case d.job.GetReadOnly() && d.phrase != "permission denied":
		return "likely cause: the workspace is read-only; write to $TMPDIR, or the operator can run " + d.set("--read-only=false")
	case !d.mayWrite && d.phrase != "permission denied":
		return "likely cause: this client lacks the write scope, so its jobs see the workspace read-only; write to $TMPDIR, or the operator can add write to the client's --scopes"
	case path == "":
		return "likely cause: jobs can write only to the workspace, $HOME and $TMPDIR, and not to protected or hidden paths; " + d.explain("PATH")
	}
	return "likely cause: the path is protected or hidden; " + d.explain(path)
}

func (denial) offline() string {
	return "likely cause: jobs have no network; use what is already installed or cached, or ask the operator to fetch it outside Paddock"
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

func (d denial) set(args ...string) string {
	return fault.Command(append([]string{"adminctl", "workspace", "set", d.job.GetWorkspacePath()}, args...)...)
}

func (d denial) explain(path string) string {
	return fault.Command("adminctl", "workspace", "explain", d.job.GetWorkspacePath(), path) + " says which rule holds, and how to lift it"
}

// path is the absolute path that the line complains of, or "". Programs put it in
// quotes, or else just before the phrase, or (zsh) just after it.
func (d denial) path() string {
	found := lastQuoted(d.line)
	if found == "" {
		fields := strings.Split(strings.TrimSpace(d.line), ": ")
		at := slices.IndexFunc(fields, func(field string) bool { return strings.Contains(strings.ToLower(field), d.phrase) })
		switch {
		case at < 0:
		case at+1 < len(fields):
			found = fields[at+1]
		case at > 0:
			found = fields[at-1][strings.LastIndexByte(fields[at-1], ' ')+1:]
		}
	}
	if found == "" || strings.ContainsFunc(found, func(r rune) bool { return r == '`' || !unicode.IsGraphic(r) }) {
		return ""
	}
	if filepath.IsAbs(found) {
		return filepath.Clean(found)
	}
	return filepath.Join(d.job.GetCwd(), found)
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
