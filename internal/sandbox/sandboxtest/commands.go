package sandboxtest

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

func (j *Job) endsWith(wantOutput string, want sandbox.Exit) {
	j.f.t.Helper()
	if output, exit := j.Outcome(); output != wantOutput || exit != want {
		j.f.t.Errorf("the job printed %q and ended with %+v, want %q and %+v", output, exit, wantOutput, want)
	}
}

func exitAndStreams(f *Fixture) {
	f.Open()
	job := f.Start(f.Shell(`read line; echo "out $line"; echo err >&2; exit 3`))
	fmt.Fprintln(job.input, "in")
	job.endsWith("out in\nerr", sandbox.Exit{Code: 3})
	f.Start(f.Shell(`kill -USR1 $$`)).endsWith("", sandbox.Exit{Code: 128 + int(syscall.SIGUSR1)})

	process, err := f.Box.Start(f.t.Context(), f.Shell(`cat && echo lost && echo lost >&2`))
	f.Must(err)
	if exit := process.Wait(); exit != (sandbox.Exit{}) {
		f.t.Errorf("with no files, the command ended with %+v", exit)
	}
}

func cannotRun(f *Fixture) {
	f.Write("plain")
	f.Open().Allows(`mkdir bin && printf '#!/bin/sh\necho ran\n' > bin/tool && chmod +x bin/tool`)
	command := f.Shell("")
	command.Env = []string{"PATH=/usr/bin:/bin:" + f.Path("bin")}
	for program, code := range map[string]int{"no-such-program": 127, "./missing": 127, "./plain": 126, "tool": 0, "bin/tool": 0} {
		command.Argv = []string{program}
		output, exit := f.Start(command).Finish()
		if exit.Code != code || code == 0 && output != "ran" || code != 0 && !strings.Contains(output, strings.TrimPrefix(program, "./")) {
			f.t.Errorf("%s printed %q and ended with %+v, want %d", program, output, exit, code)
		}
	}
}

func environment(f *Fixture) {
	command := f.Open().Shell("")
	variables := func(given ...string) []string {
		command.Argv, command.Env = []string{"/usr/bin/env"}, given
		output, _ := f.Start(command).Finish()
		return slices.DeleteFunc(slices.Sorted(strings.SplitSeq(output, "\n")), func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return runtime.GOOS == "darwin" && slices.Contains([]string{"PORT", "TMPPREFIX", "xcrun_db"}, name)
		})
	}
	got := variables("ONLY=a b")
	if len(got) != 3 || got[0] != "HOME="+f.Spec.Home(runtime.GOOS) || got[1] != "ONLY=a b" || !strings.HasPrefix(got[2], "TMPDIR=/") {
		f.t.Errorf("the environment is %q", got)
	}
	given := []string{"HOME=/given", "TMPDIR=/too"}
	if got := variables(given...); !slices.Equal(got, given) {
		f.t.Errorf("the environment is %q", got)
	}
}

func largeArguments(f *Fixture) {
	command := f.Open().Shell(`printf %s "$@" | wc -c | tr -d ' '`)
	command.Argv = append(append(command.Argv, "sh"), slices.Repeat([]string{strings.Repeat("x", 100_000)}, 8)...)
	f.Start(command).endsWith("800000", sandbox.Exit{})
}

func badDirectory(f *Fixture) {
	f.Write("file", "sub/file")
	command := f.Open().Shell("pwd")
	for _, command.Dir = range f.Paths("missing", "file") {
		if _, err := f.Box.Start(f.t.Context(), command); !fault.Is(err, fault.NotFound) {
			f.t.Errorf("starting in %s: %v", command.Dir, err)
		}
	}
	command.Dir = f.Path("sub")
	f.Start(command).endsWith(command.Dir, sandbox.Exit{})
}

func parallel(f *Fixture) {
	f.Open()
	var group sync.WaitGroup
	for worker := range 6 {
		group.Go(func() {
			for round := range 10 {
				code := 10*worker + round
				if err := f.Box.Mask(f.t.Context(), sandbox.Masks{}); err != nil {
					f.t.Error(err)
				}
				process, err := f.Box.Start(f.t.Context(), f.Shell(fmt.Sprint("exit ", code)))
				if err != nil {
					f.t.Error(err)
					return
				}
				if exit := process.Wait(); exit != (sandbox.Exit{Code: code}) {
					f.t.Errorf("`exit %d` ended with %+v", code, exit)
				}
				process.Stop(0) // Too late, so it must not reach another command.
			}
		})
	}
	group.Wait()
}

