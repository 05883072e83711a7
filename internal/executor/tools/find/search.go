package find

import (
	"context"
	"fmt"
	"strconv"

	"paddock/internal/executor/search"
	"paddock/internal/executor/search/walk"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	maxContext = 100
	// maxLineBytes is how much of one line is shown.
	maxLineBytes = 500
)

// SearchFiles is file_search.
func (Service) SearchFiles(ctx context.Context, request *pb.SearchFilesRequest) (*pb.SearchFilesResponse, error) {
	working, stop := context.WithTimeout(ctx, tool.DefaultWait)
	defer stop()
	return searchFiles(ctx, working, request)
}

// searchFiles returns what it has once working is done.
func searchFiles(ctx, working context.Context, request *pb.SearchFilesRequest) (*pb.SearchFilesResponse, error) {
	if request.GetContext() > maxContext {
		return nil, fault.New(fault.InvalidArgument, "context is at most %d lines", maxContext).WithHint("file_read shows more of a file")
	}
	how := search.Syntax{Literal: request.GetLiteral(), IgnoreCase: request.GetIgnoreCase()}
	pattern, err := search.Compile(request.GetPattern(), how)
	if err != nil {
		return nil, err
	}
	options := walk.Options{Path: request.GetPath(), Glob: request.GetGlob(), IncludeIgnored: request.GetIncludeIgnored()}
	query := fmt.Sprintf("search %q %v %d", request.GetPattern(), how, request.GetContext())
	walker, p, err := begin(ctx, options, query, request.GetCursor(), request.GetMaxBytes())
	if err != nil {
		return nil, err
	}
	defer walker.Close()

	found := &matchPage{page: p, context: int(request.GetContext())}
	sweep(working, walker, pattern, found)

	whyEmpty := found.whyEmpty(options.Glob != "")
	if pattern.NeedsReturn {
		whyEmpty = append(whyEmpty, `the \r of a CRLF is not part of its line`)
	}
	reply := &pb.SearchFilesResponse{Matches: &p.count, Text: string(p.body)}
	if reply.NextCursor, reply.Note, err = p.finish(ctx, walker, whyEmpty...); err != nil {
		return nil, err
	}
	return reply, nil
}

// matchPage is a page of lines in grep's form.
type matchPage struct {
	*page
	context  int
	outcomes [outcomeCount]int
	line     []byte
}

// addVisit appends what was found at one entry, and reports whether the page can go on.
func (p *matchPage) addVisit(v *visit) bool {
	if v.outcome == notReached {
		return false
	}
	end := after(&v.entry)
	if len(v.lines) > 0 {
		path := quote(v.entry.Path())
		for _, line := range v.lines {
			if !p.addLine(path, line, v.within(line.Position)) {
				return false
			}
		}
	}
	p.meet(&v.entry)
	p.outcomes[v.outcome]++
	switch v.outcome {
	case alreadyGiven:
	case overBudget:
		p.full = true
		return false
	case interrupted:
		if v.reached.Line > 0 {
			p.pass(v.within(v.reached))
		}
		return false
	default:
		p.pass(end)
	}
	return true
}

func (p *matchPage) addLine(path string, line search.Line, end cursor) bool {
	p.line = p.line[:0]
	follows := p.end.adjacent && p.end.sameFile(&end) && p.end.at.Line+1 == line.Line
	if p.context > 0 && p.end.shown && !follows {
		p.line = append(p.line, "--\n"...)
	}
	separator := byte('-')
	if line.Match {
		separator = ':'
	}
	p.line = append(append(p.line, path...), separator)
	p.line = append(strconv.AppendInt(p.line, line.Line, 10), separator)
	p.line = append(append(p.line, line.Text...), '\n')
	if !p.add(p.line, end) {
		return false
	}
	if line.Match {
		p.count++
	}
	return true
}

func (p *matchPage) whyEmpty(hasGlob bool) []string {
	reasons := []string{"no match in " + several(p.outcomes[searched], "file")}
	if hasGlob && p.outcomes[searched] == 0 {
		reasons = append(reasons, globRules)
	}
	if n := p.outcomes[binaryFile]; n > 0 {
		reasons = append(reasons, "skipped "+several(n, "binary file"))
	}
	if n := p.outcomes[hidden]; n > 0 {
		reasons = append(reasons, "skipped "+several(n, "hidden file"))
	}
	if n := p.outcomes[link]; n > 0 {
		reasons = append(reasons, "did not follow "+several(n, "link"))
	}
	return reasons
}
