package schedule

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"paddock/internal/executor/store/storetest"
	"paddock/internal/pb"
)

func moment(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text)
	return t
}

func TestRunsAcrossDaylightSavingChanges(t *testing.T) {
	for _, each := range []struct{ cron, every, at, zone, from, want string }{
		// New York skips 02:00 to 03:00 on 8 March 2026, and has 01:00 to 02:00 twice on 1 November.
		{"30 2 * * *", "", "", "America/New_York", "2026-03-07T12:00:00Z", "03-08T03:00:00-04:00 03-09T02:30:00-04:00"},
		{"0,30 2,3 * * *", "", "", "America/New_York", "2026-03-07T12:00:00Z", "03-08T03:00:00-04:00 03-08T03:30:00-04:00 03-09T02:00:00-04:00"},
		{"30 1 * * *", "", "", "America/New_York", "2026-10-31T12:00:00Z", "11-01T01:30:00-04:00 11-02T01:30:00-05:00"},
		{"30 1 * * *", "", "", "America/New_York", "2026-11-01T06:10:00Z", "11-02T01:30:00-05:00"},
		{"30 * * * *", "", "", "America/New_York", "2026-11-01T05:00:00Z", "11-01T01:30:00-04:00 11-01T01:30:00-05:00 11-01T02:30:00-05:00"},
		{"0 9 * * 6-7", "", "", "Europe/Paris", "2026-03-27T12:00:00Z", "03-28T09:00:00+01:00 03-29T09:00:00+02:00 04-04T09:00:00+02:00"},
		{"15 2 * * SUN", "", "", "Australia/Lord_Howe", "2026-10-01T00:00:00Z", "10-04T02:30:00+11:00 10-11T02:15:00+11:00"},
		{"@daily", "", "", "America/Santiago", "2026-09-05T12:00:00Z", "09-06T01:00:00-03:00 09-07T00:00:00-03:00"},
		{"", "1d", "", "America/New_York", "2026-03-06T14:00:00Z", "03-07T09:00:00-05:00 03-08T10:00:00-04:00"},
		{"", "", "2026-03-08 02:30", "America/New_York", "2026-03-01T00:00:00Z", "03-08T03:00:00-04:00"},
		{"", "", "2026-03-08t02:30:00z", "UTC", "2026-03-01T00:00:00Z", "03-08T02:30:00Z"},
	} {
		s := &pb.Schedule{Cron: each.cron, Timezone: each.zone}
		book, err := Open(storetest.New(t))
		if err != nil || Plan(s, each.at, each.every, moment(each.from)) != nil || book.Add(s) != nil {
			t.Fatalf("%+v was refused", each)
		}
		var got []string
		for range strings.FieldsSeq(each.want) {
			due, _ := book.TakeDue(book.All()[0].GetNextRun().AsTime(), time.Time{})
			if len(due) != 1 || !due[0].Run || due[0].Missed > 0 {
				t.Fatalf("%+v: %+v is due", each, due)
			}
			got = append(got, strings.TrimPrefix(NextRun(due[0].Schedule), "2026-"))
		}
		if strings.Join(got, " ") != each.want {
			t.Errorf("%+v: got %v", each, got)
		}
	}
}

func TestMissedRunsAreCountedAndNotPiledUp(t *testing.T) {
	start, s := moment("2030-01-01T00:00:00Z"), storetest.New(t)
	book, _ := Open(s)
	for name, when := range map[string][3]string{"once": {"10m"}, "every": {"", "1h"}, "cron": {"", "", "0 * * * *"}} {
		one := &pb.Schedule{Title: name, Cron: when[2], Timezone: "UTC"}
		if Plan(one, when[0], when[1], start) != nil || book.Add(one) != nil {
			t.Fatal(name)
		}
	}
	for _, step := range []struct {
		after time.Duration
		want  string
	}{
		{5 * time.Minute, "map[]"},
		{5*time.Hour + 30*time.Minute, "map[cron:false 5 every:false 5 once:false 1]"},
		{5*time.Hour + 40*time.Minute, "map[]"},
		{8*time.Hour + 30*time.Second, "map[cron:true 2 every:true 2]"},
		// The clock is set back.
		{7 * time.Hour, "map[]"},
		{9 * time.Hour, "map[cron:true 0 every:true 0]"},
	} {
		book, _ = Open(s)
		due, err := book.TakeDue(start.Add(step.after), start.Add(step.after))
		got := map[string]string{}
		for _, d := range due {
			got[d.GetTitle()] = fmt.Sprint(d.Run, d.Missed)
		}
		if err != nil || fmt.Sprint(got) != step.want {
			t.Errorf("after %v: %v, %v", step.after, got, err)
		}
	}
}
