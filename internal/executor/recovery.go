package executor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"paddock/internal/executor/registry"
	"paddock/internal/executor/site"
	"paddock/internal/executor/store"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// remoteCheckTime bounds the question to a remote of whether a push arrived.
const remoteCheckTime = 20 * time.Second

var (
	errUnknown = fault.New(fault.OutcomeUnknown, "the executor stopped while this call ran, and it will not be run again").
			WithHint("check what it did; to run it again, use a new request_key")
	errUntouched = fault.New(fault.Unavailable, "the executor stopped before this call changed anything")
)

// unrecovered holds the file changes that a crash cut short, by workspace id, until their workspace can be opened.
type unrecovered struct {
	mu       sync.Mutex
	attempts map[string][]*pb.Attempt
}

// recoverAttempts sees to it that every mutation which a crash left without an outcome gets one.
func (e *executor) recoverAttempts(ctx context.Context) error {
	var attempts []*pb.Attempt
	if err := store.OpenAttempts.Each(e.store, "", func(_ string, a *pb.Attempt) { attempts = append(attempts, a) }); err != nil {
		return err
	}
	e.unrecovered.attempts = map[string][]*pb.Attempt{}
	ids, err := e.sites.Unsettled()
	if err != nil {
		return err
	}
	for _, attempt := range attempts {
		t, err := tool.Named(attempt.GetTool())
		if err == nil && t.GetScope() == pb.Scope_SCOPE_GIT {
			// Opening the site removes git's locks, which are in the operator's way too.
			ids = append(ids, attempt.GetWorkspaceId())
		}
		switch {
		case err == nil && t.GetScope() == pb.Scope_SCOPE_WRITE:
			id := attempt.GetWorkspaceId()
			e.unrecovered.attempts[id], ids = append(e.unrecovered.attempts[id], attempt), append(ids, id)
		case attempt.GetPush() != nil:
			if err := e.recoverPush(ctx, attempt); err != nil {
				return err
			}
		case err == nil && t.GetJournaled():
			e.conclude(attempt, nil, errUntouched, false)
		default:
			e.conclude(attempt, nil, errUnknown, true)
		}
	}
	for _, id := range ids {
		if open, err := e.openSite(ctx, id); err != nil {
			slog.Warn("a workspace will be recovered when it is next used", "error", err)
		} else {
			open.Release()
		}
	}
	return e.store.Flush()
}

// recoverFiles finishes or undoes a workspace's interrupted changes. No call runs there until it has succeeded.
func (e *executor) recoverFiles(ctx context.Context, workspaceID string, open *site.Site) error {
	e.unrecovered.mu.Lock()
	defer e.unrecovered.mu.Unlock()
	attempts := e.unrecovered.attempts[workspaceID]
	outcomes := make([]workspace.Outcome, len(attempts))
	for i, attempt := range attempts {
		var err error
		if outcomes[i], err = open.Dir.Recover(ctx, attempt.GetRequestId(), attempt.GetPlan()); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			slog.Warn("recovering a call", "request", attempt.GetRequestId(), "error", err)
			outcomes[i] = workspace.Mixed
		}
	}
	err := open.History.Recover(func(requestID string) (err error) {
		// The operator's undo is no attempt.
		if !slices.ContainsFunc(attempts, func(a *pb.Attempt) bool { return a.GetRequestId() == requestID }) {
			_, err = open.Dir.Recover(ctx, requestID, nil)
		}
		return err
	})
	if err != nil || len(attempts) == 0 {
		return err
	}
	for i, attempt := range attempts {
		e.concludeFiles(attempt, outcomes[i])
	}
	delete(e.unrecovered.attempts, workspaceID)
	// A repeat of a key is answered from the store.
	return e.store.Flush()
}

func (e *executor) concludeFiles(attempt *pb.Attempt, outcome workspace.Outcome) {
	t, _ := tool.Named(attempt.GetTool()) // It was found before.
	planned := attempt.GetPlan() != nil
	switch {
	case planned && outcome == workspace.Landed:
		e.concludeLanded(attempt)
		return
	case t.GetJournaled() && outcome == workspace.Untouched && (planned || attempt.GetRequestKey() != ""):
		e.conclude(attempt, nil, errUntouched, false)
		return
	case planned:
		e.notify(attempt.GetWorkspaceId(), &pb.Notice{Caller: attempt.GetCaller(), Text: fmt.Sprintf(
			"the executor stopped during %s (%s), and its files have changed since, so it was neither finished nor undone", t.GetName(), attempt.GetRequestId())})
	}
	e.conclude(attempt, nil, errUnknown, true)
}

// concludeLanded gives an attempt the reply that it journaled.
func (e *executor) concludeLanded(attempt *pb.Attempt) {
	t, _ := tool.Named(attempt.GetTool()) // Only a tool journals.
	reply, err := e.withChange(attempt, t)
	e.conclude(attempt, reply, err, true)
}

// recoverPush asks the remote whether a push arrived. That must not hold up the
// start, so it goes on in the background, and a repeat of the push's key waits for it.
func (e *executor) recoverPush(ctx context.Context, attempt *pb.Attempt) error {
	keyed := attempt.GetRequestKey() != ""
	if keyed {
		if _, err := e.replay.Claim(ctx, attempt); err != nil {
			return err
		}
	}
	if err := e.activity.begin(); err != nil {
		return err
	}
	go func() {
		defer e.activity.end()
		switch landed, err := e.askRemote(ctx, attempt); {
		case err != nil:
			e.notify(attempt.GetWorkspaceId(), &pb.Notice{Caller: attempt.GetCaller(), Text: fmt.Sprintf(
				"the executor stopped during git_push (%s), and the remote could not say whether it arrived: %s", attempt.GetRequestId(), fault.From(err).Message)})
			e.conclude(attempt, nil, errUnknown, true)
		case landed:
			e.concludeLanded(attempt)
		default:
			e.conclude(attempt, nil, errUntouched, false)
		}
		var unstored *pb.Attempt
		if e.store.Flush() != nil {
			unstored = &pb.Attempt{Receipt: attempt.GetReceipt(), Fault: errUnknown.Proto()}
		}
		if keyed {
			e.replay.Release(attempt, unstored)
		}
	}()
	return nil
}

func (e *executor) askRemote(ctx context.Context, attempt *pb.Attempt) (landed bool, err error) {
	ws := e.registry.Get(attempt.GetWorkspaceId())
	open, err := e.sites.Acquire(ws.GetId())
	if err != nil {
		return false, err
	}
	defer open.Release()
	if err := errors.Join(e.checkAdmitting(), registry.Usable(ws, time.Now())); err != nil {
		return false, err
	}
	ctx, unbind := open.Bind(ctx)
	defer unbind()
	ctx, cancel := context.WithTimeout(ctx, remoteCheckTime)
	defer cancel()
	return e.remotes().Landed(ctx, ws, attempt.GetPush())
}
