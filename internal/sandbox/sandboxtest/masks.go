package sandboxtest

import (
	"os"
	"runtime"
	"strings"

	"paddock/internal/sandbox"
)

func hidden(f *Fixture) {
	f.Write(".env", "keys/id", "open")
	f.Must(os.Symlink(".env", f.Path("link")))
	f.Open().Mask(sandbox.Masks{Hidden: f.Paths(".env", "keys")})
	f.Refuses(`cat .env`, `cat link`, `cat keys/id`, `ls keys`, `cp .env copy`, `ln .env hard`, `chmod 600 .env && cat .env`,
		`echo x > .env`, `echo x > keys/new`, `rm -f .env`, `mv .env moved`, `mv keys moved`, `"$ACTOR" act rename open .env`)
	f.Untouched(".env", "keys/id")
	f.Mask(sandbox.Masks{Hidden: f.Paths("keys/id")})
	f.Allows(`ls keys`)
	f.Refuses(`cat keys/id`)
	f.Mask(sandbox.Masks{})
	f.Allows(`cat .env link keys/id`, `echo x > .env`, `mv keys moved`, `rm .env`)
}

func readOnly(f *Fixture) {
	f.Write(".envrc", ".git/HEAD", ".git/secret", "target", "open")
	f.Must(os.Symlink("target", f.Path("link")))
	f.Open().Mask(sandbox.Masks{ReadOnly: f.Paths(".envrc", ".git", "link"), Hidden: f.Paths(".git/secret")})
	f.Allows(`cat .envrc .git/HEAD link`, `echo x > target`)
	f.Refuses(`echo x >> .envrc`, `chmod +x .envrc`, `rm -f .envrc`, `"$ACTOR" act rename open .envrc`, `ln .envrc hard && echo x > hard`,
		`echo x > .git/HEAD`, `mkdir .git/hooks`, `mv .git moved`, `cat .git/secret`, `rm link`, `"$ACTOR" act rename open link`)
	f.Untouched(".envrc", ".git/HEAD")
	f.Mask(sandbox.Masks{Hidden: f.Paths(".git/secret")})
	f.Allows(`echo x > .envrc`, `mkdir .git/hooks`, `rm link`)
	f.Refuses(`cat .git/secret`)
}

func scrubbed(f *Fixture) {
	// The second is a linked worktree's git directory.
	configs := []string{".git/config", "../main/.git/config"}
	f.Write(append(configs, "../main/.git/HEAD")...)
	f.Spec.ReadOnly = append(f.Spec.ReadOnly, f.Path("../main/.git"))
	f.Open().Allows(`cat .git/config ../main/.git/config`)
	for _, content := range []string{"first", "second"} {
		masks := sandbox.Masks{ReadOnly: f.Paths(".git")}
		for _, path := range f.Paths(configs...) {
			masks.Scrubbed = append(masks.Scrubbed, sandbox.Scrubbed{Path: path, Content: []byte(content)})
		}
		f.Mask(masks)
		for _, config := range configs {
			if runtime.GOOS == "darwin" {
				f.Refuses("cat " + config)
			} else {
				f.Prints("cat "+config, content)
			}
			f.Refuses("echo x > " + config)
		}
	}
	f.Allows(`cat ../main/.git/HEAD`)
	f.Untouched(configs...)
}

func ancestors(f *Fixture) {
	f.Write("a/b/.env", "a/b/file", ".vscode/tasks.json", "other/file")
	f.Open().Mask(sandbox.Masks{Hidden: f.Paths("a/b/.env"), ReadOnly: f.Paths(".vscode/tasks.json")})
	f.Refuses(`mv a moved`, `mv a/b a/moved`, `mv .vscode moved`)
	f.Allows(`"$ACTOR" act rename a/b/file file`, `"$ACTOR" act rename file a/file`, `ln a/file a/b/hard`,
		`"$ACTOR" act rename other a/b/other`, `echo x > .vscode/notes`)
	f.Refuses(`rm -rf a`)
	f.Untouched("a/b/.env")
	f.Mask(sandbox.Masks{})
	f.Allows(`mv a/b a/moved`, `mv a moved`, `rm -r .vscode`)
}

func oddNames(f *Fixture) {
	names := []string{"a b", `q"uo'te`, `back\slash`, "new\nline", "café", "--flag", "(.*)", "a,b:c"}
	for _, name := range names {
		f.Write("odd/" + name)
	}
	const count = `cat odd/* 2>/dev/null | wc -l | tr -d ' '`
	f.Open().Prints(count, "8")
	for i, name := range names {
		names[i] = "odd/" + name
	}
	f.Mask(sandbox.Masks{Hidden: f.Paths(names[1:]...)})
	f.Prints(count, "1")
}

