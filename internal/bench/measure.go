package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const tableHeader = "| Measure | Paddock | Peer | Peer's | Ratio | Target | Result |\n|---|--:|---|--:|--:|--:|---|\n"

// The units of a sample.
const (
	ms  = "ms"
	us  = "µs"
	mib = "MiB"
)

// A sample does a row's work once, checks the result, and returns what it cost.
type sample func() (float64, error)

// A row is one line of the table.
type row struct {
	name, peer, unit string
	// target is the greatest ratio of Paddock's median to the peer's, or zero for none.
	target float64
	// rounds stay under the burst of Paddock's rate limit, 5,000 calls.
	rounds int
	// prepare starts what the row needs. The rig ends it all afterwards.
	prepare func(*rig) (ours, theirs sample, err error)
}

func (r row) run(ctx context.Context, tools *tools) (line string, err error) {
	rig, err := newRig(ctx, tools)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, rig.close()) }()
	ours, theirs, err := r.prepare(rig)
	if err != nil {
		return "", err
	}
	medians, err := interleave(r.rounds, [2]sample{ours, theirs})
	if err != nil {
		return "", err
	}
	return r.line(medians[0], medians[1]), nil
}

// interleave gives both sides the same load, and each the same turns at going
// first. A quarter as many rounds again come before, to warm caches and Node's compiler.
func interleave(rounds int, sides [2]sample) (medians [2]float64, err error) {
	var costs [2][]float64
	for round := -(rounds + 3) / 4; round < rounds; round++ {
		for turn := range sides {
			side := (round + turn) & 1
			cost, err := sides[side]()
			if err != nil {
				return medians, fmt.Errorf("%s: %w", [2]string{"Paddock", "the peer"}[side], err)
			}
			if round >= 0 {
				costs[side] = append(costs[side], cost)
			}
		}
	}
	for side, sorted := range costs {
		slices.Sort(sorted)
		medians[side] = (sorted[(rounds-1)/2] + sorted[rounds/2]) / 2
	}
	return medians, nil
}

func (r row) line(ours, theirs float64) string {
	target, result := "none", ""
	if r.target > 0 {
		target, result = fmt.Sprintf("≤ %.2f", r.target), "met"
		if ours > r.target*theirs {
			result = "**missed**"
		}
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %.2f | %s | %s |", r.name, r.figure(ours), r.peer, r.figure(theirs), ours/theirs, target, result)
}

func (r row) failedLine() string {
	return fmt.Sprintf("| %s | | %s | | | | **failed** |", r.name, r.peer)
}

func (r row) figure(value float64) string {
	if value < 10 {
		return fmt.Sprintf("%.2f %s", value, r.unit)
	}
	return fmt.Sprintf("%.1f %s", value, r.unit)
}

func since(start time.Time) float64 { return float64(time.Since(start)) / float64(time.Millisecond) }
