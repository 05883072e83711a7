package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/ingress"
	"paddock/internal/pb"
)

// systemctl stands in for a user manager, which a test cannot have. It runs each unit's own command line.
const systemctl = `#!/bin/sh
shift; verb=$1; shift
for unit; do
	case $unit in --*) continue ;; esac
	file=$HOME/.config/systemd/user/$unit
	case $verb in stop | restart | disable)
		pid=$(cat "$HOME/$unit.pid" 2>/dev/null) && kill "$pid" 2>/dev/null &&
			while grep -qs '^State:.[^Z]' "/proc/$pid/status"; do sleep 0.02; done
		rm -f "$HOME/$unit.pid" ;;
	esac
	case $verb in start | restart)
		eval "sleep 0.2; exec env -i HOME=\"\$HOME\" $(sed -n 's/^Environment=//p' "$file") $(sed -n 's/^ExecStart=://p' "$file")" >/dev/null 2>&1 &
		echo $! >"$HOME/$unit.pid" ;;
	esac
done
`

func TestServicesTakeOverAndKillStopUnloadsThem(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	bin := filepath.Join(r.Home, "bin")
	r.Run("chmod", "+x", r.Write(filepath.Join(bin, "systemctl"), "#!/bin/sh\necho Failed to connect to bus; exit 1"))
	r.Env = append(r.Env, "PATH="+bin+":"+rig.SystemPath(t))
	units := func() []string { return rig.Must(filepath.Glob(filepath.Join(r.Home, ".config/systemd/user/*"))) }
	r.AdminFails("adminctl up", "install")
	wantIn(t, r.Admin("install", "--print"), "--service", `"serve"`)
	wantEqual(t, len(units()), 0)

	r.Run("chmod", "+x", r.Write(filepath.Join(bin, "systemctl"), systemctl))
	t.Cleanup(func() { r.Admin("uninstall") })
	serviceRuns := func() bool { return strings.Contains(r.Admin("status", "--json"), `"on_demand":false`) }
	wantIn(t, r.Admin("install", "--listen", unusedAddress(), "--public-url", "https://paddock.example.test"), "serves https://paddock.example.test/mcp")
	wantEqual(t, len(units()), 2)
	r.WaitFor("the service to replace the executor that was started on demand", serviceRuns)
	r.Connect().OK(&pb.ListFilesRequest{})

	// Installing again keeps the URL.
	wantIn(t, r.Admin("install"), "serves https://paddock.example.test/mcp")
	r.WaitFor("the executor", serviceRuns)

	r.Admin("kill", "--stop")
	wantEqual(t, len(ingress.Running(r.State))+r.ExecutorPID()+len(rig.Must(filepath.Glob(filepath.Join(r.Home, "*.pid")))), 0)
	r.AdminFails("installed as a service, and is not running", "doctor")
	r.Admin("resume", passphrase)
	r.WaitFor("both daemons", func() bool {
		return serviceRuns() && slices.ContainsFunc(ingress.Running(r.State), func(g ingress.Gateway) bool { return g.Listening })
	})
	wantIn(t, r.Admin("connect", "--workspace", r.Workspace, passphrase), "https://paddock.example.test/mcp")

	wantNotIn(t, r.Admin("install", "--print", "--public-url="), "paddock.example.test")
	r.Admin("install", "--no-gateway")
	wantNotIn(t, r.Admin("install", "--print"), `"serve"`)
	wantEqual(t, len(units()), 1)

	r.Admin("uninstall")
	wantEqual(t, len(units()), 0)
	r.WaitFor("the daemons to exit", func() bool { return len(ingress.Running(r.State))+r.ExecutorPID() == 0 })
}
