// Package unconfined runs commands outside the sandbox.
package unconfined

// RunHelper never returns if this process was started as a supervisor.
func RunHelper() {}

// EndRecorded ends the commands recorded in dir.
func EndRecorded(dir string) (int, error) { return 0, nil }
