// Package manage is the file_manage tool. It checks the arguments and words the
// reply; the workspace layer decides what may be touched, and touches it.
package manage

import (
	"context"
	"fmt"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// Service implements pb.ManageServiceServer.
type Service struct{}

// ManageFile carries out one action.
func (Service) ManageFile(ctx context.Context, request *pb.ManageFileRequest) (*pb.ManageFileResponse, error) {
	if err := checkArguments(request); err != nil {
		return nil, err
	}
	result, err := act(ctx, request)
	if err != nil {
		return nil, err
	}
	reply := &pb.ManageFileResponse{Path: result.Path, To: result.To, Entries: uint32(result.Entries), Trash: result.Trash, Note: note(result)}
	if request.GetAction() == pb.FileAction_FILE_ACTION_CHMOD {
		reply.Mode = fmt.Sprintf("%03o", uint32(result.Mode))
	}
	return reply, nil
}

func act(ctx context.Context, request *pb.ManageFileRequest) (workspace.Result, error) {
	c, path, to := call.From(ctx), request.GetPath(), request.GetTo()
	switch request.GetAction() {
	case pb.FileAction_FILE_ACTION_MKDIR:
		return c.Dir.Mkdir(ctx, c.ID, path)
	case pb.FileAction_FILE_ACTION_MOVE:
		return c.Dir.Move(ctx, c.ID, path, to)
	case pb.FileAction_FILE_ACTION_COPY:
		return c.Dir.Copy(ctx, c.ID, path, to)
	case pb.FileAction_FILE_ACTION_DELETE:
		return c.Dir.Delete(ctx, c.ID, path)
	case pb.FileAction_FILE_ACTION_CHMOD:
		change, err := parseMode(request.GetMode())
		if err != nil {
			return workspace.Result{}, err
		}
		return c.Dir.Chmod(ctx, c.ID, path, change)
	case pb.FileAction_FILE_ACTION_PACK:
		return c.Dir.Pack(ctx, c.ID, path, to)
	case pb.FileAction_FILE_ACTION_UNPACK:
		return c.Dir.Unpack(ctx, c.ID, path, to)
	default:
		return workspace.Result{}, fault.New(fault.InvalidArgument, "the action is unknown").
			WithHint("use mkdir, move, copy, delete, chmod, pack or unpack")
	}
}

// meaningOfTo has the actions that take `to`.
var meaningOfTo = map[pb.FileAction]string{
	pb.FileAction_FILE_ACTION_MOVE:   "the whole new path",
	pb.FileAction_FILE_ACTION_COPY:   "the whole path of the copy",
	pb.FileAction_FILE_ACTION_PACK:   "the archive to make, such as out.zip or out.tar.gz",
	pb.FileAction_FILE_ACTION_UNPACK: "the directory to unpack into; . is the workspace itself",
}

// checkArguments also refuses an argument that would be ignored: a delete that
// came with `to` was probably meant to be something else.
func checkArguments(request *pb.ManageFileRequest) error {
	meaning, takesTo := meaningOfTo[request.GetAction()]
	switch {
	case takesTo && request.GetTo() == "":
		return fault.New(fault.InvalidArgument, "this action needs `to`").WithHint("`to` is %s", meaning)
	case !takesTo && request.GetTo() != "":
		return fault.New(fault.InvalidArgument, "this action takes no `to`").WithHint("`to` is for move, copy, pack and unpack")
	case request.GetAction() != pb.FileAction_FILE_ACTION_CHMOD && request.GetMode() != "":
		return fault.New(fault.InvalidArgument, "this action takes no `mode`").WithHint("set the mode afterwards, with action chmod")
	}
	return nil
}

// maxNote keeps a note of long paths well within the reply budget.
const maxNote = 2000

func note(result workspace.Result) string {
	switch {
	case result.Existed:
		return "the directory already existed"
	case result.LeftOutCount == 0:
		return ""
	}
	text := "left out: " + tool.Clip(strings.Join(result.LeftOut, ", "), maxNote)
	if more := result.LeftOutCount - len(result.LeftOut); more > 0 {
		text += fmt.Sprintf(", and %d more", more)
	}
	return text
}
