// Package display words what both the command line and the console show.
//
// Its results may hold a model's text. Each must pass through tool.Escape on its way to a terminal.
package display

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

// When is a moment in the operator's zone.
func When(t *timestamppb.Timestamp) string { return t.AsTime().Local().Format(time.DateTime) }

// Duration leaves out the zero units that time.Duration ends with.
func Duration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Names gives a function from a workspace's id to its name. A removed workspace keeps its id.
func Names(registered []*pb.Workspace) func(id string) string {
	names := make(map[string]string, len(registered))
	for _, w := range registered {
		names[w.GetId()] = w.GetName()
	}
	return func(id string) string { return cmp.Or(names[id], id) }
}

// Outside marks a job that is not in the sandbox, and is empty for one that is.
func Outside(job *pb.Job) string {
	switch {
	case job.GetHost() != "":
		return "ssh " + job.GetHost()
	case job.GetProfile() == pb.JobProfile_JOB_PROFILE_TRUSTED_HOST:
		return tool.Name(job.GetProfile())
	}
	return ""
}

// Allows is a grant's kind and parameters, as `grant add` takes them.
func Allows(kind pb.GrantKind, params []*pb.Param) string {
	words := []string{tool.Name(kind)}
	for _, param := range params {
		words = append(words, param.GetKey()+"="+param.GetValue())
	}
	return strings.Join(words, " ")
}

// Term says how long a grant lasts.
func Term(grant *pb.Grant) string {
	uses := "any number of uses"
	if grant.UsesLeft != nil {
		uses = Count(int(grant.GetUsesLeft()), "use")
	}
	return uses + " until " + When(grant.GetExpires())
}

// Count puts a number before a noun whose plural ends in s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Origin says who filed a request, and how long it will wait.
func Origin(request *pb.ApprovalRequest) string {
	return fmt.Sprintf("workspace %s, caller %s, asked %s, expires %s", request.GetWorkspace(), request.GetCaller(),
		Count(int(request.GetAsked()), "time"), request.GetExpires().AsTime().Local().Format(time.TimeOnly))
}
