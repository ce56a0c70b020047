package cli

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestATimeOfDayIsTheLastSuchWhenClocksChange(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for now, want := range map[string]string{
		"2026-03-28T02:30:20+01:00": "2026-03-28T02:30:59+01:00",
		"2026-03-28T02:29:00+01:00": "2026-03-27T02:30:59+01:00",
		"2026-03-29T09:00:00+02:00": "2026-03-28T02:30:59+01:00", // That day has no 02:30.
		"2026-10-25T02:10:00+01:00": "2026-10-25T02:30:59+02:00", // That day has two.
		"2026-10-25T09:00:00+01:00": "2026-10-25T02:30:59+01:00",
	} {
		at, err := time.Parse(time.RFC3339, now)
		if err == nil {
			at, err = parseMoment("02:30", at.In(berlin))
		}
		if got := at.Format(time.RFC3339); err != nil || got != want {
			t.Errorf("at %s: got %s, %v; want %s", now, got, err, want)
		}
	}
}
