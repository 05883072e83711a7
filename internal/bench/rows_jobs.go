package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"paddock/internal/tool"
)

const (
	flood      = "head -c 1000000000 /dev/zero"
	floodBytes = 1_000_000_000
	// floodLimit is the executor's allowance in MiB.
	floodLimit = 100
)

// runJob runs a command that must succeed.
func (c *client) runJob(command string) (reply, float64, error) {
	got, took, err := c.callPaddock("job_run", args{"command": command, "wait_ms": tool.MaxWait.Milliseconds()})
	if err == nil && (got.State != "exited" || got.ExitCode == nil || *got.ExitCode != 0) {
		err = fmt.Errorf("%s did not succeed: %s: %s", command, got.State, tool.Clip(got.body, 200))
	}
	return got, took, err
}

func runTrue(r *rig) (sample, sample, error) {
	ours, theirs, err := r.pair(r.commander)
	// Desktop Commander returns when the process ends, but gives no exit code, so one command proves that it runs them.
	start := func(command string) (string, float64, error) {
		text, took, err := theirs.call("start_process", args{"command": command, "timeout_ms": 10_000})
		_, output, found := strings.Cut(text, "Initial output:\n")
		if err == nil && !found {
			err = fmt.Errorf("no process was started: %s", text)
		}
		return output, took, err
	}
	if err == nil {
		_, _, startErr := start("echo ran > proof")
		proof, readErr := os.ReadFile(filepath.Join(r.home(), "proof"))
		err = expect(errors.Join(startErr, readErr), "what the peer's command wrote", string(proof), "ran\n")
	}
	return func() (float64, error) {
			got, took, err := ours.runJob("true")
			return took, expect(err, "the output", got.body, "")
		}, func() (float64, error) {
			got, took, err := start("true")
			return took, expect(err, "the output", got, "")
		}, err
}

func (c *client) flood() (float64, error) {
	got, took, err := c.runJob(flood)
	return took, expect(err, "the byte count", fmt.Sprint(got.OutputBytes), fmt.Sprint(floodBytes))
}

func floodTime(r *rig) (sample, sample, error) {
	ours, err := r.paddock()
	return ours.flood, func() (float64, error) {
		start := time.Now()
		err := r.command(r.ctx, "bash", "-o", "pipefail", "-c", flood+" | cat >/dev/null").Run()
		return since(start), err
	}, err
}

func floodMemory(r *rig) (sample, sample, error) {
	ours, err := r.paddock()
	return func() (float64, error) {
		if _, err := ours.flood(); err != nil {
			return 0, err
		}
		pid, err := r.executorPID()
		if err != nil {
			return 0, err
		}
		return procMiB(pid, "status", "VmHWM")
	}, func() (float64, error) { return floodLimit, nil }, err
}
