package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// confinedHalf is the /proc directory of the process that reads a gateway's requests.
func confinedHalf(g *rig.Gateway) (dir string) {
	for _, file := range rig.Must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if args, _ := os.ReadFile(file); strings.Contains(string(args), "\x00confined\x00") && strings.Contains(string(args), g.Instance) {
			dir = filepath.Dir(file)
		}
	}
	return dir
}

func TestTheGatewaySeesNothingOfTheOperators(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		r.SetPassphrase()
		g := r.Serve()
		remote := g.SignIn()
		inside, outside := confinedHalf(g), fmt.Sprint("/proc/", g.PID)
		for _, path := range []string{
			r.State.Store(), r.State.Latch(), r.State.LocalSocket(), r.State.AdminSocket(), r.Write("file", ""), r.Home, "/usr/bin/env",
		} {
			if !r.Exists(outside+"/root"+path) || r.Exists(inside+"/root"+path) {
				t.Errorf("%s should be there outside the sandbox, and only there", path)
			}
		}
		var files []string
		r.Must(filepath.WalkDir(inside+"/root/", func(path string, entry fs.DirEntry, err error) error {
			switch path = strings.TrimPrefix(path, inside+"/root"); {
			case path == "/proc" || path == "/dev" || path == "/etc" || path == "/run/paddock" || err != nil:
				return fs.SkipDir
			case !entry.IsDir():
				files = append(files, path)
			}
			return nil
		}))
		wantEqual(t, fmt.Sprint(files), fmt.Sprint([]string{filepath.Join(r.Bin, paths.Gateway)}))
		wantNotIn(t, r.Read(inside+"/environ"), r.Home)
		for _, space := range []string{"net", "pid", "user", "ipc"} {
			wantEqual(t, rig.Must(os.Readlink(inside+"/ns/"+space)) != rig.Must(os.Readlink(outside+"/ns/"+space)), true)
		}

		// The host starts another when it dies.
		r.Must(syscall.Kill(rig.Must(strconv.Atoi(filepath.Base(inside))), syscall.SIGKILL))
		r.WaitFor("a new confined half", func() bool { return confinedHalf(g) != "" && confinedHalf(g) != inside })
		remote.OK(&pb.ListFilesRequest{})

		r.Env = append(r.Env, "PADDOCK_BWRAP=/usr/bin/false")
		failsToServe(r, "does not serve unconfined")
	})
}

func TestSessionsThatAreNeverDeletedCostNoMemory(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t)
	remote := g.SignIn()
	job := remote.Background("echo up; sleep 600")
	after := func(sessions int) (kib int) {
		for range sessions {
			wantEqual(t, rig.Must(g.MCP(remote.Access, initialize)).Header.Get("Mcp-Session-Id") != "", true)
		}
		_, rest, _ := strings.Cut(r.Read(confinedHalf(g)+"/status"), "RssAnon:")
		return rig.Must(strconv.Atoi(strings.Fields(rest)[0]))
	}
	// The collector lets the heap swing by some megabytes.
	if warm, later := after(2000), after(5000); later > warm+8<<10 {
		t.Errorf("memory grew from %d KiB to %d KiB", warm, later)
	}
	wantEqual(t, remote.OK(&pb.ReadJobRequest{JobId: job, WaitMs: new(uint32(0))}).State, "running")
}
