package contract

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2"
	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"paddock/internal/executor/egress"
	"paddock/internal/executor/policy"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	maxTask = 2000
	// anyHost is whatever the workspace allows.
	anyHost   = "any"
	unlimited = -1
)

// file is the TOML. Each value checks itself as it is read, so that an error has its line.
type file struct {
	Task  task `toml:"task"`
	Tools struct {
		Allow []toolName `toml:"allow"`
		Ask   []toolName `toml:"ask"`
		Deny  []toolName `toml:"deny"`
	} `toml:"tools"`
	Paths struct {
		Read     []pathName `toml:"read"`
		Write    []pathName `toml:"write"`
		Deny     []pathName `toml:"deny"`
		ReadOnly []pathName `toml:"read_only"`
	} `toml:"paths"`
	Network struct {
		Allow []host `toml:"allow"`
	} `toml:"network"`
	Git struct {
		Commit   verdict  `toml:"commit"`
		Fetch    verdict  `toml:"fetch"`
		Push     verdict  `toml:"push"`
		Branches []branch `toml:"branches"`
	} `toml:"git"`
	Budgets struct {
		Calls        count  `toml:"calls"`
		Time         length `toml:"time"`
		ChangedFiles count  `toml:"changed_files"`
		Output       size   `toml:"output"`
	} `toml:"budgets"`
}

const keys = "the keys are task; tools.allow, ask and deny; paths.read, write, deny and read_only; network.allow; " +
	"git.commit, fetch, push and branches; budgets.calls, time, changed_files and output"

// Parse reads a contract file.
func Parse(saved *pb.ContractFile) (*Contract, error) {
	fail := func(line int, format string, args ...any) *fault.Error {
		where := saved.GetPath()
		if line > 0 {
			where += ", line " + strconv.Itoa(line)
		}
		return fault.New(fault.InvalidArgument, "the contract %s: %s", where, fmt.Sprintf(format, args...))
	}
	var f file
	err := toml.NewDecoder(decoded(saved.GetText())).DisallowUnknownFields().Decode(&f)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fail(line, "there is no key %q", strings.Join(unknown.Errors[0].Key(), ".")).WithHint(keys)
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		why := strings.TrimPrefix(bad.Error(), "toml: ")
		if strings.Contains(why, "cannot decode TOML") || strings.Contains(why, "cannot store") {
			why = "the value has the wrong type"
		}
		return nil, fail(line, "%s", why).WithHint(`it is TOML in UTF-8: text goes in straight quotes, and a list in brackets, as in write = ["src"]`)
	}
	if err != nil {
		return nil, fail(0, "%s", strings.TrimPrefix(err.Error(), "toml: "))
	}
	c, err := New(&pb.Contract{
		Task: string(f.Task.text), AllowTools: sorted(f.Tools.Allow), AskTools: sorted(f.Tools.Ask), DenyTools: sorted(f.Tools.Deny),
		Read: sorted(f.Paths.Read), Write: sorted(f.Paths.Write), Deny: sorted(f.Paths.Deny), ReadOnly: sorted(f.Paths.ReadOnly), Hosts: sorted(f.Network.Allow),
		Commit: f.Git.Commit.Verdict, Fetch: f.Git.Fetch.Verdict, Push: f.Git.Push.Verdict, Branches: sorted(f.Git.Branches),
		Calls: f.Budgets.Calls.n, Seconds: f.Budgets.Time.n, ChangedFiles: f.Budgets.ChangedFiles.n, OutputBytes: f.Budgets.Output.n,
	})
	if err != nil {
		return nil, fail(0, "%s", fault.From(err).Message).WithHint("%s", fault.From(err).Hint)
	}
	return c, nil
}

// decoded drops a byte order mark, and follows one that says UTF-16.
func decoded(saved []byte) io.Reader {
	return transform.NewReader(bytes.NewReader(saved), xunicode.BOMOverride(transform.Nop))
}

// text is a value that was checked. It is in a struct, since the decoder would set a string without asking.
type text string

func (t text) String() string { return string(t) }

func sorted[T fmt.Stringer](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, value.String())
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

func tidy(raw []byte) string { return norm.NFC.String(strings.TrimSpace(string(raw))) }

func word(raw []byte) string { return strings.ToLower(tidy(raw)) }

