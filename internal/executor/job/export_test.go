package job

import "time"

const (
	KeepEachCaller = keepEachCaller
	KeepInAll      = keepInAll
)

// Sleep makes the table's clock jump ahead by whatever slept returns.
func (t *Table) Sleep(slept func() time.Duration) {
	t.uptime = func() time.Duration { return uptime() + slept() }
}
