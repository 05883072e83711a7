//go:build !darwin

package seatbelt

import "paddock/internal/fault"

func thisMachine() (*machine, error) {
	return nil, fault.New(fault.Unavailable, "only macOS has Seatbelt")
}