func lapses(f *Fixture) {
	files := []string{".env", "sub/.env", ".envrc", ".git/HEAD"}
	masks := sandbox.Masks{Hidden: f.Paths(".env", "sub/.env"), ReadOnly: f.Paths(".envrc", ".git")}
	f.Write(files...)
	f.Open()
	for _, replace := range []func(){
		func() {},
		func() { f.Must(os.RemoveAll(f.Path("sub"))); f.Must(os.RemoveAll(f.Path(".git"))) },
		func() {
			f.Must(os.Rename(f.Path("sub"), f.Path("old")))
			f.Must(os.Rename(f.Path(".git"), f.Path("git.old")))
		},
	} {
		f.Mask(masks)
		replace()
		f.Write(files...)
		f.Mask(masks)
		f.Refuses(`cat .env`, `cat sub/.env`, `echo x > .envrc`, `echo x > .git/HEAD`, `mv sub moved`)
	}
	f.Allows(`rm -r old git.old`)
}

func masksWhileRunning(f *Fixture) {
	f.Write(".env", "keys/id", ".git/HEAD")
	f.Open()
	for _, script := range []string{
		`echo ready; read line; cat .env; echo x > .git/HEAD`,
		`exec 3< .env; echo ready; read line; cat <&3`,
		`cd keys; echo ready; read line; cat id`,
		`cd .git; echo ready; read line; echo x > HEAD`,
		`exec 3>> .git/HEAD; echo ready; read line; echo x >&3`,
	} {
		f.Mask(sandbox.Masks{})
		job := f.Start(f.Shell(script)).Await("ready")
		f.Mask(sandbox.Masks{Hidden: f.Paths(".env", "keys"), ReadOnly: f.Paths(".git")})
		output, exit := job.Finish()
		if strings.Contains(output, Canary) || exit.Code == 0 || (exit.Code == 137) != (exit.Cause == sandbox.MaskLapsed) {
			f.t.Errorf("`%s` printed %q and ended with %+v", script, output, exit)
		}
		f.Untouched(".git/HEAD")
	}
}

func missingMasks(f *Fixture) {
	f.Open().Mask(sandbox.Masks{
		Hidden: f.Paths(".env", "sub/.env"), ReadOnly: f.Paths(".git"),
		Scrubbed: []sandbox.Scrubbed{{Path: f.Path(".git/config")}},
	})
	f.Prints(`ls -A`, "")
	if entries, err := os.ReadDir(f.Spec.Workspace); err != nil || len(entries) > 0 {
		f.t.Errorf("on the host, the workspace holds %v (%v)", entries, err)
	}
}

func alsoWritable(f *Fixture) {
	// The second is a linked worktree's git directory, within the main checkout.
	for _, git := range []string{".git", "../main/.git", "../apart.git"} {
		in := func(script string) string { return "cd " + git + " && " + script }
		f.Write("file", "../main/file", git+"/HEAD", git+"/config", git+"/hooks/run", git+"/a/b/config", git+"/secret")
		f.Spec.Writable, f.Spec.AlsoWritable = false, nil
		f.Spec.ReadOnly = append(f.Spec.ReadOnly, f.Path("../main"))
		f.Open().Refuses("echo x > " + git + "/HEAD")

		f.Spec.AlsoWritable = f.Paths(git)
		f.Open().Mask(sandbox.Masks{ReadOnly: f.Paths(git+"/config", git+"/hooks", git+"/a/b/config"), Hidden: f.Paths(git + "/secret")})
		f.Allows(in(`echo x > HEAD.lock && "$ACTOR" act rename HEAD.lock HEAD`), in(`mkdir refs && ln HEAD refs/hard && echo x > a/b/new`), in(`cat config`))
		f.Refuses(`echo x > file`, `echo x > ../main/file`, `"$ACTOR" act rename `+git+` `+git+`.moved`, in(`echo x > config`),
			in(`"$ACTOR" act rename HEAD config`), in(`echo x > hooks/new`), in(`mv a moved`), in(`mv a/b a/moved`), in(`cat secret`))
		f.Untouched("file", "../main/file", git+"/config", git+"/a/b/config")
		f.Mask(sandbox.Masks{})
		f.Allows(in(`echo x > config && mv a moved && cat secret`))
	}
	f.Must(os.Symlink("../main", f.Path("link")))
	for _, bad := range []string{"link", "link/.git", "missing"} {
		f.Spec.AlsoWritable, f.Spec.Dir = f.Paths(bad), f.Path("../boxes/two")
		if box, err := f.backend(f.t.Context(), f.Spec); err == nil {
			f.t.Errorf("%s was made writable", bad)
			f.Must(box.Close())
		}
	}
}
