package main

import (
	"errors"
	"time"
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
