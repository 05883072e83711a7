package git_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/executor/git"
	"paddock/internal/executor/git/gittest"
	"paddock/internal/sandbox"
)

func TestAWriteReachesOnlyData(t *testing.T) {
	base := gittest.Dir(t)
	main := filepath.Join(base, "main")
	gittest.Commit(t, main, "a.txt")
	gittest.Git(t, main, "worktree", "add", "-q", "../linked")
	gittest.Git(t, main, "worktree", "add", "-q", "../other")
	for _, workspace := range []string{main, filepath.Join(base, "linked")} {
		config := gittest.Config(t, workspace)
		runner, common := gittest.Runner(t, config), config.Repository.GetCommonDir()
		for _, write := range []git.Write{git.WriteNothing, git.WriteData, git.WriteTree} {
			for path, want := range map[string]bool{
				workspace + "/new": write == git.WriteTree, common + "/objects/new": write != git.WriteNothing,
				config.Repository.GetGitDir() + "/MERGE_MSG": write != git.WriteNothing,
				common + "/config":                           false, common + "/hooks/pre-commit": false, common + "/info/attributes": false,
				common + "/objects/info/alternates": false, common + "/worktrees/other/HEAD": false, common + "/worktrees/linked/commondir": false,
			} {
				result, err := runner.Run(t.Context(), git.Command{
					Args: []string{"log", "--output=" + path}, Write: write, Masks: &sandbox.Masks{ReadOnly: []string{workspace + "/.git"}},
				})
				if err != nil || (result.Code == 0) != want {
					t.Errorf("write %d to %s: %+v, %v", write, path, result, err)
				}
			}
		}
	}
}

func TestConditionalIncludesAgreeWithGit(t *testing.T) {
	home := gittest.Dir(t)
	dir := filepath.Join(home, "Work", "app")
	gittest.Commit(t, dir, "a.txt")
	gittest.Git(t, dir, "switch", "-qc", "fix/one")
	gittest.Git(t, dir, "remote", "add", "origin", "https://example.invalid/team/app.git")
	gittest.Write(t, home, "extra", "[user]\nemail = included\n")
	environ := []string{"HOME=" + home, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	held := 0
	for _, condition := range []string{
		"gitdir:~/Work/", "gitdir:~/work/", "gitdir/i:~/work/", "gitdir:~/Work", "gitdir:~/Work/app/", "gitdir:~/Work/app/.git", "gitdir:~/Work/app/.git/", "gitdir:app/", "gitdir:./Work/",
		"gitdir:~/*/.git", "gitdir:~/**/.git", "gitdir:{app,x}/", "gitdir:a[o-q]p/", "onbranch:fix/", "onbranch:fix", "onbranch:*", "onbranch:fix/o?e",
		"hasconfig:remote.*.url:https://example.invalid/team/**", "hasconfig:remote.*.url:https://example.invalid/*", "unknown:x",
	} {
		gittest.Write(t, home, ".gitconfig", "[user]\nemail = plain\n[includeIf \""+condition+"\"]\npath = extra\n")
		cmd := exec.CommandContext(t.Context(), "git", "-C", dir, "config", "user.email")
		cmd.Env = environ
		want, err := cmd.Output()
		gittest.Must(t, err)
		settings, err := git.ReadSettings(gittest.Config(t, dir).Repository, environ)
		gittest.Must(t, err)
		if got := settings.Get("user.email"); got != strings.TrimSpace(string(want)) {
			t.Errorf("%s: got %s, git reads %s", condition, got, want)
		} else if got == "included" {
			held++
		}
	}
	if held == 0 {
		t.Error("no condition held")
	}
}
