package repo

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"paddock/internal/executor/git/allow"
	"paddock/internal/executor/guard"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// overrun is how far past a page git may print, so that most replies can give its exit code.
	overrun = 256 << 10
	// maxOffset bounds the cost of a page, since git prints all that came before it again.
	maxOffset = 64 << 20
	// freeText is room in a reply's first line for a cursor and a short note.
	freeText = 120
)

// ReadGit runs a command that changes nothing.
func (service Service) ReadGit(ctx context.Context, request *pb.ReadGitRequest) (*pb.ReadGitResponse, error) {
	command, err := allow.Read(request.GetArgs())
	if err != nil {
		return nil, err
	}
	s, err := service.opened(ctx, command, request.GetCwd())
	if err != nil {
		return nil, err
	}
	args, err := s.readArgs(ctx)
	if err != nil {
		return nil, err
	}
	page, err := newPage(fmt.Sprintf("%q %q", args, s.cwd), request.GetCursor(), tool.BodyBudget(request.GetMaxBytes(), freeText))
	if err != nil {
		return nil, err
	}
	run := s.git(args...)
	run.Stdout, run.MaxOutput = page, int64(page.offset+page.budget+overrun)
	result, err := s.runner.Run(ctx, run)
	reply := &pb.ReadGitResponse{}
	switch {
	case err == nil:
		reply.ExitCode = new(int32(result.Code))
	case fault.Is(err, fault.Timeout):
		return nil, fault.New(fault.Timeout, "git %s did not end within %v", s.Name, tool.MaxWait).WithHint("give it fewer commits or paths")
	case !fault.Is(err, fault.TooLarge):
		return nil, err
	}
	return reply, page.fill(reply, s.withoutMaskWarnings(result.Stderr))
}

// page keeps one reply's worth of output. Nothing is stored between calls: a
// cursor is an offset, and a digest of the command and of all that came before it.
type page struct {
	offset, budget int
	wanted         string
	before         hash.Hash
	skipped        int
	// text holds a little more than the budget, if there is more.
	text []byte
}

func newPage(command, cursor string, budget int) (*page, error) {
	p := &page{budget: budget, before: sha256.New()}
	p.before.Write([]byte(command))
	if p.wanted = cursor; cursor == "" {
		p.wanted = p.cursor(0)
	}
	offset, _, _ := strings.Cut(p.wanted, ".")
	var err error
	if p.offset, err = strconv.Atoi(offset); err != nil || p.offset < 0 {
		return nil, fault.New(fault.InvalidArgument, "the cursor is not one of git_read's").WithHint("pass next_cursor as it came, with the same args")
	}
	if p.offset > maxOffset {
		return nil, fault.New(fault.TooLarge, "git_read pages through at most %d MiB of output", maxOffset>>20).WithHint("give it fewer commits or paths")
	}
	return p, nil
}

func (p *page) cursor(offset int) string { return fmt.Sprintf("%d.%x", offset, p.before.Sum(nil)[:8]) }

func (p *page) Write(data []byte) (int, error) {
	skip := min(p.offset-p.skipped, len(data))
	p.before.Write(data[:skip])
	p.skipped += skip
	p.text = append(p.text, data[skip:min(len(data), skip+p.budget+utf8.UTFMax-len(p.text))]...)
	return len(data), nil
}

// fill ends the page at a line's end if it can. Git's diagnostics follow the last page.
func (p *page) fill(reply *pb.ReadGitResponse, stderr string) error {
	if p.cursor(p.skipped) != p.wanted {
		return fault.New(fault.Stale, "the command or its output has changed since the cursor was given").WithHint("call again without the cursor")
	}
	stderr = diagnostics(stderr, p.budget/2)
	text, taken := readable(p.text, p.budget-len(stderr))
	if taken < len(p.text) {
		if end := strings.LastIndexByte(text, '\n'); end >= len(text)/2 {
			text, taken = readable(p.text, end+1)
		}
		p.before.Write(p.text[:taken])
		reply.NextCursor, stderr = p.cursor(p.offset+taken), ""
	}
	if len(text) != taken {
		reply.Note = "bytes that are not UTF-8 are shown as U+FFFD"
	}
	reply.Output = joinOutput(text, stderr)
	return nil
}

// readable is the longest start of data that fits limit as valid UTF-8, and how many bytes of data that takes.
func readable(data []byte, limit int) (text string, taken int) {
	var out []byte
	for taken < len(data) {
		r, size := utf8.DecodeRune(data[taken:])
		if len(out)+utf8.RuneLen(r) > limit {
			break
		}
		out, taken = utf8.AppendRune(out, r), taken+size
	}
	return string(out), taken
}

// withoutMaskWarnings drops git's complaints about directories that are hidden on purpose.
func (s *session) withoutMaskWarnings(stderr string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(stderr, "\n"), func(line string) bool {
		dir, ok := strings.CutPrefix(strings.TrimSuffix(line, "/': Permission denied"), "warning: could not open directory '"+s.prefix)
		return ok && s.view.Classify(dir).Class == guard.Hidden
	}), "\n")
}

// diagnostics fits what git said on standard error to a limit, with room for joinOutput's newline.
func diagnostics(stderr string, limit int) string {
	if stderr == "" {
		return ""
	}
	return "\n" + tool.Clip(strings.ToValidUTF8(stderr, "\uFFFD"), limit-len("\n…\n")) + "\n"
}

func joinOutput(stdout, diagnostics string) string {
	if stdout == "" || strings.HasSuffix(stdout, "\n") {
		diagnostics = strings.TrimPrefix(diagnostics, "\n")
	}
	return stdout + diagnostics
}
