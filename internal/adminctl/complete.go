package adminctl

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/adminctl/clients"
	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// completionWait is how long a hung executor may hold up a shell.
const completionWait = 2 * time.Second

// plainWord is all that is offered. A client may have named a workspace, and shells differ in what they quote.
var plainWord = regexp.MustCompile(`^[\pL\pN_.@+-]+$`)

// WriteCompletion writes the script for a shell, which asks adminctl for the words.
func WriteCompletion(w io.Writer, shell string) error {
	root := newCLI().root()
	switch shell {
	case "bash":
		return root.GenBashCompletionV2(w, true)
	case "zsh":
		return root.GenZshCompletion(w)
	case "fish":
		return root.GenFishCompletion(w, true)
	}
	return fault.New(fault.InvalidArgument, "there is no completion for %q", shell).WithHint("name bash, zsh or fish")
}

func (c *cli) completionCommand() *cobra.Command {
	return command("completion SHELL", "Print the completion script for bash, zsh or fish",
		"adminctl completion zsh > ~/.zfunc/_adminctl\nadminctl completion fish | source",
		func(_ context.Context, args []string) error {
			var script strings.Builder
			if err := WriteCompletion(&script, args[0]); err != nil {
				return err
			}
			if c.json {
				c.out.json(withMember([]byte("{}"), "script", marshal(script.String())))
			} else {
				c.out.verbatim(script.String())
			}
			return nil
		})
}

// offerCompletions goes by the placeholders in a command's usage, so that a new command needs no code here.
func (c *cli) offerCompletions(cmd *cobra.Command) {
	words := slices.DeleteFunc(strings.Fields(cmd.Use)[1:], func(word string) bool { return strings.Contains(word, "--") })
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		at := len(args)
		if strings.Contains(cmd.Use, "...") {
			at = min(at, len(words)-1)
		}
		if at >= len(words) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.complete(cmd, strings.Trim(words[at], "[.]"), typed)
	}
	declare := func(flag *pflag.Flag) {
		placeholder, _ := pflag.UnquoteUsage(flag)
		if flag.Name == "scopes" || flag.Name == "tool" {
			placeholder = strings.ToUpper(flag.Name)
		}
		// It fails only for a flag that has its own already.
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return c.complete(cmd, placeholder, typed)
		})
	}
	cmd.LocalFlags().VisitAll(declare)
}

func (c *cli) complete(cmd *cobra.Command, placeholder, typed string) (words []string, directive cobra.ShellCompDirective) {
	directive = cobra.ShellCompDirectiveNoFileComp
	before := ""
	switch placeholder {
	case "FILE", "PATH", "PLAN":
		return nil, cobra.ShellCompDirectiveDefault
	case "DIR":
		if cmd.CommandPath() != "adminctl workspace add" && cmd.Name() != "demo" {
			words = c.ask(cmd.Context(), workspaceWords)
		}
	case "ID", "NAME":
		name := strings.Fields(cmd.CommandPath())[1]
		if source, ok := liveWords[name]; ok && cmd.Name() != "add" {
			words = c.ask(cmd.Context(), source)
		}
	case "TOOL", "TOOL[:PATTERN]":
		for _, t := range tool.All() {
			words = append(words, t.GetName())
		}
	case "SCOPES":
		before, words = typed[:strings.LastIndexByte(typed, ',')+1], enumWords[pb.Scope]()
	case "CLIENT":
		words = clients.Names()
	case "KIND":
		words = enumWords[pb.GrantKind]()
	case "PRODUCT":
		words = enumWords[pb.Preset]()
	case "SHELL":
		words = []string{"bash", "zsh", "fish"}
	}
	var offered []string
	for _, entry := range words {
		if word, about, _ := strings.Cut(entry, "\t"); plainWord.MatchString(word) && strings.HasPrefix(before+word, typed) {
			offered = append(offered, cobra.CompletionWithDesc(before+word, tool.Clip(tool.Escape(about, ""), 60)))
		}
	}
	// A shell takes either words or directories.
	if placeholder == "DIR" && len(offered) == 0 {
		directive = cobra.ShellCompDirectiveFilterDirs
	}
	return offered, directive
}

func enumWords[E protoreflect.Enum]() []string {
	var zero E
	return tool.EnumNames(zero.Descriptor())
}

// wordSource lists words, each with a tab and a description. Without an answer there are none.
type wordSource func(context.Context, pb.AdminServiceClient) []string

// ask never starts an executor: pressing Tab must change nothing.
func (c *cli) ask(ctx context.Context, source wordSource) []string {
	conn, err := local.Attach(c.executor.State.AdminSocket())
	if err != nil {
		return nil
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, completionWait)
	defer cancel()
	return source(ctx, pb.NewAdminServiceClient(conn))
}

func described[T any](items []T, word, about func(T) string) (words []string) {
	for _, item := range items {
		words = append(words, word(item)+"\t"+about(item))
	}
	return words
}

func workspaceWords(ctx context.Context, admin pb.AdminServiceClient) []string {
	reply, _ := admin.ListWorkspaces(ctx, &pb.ListWorkspacesRequest{})
	return described(reply.GetWorkspaces(), (*pb.Workspace).GetName, (*pb.Workspace).GetPath)
}

func requestWords(ctx context.Context, admin pb.AdminServiceClient) []string {
	reply, _ := admin.ListRequests(ctx, &pb.ListRequestsRequest{})
	return described(reply.GetRequests(), (*pb.ApprovalRequest).GetId, func(r *pb.ApprovalRequest) string { return display.Allows(r.GetKind(), r.GetParams()) })
}

// liveWords are the ids and names that each command or group takes.
var liveWords = map[string]wordSource{
	"approve": requestWords,
	"deny":    requestWords,
	"job": func(ctx context.Context, admin pb.AdminServiceClient) []string {
		reply, _ := admin.ListAllJobs(ctx, &pb.ListAllJobsRequest{})
		running := slices.DeleteFunc(reply.GetJobs(), func(job *pb.Job) bool { return job.GetState() != pb.JobState_JOB_STATE_RUNNING })
		return described(running, (*pb.Job).GetId, (*pb.Job).GetCommand)
	},
	"grant": func(ctx context.Context, admin pb.AdminServiceClient) []string {
		reply, _ := admin.ListGrants(ctx, &pb.ListGrantsRequest{})
		return described(reply.GetGrants(), (*pb.Grant).GetId, func(g *pb.Grant) string { return display.Allows(g.GetKind(), g.GetParams()) })
	},
	"schedule": func(ctx context.Context, admin pb.AdminServiceClient) []string {
		reply, _ := admin.ListSchedules(ctx, &pb.ListSchedulesRequest{})
		return described(reply.GetSchedules(), (*pb.Schedule).GetId, (*pb.Schedule).GetTitle)
	},
	"client": func(ctx context.Context, admin pb.AdminServiceClient) []string {
		reply, _ := admin.ListConnections(ctx, &pb.ListConnectionsRequest{})
		return described(reply.GetConnections(), (*pb.Connection).GetId, (*pb.Connection).GetClientName)
	},
	"service": func(ctx context.Context, admin pb.AdminServiceClient) []string {
		reply, _ := admin.ListServices(ctx, &pb.ListServicesRequest{})
		return described(reply.GetServices(), (*pb.Service).GetName, (*pb.Service).GetUrl)
	},
}
