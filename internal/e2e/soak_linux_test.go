//go:build soak

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"golang.org/x/time/rate"

	"paddock/internal/tool"
)

var (
	soakFor = flag.Duration("soak", 30*time.Minute, "how long the soak test runs")
	soakLap = flag.Duration("lap", 4*time.Second, "the least time from the start of one lap to the next")
)

// soakSamples fall into thirds: the warm-up, the baseline, and those that are judged.
const soakSamples = 18

// The programs are built after this, with the census in them.
func init() {
	if err := os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -overlay=testdata/soak/overlay.json"); err != nil {
		panic(err)
	}
}

func TestSoak(t *testing.T) {
	s := newSoak(t)
	surfaces, pace := s.surfaces(), rate.NewLimiter(rate.Every(*soakLap), 1)
	var samples []reading
	for start := time.Now(); len(samples) < soakSamples; s.lap++ {
		s.Must(pace.Wait(t.Context()))
		var lap sync.WaitGroup
		for _, surface := range surfaces {
			if s.lap%surface.every == 0 {
				lap.Go(surface.use)
			}
		}
		if lap.Wait(); t.Failed() {
			t.Fatalf("in lap %d, after %s", s.lap, time.Since(start).Round(time.Second))
		}
		if time.Since(start) >= *soakFor/soakSamples*time.Duration(len(samples)+1) {
			samples = append(samples, s.sample())
			t.Logf("%s: %d laps, %.0f audit records", time.Since(start).Round(time.Second), s.lap+1, samples[len(samples)-1][auditRecords])
		}
	}
	s.Admin("audit", "verify")
	for line := range strings.Lines(s.Read(s.State.Log())) {
		if !strings.Contains(line, "INFO") {
			t.Errorf("the executor said: %s", line)
		}
	}
	s.checkEveryToolRan()
	s.judge(samples)
}

// checkEveryToolRan fails for a new tool until a surface uses it.
func (s *soak) checkEveryToolRan() {
	calls := map[string]map[string]bool{}
	for _, t := range tool.All() {
		calls[t.GetName()] = map[string]bool{}
	}
	for _, r := range export(s.Rig) {
		if ids := calls[r.Action]; ids != nil && r.Error == "" && r.Kind != "intent" {
			ids[r.RequestID] = true
		}
	}
	total := 0
	for name, ids := range calls {
		if total += len(ids); len(ids) < s.lap/rarestSurface {
			s.T.Errorf("%s succeeded %d times in %d laps", name, len(ids), s.lap)
		}
	}
	s.T.Logf("%d calls of %d tools succeeded", total, len(calls))
}

// gauge is one thing that is measured of one subject.
type gauge struct {
	subject string
	measure
}

// measure has how far a level figure may pass its baseline: by a share of that, and a constant.
type measure struct {
	name            string
	share, constant float64
}

var (
	goroutines  = measure{"goroutines", 0, 2}
	descriptors = measure{"descriptors", 0, 2}
	watches     = measure{"watches", 0, 2}
	descendants = measure{"descendants", 0, 2}
	heapKiB     = measure{"live heap, KiB", 0.05, 256}
	residentKiB = measure{"anonymous memory, KiB", 0.1, 2048}
	diskKiB     = measure{"disk, KiB", 0.1, 64}
	diskFiles   = measure{"files and directories", 0.02, 2}

	auditRecords = gauge{"the audit log", measure{name: "records"}}
	laps         = gauge{"the test", measure{name: "laps"}}
)

type reading map[gauge]float64

// judge holds the median of the last third to the highest of the middle one, or a retained record to its own bound.
func (s *soak) judge(samples []reading) {
	baseline, judged := samples[soakSamples/3:soakSamples/3*2], samples[soakSamples/3*2:]
	first, last := baseline[0], judged[len(judged)-1]
	series := func(g gauge, of []reading) (values []float64) {
		for _, one := range of {
			values = append(values, one[g])
		}
		return slices.Sorted(slices.Values(values))
	}
	var report strings.Builder
	table := tabwriter.NewWriter(&report, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "subject\tmeasure\tbaseline\tend\tlimit\t")
	for _, g := range slices.SortedFunc(maps.Keys(last), func(a, b gauge) int { return strings.Compare(a.subject+"\n"+a.name, b.subject+"\n"+b.name) }) {
		// A process that came after the warm-up counts only in the totals.
		if _, then := first[g]; g == auditRecords || g == laps || !then && strings.Contains(g.subject, processMark) {
			continue
		}
		was, now := slices.Max(series(g, baseline)), series(g, judged)[len(judged)/2]
		limit := was*(1+g.share) + g.constant
		if bound, ok := soakQuotas[g]; ok {
			now, limit = slices.Max(series(g, samples)), bound
		} else if growth, ok := soakGrowth[g]; ok {
			was, now, limit = first[g], last[g], first[g]+growth.most*(last[growth.per]-first[growth.per])+growth.step
		}
		fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f\t%.0f\t\n", g.subject, g.name, was, now, limit)
		if now > limit {
			var course []float64
			for _, one := range samples {
				course = append(course, one[g])
			}
			s.T.Errorf("%s: %s passed %.0f: %.0f", g.subject, g.name, limit, course)
		}
	}
	s.Must(table.Flush())
	s.T.Logf("%.0f laps; %.0f audit records after the warm-up\n%s", last[laps], last[auditRecords]-first[auditRecords], &report)

	for _, role := range []string{"executor --on-demand", "gateway stdio", "gateway serve", "gateway confined", "gateway relay", "desktopd"} {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(last)), func(g gauge) bool {
			return strings.HasPrefix(g.subject, role) && g.measure == goroutines && samples[0][g] > 0
		}) {
			s.T.Errorf("no %s lived from the first sample to the last", role)
		}
	}
}
