package local

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// maxTries ends a call that brings down each executor that it meets.
	maxTries = 4
	// reviewEvery is how often a busy session looks for a newer executor, and asks again for a refused directory.
	reviewEvery = 5 * time.Second
)

// Session calls tools in some directories, with some scopes. It is safe for concurrent use.
type Session struct {
	// Contract may be set before the first use.
	Contract *pb.ContractFile

	executor    Executor
	directories []string
	scopes      []pb.Scope
	warn        func(problem string)

	// turn is a mutex over the rest, which a cancelled call can stop waiting for.
	turn     chan struct{}
	link     *link
	greeting *pb.GreetResponse
	token    string
	problems []string
	missing  []string
	reviewed time.Time
}

// Session makes a session that connects on first use. The directories are
// absolute. warn is told, once, why one was left out while others work.
func (e Executor) Session(directories []string, scopes []pb.Scope, warn func(problem string)) *Session {
	return &Session{executor: e, directories: directories, scopes: scopes, warn: warn, turn: make(chan struct{}, 1)}
}

// Open does ahead of time what the first call would have to. After an error, calls try again.
func (s *Session) Open(ctx context.Context) error {
	l, _, err := s.acquire(ctx)
	if err == nil {
		l.calls.Done()
	}
	return err
}

// Close lets go of the connection, once the calls on it have ended.
func (s *Session) Close() {
	s.turn <- struct{}{}
	s.retire()
	<-s.turn
}

// Call runs one tool.
func (s *Session) Call(ctx context.Context, t *tool.Tool, request proto.Message) tool.Answer {
	return deliver(t, request, func() (answer tool.Answer, again bool) {
		l, token, err := s.acquire(ctx)
		if err != nil {
			return tool.Failed(err), false
		}
		answer = route(ctx, t, l.conn, s.executor.connectDesktop, token, request)
		l.calls.Done()
		if again = answer.Err != nil && (answer.Err.NeedsToken || Lost(answer.Err)); again {
			s.forget(ctx, l, token, Lost(answer.Err))
		}
		return answer, again
	})
}

// deliver sends a request again, if send asks for that, only where it cannot run a change twice.
func deliver(t *tool.Tool, request proto.Message, send func() (answer tool.Answer, again bool)) (answer tool.Answer) {
	// A change that may have run must not be reported as one that failed.
	inDoubt := false
	for range maxTries {
		var again bool
		if answer, again = send(); !again && (answer.Err == nil || answer.Receipt != nil) {
			return answer
		} else if !again {
			break
		}
		if errors.Is(answer.Err, errUnanswered) && t.Mutates() {
			inDoubt = true
			if !hasKey(request) {
				break
			}
		}
	}
	if inDoubt {
		return tool.Failed(fault.New(fault.OutcomeUnknown, "the executor exited during the call, which may or may not have taken effect").
			WithHint("look at the result before repeating it; a call with a request_key is safe to repeat"))
	}
	return answer
}

func hasKey(request proto.Message) bool {
	keyed, ok := request.(interface{ GetRequestKey() string })
	return ok && keyed.GetRequestKey() != ""
}

// forget drops a token, or a whole link, unless another call has already replaced it.
func (s *Session) forget(ctx context.Context, l *link, token string, lost bool) {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return
	}
	if s.link == l && lost {
		s.retire()
	} else if s.token == token {
		s.token = ""
	}
	<-s.turn
}

func (s *Session) retire() {
	s.link.retire()
	s.link, s.token = nil, ""
}

// acquire returns a link, on which the caller must mark one call done, and its token.
func (s *Session) acquire(ctx context.Context) (*link, string, error) {
	began := time.Now()
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, "", ctx.Err()
	}
	defer func() { <-s.turn }()
	if s.token == "" || began.Sub(s.reviewed) > reviewEvery || slices.ContainsFunc(s.missing, exists) {
		// Calls that queue behind a hung executor share one wait.
		limited, cancel := context.WithDeadline(ctx, began.Add(Patience))
		defer cancel()
		err := s.review(limited)
		for try := 1; Lost(err) && try < maxTries; try++ {
			s.retire()
			err = s.review(limited)
		}
		if err != nil && limited.Err() != nil && ctx.Err() == nil {
			err = s.executor.Unresponsive()
		}
		if err != nil {
			return nil, "", err
		}
	}
	s.link.calls.Add(1)
	return s.link, s.token, nil
}

// review brings the link and the token up to date.
func (s *Session) review(ctx context.Context) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	if s.executor.outdates(s.greeting) {
		// An executor that stays, for whatever reason, is still of use.
		if exited, _ := s.executor.yield(ctx, s.link.conn, s.greeting); exited {
			s.retire()
			if err := s.connect(ctx); err != nil {
				return err
			}
		}
	}
	if s.token == "" || len(s.problems) > 0 {
		if err := s.trade(ctx); err != nil {
			return err
		}
	}
	s.reviewed = time.Now()
	return nil
}

func (s *Session) connect(ctx context.Context) error {
	if s.link != nil {
		return nil
	}
	conn, err := s.executor.Dial(ctx, s.executor.State.LocalSocket())
	if err != nil {
		return err
	}
	greeting, err := pb.NewSessionServiceClient(conn).Greet(ctx, &pb.GreetRequest{})
	if err != nil {
		conn.Close()
		return err
	}
	s.link, s.greeting = &link{conn: conn}, greeting
	return nil
}

func (s *Session) trade(ctx context.Context) error {
	missing := slices.DeleteFunc(slices.Clone(s.directories), exists)
	reply, err := pb.NewSessionServiceClient(s.link.conn).
		OpenSession(ctx, &pb.OpenSessionRequest{Directories: s.directories, Scopes: s.scopes, Contract: s.Contract})
	if Leaving(err) {
		return cmp.Or(s.executor.AwaitExit(ctx, int(s.greeting.GetPid())), error(ErrUnsent))
	} else if err != nil {
		return err
	}
	for _, problem := range reply.GetProblems() {
		if !slices.Contains(s.problems, problem) {
			s.warn(problem)
		}
	}
	s.token, s.problems, s.missing = reply.GetToken(), reply.GetProblems(), nil
	if len(s.problems) > 0 {
		s.missing = missing
	}
	return nil
}

func exists(directory string) bool {
	_, err := os.Stat(directory)
	return err == nil
}
