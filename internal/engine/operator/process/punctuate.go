package process

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
)

// punctuation is a callback on Java's schedule. Its next time is committed, so
// that a restart, or the replay after a failed record, neither adds nor loses a call.
type punctuation struct {
	runner   *Runner
	interval int64
	next     *task.Int64State
	callback func(now int64) error
}

// punctuations holds those of one task and domain, which fire in order of their
// times whichever processor they belong to.
type punctuations struct {
	domain timequeue.Domain
	all    []*punctuation
	now    func() int64
}

// Punctuate schedules a callback. A zero from gives the domain's default start.
func (r *Runner) Punctuate(domain timequeue.Domain, from time.Time, interval time.Duration, callback func(now int64) error) {
	if !r.Starting("Punctuate") {
		return
	}
	if err := checkSchedule(domain, from, interval); err != nil {
		_ = r.Fail(fmt.Errorf("cannot punctuate: %w", err))
		return
	}
	s := r.Step
	group := task.Shared(s, domain, func() *punctuations {
		if domain == timequeue.WallClock {
			return &punctuations{domain: domain, now: s.Wall}
		}
		return &punctuations{domain: domain, now: s.StreamTime}
	})
	p := &punctuation{runner: r, interval: interval.Milliseconds(), callback: callback}
	// The name describes the schedule, so a changed one starts afresh.
	name := fmt.Sprintf("%s%d:%d:%d", punctuationPrefix(s.Node), r.punctuations, domain, p.interval)
	first := int64(0)
	if !from.IsZero() {
		name += fmt.Sprintf("+%d", from.UnixMilli()%p.interval)
		first = from.UnixMilli()
		if first < group.now() {
			first = p.after(first, group.now())
		}
	} else if domain == timequeue.WallClock {
		first = s.Wall() + p.interval
	}
	p.next = s.CommittedInt64(name, record.NoTime)
	if p.next.Get() == record.NoTime {
		p.next.Set(first)
	}
	r.punctuations++
	group.all = append(group.all, p)
	// On stream time a tick matters only when a restart came between a record and its punctuation.
	s.OnTick(group.fire)
	if domain == timequeue.EventTime {
		s.OnStreamTime(group.fire)
	}
}

func checkSchedule(domain timequeue.Domain, from time.Time, interval time.Duration) error {
	switch {
	case interval < time.Millisecond:
		return fmt.Errorf("the interval is %v: use at least a millisecond", interval)
	case !from.IsZero() && (from.UnixMilli() < 0 || from.UnixMilli() > record.MaxTime):
		return errors.New("the start is out of range: use a time between 1970 and 2262")
	default:
		return domain.Check()
	}
}

// after returns the first time past now that is in step with last. Calls that
// were missed collapse into one.
func (p *punctuation) after(last, now int64) int64 {
	return last + ((now-last)/p.interval+1)*p.interval
}

func (g *punctuations) fire() error {
	for now := g.now(); ; {
		p := slices.MinFunc(g.all, func(a, b *punctuation) int {
			return cmp.Or(cmp.Compare(a.next.Get(), b.next.Get()), cmp.Compare(a.runner.Step.Node.Index, b.runner.Step.Node.Index))
		})
		if p.next.Get() > now {
			return nil
		}
		p.next.Set(p.after(p.next.Get(), now))
		r := p.runner
		if err := r.release(g.domain, nil, now, func() error { return p.callback(now) }); err != nil {
			return err
		}
		if err := r.catchUp(); err != nil {
			return err
		}
	}
}

// release runs a callback that no record is to blame for. A policy that skips
// gets a record with the callback's key and time, and no value.
func (r *Runner) release(domain timequeue.Domain, key []byte, time int64, callback func() error) error {
	if err := r.loadWatched(); err != nil {
		return err
	}
	occasion := onClock
	if domain == timequeue.EventTime {
		occasion = onEventTime
	}
	err := r.Step.Release(
		func() error { return r.call(time, occasion, callback) },
		func() record.Raw { return record.Raw{Key: key, Time: time} })
	if err == nil {
		r.Step.MarkActive()
	}
	return err
}
