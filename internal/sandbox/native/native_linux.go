package native

import "paddock/internal/sandbox/bubblewrap"

var (
	start       = bubblewrap.Start
	probe       = bubblewrap.Probe
	endRecorded = bubblewrap.EndRecorded
	seal        = bubblewrap.Seal
	runHelper   = bubblewrap.RunHelper
)
