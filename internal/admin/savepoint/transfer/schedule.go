package transfer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/wake"
)

// periodLayout spells the start of a period in a savepoint's name. Names then sort by time.
const periodLayout = "20060102T150405Z"

// longestRetry bounds the wait after a failure, which is otherwise a tenth of the period.
const longestRetry = 5 * time.Minute

// Schedule takes a live savepoint in each period, and deletes old ones.
type Schedule struct {
	// Live.To holds all the savepoints.
	Live
	// Interval is the length of a period. Periods count from midnight UTC, if that divides a day.
	Interval time.Duration
	// Retention is zero to keep all.
	Retention time.Duration
	// Create is [CreateLive] on a connection.
	Create func(context.Context, Live) (*savepoint.Savepoint, error)
	// Done hears of each try. It gets a savepoint with an error if old ones could not be deleted.
	Done func(name string, saved *savepoint.Savepoint, err error)
}

// Run returns when ctx ends. A period's savepoint is named after it, so a schedule that restarts does not repeat one.
func (s Schedule) Run(ctx context.Context) {
	// lead is how long before its period a savepoint begins, so that its cut falls on the period's start.
	var lead time.Duration
	for period := time.Now().Truncate(s.Interval); ; {
		began := time.Now()
		request := s.Live
		request.To.Location = s.To.Child(s.name(period))
		request.NotBefore = period
		request.Ready = func() { lead = min(2*time.Since(began), s.Interval/2) }
		saved, err := s.Create(ctx, request)
		if err == nil {
			s.Done(s.name(period), saved, s.expire(ctx, saved.Created, period))
		}
		if ctx.Err() != nil {
			return
		}
		next := period.Add(s.Interval - lead)
		if err == nil || errors.Is(err, savepoint.ErrExists) {
			period = period.Add(s.Interval)
		} else {
			s.Done(s.name(period), nil, err)
			next = time.Now().Add(min(s.Interval/10, longestRetry))
		}
		if !sleepUntil(ctx, next) {
			return
		}
		period = later(period, time.Now().Truncate(s.Interval))
	}
}

// sleepUntil goes by the wall clock, which may jump, as when a machine has been suspended.
func sleepUntil(ctx context.Context, moment time.Time) bool {
	for time.Now().Before(moment) {
		if !wake.Sleep(ctx, min(time.Until(moment), time.Minute)) {
			return false
		}
	}
	return true
}

func (s Schedule) name(period time.Time) string {
	return s.App + "-" + period.UTC().Format(periodLayout)
}

// expire runs only after a success, and spares that one, so a schedule that fails never eats its last good savepoint.
// It deletes only what a schedule of this application has named, and nothing that it cannot tell to be that.
func (s Schedule) expire(ctx context.Context, now, newest time.Time) error {
	if s.Retention == 0 {
		return nil
	}
	entries, err := s.To.List(ctx)
	errs := []error{err}
	for _, entry := range entries {
		stamp, named := strings.CutPrefix(entry.Name, s.App+"-")
		made, err := time.Parse(periodLayout, stamp)
		if !named || err != nil || !made.Before(newest) {
			continue
		}
		ours := entry.Unfinished
		if entry.Saved != nil {
			made = entry.Saved.Created
			ours = entry.Saved.Application == s.App && entry.Saved.EditedFrom == ""
		}
		if ours && now.Sub(made) > s.Retention {
			errs = append(errs, s.To.Child(entry.Name).Delete(ctx))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("the savepoint is made, but old ones could not be deleted: %w", err)
	}
	return nil
}
