package redrive_test

import (
	"context"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// BenchmarkRateLimit replays and then restores under two limits each, and fails
// if the measured rate is more than 10% off.
func BenchmarkRateLimit(b *testing.B) {
	const period = 5 * time.Second
	limits := []int{20_000, 2_000}
	s := &apptest.Site{Brokers: kafkatest.Brokers(b), ID: kafkatest.Name("rate")}
	s.In = s.ID + ".in"
	s.Out = s.ID + ".out"
	kafkatest.CreateTopic(b, s.Brokers, s.In, 4)
	kafkatest.CreateTopic(b, s.Brokers, s.Out, 4)
	records := make([]*kgo.Record, 250_000)
	for i := range records {
		records[i] = kafkatest.Record(s.In, strconv.Itoa(i), "")
	}
	kafkatest.Produce(b, s.Brokers, records...)

	measure := func(name string, option func(int) streams.Option, set func(*streams.App, int) error, count func(*streams.App) int64) {
		app, err := streams.New(s.ID, counting(s), streams.Brokers(s.Brokers...), streams.StateDir(b.TempDir()), option(100))
		apptest.Must(b, err)
		ctx, stop := context.WithCancel(b.Context())
		done := make(chan error, 1)
		go func() { done <- app.Run(ctx) }()
		defer func() { stop(); apptest.Must(b, <-done) }()
		kafkatest.Eventually(b, "the first records", func() bool { return count(app) > 100 })
		for _, limit := range limits {
			apptest.Must(b, set(app, limit))
			time.Sleep(period / 5)
			before, began := count(app), time.Now()
			time.Sleep(period)
			got := float64(count(app)-before) / time.Since(began).Seconds()
			b.ReportMetric(got, name+"/s@"+strconv.Itoa(limit))
			if math.Abs(got/float64(limit)-1) > 0.1 {
				b.Errorf("%s: %.0f records a second under a limit of %d", name, got, limit)
			}
		}
		apptest.Must(b, set(app, 0))
		kafkatest.Eventually(b, "the rest", func() bool { return count(app) >= int64(len(records)) })
	}
	// Input counts once it is committed.
	measure("input", streams.InputRate, (*streams.App).SetInputRate, func(app *streams.App) int64 { return app.Status().Counts.Processed })
	measure("restore", streams.RestoreRate, (*streams.App).SetRestoreRate, func(app *streams.App) int64 {
		return app.RestoreProgress().Done
	})
}
