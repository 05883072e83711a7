package console

import marks "paddock/internal/prompt"

type desktopPause = marks.Mark

// pauseDesktop holds desktop calls back while the prompt shows. One that cannot do so is closed.
func (m *model) pauseDesktop() {
	if m.pause.State = m.config.Executor.State; m.pause.State == "" {
		return
	}
	if err := m.pause.Set(m.prompt != nil); err != nil {
		m.lock()
		m.complain(err)
	}
}
