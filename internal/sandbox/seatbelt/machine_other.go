//go:build !darwin

package seatbelt

import "paddock/internal/fault"

func thisMachine() (*machine, error) { //nolint:unparam // The signature is the darwin one.
	return nil, fault.New(fault.Unavailable, "only macOS has Seatbelt")
}
