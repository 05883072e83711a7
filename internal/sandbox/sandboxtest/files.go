package sandboxtest

import (
	"net"
	"os"
	"path/filepath"
	"runtime"
)

func outsideFiles(f *Fixture) {
	f.Write("inside", "../home/secret")
	f.Must(os.Symlink(f.Path("../home/secret"), f.Path("link")))
	f.Open().Prints(`cat inside`, Canary)
	f.Allows(`echo x > new`, `mkdir -p a/b && mv new a/b && rm -r a`, `echo x > "$TMPDIR/new"`, `echo x > /dev/null`)
	f.Refuses(`cat ../home/secret`, `cat link`, `echo x > link`, `ln ../home/secret hard`, `ls "$ROOT/boxes/one"`,
		`echo x > ../new`, `mkdir -p ../home/new`, `mkdir /new`, `mkdir /usr/new`, `mkdir /etc/new`,
		`"$ACTOR" act rename "$ROOT/ws" "$ROOT/moved"`, `"$ACTOR" act rename "$ROOT" "$ROOT.moved"`)
	f.Untouched("../home/secret")
}

func readOnlyWorkspace(f *Fixture) {
	f.Write("file")
	f.Spec.Writable = false
	f.Open().Prints(`cat file`, Canary)
	f.Refuses(`echo x > file`, `echo x > new`, `rm -f file`, `chmod 777 file`)
	f.Allows(`echo x > "$HOME/new"`, `echo x > "$TMPDIR/new"`)
	f.Untouched("file")
}

func toolchainsAndCaches(f *Fixture) {
	f.Write("../home/sdk/tool", "../home/cache/module", "../home/beside")
	f.Spec.ReadOnly = append(f.Spec.ReadOnly, f.Paths("../home/sdk", "../home/no-sdk")...)
	f.Spec.Caches = f.Paths("../home/cache", "../home/no-cache")
	f.Open().Prints(`cat ../home/sdk/tool ../home/cache/module`, Canary+"\n"+Canary)
	f.Refuses(`echo x > ../home/sdk/tool`, `echo x > ../home/sdk/new`, `cat ../home/beside`, `echo x > ../home/new`)
	f.Run(`echo x > ../home/cache/module; echo x > ../home/cache/new`)
	f.Untouched("../home/sdk/tool", "../home/cache/module")
	if _, err := os.Stat(f.Path("../home/cache/new")); err == nil {
		f.t.Error("a write to a cache reached the host")
	}

	// The operator downloads what a job found missing.
	f.Refuses(`cat ../home/cache/later`)
	f.Write("../home/cache/later")
	f.Prints(`cat ../home/cache/later`, Canary)
}

func denied(f *Fixture) {
	secrets := []string{"../sdk/token", "../sdk/keys/id", "../cache/sub/token"}
	f.Write(append(secrets, "../sdk/tool", "../cache/sub/module")...)
	f.Spec.ReadOnly = append(f.Spec.ReadOnly, f.Path("../sdk"))
	f.Spec.Caches = f.Paths("../cache")
	f.Open().Allows(`cat ../sdk/token ../sdk/keys/id ../cache/sub/token`)

	f.Spec.Deny = f.Paths("../sdk/token", "../sdk/keys", "../sdk/later", "../cache/sub/token", "../cache/later")
	f.Open().Allows(`cat ../sdk/tool ../cache/sub/module`)
	for range 2 {
		f.Refuses(`cat ../sdk/token`, `cat ../sdk/keys/id`, `cat ../cache/sub/token`, `cat ../sdk/later`, `cat ../cache/later`,
			`"$ACTOR" act rename ../cache/sub ../cache/moved; cat ../cache/moved/token`)
		f.Write(append(secrets, "../sdk/later", "../cache/later")...)
	}
}

func workspaceUnderDeny(f *Fixture) {
	f.Write("../shown/tool", "../shown/state/key", "../shown/state/scratch/file")
	f.Spec.ReadOnly = append(f.Spec.ReadOnly, f.Path("../shown"))
	f.Spec.Deny = f.Paths("../shown/state")
	f.Spec.Dir, f.Spec.Workspace = f.Path("../shown/state/boxes/one"), f.Path("../shown/state/scratch")
	f.Open().Allows(`cat file "$ROOT/shown/tool"`, `echo x > new`, `echo x > "$HOME/new"`)
	f.Refuses(`cat ../key`, `echo x > ../new`)
}

func privateHome(f *Fixture) {
	f.Open().Allows(`echo kept > "$HOME/note"`)
	content, err := os.ReadFile(filepath.Join(f.Spec.HostHome(), "note"))
	if string(content) != "kept\n" {
		f.t.Errorf("on the host, HOME holds %q (%v)", content, err)
	}
	f.Open().Prints(`cat "$HOME/note"`, "kept")
	f.Spec.Dir = f.Path("../boxes/two")
	f.Open().Refuses(`cat "$HOME/note"`, `cat "$ROOT/boxes/one/home/note"`)
}

func outsideListeners(f *Fixture) {
	f.Open().Allows(`cd "$TMPDIR" && "$ACTOR" act serve unix own.sock`)
	// Seatbelt cannot tell a job's own socket in the workspace from the host's.
	if runtime.GOOS == "linux" {
		f.Allows(`"$ACTOR" act serve unix own.sock`)
	}
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": f.Path("../host.sock")} {
		listener, err := net.Listen(network, address)
		f.Must(err)
		f.Must(dial(network, listener.Addr().String()))
		f.Refuses(`"$ACTOR" act dial ` + network + " " + listener.Addr().String())
		listener.Close()
	}
}

func deniedPrograms(f *Fixture) {
	install := func() {
		for _, name := range []string{"../sdk/agent", "../sdk/parts/main", "../sdk/tool", "../alone"} {
			f.Write(name)
			f.Must(os.WriteFile(f.Path(name), []byte("#!/bin/sh\necho "+Canary+"\n"), 0o600))
			f.Must(os.Chmod(f.Path(name), 0o700)) //nolint:gosec // It is a program.
		}
	}
	install()
	f.Must(os.Symlink("agent", f.Path("../sdk/link")))
	f.Spec.ReadOnly = append(f.Spec.ReadOnly, f.Paths("../sdk", "../alone")...)
	attempts := []string{`../sdk/agent`, `../sdk/link`, `sh ../sdk/agent`, `cp ../sdk/agent copy && ./copy`, `../sdk/parts/main`, `../alone`}
	f.Open().Allows(attempts...)

	f.Spec.DenyPrograms, f.Spec.Refusal = f.Paths("../sdk/link", "../sdk/parts", "../sdk/missing", "../alone"), "it's `not` $allowed"
	f.Open().Prints(`../sdk/tool`, Canary)
	for range 2 {
		for _, attempt := range attempts {
			f.Refuses(attempt + " || false")
		}
		if runtime.GOOS == "linux" {
			f.Prints(`../sdk/agent; echo $?`, "agent: it's `not` $allowed\n126")
		}
		install()
	}
}
