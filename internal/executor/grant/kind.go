package grant

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// keys are each kind's parameters, in order.
var keys = map[pb.GrantKind][]string{
	pb.GrantKind_GRANT_KIND_GIT_PUSH:  {"url", "branch", "commit"},
	pb.GrantKind_GRANT_KIND_GIT_FETCH: {"url"},
	pb.GrantKind_GRANT_KIND_SSH:       {"host"},
	pb.GrantKind_GRANT_KIND_TOOL:      {"tool", "call"},
	pb.GrantKind_GRANT_KIND_NETWORK:   {"host"},
	pb.GrantKind_GRANT_KIND_LOOPBACK:  {},

	pb.GrantKind_GRANT_KIND_BROWSER_PROFILE:   {},
	pb.GrantKind_GRANT_KIND_BROWSER_ATTACH:    {"endpoint"},
	pb.GrantKind_GRANT_KIND_DESKTOP:           {"app", "access"},
	pb.GrantKind_GRANT_KIND_DESKTOP_SCREEN:    {},
	pb.GrantKind_GRANT_KIND_DESKTOP_CLIPBOARD: {"access"},
	pb.GrantKind_GRANT_KIND_SERVICE:           {"service"},
}

const (
	maxParams     = 3
	maxValueBytes = 4096
)

// Subject is one concrete thing that one caller may do in one workspace. A grant matches only an equal one.
type Subject struct {
	// Caller is empty in a grant for every caller of the workspace.
	Workspace, Caller string
	Kind              pb.GrantKind
	values            [maxParams]string
}

// NewSubject takes the values of the kind's parameters, in their order.
func NewSubject(workspaceID, caller string, kind pb.GrantKind, values []string) (Subject, error) {
	s := Subject{Workspace: workspaceID, Caller: caller, Kind: kind}
	if want, known := keys[kind]; !known || len(values) != len(want) {
		return Subject{}, fmt.Errorf("a %s grant does not take %d values", tool.Name(kind), len(values))
	}
	for i, value := range values {
		// The store would repair other bytes, and two subjects could then become one.
		if value == "" || len(value) > maxValueBytes || strings.ToValidUTF8(value, "") != value {
			return Subject{}, fault.New(fault.InvalidArgument, "%q cannot be the %s of a grant", tool.Clip(value, 80), keys[kind][i]).
				WithHint("it is 1 to %d bytes of UTF-8", maxValueBytes)
		}
		s.values[i] = value
	}
	return s, nil
}

// Values puts parameters that were given in any order and letter case into the kind's.
func Values(kind pb.GrantKind, params []*pb.Param) ([]string, error) {
	want, known := keys[kind]
	if !known {
		return nil, fault.New(fault.InvalidArgument, "a grant needs a kind").
			WithHint("the kinds are %s", strings.Join(tool.EnumNames(kind.Descriptor()), ", "))
	}
	refuse := func(format, key string) ([]string, error) {
		usage := "it takes no parameter"
		if len(want) > 0 {
			usage = "it takes " + strings.Join(want, "=... ") + "=..., each once"
		}
		return nil, fault.New(fault.InvalidArgument, "a %s grant "+format, tool.Name(kind), key).WithHint("%s", usage)
	}
	values := make([]string, len(want))
	for _, param := range params {
		i := slices.Index(want, strings.ToLower(param.GetKey()))
		if i < 0 || values[i] != "" {
			return refuse("cannot take %q there", param.GetKey())
		}
		values[i] = param.GetValue()
	}
	if i := slices.Index(values, ""); i >= 0 {
		return refuse("needs a value for %q", want[i])
	}
	return values, nil
}

// bound is a stored grant or request.
type bound interface {
	GetWorkspaceId() string
	GetCaller() string
	GetKind() pb.GrantKind
	GetParams() []*pb.Param
}

func subjectOf(b bound) Subject {
	s := Subject{Workspace: b.GetWorkspaceId(), Caller: b.GetCaller(), Kind: b.GetKind()}
	for i, param := range b.GetParams()[:min(len(b.GetParams()), maxParams)] {
		s.values[i] = param.GetValue()
	}
	return s
}

func (s Subject) params() (params []*pb.Param) {
	for i, key := range keys[s.Kind] {
		params = append(params, &pb.Param{Key: key, Value: s.values[i]})
	}
	return params
}

// Words is the kind and parameters as `adminctl grant add` takes them.
func (s Subject) Words() []string {
	words := []string{tool.Name(s.Kind)}
	for _, param := range s.params() {
		words = append(words, param.GetKey()+"="+param.GetValue())
	}
	return words
}

func (s Subject) String() string { return tool.Escape(strings.Join(s.Words(), " "), "") }

// Describe is a grant in one line.
func Describe(g *pb.Grant) string {
	text := fmt.Sprintf("%s %s until %s", g.GetId(), subjectOf(g), g.GetExpires().AsTime().Format(time.RFC3339))
	if g.UsesLeft != nil {
		text += fmt.Sprintf(", uses left: %d", g.GetUsesLeft())
	}
	return text
}

// DescribeRequest is a request in one line.
func DescribeRequest(r *pb.ApprovalRequest) string { return r.GetId() + " " + subjectOf(r).String() }
