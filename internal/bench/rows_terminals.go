package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	idleTerminals = 100
	// terminalsLimit is what they may add to the executor, in MiB.
	terminalsLimit = 50
)

func runTrueInShell(r *rig) (sample, sample, error) {
	_, theirs, err := runTrue(r)
	if err != nil {
		return nil, nil, err
	}
	ours, err := r.paddock()
	return func() (float64, error) {
		got, took, err := ours.callPaddock("shell_run", args{"command": "true"})
		return took, expect(err, "the result", fmt.Sprint(got.State, got.ExitCode != nil && *got.ExitCode == 0, got.body), "exitedtrue")
	}, theirs, err
}

func pythonLine(r *rig) (sample, sample, error) {
	const python, line, answer = "/usr/bin/python3", "print(6 * 7)", "42"
	ours, theirs, err := r.pair(r.commander)
	if err != nil {
		return nil, nil, err
	}
	job, _, oursErr := ours.callPaddock("job_run", args{"command": python, "pty": true, "until": ">>> $"})
	// Desktop Commander has no terminal, so Python needs -i to prompt.
	started, _, theirsErr := theirs.call("start_process", args{"command": python + " -i", "timeout_ms": 10_000})
	var pid int
	_, scanErr := fmt.Sscanf(started, "Process started with PID %d", &pid)
	answered := func(text string, took float64, err error) (float64, error) {
		if err == nil && !strings.Contains(text, answer) {
			err = fmt.Errorf("the answer is %q", text)
		}
		return took, err
	}
	return func() (float64, error) {
			got, took, err := ours.callPaddock("job_input", args{"job_id": job.JobID, "text": line + "\n", "until": `\n>>> $`})
			return answered(got.body, took, err)
		}, func() (float64, error) {
			return answered(theirs.call("interact_with_process", args{"pid": pid, "input": line, "timeout_ms": 10_000}))
		}, errors.Join(oursErr, theirsErr, scanErr)
}

// terminalsMemory is what the executor has grown by, once each terminal has filled its screen and been looked at.
func terminalsMemory(r *rig) (sample, sample, error) {
	ours, err := r.paddock()
	if err != nil {
		return nil, nil, err
	}
	_, _, jobErr := ours.runJob("true")
	passphrase, passphraseErr := r.setPassphrase()
	_, setErr := r.admin("workspace", "set", r.ours, "--live-jobs", fmt.Sprint(idleTerminals), passphrase)
	executor, pidErr := r.executorPID()
	settled := func() (float64, error) {
		time.Sleep(idleFor)
		return procMiB(executor, "status", "VmRSS")
	}
	before, err := settled()
	for range idleTerminals {
		if err = errors.Join(err, jobErr, passphraseErr, setErr, pidErr); err != nil {
			return nil, nil, err
		}
		var job, screen reply
		if job, _, err = ours.callPaddock("job_run", args{"command": "seq 1000; echo up; exec cat", "pty": true, "until": "^up"}); err == nil {
			screen, _, err = ours.callPaddock("job_read", args{"job_id": job.JobID, "screen": true})
			err = expect(err, "the screen's end", screen.body[max(len(screen.body)-7, 0):], "1000\nup")
		}
	}
	after, afterErr := settled()
	return func() (float64, error) { return after - before, nil }, func() (float64, error) { return terminalsLimit, nil }, errors.Join(err, afterErr)
}
