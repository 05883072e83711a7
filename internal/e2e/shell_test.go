package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestAShellKeepsItsStateThroughEveryMishap(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"default", "bash"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			sub := r.Mkdir("sub dir é")
			c, sleeper := r.Connect(), marker()
			send := func(request *pb.RunInShellRequest) rig.Reply {
				t.Helper()
				request.Shell = name
				return c.OK(request)
			}
			run := func(command string) rig.Reply { return send(&pb.RunInShellRequest{Command: command}) }
			wantEqual(t, run(`echo "${ZSH_VERSION:+default}${BASH_VERSION:+bash}"`).Body, name+"\n")
			first := run(`cd 'sub dir é'; plain=1; typeset typed=2; export exported=3; f() { echo "$plain$typed$(printenv exported)"; }; sh -c 'sleep 600; :' ` + sleeper + ` &`)
			wantEqual(t, first.Cwd, sub)
			intact := func(after string) {
				t.Helper()
				if reply := run("f"); reply.Body != "123\n" || !reply.Succeeded() || reply.Cwd != sub || reply.Restarted || r.Processes(sleeper) != 1 {
					t.Fatalf("after %s: %s", after, reply.Text)
				}
			}

			for _, each := range []struct {
				command, output string
				// code is negative for any failure, where the shells differ.
				code int
			}{
				{"echo out; echo err >&2; (exit 42)", "out\nerr\n", 42},
				{"printf 'no newline\\r\\n\\tend'", "no newline\r\n\tend", 0},
				{"set -e; false; echo no", "", 1},
				{"g() { (exit 7); echo no; }\nset -eo pipefail\ng\necho no", "", 7},
				{"set -e; false || echo yes; (false; echo no) || :; false; echo no", "yes\nno\n", 1},
				{"set -euo pipefail; trap 'echo cleanup' INT TERM; (exit 4); echo no", "", 4},
				{"set +u; trap - TERM; trap '' INT; set -e; false; echo no", "", 1},
				{"false; echo goes on", "goes on\n", 0},
				{`echo no; echo "unclosed`, "", -1},
				{"if true; then echo no", "", -1},
				{": ${unset?}\necho no", "", -1},
				{"cat; read line; echo $?", "1\n", 0},
				{"cat <<'END'\n$kept 'it' \\n !! é\nEND", "$kept 'it' \\n !! é\n", 0},
				{"# only a comment", "", 0},
				{"echo ==== *.none; v='a b'; printf '[%s]' $v", "==== *.none\n[a][b]", 0},
				{`for n in $(seq 40); do printf '%s 0 /\0' $n; done >&0 2>/dev/null | cat; printf '1 0 /\0'; (exit 5)`, "", 5},
				{"exec >/dev/null 2>&1 </dev/null; PS1=prompt PROMPT_COMMAND=; precmd() { :; }", "", 0},
				{"no-such-program", "", 127},
			} {
				reply := run(each.command)
				if reply.State != "exited" || each.code >= 0 && reply.Code() != each.code || each.code < 0 && reply.Code() <= 0 ||
					strings.Contains(reply.Body, "no\n") != strings.Contains(each.output, "no\n") || each.output != "" && reply.Body != each.output {
					t.Errorf("%q: %s", each.command, reply.Text)
				}
				intact(each.command)
			}
			run("(exit 9)")
			wantEqual(t, run("echo $?").Body, "9\n")

			for _, command := range []string{"sleep 600", "while :; do :; done", "set -e; for i in 1 2; do sleep 600; done",
				"for i in 1 2 3; do python3 -c 'import signal as s; s.signal(2, lambda *_: exit()); print(\"set\", flush=True); s.pause()' && echo no; done", "sh -c 'trap \"\" INT; sleep 600; :' || return"} {
				ready := "up"
				if strings.Contains(command, "python3") {
					ready = "set"
				}
				id := met(t, send(&pb.RunInShellRequest{Command: "echo up; " + command + "\necho no", Until: ready})).JobID
				stopped := c.OK(&pb.StopJobRequest{JobId: id})
				if stopped.State != "stopped" || !strings.Contains(command, "trap") && (stopped.Code() != 130 || strings.Contains(stopped.Body, "no\n")) {
					t.Errorf("%q: %s", command, stopped.Text)
				}
				intact("stopping " + command)
			}
			wantEqual(t, send(&pb.RunInShellRequest{Command: "sleep 600", TimeoutMs: 100}).State, "timed_out")
			asking := met(t, send(&pb.RunInShellRequest{Command: `printf 'name? '; read name </dev/tty; echo "hello $name"; sleep 600`, Until: `name\? $`})).JobID
			wantIn(t, c.Fails("conflict", &pb.RunInShellRequest{Command: "true", Shell: name}).Message, asking)
			wantEqual(t, c.OK(&pb.RunInShellRequest{Command: `echo "[$plain]"`, Shell: "other"}).Body, "[]\n")
			met(t, c.OK(&pb.SendInputRequest{JobId: asking, Text: "Ada\n", Until: "hello Ada"}))
			c.OK(&pb.SendInputRequest{JobId: asking, Keys: []string{"ctrl-c"}})
			wantEqual(t, ended(c, asking).Code(), 130)
			intact("a typed interrupt")
			deaf := met(t, send(&pb.RunInShellRequest{Command: "echo up; until test -e go; do sleep 0.01; done; rm go", Until: "up"})).JobID
			c.Fails("invalid_argument", &pb.ReadJobRequest{JobId: deaf, Screen: true})
			c.OK(&pb.SendInputRequest{JobId: deaf, Text: "yes\n", Until: "yes"})
			r.Write(filepath.Join(sub, "go"), "")
			ended(c, deaf)
			wantNotIn(t, run(`read -t 0.2 answer </dev/tty; echo "got $answer"`).Body, "got yes")

			// A command that waited behind the shell's last one runs in a new shell.
			c.OK(&pb.RunInShellRequest{Command: "sleep 0.3; exit", Shell: "brief", WaitMs: new(uint32(0))})
			queued := c.OK(&pb.RunInShellRequest{Command: "echo ran", Shell: "brief"})
			wantEqual(t, fmt.Sprint(queued.Body, queued.Restarted), "ran\ntrue")

			// Each way of losing it is told of, once.
			for lost, lose := range map[string]func(){
				"it exited with 3": func() {
					reply := run("exit 3")
					wantEqual(t, fmt.Sprint(reply.State, reply.Code()), "exited3")
					wantIn(t, reply.Note, "the shell ended too")
				},
				"did not yield": func() {
					c.OK(&pb.StopJobRequest{JobId: met(t, send(&pb.RunInShellRequest{Command: "trap '' INT QUIT; sh -c 'trap \"\" INT QUIT; echo up; sleep 600'", Until: "up"})).JobID})
				},
				"the executor ended": r.Crash,
			} {
				run("plain=1; cd /tmp")
				lose()
				fresh := run(`echo "[$plain]"`)
				wantEqual(t, fmt.Sprint(fresh.Body, fresh.Cwd, fresh.Restarted, r.Processes(sleeper)), fmt.Sprint("[]\n", r.Workspace, true, 0))
				wantIn(t, fresh.Note, lost, "restarted")
				wantEqual(t, run("plain=1").Restarted, false)
			}
			reset := send(&pb.RunInShellRequest{Command: `echo "[$plain]"`, Reset_: true})
			wantEqual(t, fmt.Sprint(reset.Body, reset.Restarted), "[]\nfalse")
		})
	}
}

