package contract

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/egress"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/patch"
	"paddock/internal/executor/policy"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

type plannedCall struct {
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
}

func readPlan(saved []byte) (calls []plannedCall, err error) {
	text, err := io.ReadAll(decoded(saved))
	from := json.NewDecoder(bytes.NewReader(text))
	from.DisallowUnknownFields()
	for err == nil {
		some := make([]plannedCall, 1)
		if bytes.HasPrefix(bytes.TrimSpace(text[from.InputOffset():]), []byte("[")) {
			err = from.Decode(&some)
		} else {
			err = from.Decode(&some[0])
		}
		if err == nil {
			calls = append(calls, some...)
		}
	}
	if errors.Is(err, io.EOF) && len(calls) > 0 {
		return calls, nil
	} else if errors.Is(err, io.EOF) {
		err = errors.New("it has no call")
	}
	return nil, fault.New(fault.InvalidArgument, "the plan cannot be read after %d calls: %v", len(calls), strings.TrimPrefix(err.Error(), "json: ")).
		WithHint(`it is a JSON array, or one object a line, such as {"tool": "file_read", "arguments": {"path": "go.mod"}}`)
}

// Check judges planned calls in their order, by their arguments alone.
func (c *Contract) Check(plan []byte) (judged []*pb.PlannedCall, err error) {
	calls, err := readPlan(plan)
	r := rehearsal{Contract: c, files: map[string]bool{}}
	for _, call := range calls {
		result := &pb.PlannedCall{Tool: call.Tool, Verdict: policy.Allow}
		if ask, err := r.judge(call); err != nil {
			result.Verdict, result.Reason = policy.Deny, fault.From(err).Message
		} else if ask {
			result.Verdict, result.Reason = policy.Ask, "it needs the operator's approval"
		}
		judged = append(judged, result)
	}
	return judged, err
}

type rehearsal struct {
	*Contract
	calls int64
	files map[string]bool
}

func (r *rehearsal) judge(call plannedCall) (ask bool, err error) {
	t, err := tool.Named(strings.ToLower(strings.TrimSpace(call.Tool)))
	if err != nil {
		return false, err
	}
	request, err := t.Decode(call.Arguments)
	if err == nil {
		err = tool.Validate(request)
	}
	if err == nil {
		ask, err = r.Judge(t, request)
	}
	switch {
	case err != nil || free(t):
		return ask, err
	case reached(r.calls, r.GetCalls()):
		return false, spent("calls")
	case r.GetSeconds() == 0:
		return false, spent("time")
	case r.GetOutputBytes() == 0:
		return false, spent("output")
	}
	r.calls++
	if push, ok := request.(*pb.PushGitRequest); ok && push.GetBranch() != "" {
		return ask, r.mayPush(push.GetBranch())
	}
	return ask, cmp.Or(r.judgeURL(request), r.judgePaths(request))
}

func (r *rehearsal) judgeURL(request proto.Message) error {
	named, ok := request.(interface{ GetUrl() string })
	if !ok {
		return nil
	}
	address, _ := url.Parse(named.GetUrl()) // The tool has its own word on one that is malformed.
	if address == nil || address.Hostname() == "" || address.Hostname() == "localhost" {
		return nil
	}
	to, err := egress.DestinationOf(address)
	return cmp.Or(err, r.Bounds().Forbid(to))
}

func (r *rehearsal) judgePaths(request proto.Message) error {
	reads, writes, err := pathsOf(request)
	if err != nil {
		return err
	}
	fresh := map[string]bool{}
	for i, given := range slices.Concat(reads, writes) {
		rel, writing := path.Clean(given), i >= len(reads)
		switch verdict := r.Fence.Judge(rel); {
		case !filepath.IsLocal(rel):
			return fault.New(fault.Denied, "%s is not relative to the workspace, so a plan cannot show where it leads", given)
		case verdict.Class == guard.Hidden, writing && verdict.Class == guard.Protected:
			return fault.New(fault.Denied, "%s: %s", rel, verdict.Reason)
		case writing && !r.files[rel]:
			fresh[rel] = true
		}
	}
	if len(fresh) > 0 && reached(int64(len(r.files)+len(fresh)-1), r.GetChangedFiles()) {
		return spent("changed_files")
	}
	maps.Copy(r.files, fresh)
	return nil
}

// pathsOf lists the paths that a call names.
func pathsOf(request proto.Message) (reads, writes []string, err error) {
	switch r := request.(type) {
	case *pb.WriteFileRequest:
		return nil, []string{r.GetPath()}, nil
	case *pb.EditFilesRequest:
		for _, edit := range r.GetEdits() {
			writes = append(writes, edit.GetPath())
		}
	case *pb.PatchFilesRequest:
		sections, err := patch.Parse(r.GetPatch())
		for _, section := range sections {
			writes = append(writes, cmp.Or(section.From, section.Path), section.Path)
		}
		return nil, writes, err
	case *pb.ManageFileRequest:
		switch r.GetAction() {
		case pb.FileAction_FILE_ACTION_COPY, pb.FileAction_FILE_ACTION_PACK, pb.FileAction_FILE_ACTION_UNPACK:
			reads, writes = []string{r.GetPath()}, []string{r.GetTo()}
		case pb.FileAction_FILE_ACTION_MOVE:
			writes = []string{r.GetPath(), r.GetTo()}
		default:
			writes = []string{r.GetPath()}
		}
	case *pb.CallServiceRequest: // Its path is no file's.
	case interface{ GetPath() string }:
		reads = []string{r.GetPath()}
	case interface{ GetCwd() string }:
		reads = []string{r.GetCwd()}
	}
	return reads, writes, nil
}
