// Package faulttest checks that bad input is refused in a way that its sender can act on.
package faulttest

import (
	"testing"

	"paddock/internal/fault"
)

// Refused reports whether there is an error, and fails the test for one that has no code or no message.
func Refused(tb testing.TB, err error) bool {
	tb.Helper()
	if err != nil && (fault.Is(err, fault.Internal) || fault.From(err).Message == "") {
		tb.Fatalf("not a clean refusal: %v (%T)", err, err)
	}
	return err != nil
}
