package e2e

import (
	"fmt"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// met makes a call whose until must be met.
func met(t *testing.T, reply rig.Reply) rig.Reply {
	t.Helper()
	if !reply.Matched {
		t.Fatalf("the wait ended unmet: %s", reply.Text)
	}
	return reply
}

func ended(c *rig.Client, id string) rig.Reply { return c.OK(&pb.ReadJobRequest{JobId: id}) }

func TestPythonOnATerminalUnderBothProfiles(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		c := r.Connect()
		trustHost(r)
		for _, profile := range []pb.JobProfile{pb.JobProfile_JOB_PROFILE_SANDBOXED, pb.JobProfile_JOB_PROFILE_TRUSTED_HOST} {
			id := met(t, c.OK(&pb.RunJobRequest{Command: "python3", Pty: true, Until: ">>> $", Profile: profile})).JobID
			line := func(text, until string, keys ...string) string {
				t.Helper()
				return met(t, c.OK(&pb.SendInputRequest{JobId: id, Text: text, Keys: keys, Until: until})).Body
			}
			wantEqual(t, line("6 * 7\n", ">>> $"), "6 * 7\n42\n>>> ")
			wantIn(t, line("", `42\n>>> $`, "ArrowUp", "Enter"), "6 * 7")
			wantIn(t, line("len('é語x", `^2\n>>> $`, "backspace", "'", ")", "enter"), "\n2\n")
			line("import os, time; print('asleep', flush=True); time.sleep(600)\n", "^asleep")
			wantIn(t, line("", ">>> $", "Ctrl+C"), "KeyboardInterrupt")

			c.OK(&pb.SendInputRequest{JobId: id, Cols: 50, Rows: 10, WaitMs: new(uint32(0))})
			wantIn(t, line("tuple(os.get_terminal_size()), os.environ['TERM']\n", `\)\n>>> $`), "((50, 10), 'xterm-256color')")
			c.Fails("invalid_argument", &pb.SendInputRequest{JobId: id, Text: "1/0\n", Keys: []string{"hyper-x"}})
			c.Fails("invalid_argument", &pb.SendInputRequest{JobId: id, Text: "1/0\n", Cols: 100_000})
			r.Connect("--workspace", r.Workspace, "--scopes", "exec").Fails("not_found", &pb.SendInputRequest{JobId: id, Text: "1/0\n"})

			c.OK(&pb.SendInputRequest{JobId: id, Eof: true})
			last := ended(c, id)
			wantEqual(t, last.Succeeded(), true)
			wantNotIn(t, last.Body, "ZeroDivision", "\r", "\x1b")
			c.Fails("conflict", &pb.SendInputRequest{JobId: id, Text: "x"})
		}
	})
}

func TestFullScreenPrograms(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("note.txt", "first\nsecond\n")
	c := r.Connect()
	id := c.OK(&pb.RunJobRequest{Argv: []string{"vi", "note.txt"}, Pty: true, WaitMs: new(uint32(0))}).JobID
	wantEqual(t, strings.HasPrefix(met(t, c.OK(&pb.ReadJobRequest{JobId: id, Screen: true, Until: "second"})).Body, "first\nsecond\n~\n"), true)
	edited := met(t, c.OK(&pb.SendInputRequest{JobId: id, Text: "jA and more\nthird", Keys: []string{"esc"}, Screen: true, Until: "^third"}))
	wantIn(t, edited.Text, "first\nsecond and more\nthird\n~", `"cursor_row":3`)
	c.OK(&pb.SendInputRequest{JobId: id, Text: ":wq\n"})
	wantEqual(t, ended(c, id).Succeeded(), true)
	wantEqual(t, r.Read("note.txt"), "first\nsecond and more\nthird\n")

	id = met(t, c.OK(&pb.RunJobRequest{Command: "seq -f 'line %g' 1000 | less", Pty: true, Until: "^:"})).JobID
	page := func(until string, keys ...string) string {
		t.Helper()
		return met(t, c.OK(&pb.SendInputRequest{JobId: id, Keys: keys, Screen: true, Until: until})).Body
	}
	wantEqual(t, strings.HasPrefix(page(`line 62\n:$`, "space"), "line 32\n"), true)
	wantEqual(t, strings.HasPrefix(page(`line 61\n:$`, "up"), "line 31\n"), true)
	wantIn(t, page(`\(END\)`, "G"), "line 1000\n")
	c.OK(&pb.SendInputRequest{JobId: id, Text: "q"})
	wantEqual(t, ended(c, id).Succeeded(), true)

	// A program that asks where the cursor is gets an answer, and a screen outlasts its job and the executor.
	id = c.OK(&pb.RunJobRequest{Pty: true, Command: `stty -echo; printf 'gone\033[2J\033[3;5H\033[6n'; read -r -d R at; printf 'at %s' "${at#*[}"`}).JobID
	r.Admin("stop")
	wantEqual(t, c.OK(&pb.ReadJobRequest{JobId: id, Screen: true}).Body, "\n\n    at 3;5")
	c.Fails("invalid_argument", &pb.ReadJobRequest{JobId: c.Shell("true").JobID, Screen: true})
}

