package gateway

import (
	"errors"
	"os"
	"strings"
	"testing"
)

// The test is not confined, so each canary that is there must give that away.
func TestEachCanaryKeepsAnUnconfinedGatewayFromServing(t *testing.T) {
	planted, remove, err := plantCanaries(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer remove()
	gone, removeGone, err := plantCanaries(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	removeGone()
	gone.File += "-gone"
	noSeal := func() error { return nil }
	for want, c := range map[string]canaries{
		"read a file":         {planted.File, gone.Socket, gone.Port},
		"connect to a socket": {gone.File, planted.Socket, gone.Port},
		"the host's loopback": {gone.File, gone.Socket, planted.Port},
	} {
		if err := c.prove(noSeal, hostSocket); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if err := gone.prove(noSeal, hostSocket); err != nil {
		t.Errorf("with nothing in reach: %v", err)
	}
	failure := errors.New("failed")
	if !errors.Is(gone.prove(func() error { return failure }, hostSocket), failure) ||
		!errors.Is(gone.prove(noSeal, func() (*os.File, error) { return nil, failure }), failure) {
		t.Error("a trial that could not be made passed")
	}
}
