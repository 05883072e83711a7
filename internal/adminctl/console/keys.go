package console

import (
	"strings"
	"time"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

// burstGap tells keys from text: some terminals do not mark a paste, and its characters come faster than this.
const burstGap = 50 * time.Millisecond

const pasted = "Pasted text is ignored."

// typed is the latest character, which is a command only if no other comes with it.
type typed struct {
	key string
	at  time.Time
	// on is what was selected then.
	on string
	// waiting is set until keyAlone comes, and burst while characters keep coming.
	waiting, burst bool
}

// keyAlone comes burstGap after a character.
type keyAlone struct{}

// prompt takes the passphrase.
type prompt struct {
	why      string
	text     string
	checking bool
	// then is what the passphrase is wanted for, if anything.
	then func() tea.Cmd
}

// unlocked is the executor's verdict on a prompt's text.
type unlocked struct {
	prompt *prompt
	err    error
}

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	name, hurried := key.String(), m.now().Sub(m.typed.at) < burstGap
	// However fast the kill key repeats, it is no paste.
	m.typed.at, m.typed.burst = m.now(), hurried && (m.typed.burst || name != "K" || m.typed.key != "K")
	switch {
	case name == "ctrl+c":
		return tea.Quit
	case name == "ctrl+k":
		return m.kill()
	case m.prompt != nil:
		return m.edit(key)
	case key.Text == "":
		m.navigate(name)
	case !m.typed.waiting && !m.typed.burst:
		m.typed = typed{key: name, at: m.now(), on: m.cursor.id, waiting: true}
		return tea.Tick(burstGap, func(time.Time) tea.Msg { return keyAlone{} })
	}
	return nil
}

func (m *model) navigate(name string) {
	m.note = note{}
	switch name {
	case "up", "shift+tab":
		m.move(-1)
	case "down", "tab":
		m.move(1)
	case "pgup", "b":
		m.cursor.scroll -= m.layout().summaryRows
	case "pgdown", "space":
		m.cursor.scroll += m.layout().summaryRows
	}
}

// release carries out the character that has been waiting.
func (m *model) release() tea.Cmd {
	m.typed.waiting = false
	if m.typed.burst {
		m.say(pasted)
		return nil
	}
	m.navigate(m.typed.key)
	switch m.typed.key {
	case "K":
		return m.kill()
	case "q":
		return tea.Quit
	case "l":
		m.lock()
	}
	if m.tiny() {
		return nil
	}
	switch m.typed.key {
	case "u":
		return m.withPassphrase("unlock", func() tea.Cmd { return nil })
	case "r":
		return m.resume()
	}
	if m.typed.on != m.cursor.id || m.cursor.answered {
		return nil
	}
	switch m.typed.key {
	case "a":
		return m.approve(0)
	case "t":
		return m.approve(m.config.Term)
	case "d":
		return m.deny()
	case "s":
		return m.stopJob()
	}
	return nil
}

func (m *model) paste(text string) {
	if m.prompt == nil {
		m.say(pasted)
	} else if !m.prompt.checking {
		m.prompt.text += text
	}
}

// withPassphrase runs then once the console is unlocked. why completes "passphrase to".
func (m *model) withPassphrase(why string, then func() tea.Cmd) tea.Cmd {
	switch {
	case m.activity == nil:
		// The screen already says why.
	case !m.activity.GetPassphraseSet():
		m.complain(fault.New(fault.Denied, "no passphrase is set").WithHint("run `adminctl passphrase set` first"))
	case m.passphrase != "":
		return then()
	default:
		m.prompt = &prompt{why: why, then: then}
	}
	return nil
}

func (m *model) edit(key tea.KeyPressMsg) tea.Cmd {
	p := m.prompt
	switch name := key.String(); {
	case name == "esc":
		m.prompt, m.note = nil, note{}
	case p.checking:
	case name == "enter" && p.text != "":
		p.text, p.checking, m.note = strings.TrimSpace(p.text), true, note{}
		ctx := socket.WithPassphrase(m.ctx, p.text)
		return func() tea.Msg {
			_, err := m.admin.Unlock(ctx, &pb.UnlockRequest{})
			return unlocked{p, err}
		}
	case name == "backspace" || name == "ctrl+h":
		_, size := utf8.DecodeLastRuneInString(p.text)
		p.text = p.text[:len(p.text)-size]
	case name == "ctrl+u":
		p.text = ""
	default:
		p.text += key.Text
	}
	return nil
}

func (m *model) finishUnlock(verdict unlocked) tea.Cmd {
	p := m.prompt
	if p != verdict.prompt {
		return nil
	}
	if verdict.err != nil {
		// The prompt stays, or a second try would be typed as commands.
		p.text, p.checking = "", false
		m.complain(verdict.err)
		return nil
	}
	m.passphrase, m.prompt = p.text, nil
	return p.then()
}

func (m *model) lock() { m.passphrase, m.prompt = "", nil }
