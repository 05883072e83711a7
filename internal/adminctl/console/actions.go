package console

import (
	"context"
	"fmt"
	"time"

	tea "charm.land/bubbletea/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

const (
	tooSoon = "That has only just come under the cursor. Read it, then press the key again."
	working = "Waiting for the executor…"
)

// outcome is how an action ended.
type outcome struct {
	// on is the request or job that it was for, if any.
	on     string
	text   string
	err    error
	killed bool
}

func (m *model) finish(result outcome) {
	m.killed = m.killed || result.killed
	if result.err == nil {
		m.say(result.text)
		return
	}
	m.complain(result.err)
	if m.cursor.id == result.on {
		m.cursor.answered = false
	}
	// The passphrase may have been changed, and each use of the old one counts as a wrong try.
	if fault.Is(result.err, fault.Denied) {
		m.passphrase = ""
	}
}

// answer acts on a request or a job, beside the program's loop.
func (m *model) answer(id string, act func() (string, error)) tea.Cmd {
	if m.cursor.id == id {
		m.cursor.answered = true
	}
	m.say(working)
	return func() tea.Msg {
		text, err := act()
		return outcome{on: id, text: text, err: err}
	}
}

// approve approves the selected request for a time, or with none once.
func (m *model) approve(lasting time.Duration) tea.Cmd {
	switch {
	case m.request() == nil:
		m.say("No request is selected.")
		return nil
	case !m.settled():
		// Starting again keeps a held key from approving one request after another.
		m.cursor.since = m.now()
		m.say(tooSoon)
		return nil
	case !m.cursor.read:
		m.say("There is more to this request. Press space to read the rest first.")
		return nil
	}
	request, why := &pb.ApproveRequest{Id: m.cursor.id}, "once"
	if lasting > 0 {
		request.Term, why = &pb.Term{Duration: durationpb.New(lasting)}, "for "+display.Duration(lasting)
	}
	return m.withPassphrase("approve "+request.GetId()+" "+why, func() tea.Cmd {
		ctx := socket.WithPassphrase(m.ctx, m.passphrase)
		return m.answer(request.GetId(), func() (string, error) {
			reply, err := m.admin.Approve(ctx, request)
			return fmt.Sprintf("Approved %s %s, as the grant %s.", request.GetId(), why, reply.GetGrant().GetId()), err
		})
	})
}

func (m *model) deny() tea.Cmd {
	id := m.cursor.id
	switch {
	case m.request() == nil:
		m.say("No request is selected.")
	case !m.cursor.chosen && !m.settled():
		m.say(tooSoon)
	default:
		return m.answer(id, func() (string, error) {
			_, err := m.admin.Deny(m.ctx, &pb.DenyRequest{Id: id})
			return "Denied " + id + ".", err
		})
	}
	return nil
}

func (m *model) stopJob() tea.Cmd {
	if m.job() == nil {
		m.say("No job is selected.")
		return nil
	}
	id := m.cursor.id
	return m.answer(id, func() (string, error) {
		_, err := m.admin.StopAnyJob(m.ctx, &pb.StopAnyJobRequest{JobId: id})
		return "Stopped " + id + ".", err
	})
}

// kill also locks, so that no stray key undoes it. Quitting does not cut it short.
func (m *model) kill() tea.Cmd {
	m.lock()
	m.say("Throwing the kill switch…")
	done := make(chan outcome, 1)
	m.kills.Go(func() {
		text, err := m.config.Kill(context.WithoutCancel(m.ctx))
		done <- outcome{text: text, err: err, killed: err == nil}
	})
	return func() tea.Msg { return <-done }
}

func (m *model) resume() tea.Cmd {
	if !m.killed {
		m.say("The kill switch is not thrown.")
		return nil
	}
	return m.withPassphrase("resume", func() tea.Cmd {
		ctx := socket.WithPassphrase(m.ctx, m.passphrase)
		m.say(working)
		return func() tea.Msg {
			_, err := m.admin.Resume(ctx, &pb.ResumeRequest{})
			return outcome{text: "Calls are accepted again.", err: err}
		}
	})
}
