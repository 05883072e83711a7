package adminctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const runtimesPerLine = 4

func (c *cli) workspaceCommand() *cobra.Command {
	return group("workspace", "Manage the directories that clients may work in; DIR is a path, a name or an id",
		c.addCommand(), c.setCommand(),
		command("list", "List the workspaces", "adminctl workspace list", c.listWorkspaces),
		command("show DIR", "Show a workspace's settings, its guarded paths and what waits in quarantine",
			"adminctl workspace show .", c.inWorkspace(c.showWorkspace)),
		command("remove DIR", "End all access to a workspace; its files stay, unless it is a scratch one",
			"adminctl workspace remove ~/src/shop", c.inWorkspace(c.removeWorkspace)),
		command("explain DIR PATH", "Say why file tools may or may not read and write a path",
			"adminctl workspace explain . .env", c.inWorkspace(c.explainPath)),
		c.releaseCommand(),
	)
}

func (c *cli) addCommand() *cobra.Command {
	request := &pb.AddWorkspaceRequest{}
	cmd := command("add [DIR]", "Register a directory, or make a disposable one",
		"adminctl workspace add ~/src/shop\nadminctl workspace add --scratch --name trial --expires 1d",
		func(ctx context.Context, args []string) (err error) {
			if request.GetScratch() == (len(args) == 1) {
				return fault.New(fault.InvalidArgument, "give either a directory or --scratch").
					WithHint("`adminctl workspace add .` registers the current directory")
			}
			if len(args) == 1 {
				if request.Directory, err = paths.Abs(args[0]); err != nil {
					return err
				}
			}
			before, err := c.workspaces(ctx)
			if err != nil {
				return err
			}
			reply, err := c.admin.AddWorkspace(ctx, request)
			if err != nil {
				return err
			}
			return c.done(tool.JSON(reply.GetWorkspace()), "%s", added(before, reply.GetWorkspace()))
		})
	cmd.Flags().BoolVar(&request.Scratch, "scratch", false, "make an empty directory, which is deleted with the workspace")
	cmd.Flags().StringVar(&request.Name, "name", "", "what clients call it (default: the directory's `NAME`)")
	request.Change = settingsFlags(cmd.Flags())
	return cmd
}

// added says what registering w did, given the workspaces that there were.
func added(before []*pb.Workspace, w *pb.Workspace) string {
	i := slices.IndexFunc(before, func(old *pb.Workspace) bool { return old.GetId() == w.GetId() })
	text := fmt.Sprintf("%s %s at %s.", choose(i < 0, "Added", "Already registered:"), w.GetName(), w.GetPath())
	// Nothing else would show what `packages` came to.
	if hosts := w.GetSettings().GetNetwork().GetHosts(); len(hosts) > 0 {
		text += " Its network allows " + strings.Join(hosts, ", ") + "."
	}
	if i < 0 {
		return text
	}
	if before[i].GetName() != w.GetName() {
		text += " It is renamed from " + before[i].GetName() + "."
	}
	if !proto.Equal(before[i].GetSettings(), w.GetSettings()) {
		text += " Its settings are changed."
	}
	if !proto.Equal(before[i].GetRepository(), w.GetRepository()) {
		text += " Its git directory is now " + cmp.Or(w.GetRepository().GetGitDir(), "none") + "."
	}
	if expired(w) {
		text += fmt.Sprintf(" It expired at %s, and refuses every call until %s.", display.When(w.GetSettings().GetExpires()),
			fault.Command("adminctl", "workspace", "set", w.GetPath(), "--expires", "never"))
	}
	return text
}

func (c *cli) setCommand() *cobra.Command {
	request := &pb.UpdateWorkspaceRequest{}
	cmd := command("set DIR", "Change a workspace's settings (widening needs the passphrase)",
		"adminctl workspace set . --read-only --expires 8h\nadminctl workspace set shop --hide 'dumps/**' --memory 8GiB\n"+
			"adminctl workspace set . --network packages,'*.example.com:443' --forward 3000\n"+
			"adminctl workspace set . --ask git_write --deny '*:customers/**'",
		c.inWorkspace(func(ctx context.Context, workspace string, _ []string) error {
			if proto.Size(request.GetChange()) == 0 {
				return fault.New(fault.InvalidArgument, "no setting is given").WithHint("see `adminctl workspace set --help`")
			}
			request.Workspace = workspace
			reply, err := c.admin.UpdateWorkspace(ctx, request)
			if err != nil {
				return err
			}
			return c.show(tool.JSON(reply.GetWorkspace()), describe(reply.GetWorkspace()))
		}))
	request.Change = settingsFlags(cmd.Flags())
	return cmd
}

func (c *cli) listWorkspaces(ctx context.Context, _ []string) error {
	registered, err := c.workspaces(ctx)
	if err != nil {
		return err
	}
	if c.json || len(registered) == 0 {
		return c.done(array(registered), "There are no workspaces. Add one with `adminctl workspace add DIR`.")
	}
	rows := [][]string{{"NAME", "ID", "ACCESS", "EXPIRES", "PATH"}}
	for _, w := range registered {
		rows = append(rows, []string{w.GetName(), w.GetId(), access(w), expiry(w), w.GetPath()})
	}
	c.out.table(rows)
	return nil
}

