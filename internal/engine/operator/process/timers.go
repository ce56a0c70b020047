package process

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// maxChain bounds the timers that are set by timers and fall due at once. The
// task takes no record until they have all fired.
const maxChain = 1_000_000

// Timers is one timer a key, in one task.
type Timers[K any] struct {
	runner   *Runner
	name     string
	domain   timequeue.Domain
	queue    *timequeue.Queue
	keys     typedstore.Codec[K]
	callback func(key K, at int64) error
	// hand is nil unless the processor must keep its keys.
	hand *heldKey[K]
}

// DeclareTimers declares a store of timers.
func DeclareTimers[K any](step *operator.Step, domain timequeue.Domain) *Store {
	if err := domain.Check(); err != nil {
		step.Fail("%w", err)
	}
	def := step.Store(step.Node.Name, timersKind(), domain.String())
	keys := operator.RequireSerde(step, "keys", operator.SerdeOption[K](step, operator.KeySerde, nil))
	declared := declare(step, func(r *Runner) (_ any, err error) {
		t := &Timers[K]{runner: r, name: def.Name, domain: domain, keys: task.StoreCodec(r.Step, def, keys.Serde, true)}
		t.hand, _ = r.keyInHand.(*heldKey[K])
		if t.hand == nil && r.keyInHand != nil {
			return nil, fmt.Errorf("the timers %q have other keys than the stream, which ProcessValues must keep: use Process", t.name)
		}
		t.queue, err = timequeue.Open(r.Step, def)
		if err != nil {
			return nil, err
		}
		if domain == timequeue.WallClock {
			batches := r.Step.Batches(timequeue.TickBatch)
			r.Step.OnTick(func() error { return t.tick(batches) })
			return t, nil
		}
		r.timers = append(r.timers, t)
		r.Step.OnTick(t.queue.Refresh)
		return t, nil
	})
	declared.exclusive = true
	declared.clocked = domain == timequeue.EventTime
	declared.holds = declared.clocked
	return promised(step, declared, func(operator.Keying[K]) {})
}

// OnTimer sets the function that the timers call.
func (t *Timers[K]) OnTimer(callback func(key K, at int64) error) {
	if t.callback != nil {
		_ = t.runner.Fail(fmt.Errorf("the timers %q already have a function: call Timers once", t.name))
	} else if t.runner.Starting("Timers") {
		t.callback = callback
	}
}

func (t *Timers[K]) unhandled() bool { return t.callback == nil }

func (r *Runner) checkTimersHandled(stores []*Store) error {
	for _, store := range stores {
		if t, ok := r.opened[store].(interface{ unhandled() bool }); ok && t.unhandled() {
			return fmt.Errorf("the timers %q have no function: give them one with ProcessorContext.Timers", store.name)
		}
	}
	return nil
}

func (t *Timers[K]) encode(key K) (string, error) {
	data, err := t.keys.Encode(nil, key)
	if err != nil {
		return "", fmt.Errorf("timers %q: encode a key: %w", t.name, err)
	}
	return string(data), nil
}

// Set gives a key its timer, in place of any other.
func (t *Timers[K]) Set(key K, at time.Time) error {
	raw, err := t.encode(key)
	if err != nil {
		return err
	}
	if err := t.check(raw, at.UnixMilli()); err != nil {
		return fmt.Errorf("timers %q: cannot set one for %s: %w", t.name, at.UTC().Format(time.RFC3339Nano), err)
	}
	return t.queue.Set(raw, at.UnixMilli())
}

func (t *Timers[K]) check(key string, at int64) error {
	switch {
	case at < 0 || at > record.MaxTime:
		return errors.New("use a time between 1970 and 2262")
	case at <= t.runner.firing[t.domain]:
		return errors.New("it is no later than the timer that is firing, so they could go on for ever: use a later time")
	}
	if t.domain == timequeue.EventTime && t.runner.firing[t.domain] != record.NoTime && at < t.runner.clock.Now() {
		t.runner.chain++
		if t.runner.chain > maxChain {
			return fmt.Errorf("%d timers in a row were due as soon as a timer set them: "+
				"set the next one later, or limit jumps in time with MaxFuture", maxChain)
		}
	}
	if t.hand == nil {
		return nil
	}
	if t.hand.held && !t.hand.null {
		if held, err := t.encode(t.hand.key); err != nil || held == key {
			return err
		}
	}
	return errors.New("in ProcessValues a timer needs the key of the record or timer in hand: use Process for other keys")
}

// Cancel removes a key's timer, if it has one.
func (t *Timers[K]) Cancel(key K) error {
	raw, err := t.encode(key)
	if err != nil {
		return err
	}
	return t.queue.Remove(raw)
}

// Get returns the time of a key's timer.
func (t *Timers[K]) Get(key K) (int64, bool, error) {
	raw, err := t.encode(key)
	if err != nil {
		return 0, false, err
	}
	return t.queue.Get(raw)
}

// eventTimers is [Timers] on event time, whatever its keys.
type eventTimers interface {
	earliest() (int64, bool)
	latest() (int64, bool, error)
	fireThrough(time int64, batch *task.Batches) error
}

func (t *Timers[K]) earliest() (int64, bool) { return t.queue.Earliest() }

func (t *Timers[K]) latest() (int64, bool, error) { return t.queue.Latest() }

func (t *Timers[K]) fireThrough(time int64, batch *task.Batches) error {
	return t.queue.Drain(time, batch, t.fire)
}

func (t *Timers[K]) tick(batches *task.Batches) error {
	if err := batches.Run(func() error { return t.fireThrough(t.runner.Step.Wall(), batches) }); err != nil {
		return err
	}
	return t.runner.catchUp()
}

func (t *Timers[K]) fire(raw string, at int64) error {
	return t.runner.release(t.domain, []byte(raw), at, func() error {
		key, err := t.keys.Decode([]byte(raw))
		if err != nil {
			return fmt.Errorf("timers %q: decode a key: %w", t.name, err)
		}
		t.runner.firing[t.domain] = at
		defer func() { t.runner.firing[t.domain] = record.NoTime }()
		if t.hand != nil {
			*t.hand = heldKey[K]{key: key, held: true}
			defer func() { *t.hand = heldKey[K]{} }()
		}
		return t.callback(key, at)
	})
}
