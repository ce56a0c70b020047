package transfer_test

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// dailyTotals counts each value in the days of a zone, and adds up each day's counts.
func (s site) dailyTotals(zone *time.Location) *streams.Topology {
	return s.build(func(_ *streams.Builder, in stream) {
		in.GroupBy(byValue).WindowedBy(streams.CalendarWindows(streams.Days, zone).WithGrace(time.Hour)).
			Count("daily", streams.Combine(), streams.FinalResults()).
			GroupBy(func(_ streams.Windowed[string], count int64) (string, int64) { return "all", count }).
			Reduce("totals", func(a, b int64) int64 { return a + b }, nil).
			Map(func(w streams.Windowed[string], total int64) (string, int64) {
				return "once " + w.Start.In(zone).Format(time.DateOnly), total
			}).To(s.out())
	})
}

func TestRegroupedDaysAreSavedWithTheirEndsAndRescaled(t *testing.T) {
	london, err := time.LoadLocation("Europe/London")
	apptest.Must(t, err)
	s := newSite(t, 2)
	const keepForever = "retention.ms=-1" // Or the broker would delete these records for their age.
	s.In = s.Topic("sales", 2, keepForever)
	s.Out = s.Topic("totals", 1, keepForever)
	first := time.Date(2024, time.October, 26, 0, 0, 0, 0, london) // The next day has 25 hours.
	sendHours := func(from, to int) {
		var records []*kgo.Record
		for hour := from; hour < to; hour++ {
			for key := range 12 {
				name := fmt.Append(nil, "k", key)
				at := first.Add(time.Duration(hour) * time.Hour)
				records = append(records, &kgo.Record{Topic: s.In, Key: name, Value: name, Timestamp: at})
			}
		}
		kafkatest.Produce(t, s.Brokers, records...)
	}
	runUntil := func(days int) {
		in := s.Start(s.dailyTotals(london))
		s.drain(in)
		in.Until("the days' totals", func() bool { return len(s.results()) >= days })
		in.Stop()
	}
	sendHours(0, 36)
	runUntil(1)
	dir := s.save()

	e, err := admin.EditSavepoint(t.Context(), s.dailyTotals(london), dir, admin.SavepointOptions{})
	apptest.Must(t, err)
	defer e.Close()
	saved, err := e.WindowStore[string, int64]("daily")
	apptest.Must(t, err)
	longDays := 0
	for row, err := range saved.Scan() {
		apptest.Must(t, err)
		if row.Key.Start.Equal(first.AddDate(0, 0, 1)) && row.Key.End.Equal(first.AddDate(0, 0, 2)) {
			longDays++
		}
	}
	apptest.Equal(t, longDays, 12)
	apptest.WantError(t, s.refusal(s.dailyTotals(time.UTC), dir), "zone=Europe/London", "zone=UTC", "window:daily")

	s.grow(3)
	sendHours(36, 51)
	s.restore(s.dailyTotals(london), dir, admin.RestoreOptions{})
	runUntil(2)
	apptest.Equal(t, s.results(), counts{"once 2024-10-26": 12 * 24, "once 2024-10-27": 12 * 25})
}
