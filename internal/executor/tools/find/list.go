package find

import (
	"context"
	"io/fs"

	"paddock/internal/executor/search/walk"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const globRules = "a glob is case-sensitive, and one with a slash starts at `path`"

// ListFiles is file_list.
func (Service) ListFiles(ctx context.Context, request *pb.ListFilesRequest) (*pb.ListFilesResponse, error) {
	working, stop := context.WithTimeout(ctx, tool.DefaultWait)
	defer stop()
	return list(ctx, working, request)
}

// list returns what it has once working is done.
func list(ctx, working context.Context, request *pb.ListFilesRequest) (*pb.ListFilesResponse, error) {
	options := walk.Options{
		Path: request.GetPath(), Glob: request.GetGlob(), Depth: int(request.GetDepth()), IncludeIgnored: request.GetIncludeIgnored(),
	}
	if options.Depth == 0 && options.Glob == "" {
		options.Depth = 1
	}
	walker, p, err := begin(ctx, options, "list", request.GetCursor(), request.GetMaxBytes())
	if err != nil {
		return nil, err
	}
	defer walker.Close()

	var line []byte
	for working.Err() == nil {
		entry, ok := walker.Next()
		if !ok {
			p.complete = true
			break
		}
		if entry.Seen {
			continue
		}
		if entry.Chosen {
			if line = appendEntry(line[:0], &entry); !p.add(line, after(&entry)) {
				break
			}
			p.count++
		} else {
			p.pass(after(&entry))
		}
		p.meet(&entry)
	}

	var whyEmpty []string
	if p.met == 0 {
		whyEmpty = []string{"the directory is empty"}
	} else if options.Glob != "" {
		whyEmpty = []string{"nothing matches; " + globRules}
	}
	reply := &pb.ListFilesResponse{Entries: &p.count, Text: string(p.body)}
	if reply.NextCursor, reply.Note, err = p.finish(ctx, walker, whyEmpty...); err != nil {
		return nil, err
	}
	return reply, nil
}

func appendEntry(line []byte, entry *walk.Entry) []byte {
	path := entry.Path()
	if entry.Type.IsDir() {
		path += "/"
	}
	line = append(line, quote(path)...)
	switch {
	case entry.Hidden:
		line = append(line, hiddenMark...)
	case entry.Unreadable:
		line = append(line, unreadableMark...)
	case entry.Type == fs.ModeSymlink:
		if target, err := entry.Readlink(); err == nil {
			line = append(line, linkMark+quote(target)...)
		} else {
			line = append(line, unreadableMark...)
		}
	case !entry.Type.IsDir() && !entry.Type.IsRegular():
		line = append(line, specialMark...)
	}
	return append(line, '\n')
}
