package e2e

import (
	"bufio"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// busConfig starts no program by itself, so the keyring is the one that the test unlocks.
const busConfig = `<busconfig><type>session</type><listen>unix:dir=DIR</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`

// startSecretService gives the operator a session bus, with gnome-keyring on it.
func startSecretService(r *rig.Rig) {
	r.T.Helper()
	start := func(cmd *exec.Cmd) {
		r.Must(cmd.Start())
		r.T.Cleanup(func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		})
	}
	dir := r.Mkdir(filepath.Join(r.Home, "run"))
	bus := r.Command("dbus-daemon", "--nofork", "--print-address", "--config-file", r.Write(filepath.Join(dir, "bus.conf"), strings.Replace(busConfig, "DIR", dir, 1)))
	output, err := bus.StdoutPipe()
	r.Must(err)
	start(bus)
	address, err := bufio.NewReader(output).ReadString('\n')
	r.Must(err)
	r.Env = append(r.Env, "DBUS_SESSION_BUS_ADDRESS="+strings.TrimSpace(address), "XDG_RUNTIME_DIR="+dir)

	keyring := r.Command("gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
	keyring.Stdin = strings.NewReader("the login password")
	start(keyring)
	r.WaitFor("the keyring", func() bool {
		probe := r.Command("secret-tool", "store", "--label=probe", "probe", "probe")
		probe.Stdin = strings.NewReader("probe")
		return probe.Run() == nil
	})
}

func TestACredentialLivesInTheSecretService(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	startSecretService(r)
	first, second := marker(), marker()
	a := startAPI(t, echoCredential, "Bearer "+second)
	s := serviceRig{Rig: r, passphrase: r.SetPassphrase(), Client: r.Connect("--workspace", r.Workspace, "--scopes", "exec,services")}
	add := []string{"service", "add", "a", "--url", a.URL, "--credential", "keychain", s.passphrase}
	lookUp := []string{"lookup", "service", "paddock", "account", "a@" + a.Listener.Addr().String()}

	r.AdminFails("no secret was given", add...)
	wantIn(t, r.Admin("service", "list"), "no services")
	piped := r.Command("adminctl", add...)
	piped.Stdin = strings.NewReader(first + "\r\n")
	r.Must(piped.Run())
	wantEqual(t, r.Run("secret-tool", lookUp...), first)
	r.Admin("workspace", "add", r.Workspace)
	s.grant("a")
	wantEqual(t, s.OK(serviceGet("a", "/")).Status, 401)

	// On a terminal, secret-tool asks for it.
	typed := r.Command("adminctl", "service", "secret", "a")
	typed.SysProcAttr.Setctty = true
	terminal, err := pty.StartWithAttrs(typed, nil, typed.SysProcAttr)
	r.Must(err)
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	prompt, err := screen.ReadString(':')
	r.Must(err)
	wantIn(t, prompt, "Password:")
	_, err = io.WriteString(terminal, second+"\n")
	r.Must(err)
	rest, _ := io.ReadAll(screen) // It ends with EIO.
	r.Must(typed.Wait())
	wantNotIn(t, string(rest), second)
	echoed := s.OK(&pb.CallServiceRequest{Service: "a", Path: "/", RequestKey: "k"})
	wantIn(t, echoed.Body, "Bearer [masked]")
	wantNotIn(t, echoed.Text+s.Shell("secret-tool "+strings.Join(lookUp, " ")).Text, second)
	wantNowhereInState(r, second)

	r.Admin("service", "remove", "a")
	wantEqual(t, r.Command("secret-tool", lookUp...).Run() != nil, true)
}
