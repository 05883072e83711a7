package main

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

func TestInterleaveTakesTurnsAndDropsTheWarmUp(t *testing.T) {
	var order strings.Builder
	side := func(name string, costs ...float64) sample {
		return func() (cost float64, _ error) {
			order.WriteString(name)
			cost, costs = costs[0], costs[1:]
			return cost, nil
		}
	}
	medians, err := interleave(4, [2]sample{side("a", 99, 4, 1, 2, 50), side("b", 99, 7, 7, 7, 7)})
	if err != nil || medians != [2]float64{3, 7} || order.String() != "baabbaabba" {
		t.Errorf("got %v in the order %s, %v", medians, order.String(), err)
	}
}

func TestWrongReplyFailsTheRow(t *testing.T) {
	wrong := func() (float64, error) { return 1, expect(nil, "the list", "a b", "a b c") }
	if _, err := interleave(1, [2]sample{wrong, wrong}); err == nil || !strings.Contains(err.Error(), `want "a b c"`) {
		t.Errorf("got %v", err)
	}
	if failed := errors.New("failed"); !errors.Is(expect(failed, "", "", ""), failed) || expect(nil, "", "a", "a") != nil {
		t.Error("expect lost an error, or made one up")
	}
}

func TestLineJudgesTheUnroundedRatio(t *testing.T) {
	r := row{name: "Read", peer: "FS", unit: ms, target: 0.75}
	if got := r.line(7.5, 10); got != "| Read | 7.50 ms | FS | 10.0 ms | 0.75 | ≤ 0.75 | met |" {
		t.Error(got)
	}
	if got := r.line(7.51, 10); !strings.Contains(got, "missed") {
		t.Error(got)
	}
}

func TestLockFileNamesNoRegistry(t *testing.T) {
	if bytes.Contains(lockFile, []byte(`"resolved"`)) {
		t.Error("update it with npm install --package-lock-only --omit-lockfile-registry-resolved")
	}
}
