package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// idleFor gives both runtimes the same time to settle.
const idleFor = 15 * time.Second

// coldStart starts each side with none of its processes running. Paddock's state
// is there from the warm-up, as it is on any day but the first.
func coldStart(toFirstCall bool) func(*rig) (sample, sample, error) {
	return func(r *rig) (sample, sample, error) {
		cold := func(start func() (*client, error), read func(*client) (float64, error)) sample {
			return func() (float64, error) {
				c, err := start()
				if err != nil {
					return 0, err
				}
				took := since(c.started)
				if _, err = read(c); toFirstCall {
					took = since(c.started)
				}
				c.close()
				return took, errors.Join(err, r.stopExecutor())
			}
		}
		return cold(r.paddock, r.readOurs), cold(r.filesystem, r.readTheirs), r.put(fileName, page(0))
	}
}

// idleMemory counts the shim, the executor and the warm sandbox that a job leaves.
func idleMemory(r *rig) (sample, sample, error) {
	ours, theirs, err := r.fileServers()
	if err != nil {
		return nil, nil, err
	}
	_, oursErr := r.readOurs(ours)
	_, theirsErr := r.readTheirs(theirs)
	_, _, jobErr := ours.runJob("true")
	executor, pidErr := r.executorPID()
	if err := errors.Join(oursErr, theirsErr, jobErr, pidErr); err != nil {
		return nil, nil, err
	}
	select {
	case <-time.After(idleFor):
	case <-r.ctx.Done():
	}
	return func() (float64, error) { return treeMiB("Pss", ours.pid, executor) }, func() (float64, error) { return treeMiB("Pss", theirs.pid) }, r.ctx.Err()
}

// killStopped times the kill switch at its slowest, when the executor cannot answer. The job holds a lock for as long as it lives.
func killStopped(r *rig) (sample, sample, error) {
	const limit = 1000
	ours, startErr := r.paddock()
	passphrase, err := r.setPassphrase()
	alive := func() bool {
		lock := flock.New(filepath.Join(r.ours, "alive"))
		defer lock.Close() //nolint:errcheck // Nothing was written.
		free, _ := lock.TryLock()
		return !free
	}
	return func() (float64, error) {
		_, _, jobErr := ours.callPaddock("job_run", args{"command": `flock alive sh -c 'trap "" TERM; echo up; sleep 600'`, "until": "up"})
		pid, err := r.executorPID()
		if err = errors.Join(jobErr, err); err != nil {
			return 0, err
		}
		before, stopErr, start := alive(), syscall.Kill(pid, syscall.SIGSTOP), time.Now()
		_, killErr := r.admin("kill")
		took, after := since(start), alive()
		continueErr := syscall.Kill(pid, syscall.SIGCONT)
		_, err = r.admin("resume", passphrase)
		return took, expect(errors.Join(stopErr, killErr, continueErr, err), "whether the job lived, before and after", fmt.Sprint(before, after), "true false")
	}, func() (float64, error) { return limit, nil }, errors.Join(startErr, err)
}
