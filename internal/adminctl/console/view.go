package console

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	minWidth, minHeight = 40, 12
	// fixedRows are the header, three headings, the note and the keys.
	fixedRows = 6
)

// layout shares out the window's rows. The summary comes before the calls.
type layout struct {
	requestRows, summaryRows, jobRows, callRows int
	summary                                     []string
}

func (m *model) tiny() bool { return m.width < minWidth || m.height < minHeight }

func (m *model) layout() layout {
	room := m.height - fixedRows
	listRows := func(n int) int { return max(min(n, room/5), 1) }
	plan := layout{requestRows: listRows(len(m.activity.GetRequests())), jobRows: listRows(len(m.activity.GetJobs()))}
	plan.callRows = room - plan.requestRows - plan.jobRows
	if request := m.request(); request != nil {
		plan.summary = m.summary(request)
		plan.summaryRows = min(len(plan.summary), plan.callRows-1-min(plan.callRows/4, 2))
		plan.callRows -= plan.summaryRows + 1
	}
	return plan
}

// summary is all that an approval would allow. A wrapped line is marked, so that its rest cannot pass for a line of its own.
func (m *model) summary(request *pb.ApprovalRequest) (lines []string) {
	add := func(text string, render func(...string) string) {
		gutter := "  "
		for _, line := range wrap(text, m.width-3) {
			lines, gutter = append(lines, gutter+render(line)), faint.Render("┆ ")
		}
	}
	for _, text := range request.GetSummary() {
		add(text, func(line ...string) string { return line[0] })
	}
	add("grants: "+display.Allows(request.GetKind(), request.GetParams()), faint.Render)
	add(display.Origin(request), faint.Render)
	return lines
}

func (m *model) View() tea.View {
	lines := []string{m.status(), bold.Render("K") + " kill switch", bold.Render("q") + " quit", "window too small"}
	if !m.tiny() {
		lines = m.screen()
	} else if m.prompt != nil {
		lines = []string{"Passphrase:", bold.Render("ctrl+k") + " kill switch"}
	}
	lines = lines[:min(len(lines), m.height)]
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "…")
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	if m.prompt != nil && !m.prompt.checking && !m.tiny() {
		view.Cursor = tea.NewCursor(min(ansi.StringWidth(lines[m.height-2]), m.width-1), m.height-2)
	}
	return view
}

func (m *model) screen() []string {
	plan, name := m.layout(), display.Names(m.workspaces)
	state := faint.Render("locked ")
	if m.passphrase != "" {
		state = warn.Render("unlocked ")
	}
	// A long note takes its rows from the calls.
	foot := m.foot(plan.callRows + 1)
	return slices.Concat(
		[]string{spread(bold.Render(" Paddock")+"  "+m.status(), state, " ", m.width)},
		m.requestPane(plan.requestRows), m.summaryPane(plan), m.jobPane(plan.jobRows, name),
		m.callPane(plan.callRows+1-len(foot), name), foot, []string{m.keys()})
}

func (m *model) status() string {
	var words []string
	if m.killed {
		words = append(words, alarm.Render(" KILL SWITCH THROWN "))
	}
	switch {
	case errors.Is(m.trouble, errGone):
		words = append(words, bad.Render("no executor"))
	case m.trouble != nil:
		words = append(words, bad.Render("not answering"))
	case m.activity == nil:
		words = append(words, faint.Render("connecting…"))
	case !m.killed:
		words = append(words, good.Render("accepting calls"))
	}
	return strings.Join(words, " ")
}

func (m *model) requestPane(height int) []string {
	var rows [][]cell
	for _, request := range m.activity.GetRequests() {
		headline := tool.Name(request.GetKind())
		if summary := request.GetSummary(); len(summary) > 0 {
			headline = summary[0]
		}
		rows = append(rows, []cell{
			{request.GetId(), &faint},
			{age(m.now().Sub(request.GetCreated().AsTime())), &faint},
			{request.GetWorkspace(), &plain},
			{headline, &plain},
		})
	}
	title := bold.Render("Requests")
	if len(rows) > 0 {
		title = warn.Render(fmt.Sprintf("Requests (%d)", len(rows)))
	}
	return m.list(title, "Nothing is waiting for you.", rows, height)
}

func (m *model) summaryPane(plan layout) []string {
	if plan.summary == nil {
		return nil
	}
	first, remark := m.cursor.scroll, ""
	if more := len(plan.summary) - first - plan.summaryRows; more > 0 {
		remark = warn.Render("space: " + display.Count(more, "more line"))
	} else if first > 0 {
		remark = faint.Render("end; b: back")
	}
	heading := rule(accent.Render(tool.Escape(m.cursor.id, "")), remark, m.width)
	return append([]string{heading}, plan.summary[first:first+plan.summaryRows]...)
}

