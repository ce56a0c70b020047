package main

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
)

const (
	remindAfter = 10 * time.Minute
	cancelAfter = 30 * time.Minute
)

// money is an order's price or a payment's amount. Both are keyed by the order's id.
type money struct {
	Cents int64 `json:"cents"`
}

// event is something that happened to an order, and the sum that it concerns.
type event struct {
	Kind  string `json:"kind"`
	Cents int64  `json:"cents"`
}

const (
	placed    = "placed"
	received  = "received"
	paid      = "paid"
	reminded  = "reminded"
	cancelled = "cancelled"
	refunded  = "refunded"
)

type topics struct {
	orders, payments streams.Topic[string, money]
	notices          streams.Topic[string, event]
}

func newTopics(prefix string) topics {
	return topics{
		orders:   streams.NewTopic(prefix+"-orders", serde.String(), serde.JSON[money]()),
		payments: streams.NewTopic(prefix+"-payments", serde.String(), serde.JSON[money]()),
		notices:  streams.NewTopic(prefix+"-notices", serde.String(), serde.JSON[event]()),
	}
}

// account is an order that is not yet paid in full.
type account struct {
	Price    int64     `json:"price"`
	Received int64     `json:"received"`
	Deadline time.Time `json:"deadline"`
}

func newTopology(t topics) (*streams.Topology, error) {
	b := streams.NewBuilder()
	b.Use(serde.JSON[account]())
	orders := b.Stream(t.orders)
	// Before the join, so that an order reaches the ledger ahead of its payments.
	placements := orders.MapValues(func(price money) event { return event{Kind: placed, Cents: price.Cents} })

	// A payment counts if its order came at most half an hour before it. The join
	// gives up on any other when that window closes.
	payments := b.Stream(t.payments).LeftJoin("match", orders, streams.JoinBetween(cancelAfter, 0),
		func(payment money, order streams.Optional[money]) event {
			if !order.Present {
				return event{Kind: refunded, Cents: payment.Cents}
			}
			return event{Kind: received, Cents: payment.Cents}
		})

	accounts := b.KeyValueStore[string, account]("accounts")
	deadlines := b.TimerStore[string]("deadlines", streams.EventTime)
	placements.Merge(payments).
		ProcessValues("ledger", func(p *streams.ProcessorContext[string, event]) (streams.Processor[string, event], error) {
			l := &ledger{context: p, accounts: p.KeyValue(accounts)}
			l.timers = p.Timers(deadlines, l.chase)
			return l.process, nil
		}, streams.Stores(accounts, deadlines)).
		To(t.notices)
	return b.Build()
}

// ledger follows each order until it is paid or cancelled. Every cent that comes in
// ends up in one notice, of kind paid or refunded.
type ledger struct {
	context  *streams.ProcessorContext[string, event]
	accounts *state.KeyValue[string, account]
	timers   *streams.Timers[string]
}

func (l *ledger) process(_ context.Context, r streams.Record[string, event]) error {
	if r.NullKey && r.Value.Kind == placed || r.NullValue {
		return errors.New("an order needs an id and a price")
	}
	if r.Value.Kind == placed {
		opened := account{Price: r.Value.Cents, Deadline: r.Time.Add(cancelAfter)}
		return errors.Join(l.accounts.Put(r.Key, opened), l.timers.Set(r.Key, r.Time.Add(remindAfter)))
	}
	a, open, err := l.accounts.Get(r.Key)
	switch {
	case err != nil:
		return err
	case !open || r.Value.Kind == refunded:
		return l.notify(refunded, r.Value.Cents)
	}
	a.Received += r.Value.Cents
	if a.Received < a.Price {
		return l.accounts.Put(r.Key, a)
	}
	return l.close(r.Key, event{Kind: paid, Cents: a.Price}, a.Received-a.Price)
}

// chase runs twice for an order that stays unpaid: to remind, and then to cancel.
func (l *ledger) chase(_ context.Context, order string, at time.Time) error {
	a, _, err := l.accounts.Get(order)
	switch {
	case err != nil:
		return err
	case at.Before(a.Deadline):
		return errors.Join(l.notify(reminded, a.Price-a.Received), l.timers.Set(order, a.Deadline))
	default:
		return l.close(order, event{Kind: cancelled, Cents: a.Price}, a.Received)
	}
}

func (l *ledger) close(order string, outcome event, refund int64) error {
	err := errors.Join(l.accounts.Delete(order), l.timers.Cancel(order), l.notify(outcome.Kind, outcome.Cents))
	if err != nil || refund == 0 {
		return err
	}
	return l.notify(refunded, refund)
}

func (l *ledger) notify(kind string, cents int64) error {
	return l.context.Forward(streams.Record[string, event]{Value: event{Kind: kind, Cents: cents}})
}
