package schedule

import (
	"testing"
	"time"

	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

// A schedule that is accepted is not yet past, and each run comes after the one before it.
func FuzzPlan(f *testing.F) {
	for _, seed := range []string{"30 2 * * mon-7", "*/7 * 29 2 *", "@daily", "1d 2h", "2026-03-29 02:30", "2026-10-25T02:30:00+0100"} {
		f.Add(seed, uint8(1), uint16(2090))
	}
	f.Fuzz(func(t *testing.T, text string, zone uint8, hours uint16) {
		zones := []string{"UTC", "Europe/Paris", "Australia/Lord_Howe", "America/Havana"}
		now := time.Date(2026, 1, 1, int(hours), 0, 1, 0, time.UTC)
		for _, given := range [][3]string{{text, "", ""}, {"", text, ""}, {"", "", text}} {
			s := &pb.Schedule{Cron: given[2], Timezone: zones[int(zone)%len(zones)]}
			if faulttest.Refused(t, Plan(s, given[0], given[1], now)) {
				continue
			}
			first := s.GetNextRun().AsTime()
			if second := next(s, first); first.Before(now.Add(-time.Second)) || !second.IsZero() && !second.After(first) || given[0] != "" && !second.IsZero() {
				t.Errorf("at %v, %q runs at %v and then %v", now, given, first, second)
			}
		}
	})
}
