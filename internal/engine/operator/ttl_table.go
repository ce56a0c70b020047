package operator

import (
	"math"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// expiring applies the step's TTL, if it has one, to the table. It returns the port
// that the step must read in the place of in: that of a step which removes expired
// rows around each record. Without a TTL that is in's own.
func (m *AnyMaterialized) expiring(step *Step, in AnyStream) Port {
	gate := step.Part("expire", step.Node.Name)
	aging := m.age(gate)
	if aging == nil {
		return in.Port
	}
	gate.Node.Reads = []*topology.Store{m.def}
	gate.Node.Keyed = true
	return gate.Add(func(s *task.Step) error {
		g, err := openGuard(s, aging, m.open(s))
		next := in.Records.Forward(s, 0)
		in.Records.Receive(s, 0, func(r *record.Ref) error {
			if r.NullKey {
				return next(r)
			}
			return g.around(r.Key, r.Time, func() error { return next(r) })
		})
		return err
	}, in.Port)
}

// expiringTarget is [AnyMaterialized.expiring] for a step of several feeds. Aging may be nil.
func expiringTarget(s *task.Step, aging *TTLSpec, target Target) (Target, error) {
	if aging == nil {
		return target, nil
	}
	g, err := openGuard(s, aging, target.Rows)
	add := target.Add
	target.Add = func(e *Event) (taken bool, err error) {
		err = g.around(e.Key, e.Time, func() (err error) {
			taken, err = add(e)
			return err
		})
		return taken, err
	}
	return target, err
}

// age declares the table's TTL on the step that will remove its rows, or returns nil.
func (m *AnyMaterialized) age(step *Step) *TTLSpec {
	aging := DeclareTTL(step, m.def)
	aging.HideExpired(aging.tableTime)
	if aging == nil || aging.Domain != timequeue.EventTime {
		return aging
	}
	step.Node.DeclareClock(aging.tableClock())
	// A lookup goes by the time of the record that asks, as the table's own clock
	// may have stood still.
	open := m.table.Open
	m.table.Open = func(s *task.Step) AnyGetter {
		get := open(s)
		return func(key any, asOf int64) (typedstore.Stamped[any], bool, error) {
			row, found, err := get(key, asOf)
			if found && asOf != Latest && aging.over(row.Time, asOf) {
				return typedstore.Stamped[any]{}, false, err
			}
			return row, found, err
		}
	}
	return aging
}

// guard keeps a table's writes from meeting expired rows.
type guard struct {
	step   *task.Step
	expiry *Expiry
	// clock and backlog are nil under the wall clock, where ticks sweep.
	clock   *task.Clock
	backlog *task.Backlog
}

func openGuard(s *task.Step, aging *TTLSpec, rows *typedstore.AnyKV) (*guard, error) {
	expiry, err := OpenExpiry(s, aging, rows)
	if err != nil {
		return nil, err
	}
	g := &guard{step: s, expiry: expiry}
	if aging.Domain == timequeue.EventTime {
		g.clock = s.Clock(aging.tableClock())
		g.backlog = s.Backlog(g.clock, g.sweep, expiry.Next)
		// A tombstone is dated by its row's expiry. Where nothing will move the clock, that would hold time for ever.
		s.HoldWatermark(func() (int64, bool) { return expiry.Next(), expiry.Next() != math.MaxInt64 && !g.clock.Abandoned() })
		if expiry.Next() <= g.clock.Now() {
			g.backlog.Resume()
		}
	}
	return g, nil
}

func (g *guard) sweep() error {
	g.step.MarkActive()
	return g.expiry.Sweep(g.step, g.clock.Now(), g.backlog.Batches)
}

// around runs the write that a record of the given key and time causes.
func (g *guard) around(key any, time int64, write func() error) error {
	g.step.MarkActive()
	if g.backlog == nil {
		time = g.step.Wall()
	} else {
		if err := g.backlog.Before(time, false, g.sweep); err != nil {
			return err
		}
		time = max(time, g.clock.Now()) // The sweep may have yet to reach the row.
	}
	if err := g.expiry.removeIfExpired(g.step, key, time); err != nil {
		return err
	}
	if err := write(); err != nil || g.backlog == nil {
		return err
	}
	return g.backlog.Release() // A record older than the TTL makes a row that has already expired.
}
