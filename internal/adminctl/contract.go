package adminctl

import (
	"context"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const maxPlanBytes = 16 << 20

func (c *cli) contractCommand() *cobra.Command {
	return group("contract", "Try out a contract, which narrows one connection to a task",
		command("validate FILE", "Check that it can be read and enforced", "adminctl contract validate task.toml",
			c.examining(func(reply *pb.ExamineContractResponse) {
				c.out.line("The contract is valid. Its hash is %s.", reply.GetSha256())
			})),
		command("explain FILE", "Say in plain words what it allows", "adminctl contract explain task.toml",
			c.examining(func(reply *pb.ExamineContractResponse) {
				for _, term := range reply.GetTerms() {
					c.out.line("%s", term)
				}
				c.out.line("Hash: %s", reply.GetSha256())
			})),
		command("check FILE PLAN", "Judge a planned list of calls by it, without running them",
			`echo '{"tool":"file_read","arguments":{"path":"go.mod"}}' > plan.jsonl`+"\nadminctl contract check task.toml plan.jsonl",
			c.examining(func(reply *pb.ExamineContractResponse) {
				rows := [][]string{{"CALL", "TOOL", "VERDICT", "WHY"}}
				for i, call := range reply.GetCalls() {
					rows = append(rows, []string{strconv.Itoa(i + 1), call.GetTool(), tool.Name(call.GetVerdict()), call.GetReason()})
				}
				c.out.table(rows)
			})))
}

// examining fails if a planned call would be denied.
func (c *cli) examining(show func(*pb.ExamineContractResponse)) func(context.Context, []string) error {
	return func(ctx context.Context, args []string) (err error) {
		request := &pb.ExamineContractRequest{}
		if request.Contract, err = local.ReadContract(args[0]); err == nil && len(args) > 1 {
			request.Plan, err = local.ReadFile("plan", args[1], maxPlanBytes)
		}
		if err != nil {
			return err
		}
		reply, err := c.admin.ExamineContract(ctx, request)
		if err != nil {
			return err
		}
		if c.json {
			c.out.json(tool.JSON(reply))
		} else {
			show(reply)
			c.warnOf(reply)
		}
		if slices.ContainsFunc(reply.GetCalls(), func(call *pb.PlannedCall) bool { return call.GetVerdict() == pb.Verdict_VERDICT_DENY }) {
			return errShown
		}
		return nil
	}
}

func (c *cli) warnOf(reply *pb.ExamineContractResponse) {
	for _, warning := range reply.GetWarnings() {
		c.log.line("warning: %s", warning)
	}
}
