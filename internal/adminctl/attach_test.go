package adminctl

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

func TestWhatTheOperatorTypesReachesOnlyTheJob(t *testing.T) {
	t.Parallel()
	const password = "hunter2-of-the-operator"
	r := rig.New(t)
	passphrase, c := r.SetPassphrase(), r.Connect()
	// The job also tries to set the clipboard and the title of whoever watches.
	job := c.OK(&pb.RunJobRequest{Pty: true, Until: "Password: $", Command: `printf '\033]52;c;aGk=\a\033]0;title\a\033]8;;http://a.test\a\033[31mred\033[0m\033]8;;\a\n'
python3 -c 'import getpass, hashlib; print(hashlib.sha256(getpass.getpass().encode()).hexdigest()[:12])'; stty size; read a; echo "then $a"; read a`}).JobID
	r.AdminFails("--watch", "job", "attach", job)

	watcher := openWindow(r, "job", "attach", job, "--watch")
	watcher.shows("(?s)red\nPassword:.*Watching")
	watcher.send("ignored\r")
	w := openWindow(r, "job", "attach", job)
	w.shows("Passphrase:")
	w.send(rig.Passphrase + "\r")
	w.shows("(?s)Password:.*never type")
	c.Fails("conflict", &pb.SendInputRequest{JobId: job, Text: "the model's\n"})
	w.send(password + "\r")
	proof := fmt.Sprintf("%.6x", sha256.Sum256([]byte(password)))
	w.shows(proof + "\n23 80")
	watcher.shows(proof)
	w.send("\x1d")
	if shown := w.output(); !strings.Contains(shown, "\x1b[31mred") || strings.Contains(shown, "\x1b]") {
		t.Errorf("the operator's terminal got %q", shown)
	}

	seen := c.OK(&pb.SendInputRequest{JobId: job, Text: "back\n", Until: "then back"})
	piped := r.Command(paths.Adminctl, "job", "attach", job, passphrase)
	piped.Stdin = strings.NewReader("last\n")
	r.Must(piped.Run())
	watcher.shows("exited 0")
	everything := seen.Text + c.OK(&pb.ReadJobRequest{JobId: job, Raw: true}).Text + c.OK(&pb.ReadJobRequest{JobId: job, Screen: true}).Text + r.Admin("audit", "export")
	r.Admin("stop")
	r.Must(filepath.WalkDir(string(r.State), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			everything += string(content)
		}
		return nil
	}))
	if !seen.Matched || !strings.Contains(everything, "take_terminal") || strings.Contains(everything, password) || strings.Contains(everything, "use_terminal") {
		t.Errorf("the password or its keystrokes were kept, or the takeover was not: %s", seen.Text)
	}
}