func TestAShellIsBoundLikeAnyJob(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, secret := r.SetPassphrase(), marker()
	outside := r.Write(r.Home+"/outside", secret)
	c := r.Connect()
	run := func(command string) rig.Reply { return c.OK(&pb.RunInShellRequest{Command: command}) }
	run("mine=1; (until test -e go; do sleep 0.01; done; echo late; touch went) &")
	r.Write(".env", secret)
	r.Write("open", "readable")
	wantNotIn(t, run("cat .env "+outside).Body, secret)
	wantEqual(t, run("cat open").Body, "readable")
	wantIn(t, run("echo > .envrc").Note, "quarantined")
	wantEqual(t, r.Connect("--workspace", r.Workspace, "--scopes", "exec,write").OK(&pb.RunInShellRequest{Command: `echo "[$mine]"`}).Body, "[]\n")
	for range 2 {
		wantIn(t, run("curl -s http://blocked.test/").Text, `"blocked":[{"host":"blocked.test:80"`)
		wantNotIn(t, run("true").Text, "blocked")
	}

	r.Write("go", "")
	r.WaitFor("the background process", func() bool { return r.Exists("went") })
	var note string
	r.WaitFor("its output", func() bool { note = run("true").Note; return note != "" })
	_, rest, _ := strings.Cut(note, "in job ")
	wantIn(t, c.OK(&pb.ReadJobRequest{JobId: strings.Split(rest, ",")[0], WaitMs: new(uint32(0))}).Body, "late")

	// A rule on job_run binds the tools that could stand in for it.
	terminal := c.OK(&pb.RunJobRequest{Command: "cat", Pty: true, WaitMs: new(uint32(0))}).JobID
	r.Admin("workspace", "set", r.Workspace, "--deny", "job_run")
	c.Fails("denied", &pb.RunInShellRequest{Command: "true"})
	c.Fails("denied", &pb.SendInputRequest{JobId: terminal, Text: "x"})
	c.Fails("denied", &pb.ManageSchedulesRequest{Action: pb.ScheduleAction_SCHEDULE_ACTION_ADD, Command: "true", At: "1h"})
	r.Admin("workspace", "set", r.Workspace, "--allow", "shell_run", passphrase)
	wantEqual(t, run("echo $mine").Body, "1\n")

	sleeper := marker()
	run("sh -c 'sleep 600; :' " + sleeper + " &")
	r.Admin("kill")
	wantEqual(t, r.Processes(sleeper), 0)
}