func TestPromptsAndInput(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	id := met(t, c.OK(&pb.RunJobRequest{Pty: true, Until: `\[y/n\] $`, Command: `printf '\033[1mGo on?\033[0m [y/n] '; read a </dev/tty; echo "got $a"; wc -c`})).JobID
	wantEqual(t, met(t, c.OK(&pb.SendInputRequest{JobId: id, Text: "y\r\n", Until: `got .\n`})).Body, "y\ngot y\n")
	c.Fails("too_large", &pb.SendInputRequest{JobId: id, Text: strings.Repeat("x", 5000)})
	// In the middle of a line too, eof ends the input.
	c.OK(&pb.SendInputRequest{JobId: id, Text: "abc", Eof: true})
	wantEqual(t, strings.Join(strings.Fields(ended(c, id).Body), ""), "Goon?[y/n]ygotyabc3")

	wantIn(t, c.OK(&pb.RunJobRequest{Pty: true, Command: "head -1 | tr a-z A-Z", Stdin: "typed\n"}).Body, "TYPED")
	wantIn(t, c.Fails("invalid_argument", &pb.SendInputRequest{JobId: c.Background("echo up; sleep 600"), Text: "x"}).Hint, "pty")

	// No other job can open a terminal, which may be taking a password.
	c.OK(&pb.RunJobRequest{Pty: true, Command: "echo up; sleep 600", Until: "up"})
	wantEqual(t, c.Shell(`for t in /dev/pts/[0-9]* /dev/ttys*; do (: <"$t") 2>/dev/null && echo "$t"; done`).Body, "")
}

func TestOutputIsFoldedAndSecretsAreMasked(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	const token, hash = "ghp_" + "R4nd0mT0ken5Look7Like8This9AbCdEf012", "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
	r.Write("values", token+"\n"+hash+"\n")
	r.Run("ssh-keygen", "-q", "-t", "rsa", "-N", "", "-f", r.Home+"/key")
	key := r.Read(r.Home + "/key")
	r.Write("listing.txt", key)
	for _, pty := range []bool{false, true} {
		run := func(command string) rig.Reply { return c.OK(&pb.RunJobRequest{Command: command, Pty: pty}) }
		bar := run(`echo start; for i in $(seq 5000); do printf '\r\033[32m%4d\033[0m of 5000' $i; done; echo; echo end`)
		wantEqual(t, bar.Body, "start\n5000 of 5000\nend\n")
		wantIn(t, c.OK(&pb.ReadJobRequest{JobId: bar.JobID, Raw: true}).Body, "\r\x1b[32m   1\x1b[0m")
		wantEqual(t, run("grep --color=always -e Look -e 9f86 values").Body, "[masked]\n"+hash+"\n")
		wantEqual(t, run("cat listing.txt").Body, "-----BEGIN OPENSSH PRIVATE KEY-----\n[masked]\n-----END OPENSSH PRIVATE KEY-----\n")

		// Neither a read between two writes nor any cursor shows a part of one.
		id := met(t, c.OK(&pb.RunJobRequest{Pty: pty, Until: "Look", Command: `printf 'is '; head -c 20 values; until test -e go; do sleep 0.01; done; rm go; tail -c +21 values; cat listing.txt`})).JobID
		shown := c.OK(&pb.ReadJobRequest{JobId: id, WaitMs: new(uint32(0))}).Body
		wantEqual(t, shown, "is ")
		r.Write("go", "")
		ended(c, id)
		for at := 0; at < len(key); at += 7 + at/4 {
			shown += c.OK(&pb.ReadJobRequest{JobId: id, Cursor: fmt.Sprint(at), MaxBytes: 600, Raw: at%2 == 0}).Body
		}
		if pty {
			shown += c.OK(&pb.ReadJobRequest{JobId: id, Screen: true}).Body
			shown += c.OK(&pb.ReadJobRequest{JobId: run("printf '%100s' ''; cat values").JobID, Screen: true}).Body
		}
		lines := strings.Split(key, "\n")
		wantNotIn(t, shown, token[4:12], token[len(token)-8:], lines[1][50:], lines[len(lines)/2][:20], lines[len(lines)-4][:20])
		wantIn(t, shown, hash)
	}
}

func TestWaitingForADevServersPort(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("index.html", "served")
	c := r.Connect()
	var port uint32
	rig.Must(fmt.Sscan(c.ShellOK("echo ${PORT:-8123}"), &port))
	server := c.OK(&pb.RunJobRequest{UntilPort: port, WaitMs: new(uint32(100)), Command: fmt.Sprintf(`until test -e go; do sleep 0.01; done; python3 -m http.server -b 127.0.0.1 %d`, port)})
	wantIn(t, server.Text, `"matched":false`)
	r.Write("go", "")
	wantEqual(t, met(t, c.OK(&pb.ReadJobRequest{JobId: server.JobID, UntilPort: port})).State, "running")
	wantEqual(t, c.ShellOK(fmt.Sprintf("curl -s http://127.0.0.1:%d/", port)), "served")
	wantIn(t, c.OK(&pb.RunJobRequest{Command: "exit 3", UntilPort: port + 1}).Text, `"matched":false`, `"exit_code":3`)
	c.Fails("invalid_argument", &pb.RunJobRequest{Command: "true", UntilPort: 70000})
}
