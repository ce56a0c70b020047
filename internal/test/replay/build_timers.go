package replay

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
)

// periodSums is the processor of a [batch.Timers] step. A key's one timer is always set for the earliest of its sums. A timer that
// fires too soon shows as two sums for one period.
type periodSums struct {
	step    batch.Step
	context *streams.ProcessorContext[string, int64]
	// sums is keyed by sumKey.
	sums   *state.KeyValue[string, int64]
	timers *streams.Timers[string]
}

func (a *application) timers(index int, name string, s batch.Step, from stream) stream {
	sums := a.builder.KeyValueStore[string, int64](fmt.Sprint("sums", index))
	timers := a.builder.TimerStore[string](fmt.Sprint("timers", index), streams.EventTime)
	return from.ProcessValues(name, func(c *streams.ProcessorContext[string, int64]) (streams.Processor[string, int64], error) {
		p := &periodSums{step: s, context: c, sums: c.KeyValue(sums)}
		p.timers = c.Timers(timers, p.fire)
		return p.process, nil
	}, streams.Stores(sums, timers))
}

// sumKey sorts a key's sums by the time of their timer.
func sumKey(key string, due int64) string { return fmt.Sprintf("%s/%015d", key, due) }

func (p *periodSums) process(_ context.Context, r record) error {
	key := sumKey(r.Key, p.step.TimerFor(r.Time.UnixMilli()))
	sum, _, err := p.sums.Get(key)
	if err != nil {
		return err
	}
	return errors.Join(p.sums.Put(key, sum+r.Value), p.setTimer(r.Key))
}

func (p *periodSums) fire(_ context.Context, key string, at time.Time) error {
	due := sumKey(key, at.UnixMilli())
	sum, _, err := p.sums.Get(due)
	if err != nil {
		return err
	}
	return errors.Join(p.sums.Delete(due), p.context.Forward(record{Key: key, Value: sum}), p.setTimer(key))
}

func (p *periodSums) setTimer(key string) error {
	for first, err := range p.sums.Prefix(key+"/", state.Ascending) {
		if err != nil {
			return err
		}
		due, err := strconv.ParseInt(strings.TrimPrefix(first.Key, key+"/"), 10, 64)
		if err != nil {
			return err
		}
		return p.timers.Set(key, time.UnixMilli(due))
	}
	return nil
}
