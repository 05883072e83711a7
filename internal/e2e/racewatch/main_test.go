//go:build linux && race

package main

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
)

// TestMain plays three more parts: racewatch, a launcher under it, and what that launches in a sandbox.
func TestMain(m *testing.M) {
	native.RunHelper()
	switch os.Args[min(1, len(os.Args)-1)] {
	case "watch":
		os.Args = os.Args[1:]
		main()
	case "launch":
		launch(os.Args[2], os.Args[3])
	case "race":
		count, done := 0, make(chan struct{})
		go func() { count++; close(done) }()
		count++
		<-done
	case "talk":
		os.Stderr.WriteString(strings.Repeat("-", len(opening))) //nolint:errcheck // Nobody reads it.
	default:
		m.Run()
	}
}

// launch gives the part no environment and no standard error, and pays no heed to how it ends.
func launch(dir, part string) {
	ctx, workspace := context.Background(), filepath.Join(dir, "workspace")
	box, err := native.Start(ctx, sandbox.Spec{Dir: filepath.Join(dir, "box"), Workspace: workspace, ReadOnly: []string{os.Args[0]}})
	if err != nil {
		log.Fatal(err)
	}
	defer box.Close()
	process, err := box.Start(ctx, sandbox.Command{Argv: []string{os.Args[0], part}, Dir: workspace})
	if err != nil {
		log.Panic(err)
	}
	process.Wait()
}

// It cannot run under racewatch, since the kernel allows one listener in a line of descent.
func TestPlantedRace(t *testing.T) {
	self, err := os.Executable()
	dir := t.TempDir()
	if err != nil || os.Mkdir(filepath.Join(dir, "workspace"), 0o700) != nil {
		t.Fatal("cannot set up", err)
	}
	for name, c := range map[string]struct {
		args  []string
		fails bool
		says  []string
	}{
		"unwatched, it is lost": {[]string{"launch", dir, "race"}, false, nil},
		"watched":               {[]string{"watch", self, "launch", dir, "race"}, true, []string{"WARNING: DATA RACE", "main_test.go", "a data race was reported"}},
		"another write as long": {[]string{"watch", self, "launch", dir, "talk"}, false, nil},
		"a command that fails":  {[]string{"watch", "false"}, true, []string{"the command failed"}},
	} {
		said, err := exec.Command(self, c.args...).CombinedOutput()
		if (err != nil) != c.fails || (len(said) > 0) != c.fails {
			t.Errorf("%s: %v\n%s", name, err, said)
		}
		for _, want := range c.says {
			if !strings.Contains(string(said), want) {
				t.Errorf("%s: no %q in\n%s", name, want, said)
			}
		}
	}
}
