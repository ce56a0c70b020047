package throttle_test

import (
	"context"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/base/wake"
)

// endless is a partition with a transaction marker after each batch.
type endless struct {
	batch    []record.Raw
	position int64
}

func (e *endless) Next() ([]record.Raw, bool, error) {
	for i := range e.batch {
		e.batch[i].Offset = e.position + int64(i)
	}
	e.position += int64(len(e.batch)) + 1
	return e.batch, true, nil
}

func (e *endless) Position() int64 { return e.position }

// read counts what a reader passes on, and checks that it is every record once, in order.
func read(ctx context.Context, t *testing.T, limiter *throttle.Limiter, batch int, count *atomic.Int64) {
	news := wake.New()
	reader := throttle.NewReader(&endless{batch: make([]record.Raw, batch)}, limiter, news.Raise)
	for want := int64(0); ctx.Err() == nil; {
		records, ok, _ := reader.Next()
		for _, r := range records {
			if r.Offset != want {
				t.Errorf("got offset %d, want %d", r.Offset, want)
			}
			want++
			if want%int64(batch+1) == int64(batch) {
				want++
			}
		}
		if reader.Position() != want {
			t.Errorf("the position is %d, and the next record is at %d", reader.Position(), want)
		}
		count.Add(int64(len(records)))
		if !ok {
			news.Wait(ctx)
		}
	}
}

func wantNear(t *testing.T, what string, got, want int64) {
	t.Helper()
	if math.Abs(float64(got-want)) > 0.1*float64(want) {
		t.Errorf("%s is %d, want %d within 10%%", what, got, want)
	}
}

func TestRateHoldsInEachSecondThroughChanges(t *testing.T) {
	for _, shape := range []struct{ readers, batch int }{{1, 512}, {1, 1}, {8, 512}, {8, 7}, {100, 512}} {
		synctest.Test(t, func(t *testing.T) {
			var limiter throttle.Limiter
			var count atomic.Int64
			limiter.Set(1) // Books far ahead, which the next rate must void.
			for range shape.readers {
				go read(t.Context(), t, &limiter, shape.batch, &count)
			}
			time.Sleep(time.Second)
			for _, rate := range []int{20_000, 50, 3_000} {
				limiter.Set(rate)
				time.Sleep(250 * time.Millisecond)
				for range 3 {
					before := count.Load()
					time.Sleep(time.Second)
					wantNear(t, "a second's count", count.Load()-before, int64(rate))
				}
			}
		})
	}
}

func TestReadersGetEqualShares(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limiter throttle.Limiter
		limiter.Set(4_000)
		counts := make([]atomic.Int64, 4)
		for i := range counts {
			go read(t.Context(), t, &limiter, 500, &counts[i])
		}
		time.Sleep(5 * time.Second)
		for i := range counts {
			wantNear(t, "a reader's count", counts[i].Load(), 5_000)
		}
	})
}

func TestQuietSpellEarnsNoBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limiter throttle.Limiter
		var count atomic.Int64
		limiter.Set(1_000)
		time.Sleep(time.Hour)
		go read(t.Context(), t, &limiter, 512, &count)
		time.Sleep(2 * time.Second)
		wantNear(t, "the count", count.Load(), 2_000)
	})
}

func TestLiftedLimitFreesHeldRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limiter throttle.Limiter
		limiter.Set(1)
		reader := throttle.NewReader(&endless{batch: make([]record.Raw, 10)}, &limiter, func() {})
		if _, ok, _ := reader.Next(); ok || reader.Position() != 0 {
			t.Fatalf("the reader has moved to %d before its time", reader.Position())
		}
		limiter.Set(0)
		if records, _, _ := reader.Next(); len(records) != 10 || reader.Position() != 11 {
			t.Fatalf("got %d records and position %d", len(records), reader.Position())
		}
	})
}

func TestEstimateGoesByTheRecentPace(t *testing.T) {
	var meter throttle.Meter
	now, done := time.Unix(0, 0), int64(0)
	pass := func(seconds int, perSecond, left int64) throttle.Progress {
		for range seconds {
			now = now.Add(time.Second)
			done += perSecond
			meter.Sample(now, done, left)
		}
		return throttle.Progress{Left: left, PerSecond: meter.PerSecond()}
	}
	for _, step := range []struct {
		seconds         int
		perSecond, left int64
		want            time.Duration
		known           bool
	}{{60, 0, 0, 0, true}, {2, 100, 6_000, time.Minute, true}, {11, 1_000, 6_000, 6 * time.Second, true}, {11, 0, 6_000, 0, false}} {
		if got, known := pass(step.seconds, step.perSecond, step.left).TimeLeft(); got != step.want || known != step.known {
			t.Errorf("%+v: got %v, %v", step, got, known)
		}
	}
}
