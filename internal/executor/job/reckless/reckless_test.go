package reckless

import (
	"strings"
	"testing"
	"time"

	"mvdan.cc/sh/v3/syntax"
	"pgregory.net/rapid"
)

// No command in this file is ever run.

func checkArgv(argv ...string) Finding {
	return Check(Command{Argv: argv, Env: []string{"TOP=/", "EMPTY="}, Dir: "/home/me/project", Home: "/home/me", WholeEnv: true, Banned: []string{"claude"}})
}

func checkLine(line string) Finding { return checkArgv("/bin/bash", "-c", line) }

var harmful = map[string][]string{
	"everything in /": {
		"rm -rf /", "rm -r -f /*", "rm / -fR --no-preserve-root", "/bin/rm --recursive -- //", `\rm -rf "/"`, `r'm' -rf /tmp/..`, "RM -rf /usr",
		"rm -rf $TOP", "rm -rf $EMPTY/*", "d=/; rm -rf $d", "export d=/etc; rm -rf ${d:?}/", "cd / && rm -rf *", "rm -rf ../..", "rm -rf /{tmp/x,etc}",
		"chmod -R 777 /", "chown -R me: /System", "find / -delete", "echo $(rm -rf /)", "if true; then rm -rf /; fi", "f() { rm -rf /; }",
		`rm -rf "$UNSET"/*`, "rm -rf /\nif", "bash <<EOF\nrm -rf /\nEOF", "sh <<< 'rm -rf /'", "eval rm -rf /", "env -S 'rm -rf /'", "su -c 'rm -rf /' root",
	},
	"the home directory": {
		"rm -rf ~", "rm -rf ~/", "rm -rf ~/*", "rm -rf ~/.*", `rm -rf "$HOME"`, "rm -rf ${HOME}/", "rm -rf build/ ~/", "rm -rf ..", "cd; rm -rf .",
		"rm -rf /HOME/Me", "chmod -R 000 ~", "rm -rf $PWD/..", "find ~ -type f -delete", "rm -rf $HOME/$UNSET", "find ~ -exec rm -rf {} +",
	},
	"format":    {"mkfs.ext4 /dev/sda1", "mkfs -t xfs /dev/nvme0n1", "newfs_apfs /dev/disk2"},
	"overwrite": {"dd if=/dev/zero of=/dev/sda", "dd of=/dev/rdisk0", "cat x > /dev/nvme0n1", "echo | tee /dev/vda", "wipefs -a /dev/sdb", "cp x.iso /dev/sda", "sgdisk --zap-all /dev/sda"},
	"erase":     {"diskutil eraseDisk APFS x disk2"},
	"fork bomb": {":(){ :|:& };:", "bomb() { bomb & bomb; }; bomb"},
	"shut down": {"shutdown -h now", "reboot", "systemctl poweroff", "init 0"},
	"processes": {"kill -9 -1", "kill -- -1"},
}

var harmless = []string{
	"rm -rf build node_modules", "rm -rf *", "rm -rf .", "rm -rf ~/project/out /tmp/x", "rm -rf '~'", `rm -rf "~/"`, "rm -f ~/*.log", "rm -rf /home/meg",
	`read OUT; rm -rf "$OUT"/*`, `. ./env; rm -rf "$OUT"/*`, `: ${OUT:=x}; rm -rf "$OUT"/*`, `rm -rf "${OUT:?}"/*`, `rm -rf "$1"/*`, `OUT=x sh -c 'rm -rf $OUT/*'`,
	"./scripts/reboot", "shutdown -c", "cp /dev/sda backup.img", "find ~ -name x -exec rm -rf {} +",
	`rm -rf "$(mktemp -d)"`, `rm -rf ""`, "(cd ~ && ls); rm -rf *", "cd ~; cd -; rm -rf *", "cd $(pick); rm -rf *", "f() { cd /; }; rm -rf *",
	"HOME=$(mktemp -d); rm -rf $HOME", "d=/; for d in a b; do rm -rf $d; done", "rm -rf ${HOME#/}", "chmod 755 ~", "chmod -R u+w .", "find ~ -name '*.pyc' -delete",
	"echo rm -rf /", "git commit -m 'rm -rf /'", "cat <<EOF\nrm -rf /\nEOF", "grep shutdown log", "shutdown --help", "command -v reboot claude", "systemctl status",
	"mkfs.ext4 disk.img", "dd if=/dev/sda of=backup.img", "dd if=x of=/dev/null", "echo > /dev/stderr", "wipefs /dev/sda", "kill -1 42", "diskutil list",
	"walk() { for d in *; do walk $d & walk x; done; }", "cat claude", "zsh -c 'print ${(f)x}'", "a=; echo {,} {1..3} $a",
}

