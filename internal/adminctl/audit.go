package adminctl

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const maxTail = 1000

func (c *cli) auditCommand() *cobra.Command {
	return group("audit", "Read and check the record of every call and command", c.tailCommand(), c.exportCommand(), c.verifyCommand(), c.retainCommand())
}

func filterFlags(flags *pflag.FlagSet) *pb.AuditFilter {
	filter := spanFlags(flags)
	flags.StringVar(&filter.Action, "tool", "", "only records of the tool, command or event `NAME`")
	flags.BoolVar(&filter.ErrorsOnly, "errors", false, "only failures and refusals")
	return filter
}

func spanFlags(flags *pflag.FlagSet) *pb.AuditFilter {
	filter := &pb.AuditFilter{}
	moment := func(target **timestamppb.Timestamp, dayEnd bool) func(string) error {
		return func(text string) error {
			t, err := parseTime(text, time.Now(), dayEnd)
			*target = timestamppb.New(t)
			return err
		}
	}
	flags.Func("workspace", "only records of the workspace `DIR`", setText(&filter.Workspace))
	flags.Func("caller", "only records of the caller `ID`, or of operator or paddock", setText(&filter.Caller))
	flags.Func("since", "only records from `TIME` on: a date, a date and time, or an age such as 2h", moment(&filter.Since, false))
	flags.Func("until", "only records up to `TIME`", moment(&filter.Until, true))
	return filter
}

func (c *cli) tailCommand() *cobra.Command {
	var (
		filter *pb.AuditFilter
		count  uint32
		follow bool
	)
	cmd := command("tail", "Show the latest records", "adminctl audit tail -n 50\nadminctl audit tail -f --errors",
		func(ctx context.Context, _ []string) error { return c.tail(ctx, filter, count, follow) })
	cmd.Flags().Uint32VarP(&count, "lines", "n", 20, "show the last `N` records")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep showing new records; with --json, one object a line")
	filter = filterFlags(cmd.Flags())
	return cmd
}

func (c *cli) tail(ctx context.Context, filter *pb.AuditFilter, count uint32, follow bool) error {
	if count > maxTail {
		return fault.New(fault.InvalidArgument, "tail shows at most %d records", maxTail).WithHint("`adminctl audit export` writes them all")
	}
	if err := c.resolveFlag(ctx, &filter.Workspace); err != nil {
		return err
	}
	// Asking for none would start at the beginning of the log.
	page, err := c.admin.ReadAudit(ctx, &pb.ReadAuditRequest{Filter: filter, Last: max(count, 1)})
	if err != nil {
		return err
	}
	if count == 0 {
		page.Entries = nil
	}
	if c.json && !follow {
		records := []json.RawMessage{}
		for _, entry := range page.GetEntries() {
			records = append(records, flatten(entry))
		}
		c.out.json(marshal(records))
		return nil
	}
	for err == nil && c.out.err == nil {
		if err = c.showEntries(ctx, page.GetEntries()); err != nil || !follow {
			break
		}
		page, err = c.admin.ReadAudit(ctx, &pb.ReadAuditRequest{Filter: filter, AfterSeq: page.GetNextSeq(), Wait: true})
	}
	// An interrupt is how following ends.
	if follow && ctx.Err() != nil {
		err = nil
	}
	return err
}

func (c *cli) showEntries(ctx context.Context, entries []*pb.AuditEntry) error {
	if c.json || len(entries) == 0 {
		c.writeLines(entries)
		return nil
	}
	name, err := c.workspaceNames(ctx)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		r := entry.GetRecord()
		detail := tool.Clip(cmp.Or(r.GetArguments(), r.GetResult(), r.GetMessage()), 200)
		if r.GetError() != pb.ErrorCode_ERROR_CODE_UNSPECIFIED {
			detail = fmt.Sprintf("%s: %s %s", tool.Name(r.GetError()), tool.Clip(r.GetMessage(), 200), tool.Clip(r.GetArguments(), 200))
		}
		c.out.line("%5d  %s  %-8s  %-18s  %-12s  %-14s  %s", r.GetSeq(), display.When(r.GetTime()), tool.Name(r.GetKind()),
			r.GetCaller(), cmp.Or(name(r.GetWorkspaceId()), "-"), r.GetAction(), detail)
	}
	return nil
}

