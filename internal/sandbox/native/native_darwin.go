package native

import "paddock/internal/sandbox/seatbelt"

var (
	start       = seatbelt.Start
	probe       = seatbelt.Probe
	endRecorded = seatbelt.EndRecorded
	runHelper   = seatbelt.RunHelper
)

// seal has nothing to add: Seatbelt judges each connect and bind by its address, whoever made the socket.
func seal() error { return nil }