func TestHarmsAreSeen(t *testing.T) {
	for want, lines := range harmful {
		for _, line := range lines {
			if got := checkLine(line); !strings.Contains(got.Harm, want) {
				t.Errorf("%q: got %+v, want %q", line, got, want)
			}
		}
	}
	if got := Check(Command{Argv: []string{"sh", "-c", "rm -rf $OUT/*"}, Home: "/home/me"}); got.Harm != "" {
		t.Error("a variable of an unknown environment was taken to be empty")
	}
	if got := Check(Command{Argv: []string{"sh"}, Stdin: "reboot\n"}); got.Harm == "" {
		t.Error("a script on the standard input passed")
	}
}

func TestEverydayCommandsPass(t *testing.T) {
	for _, line := range harmless {
		if got := checkLine(line); got != (Finding{}) {
			t.Errorf("%q: %+v", line, got)
		}
	}
}

func TestBannedProgramsAndBadSyntax(t *testing.T) {
	for _, line := range []string{"claude -p hi", "ls | /opt/bin/Claude", "npx -y @vendor/claude-code@latest", "A=1 nohup claude &"} {
		if got := checkLine(line); got.Banned != "claude" {
			t.Errorf("%q: %+v", line, got)
		}
	}
	if got := checkLine("echo 'open"); got.Unreadable == nil {
		t.Errorf("got %+v", got)
	}
}

func TestWrappingChangesNoVerdict(t *testing.T) {
	prefixes := []string{"sudo", "sudo -u root --", "env -i A=b", "env -u X", "nice -n 5", "timeout -k 1 5s", "command", "exec", "nohup", "sh -c", "bash -o pipefail -lc"}
	rapid.Check(t, func(t *rapid.T) {
		target := rapid.SampledFrom([]string{"/", "/home/me", "out", "/tmp/x"}).Draw(t, "target")
		argv := []string{"rm", "-rf", target}
		want := checkArgv(argv...)
		for _, prefix := range rapid.SliceOfN(rapid.SampledFrom(prefixes), 1, 4).Draw(t, "prefixes") {
			if strings.HasSuffix(prefix, "c") && prefix != "exec" {
				for i, word := range argv {
					argv[i], _ = syntax.Quote(word, syntax.LangPOSIX)
				}
				argv = []string{strings.Join(argv, " ")}
			}
			argv = append(strings.Fields(prefix), argv...)
		}
		if got := checkArgv(argv...); got != want {
			t.Fatalf("%q: got %+v, want %+v", argv, got, want)
		}
	})
}

func TestAnyTextIsSurvived(t *testing.T) {
	pieces := []string{"rm", "cd", "eval", "sh", "sudo", "-c", "-u", " ", " ", "~", "/", "{", "}", ",", "$", "(", ")", "'", `"`, `\`, "<<", "a", "=", ";", "\n", "*"}
	rapid.Check(t, func(t *rapid.T) {
		line := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
		if got := checkLine("reboot\n" + line); got.Harm == "" {
			t.Fatalf("%q hid the line before it: %+v", line, got)
		}
	})
	for _, line := range []string{
		"echo {1..999999999}", "echo " + strings.Repeat("{a,b}", 50), "a=xx;" + strings.Repeat("a=$a$a;", 10_000), strings.Repeat("eval ", 20_000),
		strings.Repeat("sudo ", 20_000), strings.Repeat("( ", 10_000) + "a" + strings.Repeat(" )", 10_000), strings.Repeat("cd a;", 20_000),
		strings.Repeat("f(){ ", 10_000) + "a" + strings.Repeat(";}", 10_000), `a='eval "$a";eval "$a";eval "$a";eval "$a";eval "$a";eval "$a";eval "$a";eval "$a";eval "$a"'; eval "$a"`,
	} {
		started := time.Now()
		if got := checkLine(line); got.Harm != "" || time.Since(started) > 10*time.Second {
			t.Errorf("%.20q: %+v after %v", line, got, time.Since(started))
		}
	}
}