func (m *model) jobPane(height int, name func(string) string) []string {
	var rows [][]cell
	for _, job := range m.activity.GetJobs() {
		rows = append(rows, []cell{
			{job.GetId(), &faint},
			{age(m.now().Sub(job.GetStarted().AsTime())), &faint},
			{name(job.GetWorkspaceId()), &plain},
			{display.Outside(job), &warn},
			{job.GetCommand(), &plain},
		})
	}
	title := "Jobs"
	if len(rows) > 0 {
		title = fmt.Sprintf("Jobs (%d)", len(rows))
	}
	return m.list(bold.Render(title), "None is running.", rows, height)
}

// list shows the page of rows that holds the selection. A row's first cell is its id.
func (m *model) list(title, empty string, rows [][]cell, height int) []string {
	if len(rows) == 0 {
		if m.activity == nil {
			empty = "Not known."
		}
		return []string{rule(title, "", m.width), "  " + faint.Render(empty)}
	}
	selected := slices.IndexFunc(rows, func(row []cell) bool { return row[0].text == m.cursor.id })
	first, remark := max(selected-height+1, 0), ""
	if len(rows) > height {
		remark = faint.Render(fmt.Sprintf("%d-%d of %d", first+1, first+height, len(rows)))
	}
	return append([]string{rule(title, remark, m.width)}, table(rows[first:first+height], selected-first, m.width)...)
}

func (m *model) callPane(height int, name func(string) string) []string {
	var rows [][]cell
	add := func(at time.Time, workspaceID, action string, state cell, detail string) {
		if len(rows) < height {
			rows = append(rows, []cell{
				{at.Local().Format(time.TimeOnly), &faint}, {name(workspaceID), &plain}, {action, &plain}, state, {detail, &faint},
			})
		}
	}
	for _, call := range slices.Backward(m.activity.GetCalls()) {
		started := call.GetStarted().AsTime()
		state := cell{"running " + strings.TrimSpace(age(m.now().Sub(started))), &accent}
		add(started, call.GetWorkspaceId(), call.GetTool(), state, brief(call.GetArguments()))
	}
	for _, record := range m.recent[:min(len(m.recent), height)] {
		state := cell{"ok", &good}
		if code := record.GetError(); code == fault.ApprovalRequired {
			state = cell{"held", &warn}
		} else if code != pb.ErrorCode_ERROR_CODE_UNSPECIFIED {
			state = cell{tool.Name(code), &bad}
		}
		detail := cmp.Or(brief(record.GetArguments()), record.GetMessage())
		add(record.GetTime().AsTime(), record.GetWorkspaceId(), record.GetAction(), state, detail)
	}
	lines := append([]string{rule(bold.Render("Calls"), "", m.width)}, table(rows, -1, m.width)...)
	return append(lines, make([]string, height-len(rows))...)
}

// foot is the note and the prompt, in one row at least.
func (m *model) foot(maxRows int) (lines []string) {
	shown := m.note
	if shown.text == "" || m.now().Sub(shown.at) > noteLasts {
		shown = note{}
		if m.trouble != nil {
			shown = note{text: fault.From(m.trouble).Line(), failed: true}
		} else if m.cursor.id == "" && len(m.activity.GetRequests()) > 0 {
			shown.text = "Press ↓ to select a request."
		}
	}
	style := plain
	if shown.failed {
		style = bad
	}
	for _, line := range wrap(shown.text, m.width-2) {
		lines = append(lines, " "+style.Render(line))
	}
	if m.prompt == nil {
		return lines[:min(len(lines), maxRows)]
	}
	if shown.text == "" {
		lines = nil
	}
	question := "Passphrase to " + tool.Escape(m.prompt.why, "") + ": "
	if m.prompt.checking {
		question = "Checking…"
	}
	return append(lines[:min(len(lines), maxRows-1)], " "+accent.Render(question))
}

// keys lists those that do something now, as many as fit.
func (m *model) keys() (line string) {
	offer := func(when bool, key, does string) {
		if next := line + " " + bold.Render(key) + " " + faint.Render(does) + " "; when && ansi.StringWidth(next) <= m.width {
			line = next
		}
	}
	if m.prompt != nil {
		offer(true, "esc", "cancel")
		offer(true, "ctrl+k", "kill switch")
		return line
	}
	onRequest := m.request() != nil
	offer(onRequest, "a", "approve")
	offer(onRequest, "t", "for "+display.Duration(m.config.Term))
	offer(onRequest, "d", "deny")
	offer(m.job() != nil, "s", "stop job")
	offer(m.killed && m.activity != nil, "r", "resume")
	offer(m.width >= 2*minWidth, "K", "kill switch")
	offer(m.width < 2*minWidth, "K", "kill")
	offer(len(m.selectable()) > 0, "↑↓", "select")
	offer(m.passphrase == "" && m.activity != nil, "u", "unlock")
	offer(m.passphrase != "", "l", "lock")
	offer(true, "q", "quit")
	return line
}
