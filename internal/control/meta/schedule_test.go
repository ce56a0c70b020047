package meta

import (
	"testing"
	"time"
)

func TestReportsStayFewWhateverTheLoad(t *testing.T) {
	const day = 24 * 60 * 60
	for name, c := range map[string]struct {
		busy        func(second int) bool
		least, most int
	}{
		"always":                  {func(int) bool { return true }, 1440, 1500},
		"in bursts":               {func(second int) bool { return second%30 < 20 }, 1000, 1500},
		"for single samples":      {func(second int) bool { return second%2 == 0 }, 0, 0},
		"for ten seconds, rarely": {func(second int) bool { return second%(day/2) < 10 }, 18, 18},
	} {
		var schedule ReportSchedule
		reports := 0
		for second := range day {
			if schedule.Due(time.Unix(int64(second), 0), c.busy(second)) {
				reports++
			}
		}
		if reports < c.least || reports > c.most {
			t.Errorf("busy %s: %d reports in a day, want %d to %d", name, reports, c.least, c.most)
		}
	}
}
