package schedule

import (
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	minInterval = time.Second
	maxDelay    = 5 * 366 * 24 * time.Hour
	// everyHour has the bits of a cron field that names all 24.
	everyHour = 1<<24 - 1
)

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidArgument, format, args...)
}

// Plan sets a schedule's interval and first run, from exactly one of at, every and its own cron.
func Plan(s *pb.Schedule, at, every string, now time.Time) error {
	zone, err := zoneOf(s)
	if err != nil {
		return err
	}
	var first time.Time
	switch {
	case at != "" && every == "" && s.GetCron() == "":
		if first, err = parseMoment(strings.TrimSpace(at), zone, now); err == nil && (first.Before(now.Add(-time.Second)) || first.Sub(now) > maxDelay) {
			err = invalid("at is %s, which is past or over five years away", first.In(zone).Format(time.RFC3339)).WithHint("it is %s now", now.In(zone).Format(time.RFC3339))
		}
	case at == "" && every != "" && s.GetCron() == "":
		interval, ok := parseDuration(every)
		if s.Every, first = durationpb.New(interval), now.Add(interval); !ok || interval < minInterval || interval > maxDelay {
			err = invalid("every cannot be %q", every).WithHint("give a time of at least 1s, such as 30s, 15m, 2h or 1d")
		}
	case at == "" && every == "" && s.GetCron() != "":
		if _, err = parseCron(s.GetCron()); err == nil {
			if first = next(s, now); first.IsZero() {
				err = invalid("cron %q names no day in the next five years", s.GetCron()).WithHint("check the day and the month")
			}
		}
	default:
		err = invalid("give exactly one of at, every and cron").WithHint("at runs it once, every at an interval, and cron by the calendar")
	}
	s.NextRun, s.Created = timestamppb.New(first), timestamppb.New(now)
	return err
}

func zoneOf(s *pb.Schedule) (*time.Location, error) {
	if s.GetTimezone() == "" {
		return time.Local, nil
	}
	zone, err := time.LoadLocation(s.GetTimezone())
	if err != nil {
		return time.Local, invalid("there is no timezone %q", s.GetTimezone()).WithHint("give a name such as Europe/Paris or UTC, in that letter case")
	}
	return zone, nil
}

func parseDuration(text string) (time.Duration, bool) {
	d, err := tool.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	return d, err == nil
}

func parseMoment(text string, zone *time.Location, now time.Time) (time.Time, error) {
	if delay, ok := parseDuration(text); ok {
		return now.Add(delay), nil
	}
	tidy := strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		for _, offset := range []string{"Z07:00", "Z0700"} {
			if moment, err := time.Parse(layout+offset, tidy); err == nil {
				return moment, nil
			}
		}
		if wall, err := time.Parse(layout, tidy); err == nil {
			return fromWall(wall, zone), nil
		}
	}
	return time.Time{}, invalid("at cannot be %q", text).WithHint("give a moment such as 2030-01-31T09:00 or 2030-01-31T09:00:00Z, or a delay such as 10m")
}

func parseCron(text string) (*cron.SpecSchedule, error) {
	refusal := invalid("cron cannot be %q", text).WithHint("give minute, hour, day, month and weekday (0 to 6, or sun to sat), as in 30 9 * * mon-fri, or @daily; a zone goes in timezone")
	if strings.Contains(text, "=") {
		return nil, refusal
	}
	fields := strings.Fields(text)
	if last := len(fields) - 1; last == 4 {
		// Most crons also take 7 for Sunday.
		days := strings.Split(fields[last], ",")
		for i, day := range days {
			if from, toSunday := strings.CutSuffix(day, "-7"); toSunday {
				days[i] = from + "-6,0"
			} else if day == "7" {
				days[i] = "0"
			}
		}
		fields[last] = strings.Join(days, ",")
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	spec, ok := parsed.(*cron.SpecSchedule)
	if err != nil {
		refusal.Message += ": " + err.Error()
	}
	if !ok {
		return nil, refusal
	}
	return spec, nil
}

// next is a schedule's first run after a moment, or zero if there is none.
//
// One that names its hours goes by the clock on the wall, so a change of that clock neither skips nor doubles it. The library would do both.
func next(s *pb.Schedule, after time.Time) time.Time {
	if interval := s.GetEvery().AsDuration(); interval > 0 {
		due := s.GetNextRun().AsTime()
		return due.Add((after.Sub(due)/interval + 1) * interval)
	}
	spec, err := parseCron(s.GetCron())
	if err != nil {
		return time.Time{}
	}
	zone, _ := zoneOf(s)
	if spec.Hour&everyHour == everyHour {
		return spec.Next(after.In(zone))
	}
	_, offset := after.In(zone).Zone()
	for wall := after.UTC().Add(time.Duration(offset) * time.Second); ; {
		if wall = spec.Next(wall); wall.IsZero() {
			return wall
		}
		if moment := fromWall(wall, zone); moment.After(after) {
			return moment
		}
	}
}

// fromWall is when the clocks of a zone first show a time, given as if in UTC. For one that they skip, it is when they do that.
func fromWall(wall time.Time, zone *time.Location) time.Time {
	moment := func(near time.Time) (time.Time, bool) {
		_, offset := near.In(zone).Zone()
		at := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		_, actual := at.Zone()
		return at, actual == offset
	}
	const day = 24 * time.Hour
	early, ok := moment(wall.Add(-day))
	if ok {
		return early
	}
	if late, ok := moment(wall.Add(day)); ok {
		return late
	}
	skipped, _ := early.ZoneBounds()
	return skipped
}

// NextRun is a schedule's next run, in its own zone.
func NextRun(s *pb.Schedule) string {
	zone, _ := zoneOf(s)
	return s.GetNextRun().AsTime().In(zone).Format(time.RFC3339)
}

// Rhythm says how often a schedule runs.
func Rhythm(s *pb.Schedule) string {
	switch {
	case s.GetEvery() != nil:
		return "every=" + s.GetEvery().AsDuration().String()
	case s.GetCron() != "":
		return "cron=" + strconv.Quote(s.GetCron())
	}
	return "once"
}
