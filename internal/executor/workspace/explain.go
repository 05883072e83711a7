package workspace

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/executor/guard"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Explain says whether file tools can read and write a path, inside the workspace
// or not, by the checks that they make themselves. It knows nothing of a
// workspace's being read-only, and fails only if the workspace cannot be opened.
func (d *Dir) Explain(ctx context.Context, path string) (*pb.ExplainPathResponse, error) {
	s, err := d.scope(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	p, err := s.resolve(path, followLast)
	if err != nil {
		return explanation(path, err, err, ""), nil
	}
	defer p.close()
	if err := s.mayRead(p.rel, p.status); err != nil {
		return explanation(p.rel, err, err, ""), nil
	}
	var unreadable error
	unwritable := p.writable()
	ordinary, hint := "it is an ordinary file in the workspace", ""
	switch {
	case !p.exists:
		ordinary = "nothing is there yet, and no rule applies to the name"
		if s.view.Classify(p.rel).IfKey {
			ordinary = "nothing is there yet; the name takes certificates and public keys, and anything else would be hidden"
		} else if inside := s.view.ClassifyLink(p.rel); inside.Class != guard.Ordinary {
			ordinary, hint = "nothing is there yet, and it cannot be a link, since it would hold guarded paths: "+inside.Reason, inside.Hint
		}
		unwritable = s.arrivals().addPlace(p, archive.File)
	case p.status.isDir():
		ordinary = "it is an ordinary directory in the workspace"
		if guarded, ok := s.whole.Pins(p.rel); ok && p.rel != "." {
			verdict := s.whole.ClassifyLink(guarded)
			ordinary, hint = fmt.Sprintf("it is a directory that cannot be moved or deleted, since %v", refusal(guarded, verdict)), verdict.Hint
		}
		unreadable = osFault(unix.Faccessat(p.dir, p.name, unix.R_OK|unix.X_OK, 0), "list", p.rel)
		if unwritable == nil {
			unwritable = osFault(unix.Faccessat(p.dir, p.name, unix.W_OK|unix.X_OK, 0), "write in", p.rel)
		}
	case p.status.isFile():
		unreadable = osFault(unix.Faccessat(p.dir, p.name, unix.R_OK, 0), "read", p.rel)
		unwritable = p.rewritable()
	default:
		unreadable = notRegular(p.rel, p.status)
		unwritable = unreadable
	}
	if unwritable == nil && !p.status.isDir() {
		unwritable = osFault(unix.Faccessat(p.dir, ".", unix.W_OK, 0), "write in", describeDir(p.dirRel))
	}
	if unwritable == nil {
		unwritable = s.mayWrite(p.rel, p.status)
	}
	reply := explanation(p.rel, unreadable, unwritable, ordinary)
	reply.Hint = cmp.Or(reply.GetHint(), hint)
	if dir, ok := s.whole.MaskedAbove(p.rel + "/-"); ok && unwritable == nil {
		reply.Reason += fmt.Sprintf("; jobs cannot write there, since %s is guarded from them as a whole, but file tools can", dir)
	}
	if _, ok := s.view.Scrubbed(p.rel); ok {
		reply.Reason += "; its credentials are left out when it is read"
	}
	return reply, nil
}

func explanation(path string, unreadable, unwritable error, ordinary string) *pb.ExplainPathResponse {
	reply := &pb.ExplainPathResponse{
		Path: path, Readable: new(unreadable == nil), Writable: new(unwritable == nil), Reason: ordinary,
	}
	for _, err := range []error{unwritable, unreadable} {
		if err != nil {
			reply.Reason, reply.Hint = fault.From(err).Message, fault.From(err).Hint
		}
	}
	return reply
}
