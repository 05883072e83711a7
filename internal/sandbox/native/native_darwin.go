package native

import "paddock/internal/sandbox/seatbelt"

var (
	start       = seatbelt.Start
	probe       = seatbelt.Probe
	endRecorded = seatbelt.EndRecorded
	runHelper   = seatbelt.RunHelper
)