func (c *cli) writeLines(entries []*pb.AuditEntry) {
	for _, entry := range entries {
		c.out.json(flatten(entry))
	}
}

// flatten writes a record as one object with its hash, and with the JSON that it holds as JSON.
func flatten(entry *pb.AuditEntry) []byte {
	record := entry.GetRecord()
	rest := proto.CloneOf(record)
	rest.Arguments, rest.Result = "", ""
	object := tool.JSON(rest)
	for _, member := range [][2]string{{"arguments", record.GetArguments()}, {"result", record.GetResult()}} {
		if name, text := member[0], member[1]; json.Valid([]byte(text)) {
			object = withMember(object, name, marshal(json.RawMessage(text)))
		} else if text != "" {
			object = withMember(object, name, marshal(text))
		}
	}
	return withMember(object, "hash", marshal(entry.GetHash()))
}

func (c *cli) exportCommand() *cobra.Command {
	request := &pb.ReadAuditRequest{}
	cmd := command("export", "Write the records as JSON Lines, oldest first",
		"adminctl audit export > audit.jsonl\nadminctl audit export --workspace . --tool job_run --since 7d",
		func(ctx context.Context, _ []string) error {
			if err := c.resolveFlag(ctx, &request.Filter.Workspace); err != nil {
				return err
			}
			defer c.progress.Start("Exporting")()
			for more, written := true, 0; more && c.out.err == nil; {
				page, err := c.admin.ReadAudit(ctx, request)
				if err != nil {
					return err
				}
				c.writeLines(page.GetEntries())
				written += len(page.GetEntries())
				c.progress.Detail(display.Count(written, "record"))
				request.AfterSeq, more = page.GetNextSeq(), page.GetMore()
			}
			return nil
		})
	request.Filter = filterFlags(cmd.Flags())
	return cmd
}

func (c *cli) verifyCommand() *cobra.Command {
	request := &pb.VerifyAuditRequest{}
	cmd := command("verify", "Check the hash chain, and that it holds a receipt's hash",
		"adminctl audit verify\nadminctl audit verify --hash \"$audit_hash\" --seq 42",
		func(ctx context.Context, _ []string) error {
			if request.GetSeq() != 0 && request.GetHash() == "" {
				return fault.New(fault.InvalidArgument, "--seq needs --hash").WithHint("a receipt gives both, as audit_seq and audit_hash")
			}
			defer c.progress.Start("Verifying the chain")()
			reply, err := c.admin.VerifyAudit(ctx, request)
			if err != nil {
				return err
			}
			return c.done(tool.JSON(reply), "The chain of %d records is intact, and ends at %s.%s%s", reply.GetRecords(), reply.GetHeadHash(),
				choose(reply.GetPrunedRecords() > 0, fmt.Sprintf(" A signed checkpoint stands for the first %d.", reply.GetPrunedRecords()), ""),
				choose(request.GetHash() != "", fmt.Sprintf(" Record %d has the hash.", reply.GetMatchedSeq()), ""))
		})
	cmd.Flags().Func("hash", "a receipt's audit_hash: the chain must hold `HASH`", setText(&request.Hash))
	cmd.Flags().Uint64Var(&request.Seq, "seq", 0, "a receipt's audit_seq: record `N` must have the hash")
	return cmd
}

func (c *cli) retainCommand() *cobra.Command {
	return command("retain [DURATION]", "Show or set how long records are kept; less needs the passphrase", "adminctl audit retain\nadminctl audit retain 90d",
		func(ctx context.Context, args []string) error {
			request := &pb.RetainAuditRequest{}
			if len(args) > 0 {
				if err := setDuration(&request.Keep, args[0]); err != nil {
					return fault.New(fault.InvalidArgument, "cannot use %q: %v", args[0], err)
				}
			}
			defer c.progress.Start("Pruning")()
			reply, err := c.admin.RetainAudit(ctx, request)
			if err != nil {
				return err
			}
			return c.done(tool.JSON(reply), "Records are kept for %s. %d have been pruned.", display.Duration(reply.GetKeep().AsDuration()), reply.GetPrunedRecords())
		})
}
