package git_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"paddock/internal/executor/git/gittest"
)

func TestRecoveryRemovesOnlyTheLocksOfAnInterruptedWrite(t *testing.T) {
	dir := gittest.Dir(t)
	gittest.Commit(t, dir, "a.txt")
	config := gittest.Config(t, dir)
	runner, span := gittest.Runner(t, config), config.SandboxDir+".writing"
	unlock, err := runner.Lock(t.Context())
	gittest.Must(t, err)
	during, err := os.ReadFile(span)
	gittest.Must(t, err)
	unlock()
	began, err := time.Parse(time.RFC3339Nano, string(during))
	gittest.Must(t, err)

	files := []struct {
		name  string
		made  time.Duration
		stays bool
	}{
		{"index.lock", 0, false}, {"HEAD.lock", 0, false}, {"refs/heads/fix/one.lock", 0, false}, {"index.paddock", -time.Hour, false},
		{"refs/heads/earlier.lock", -time.Second, true}, {"refs/heads/later.lock", time.Minute, true},
		{"config.lock", 0, true}, {"worktrees/other/index.lock", 0, true}, {"refs/heads/block", 0, true},
	}
	for _, file := range files {
		gittest.Write(t, dir, ".git/"+file.name, "")
		gittest.Must(t, os.Chtimes(filepath.Join(dir, ".git", file.name), time.Time{}, began.Add(file.made)))
	}
	for _, crashed := range []bool{false, true} {
		if crashed {
			gittest.Must(t, os.WriteFile(span, during, 0o600))
			gittest.Must(t, os.Chtimes(span, time.Time{}, began))
		}
		gittest.Must(t, runner.Recover())
		for _, file := range files {
			if _, err := os.Stat(filepath.Join(dir, ".git", file.name)); (err == nil) != (file.stays || !crashed) {
				t.Errorf("after a crash (%v), %s: %v", crashed, file.name, err)
			}
		}
	}
}
