package jobs

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job/ssh"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// maxLineBytes is more than an error message takes.
const maxLineBytes = 1000

// A sign is how programs word one kind of refusal, and what to say about it.
type sign struct {
	// phrases are in lower case.
	phrases []string
	// always marks words that are worth a hint even if the job did not fail, as in `npm install | tail`.
	always bool
	// from lists programs that print them without their own name before.
	from []string
	hint func(denial) string
}

// signs are in order of how surely they point at the sandbox.
var signs = []sign{
	{[]string{"read-only file system"}, true, nil, denial.refused},
	{[]string{
		"enotcached", "from versions: none", "goproxy=off", "--offline was specified", "offline mode (--offline)", "offline mode (via `--offline`)",
	}, true, []string{"npm", "npx", "pip", "pip3", "go", "cargo"}, denial.notCached},
	{[]string{
		"network is unreachable", "enetunreach", "could not resolve host", "temporary failure in name resolution",
		"temporary failure resolving", "eai_again", "getaddrinfo enotfound", "nodename nor servname", "name or service not known",
		"no such host", "dial tcp: lookup", "unknownhostexception",
	}, true, nil, denial.offline},
	{[]string{"cannot change ownership", "changing ownership"}, false, nil, denial.notOwner},
	{[]string{"operation not permitted", "permission denied", "resource busy"}, true, nil, denial.refused},
	{[]string{"command not found", "executable file not found"}, false, nil, denial.notInstalled},
	{[]string{"no such file or directory"}, false, nil, denial.missing},
}

var (
	// programs finds the first word of each command in a job's title, where a line break is spelled out.
	programs  = regexp.MustCompile(`(?:^|[;&|({]|\\n)\s*(?:(?:do|then|else|\w+=\S*)\s+)*([\w./+-]+)`)
	gitRemote = regexp.MustCompile(`(?:^|[;&|({]|\\n)\s*git(?: +-[Cc] +\S+)* +(push|fetch|pull)\b`)
	speaker   = regexp.MustCompile(`^([\w./+-]+)(?:: | |:\d+: )`)
)

// circumstances are what a hint depends on, beside the output.
type circumstances struct {
	job *pb.Job
	// mayWrite is set if the caller has the write scope, and online if the workspace has a network.
	mayWrite, online bool
	// contracted is set if the caller has a contract.
	contracted bool
	// blocked are the destinations that the job was refused.
	blocked []*pb.BlockedHost
}

func circumstancesOf(c *call.Call, record *pb.Job, blocked []*pb.BlockedHost) circumstances {
	online := slices.ContainsFunc(c.Workspaces, func(ws *pb.Workspace) bool {
		network := ws.GetSettings().GetNetwork()
		return ws.GetId() == record.GetWorkspaceId() && (network.GetPublic() || len(network.GetHosts()) > 0)
	})
	return circumstances{record, slices.Contains(c.Scopes, pb.Scope_SCOPE_WRITE), online, c.Contract != "", blocked}
}

func (c circumstances) failed() bool {
	return c.job.GetState() == pb.JobState_JOB_STATE_EXITED && c.job.GetExitCode() != 0
}

func (c circumstances) set(args ...string) string {
	return fault.Command(append([]string{"adminctl", "workspace", "set", c.job.GetWorkspacePath()}, args...)...)
}

// diagnose names the way past whatever a job seems to have run into, or returns "".
func (c circumstances) diagnose(printed string) string {
	switch {
	case c.job.GetHost() != "" && c.failed() && c.job.GetExitCode() == ssh.Failed:
		return "ssh exits with 255 when it cannot connect or loses the connection; it cannot prompt here, " +
			"so the operator's own ssh must reach this host with a key and a known host key"
	case outside(c.job):
		return ""
	case c.job.GetExitCode() == sandbox.ExitNotRunnable && strings.Contains(printed, "--allow-model-runtimes"):
		return "likely cause: the program is a model runtime, which jobs may not run; the operator can run " + c.set("--allow-model-runtimes")
	case c.failed() && c.job.GetExitCode() == sandbox.ExitNotFound:
		return denial{circumstances: c}.notInstalled()
	}
	if found := gitRemote.FindStringSubmatch(c.job.GetCommand()); found != nil && (strings.Contains(printed, "fatal: ") || strings.Contains(printed, "error: ")) {
		if found[1] == "push" {
			return "jobs have none of the operator's credentials, and .git is read-only to them; commit with git_write, and publish with git_push"
		}
		return "jobs have none of the operator's credentials, and .git is read-only to them; use git_fetch, and merge with git_write"
	}
	if at := slices.IndexFunc(c.blocked, func(b *pb.BlockedHost) bool { return b.GetApprovalId() != "" }); at >= 0 {
		return "the job was refused the network; the operator can run " + fault.Command("adminctl", "approve", c.blocked[at].GetApprovalId()) +
			", or list the hosts with " + c.set("--network", "HOST,...") + "; then run it again"
	}
	return c.fromOutput(printed)
}

func outside(record *pb.Job) bool {
	return record.GetHost() != "" || record.GetProfile() == pb.JobProfile_JOB_PROFILE_TRUSTED_HOST
}

func (c circumstances) fromOutput(printed string) string {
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
			if at < 0 {
				continue
			}
			line, _, _ := strings.Cut(printed[strings.LastIndexByte(printed[:at], '\n')+1:], "\n")
			if len(line) > maxLineBytes || !c.failed() && (!s.always || !c.ownComplaint(line, s.from)) {
				continue
			}
			if hint := s.hint(denial{c, line, phrase}); hint != "" {
				return hint
			}
		}
	}
	return ""
}

// ownComplaint tells a program's message from the contents of a file, such as a log,
// which share one pipe: a program signs its line, and the command must have run it.
func (c circumstances) ownComplaint(line string, from []string) bool {
	if signed := speaker.FindStringSubmatch(line); signed != nil {
		switch name := path.Base(signed[1]); name {
		case "sh", "bash":
			return strings.ContainsAny(strings.NewReplacer("2>&1", "", ">/dev/null", "").Replace(c.job.GetCommand()), "<>")
		case "fatal":
			from = []string{"git"}
		default:
			from = append(slices.Clip(from), name)
		}
	}
	return slices.ContainsFunc(programs.FindAllStringSubmatch(c.job.GetCommand(), -1), func(found []string) bool {
		return slices.Contains(from, path.Base(found[1]))
	})
}