func (c *cli) showWorkspace(ctx context.Context, workspace string, _ []string) error {
	reply, err := c.admin.GetWorkspace(ctx, &pb.GetWorkspaceRequest{Workspace: workspace})
	if err != nil {
		return err
	}
	rows := describe(reply.GetWorkspace())
	rows = labelled(rows, "problem", reply.GetProblem())
	rows = labelled(rows, "trash", reply.GetTrashDir())
	for line := range slices.Chunk(reply.GetModelRuntimes(), runtimesPerLine) {
		rows = labelled(rows, choose(line[0] == reply.GetModelRuntimes()[0], "denied-runtimes", ""), strings.Join(line, ", "))
	}
	rows = labelled(rows, "protected", reply.GetProtected()...)
	rows = labelled(rows, "hidden", reply.GetHidden()...)
	rows = quarantined(rows, reply.GetQuarantined())
	for _, notice := range reply.GetNotices() {
		rows = labelled(rows, "notice", display.When(notice.GetTime())+" "+notice.GetText())
	}
	return c.show(tool.JSON(reply), rows)
}

func describe(w *pb.Workspace) [][]string {
	settings, limits := w.GetSettings(), w.GetSettings().GetLimits()
	rows := [][]string{
		{"name", w.GetName()},
		{"id", w.GetId()},
		{"path", w.GetPath() + choose(w.GetScratch(), " (scratch)", "")},
		{"access", access(w)},
		{"expires", expiry(w)},
		{"network", network(settings.GetNetwork())},
		{"trusted-host", choose(settings.GetTrustedHost(), "on: a job may run outside the sandbox", "off")},
		{"model-runtimes", modelRuntimes(settings.GetModelRuntimes())},
		{"job-timeout", display.Duration(limits.GetJobTimeout().AsDuration())},
		{"max-job-timeout", display.Duration(limits.GetMaxJobTimeout().AsDuration())},
		{"memory", humanize.IBytes(limits.GetMemoryBytes())},
		{"processes", fmt.Sprint(limits.GetProcesses())},
		{"live-jobs", fmt.Sprint(limits.GetLiveJobs())},
		{"log-size", humanize.IBytes(limits.GetLogBytes())},
		{"history-size", humanize.IBytes(limits.GetHistoryBytes())},
		{"history-age", display.Duration(limits.GetHistoryAge().AsDuration())},
	}
	rows = labelled(rows, "git", w.GetRepository().GetGitDir())
	rows = labelled(rows, "hide", settings.GetHide()...)
	rows = labelled(rows, "unhide", settings.GetUnhide()...)
	rows = labelled(rows, "expose", settings.GetExpose()...)
	rows = labelled(rows, "deny-host", settings.GetDenyHosts()...)
	for _, forward := range settings.GetForwards() {
		rows = labelled(rows, "forward", fmt.Sprintf("a job's port %d at 127.0.0.1:%d", forward.GetJobPort(), forward.GetHostPort()))
	}
	for _, rule := range settings.GetRules() {
		rows = labelled(rows, "rule", tool.Name(rule.GetVerdict())+" "+rule.GetTool()+choose(rule.GetPath() == "", "", ":"+rule.GetPath()))
	}
	return rows
}

func network(setting *pb.Network) string {
	entries := setting.GetHosts()
	if setting.GetPublic() {
		entries = append([]string{"public"}, entries...)
	}
	return cmp.Or(strings.Join(entries, ", "), "off")
}

func modelRuntimes(setting *pb.ModelRuntimes) string {
	text := choose(setting.GetAllowed(), "allowed", "denied")
	if added := setting.GetAdded(); len(added) > 0 {
		text += "; added: " + strings.Join(added, ", ")
	}
	if removed := setting.GetRemoved(); len(removed) > 0 {
		text += "; removed: " + strings.Join(removed, ", ")
	}
	return text
}

// labelled appends a row for each value that is not empty, with the label on the first.
func labelled(rows [][]string, label string, values ...string) [][]string {
	for _, value := range values {
		if value != "" {
			rows, label = append(rows, []string{label, value}), ""
		}
	}
	return rows
}

func access(w *pb.Workspace) string {
	return choose(w.GetSettings().GetReadOnly(), "read-only", "read-write")
}

func expired(w *pb.Workspace) bool {
	expires := w.GetSettings().GetExpires()
	return expires != nil && expires.AsTime().Before(time.Now())
}

func expiry(w *pb.Workspace) string {
	expires := w.GetSettings().GetExpires()
	if expires == nil {
		return "never"
	}
	return display.When(expires) + choose(expired(w), " (expired)", "")
}

func (c *cli) removeWorkspace(ctx context.Context, workspace string, _ []string) error {
	reply, err := c.admin.RemoveWorkspace(ctx, &pb.RemoveWorkspaceRequest{Workspace: workspace})
	if err != nil {
		return err
	}
	w := reply.GetWorkspace()
	return c.done(tool.JSON(w), "Removed %s. %s", w.GetName(),
		choose(w.GetScratch(), "Its scratch directory is deleted.", "Its files stay in "+w.GetPath()+"."))
}

func (c *cli) explainPath(ctx context.Context, workspace string, rest []string) error {
	reply, err := c.admin.ExplainPath(ctx, &pb.ExplainPathRequest{Workspace: workspace, Path: rest[0]})
	if err != nil {
		return err
	}
	rows := [][]string{
		{"path", reply.GetPath()},
		{"read", choose(reply.GetReadable(), "allowed", "refused")},
		{"write", choose(reply.GetWritable(), "allowed", "refused")},
	}
	return c.show(tool.JSON(reply), labelled(labelled(rows, "reason", reply.GetReason()), "hint", reply.GetHint()))
}