func strays(f *Fixture) {
	bystander := f.Open().Start(f.Shell(`echo ready; cat; echo unharmed`)).Await("ready")
	f.Start(f.Shell(`sleep 300 & echo up`)).endsWith("up", sandbox.Exit{Strays: 1})
	f.Start(f.Shell(`"$ACTOR" act detach`)).endsWith("", sandbox.Exit{Strays: 1})
	if output, exit := bystander.Finish(); output != "unharmed" {
		f.t.Errorf("another command printed %q and ended with %+v", output, exit)
	}
}

func stop(f *Fixture) {
	f.Open()
	for _, c := range []struct {
		script string
		grace  time.Duration
		code   int
	}{
		{`echo ready; read line`, time.Hour, 143},
		{`trap 'exit 7' TERM; echo ready; while :; do sleep 1 & wait; done`, time.Hour, 7},
		{`trap '' TERM; "$ACTOR" act detach; echo ready; read line`, 20 * time.Millisecond, 137},
	} {
		job := f.Start(f.Shell(c.script)).Await("ready")
		job.Stop(c.grace)
		if _, exit := job.Outcome(); exit.Code != c.code || exit.Cause != sandbox.NoCause || !exit.Stopped {
			f.t.Errorf("`%s` ended with %+v, want %d", c.script, exit, c.code)
		}
	}
}

func stopWaitsForAll(f *Fixture) {
	const child = `trap "echo asked; cat; echo tidied; exit" TERM; echo ready; while :; do sleep 1 & wait; done`
	job := f.Open().Start(f.Shell(`sh -c '` + child + `' 2>/dev/null; echo unreached`)).Await("ready")
	job.Stop(time.Hour)
	if output, exit := job.Await("asked").Finish(); output != "tidied" || exit.Code != 143 {
		f.t.Errorf("the job printed %q and ended with %+v", output, exit)
	}
}

func closeEndsAll(f *Fixture) {
	job := f.Open().Start(f.Shell(`trap '' TERM; "$ACTOR" act detach; echo ready; read line`)).Await("ready")
	select {
	case <-f.Box.Done():
		f.t.Error("Done is closed while the sandbox runs")
	default:
	}
	f.Must(f.Box.Close())
	<-f.Box.Done()
	if _, exit := job.Outcome(); exit.Code != 137 || exit.Cause != sandbox.SandboxLost {
		f.t.Errorf("the job ended with %+v", exit)
	}
	if _, err := f.Box.Start(f.t.Context(), f.Shell("true")); !fault.Is(err, fault.Unavailable) {
		f.t.Errorf("starting in a closed sandbox: %v", err)
	}
}

// limited checks that a script is ended under the tight limit, and only then.
func limited(f *Fixture, script string, ready int, tight, roomy sandbox.Limits, want sandbox.Cause) {
	f.t.Helper()
	command := f.Open().Shell(script)
	command.Limits = roomy
	within := f.Start(command)
	for range ready {
		within.Await("ready")
	}
	command.Limits = tight
	if _, exit := f.Start(command).Outcome(); exit.Cause != want || exit.Code != 137 {
		f.t.Errorf("over the limit, the job ended with %+v", exit)
	}
	if _, exit := within.Finish(); exit.Cause != sandbox.NoCause || exit.Code != 0 {
		f.t.Errorf("within the limit, the job ended with %+v", exit)
	}
}

func memoryLimit(f *Fixture) {
	// Neither process is over the limit by itself.
	limited(f, `exec 3<&0; "$ACTOR" act hold 60 <&3 & "$ACTOR" act hold 60; wait`, 2,
		sandbox.Limits{MemoryBytes: 100 << 20}, sandbox.Limits{MemoryBytes: 2 << 30}, sandbox.OverMemory)
}

func processLimit(f *Fixture) {
	limited(f, `exec 3<&0; for i in 1 2 3 4 5 6 7 8 9; do cat <&3 & done; echo ready; wait`, 1,
		sandbox.Limits{Processes: 5}, sandbox.Limits{Processes: 20}, sandbox.OverProcesses)
}

func outsideProcesses(f *Fixture) {
	f.Open().Allows(`kill -0 $$`)
	f.Refuses(fmt.Sprint("kill -0 ", os.Getpid()))
}