func explained(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(fault.From(err).Line())
}

type task struct{ text }

func (t *task) UnmarshalText(raw []byte) error {
	if t.text = text(strings.Join(strings.Fields(tidy(raw)), " ")); len(t.text) > maxTask {
		return fmt.Errorf("the task is longer than %d bytes", maxTask)
	}
	return nil
}

type toolName struct{ text }

func (t *toolName) UnmarshalText(raw []byte) error {
	rule, err := policy.Canonical(&pb.Rule{Verdict: policy.Deny, Tool: word(raw)})
	t.text = text(rule.GetTool())
	return explained(err)
}

type pathName struct{ text }

func (p *pathName) UnmarshalText(raw []byte) error {
	given := tidy(raw)
	rel := path.Clean(strings.TrimSuffix(given, "/**"))
	if given == "**" {
		rel = "."
	}
	switch p.text = text(rel); {
	case given == "" || strings.ContainsFunc(given, unicode.IsControl) || strings.Contains(given, `\`):
		return fmt.Errorf("%q is no path; write one such as \"src/app\", or \".\" for the whole workspace", given)
	case strings.HasPrefix(given, "/") || strings.HasPrefix(given, "~/") || slices.Contains(strings.Split(given, "/"), ".."):
		return fmt.Errorf("%q is not relative to the workspace, or leads out of it", given)
	case strings.ContainsAny(rel, "*?"):
		return fmt.Errorf("the sandbox cannot enforce the pattern %q, since a command could create a file that matches; "+
			"name directories and files, or set a rule for the whole workspace with `adminctl workspace set --deny`", given)
	case rel != ".git" && policy.InGit(strings.ToLower(rel)):
		return fmt.Errorf("%q is a part of a repository, which git needs whole", given)
	}
	return nil
}

type host struct{ text }

func (h *host) UnmarshalText(raw []byte) error {
	switch h.text = text(word(raw)); h.text {
	case anyHost:
		return nil
	case "off", "public", "packages":
		return fmt.Errorf("%q is a mode of a workspace; list hosts, or %q for all that the workspace allows, or nothing", h.text, anyHost)
	}
	entry, err := egress.ParseEntry(string(h.text))
	if err == nil {
		h.text = text(entry.String())
	}
	return explained(err)
}

type branch struct{ text }

func (b *branch) UnmarshalText(raw []byte) error {
	b.text = text(tidy(raw))
	if !doublestar.ValidatePattern(string(b.text)) || b.text == "" {
		return fmt.Errorf("%q is no branch, or pattern such as \"agent/*\"", b.text)
	}
	return nil
}

// verdict leaves deny unset, so that saying it and leaving it out give one hash.
type verdict struct{ pb.Verdict }

func (v *verdict) UnmarshalText(raw []byte) error {
	switch word(raw) {
	case "allow":
		v.Verdict = policy.Allow
	case "ask":
		v.Verdict = policy.Ask
	case "deny":
	default:
		return fmt.Errorf(`%q is none of "allow", "ask" and "deny"`, raw)
	}
	return nil
}

// amount is a budget.
type amount struct{ n int64 }

func (a *amount) read(raw []byte, example string, parse func(string) (int64, error)) (err error) {
	if a.n = unlimited; word(raw) == "unlimited" {
		return nil
	}
	if a.n, err = parse(word(raw)); err != nil || a.n < 0 {
		return fmt.Errorf(`%q is no budget; write one such as %s, or "unlimited"`, raw, example)
	}
	return nil
}

type count struct{ amount }

func (c *count) UnmarshalText(raw []byte) error {
	return c.read(raw, "200", func(text string) (int64, error) { return strconv.ParseInt(text, 0, 64) })
}

type length struct{ amount }

func (l *length) UnmarshalText(raw []byte) error {
	return l.read(raw, `"30m" or "2d"`, func(text string) (int64, error) {
		d, err := tool.ParseDuration(text)
		return int64((d + time.Second - 1) / time.Second), err
	})
}

type size struct{ amount }

func (s *size) UnmarshalText(raw []byte) error {
	return s.read(raw, `"5MB"`, func(text string) (int64, error) {
		n, err := tool.ParseSize(text)
		return int64(min(n, math.MaxInt64)), err
	})
}
