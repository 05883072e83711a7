package console

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	recentRecords = 200
	noteLasts     = 10 * time.Second
)

// model is the console's state. Only the program's loop touches it.
type model struct {
	ctx    context.Context //nolint:containedctx // The library's Update takes none.
	config Config
	admin  pb.AdminServiceClient
	kills  *sync.WaitGroup
	now    func() time.Time

	width, height int
	// activity is nil while no executor answers, and trouble then says why.
	activity *pb.GetActivityResponse
	trouble  error
	recent   []*pb.AuditRecord
	// These two outlast the executor, as the latch and the registry do.
	killed     bool
	workspaces []*pb.Workspace

	cursor     cursor
	typed      typed
	prompt     *prompt
	pause      desktopPause
	passphrase string
	note       note
}

// note is the console's answer to the last key.
type note struct {
	text   string
	failed bool
	at     time.Time
}

// polled is a look at the executor. recent is nil if the log has not grown.
type polled struct {
	activity *pb.GetActivityResponse
	recent   []*pb.AuditRecord
	err      error
}

func (m *model) Init() tea.Cmd { return m.poll(0) }

func (m *model) poll(after time.Duration) tea.Cmd {
	known := m.activity.GetAuditRecords()
	return tea.Tick(after, func(time.Time) tea.Msg {
		activity, err := m.admin.GetActivity(m.ctx, &pb.GetActivityRequest{})
		if err != nil || activity.GetAuditRecords() == known {
			return polled{activity: activity, err: err}
		}
		page, err := m.admin.ReadAudit(m.ctx, &pb.ReadAuditRequest{Last: recentRecords})
		if err != nil {
			return polled{err: err}
		}
		return polled{activity: activity, recent: finished(page.GetEntries())}
	})
}

// routine are the actions that say nothing new unless they fail.
var routine = []string{"open_session", "approval_requested", "unlock"}

// finished is one record for each thing that has happened, newest first. An outcome takes its intent's arguments.
func finished(entries []*pb.AuditEntry) (records []*pb.AuditRecord) {
	intended := map[string]string{}
	for _, entry := range entries {
		record := entry.GetRecord()
		if record.GetKind() == pb.AuditKind_AUDIT_KIND_INTENT {
			intended[record.GetRequestId()] = record.GetArguments()
			continue
		}
		if record.GetError() == pb.ErrorCode_ERROR_CODE_UNSPECIFIED && slices.Contains(routine, record.GetAction()) {
			continue
		}
		switch record.GetKind() {
		case pb.AuditKind_AUDIT_KIND_GRANT_USE:
			record.Action = tool.Name(record.GetKind())
		case pb.AuditKind_AUDIT_KIND_EVENT:
			record.Arguments = record.GetResult()
		default:
			record.Arguments = cmp.Or(record.GetArguments(), intended[record.GetRequestId()])
		}
		records = append(records, record)
	}
	slices.Reverse(records)
	return records
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	// By the wall clock, since the monotonic one stops while the machine sleeps.
	if m.now().Round(0).Sub(m.typed.at).Abs() >= m.config.LockAfter {
		m.lock()
	}
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
		m.cursor.scroll = 0
	case tea.KeyPressMsg:
		cmd = m.press(msg)
	case tea.PasteMsg:
		m.paste(msg.Content)
	case keyAlone:
		cmd = m.release()
	case polled:
		m.observe(msg)
		cmd = m.poll(pollEvery)
	case unlocked:
		cmd = m.finishUnlock(msg)
	case outcome:
		m.finish(msg)
	}
	m.followScreen()
	m.pauseDesktop()
	return m, cmd
}

func (m *model) observe(look polled) {
	before := m.selectable()
	// Why the executor could not start is said only once, and must stay long enough to be read.
	if m.trouble = look.err; look.err != nil && !errors.Is(look.err, errGone) && !errors.Is(look.err, errHung) {
		m.complain(look.err)
	}
	if m.activity = look.activity; look.err == nil {
		m.killed, m.workspaces = look.activity.GetKilled(), look.activity.GetWorkspaces()
	}
	if look.recent != nil {
		m.recent = look.recent
	}
	m.followSelection(before)
}

func (m *model) say(text string) { m.note = note{text: text, at: m.now()} }

func (m *model) complain(err error) {
	m.note = note{text: fault.From(err).Line(), failed: true, at: m.now()}
}
