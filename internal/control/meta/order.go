package meta

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/orders"
)

// These keys of [Control] are followed by an operation's id. Both are written by [Append].
const (
	OrderPrefix   = "order/"
	VerdictPrefix = "verdict/"
)

// Purpose is the kind of operation that gives orders.
type Purpose string

// The purposes.
const (
	ForCutover   Purpose = "cutover"
	ForSavepoint Purpose = "savepoint"
)

// Step is what an order tells every task to do. See package orders for how tasks answer.
type Step string

// The steps.
const (
	// Prepare only keeps other operations away. Tasks do not answer it.
	Prepare Step = "prepare"
	// Hold has a task take no more records from users' topics. It goes on with internal topics.
	Hold Step = "hold"
	// Drain has a task take records from users' topics up to [Order.Bound], and move its clocks up to [Order.Clocks].
	Drain Step = "drain"
	// Halt makes the acknowledgement a task's last commit. It processes nothing more until the next order or the verdict.
	Halt Step = "halt"
)

// Order is one round of an operation on a running application. Each stands alone, so a task needs only the latest.
type Order struct {
	// ID names the operation, and is in the key.
	ID string `json:"-"`
	// Number is one more than that of the operation before. Of two with one number, the first in the topic counts.
	Number  int64   `json:"number"`
	Purpose Purpose `json:"purpose"`
	// Round counts from 1. An order that repeats the round renews the lease.
	Round int  `json:"round"`
	Step  Step `json:"step"`
	// LeaseMillis is how long an instance obeys, from when it reads the order. It then writes a verdict itself.
	LeaseMillis int64 `json:"lease"`

	// From and To are the applications of a cut-over. Its verdict is decided in From's meta topic, and copied to To's.
	From string `json:"from,omitzero"`
	To   string `json:"to,omitzero"`
	// Bound is that of Drain, and what Halt is judged by. A partition that it lacks gives no more records.
	Bound Cut `json:"bound,omitzero"`
	// Clocks goes with Drain.
	Clocks orders.Clocks `json:"clocks,omitzero"`
}

// Cut holds, for each topic, an offset for each partition in order.
type Cut map[string][]int64

// Bound returns the same offsets by partition.
func (c Cut) Bound() orders.Bound {
	bound := orders.Bound{}
	for topic, offsets := range c {
		for partition, offset := range offsets {
			bound[record.TopicPartition{Topic: topic, Partition: int32(partition)}] = offset
		}
	}
	return bound
}

// Lease returns LeaseMillis as a duration.
func (o *Order) Lease() time.Duration { return time.Duration(o.LeaseMillis) * time.Millisecond }

// ForTasks returns the order as tasks obey it. A step of a later release halts them, which is always safe.
func (o *Order) ForTasks() *orders.Order {
	order := &orders.Order{ID: o.ID, Round: o.Round, Mode: orders.Hold, Bound: o.Bound.Bound(), Clocks: o.Clocks}
	switch o.Step {
	case Prepare:
		order.Mode = orders.Run
	case Hold:
		order.Mode = orders.HoldInput
	case Drain:
		order.Mode = orders.Drain
		order.Handover = o.Purpose == ForCutover
	case Halt:
	}
	return order
}

// Outcome is how an operation ended.
type Outcome string

// The outcomes.
const (
	// Released lets the application go on as it did before.
	Released Outcome = "released"
	// Fenced stops the application for good.
	Fenced Outcome = "fenced"
	// Promoted is the copy of Fenced in the shadow's meta topic. It unmutes the shadow.
	Promoted Outcome = "promoted"
)

// Verdict ends an operation. The first in the topic counts.
type Verdict struct {
	// ID names the operation, and is in the key.
	ID      string  `json:"-"`
	Purpose Purpose `json:"purpose"`
	Outcome Outcome `json:"outcome"`
	// Reason says why an operation was given up. It is empty for one that reached its end.
	Reason string `json:"reason,omitzero"`

	// The rest describes a cut-over that was not given up.
	From string `json:"from,omitzero"`
	To   string `json:"to,omitzero"`
	Cut  Cut    `json:"cut,omitzero"`
	// HeldAt and At are when the hold was ordered and this record written, in Unix milliseconds by the writer's clock.
	HeldAt int64 `json:"heldAt,omitzero"`
	At     int64 `json:"at,omitzero"`
	// WriteOuts are what To does first, unless it has left the Epoch that it had at the cut.
	WriteOuts []WriteOut `json:"writeOuts,omitzero"`
	Epoch     string     `json:"epoch,omitzero"`
}

// Silence returns how long a cut-over held the applications.
func (v *Verdict) Silence() time.Duration {
	return time.Duration(max(v.At-v.HeldAt, 0)) * time.Millisecond
}

// Operations is what the orders and verdicts in a meta topic add up to.
type Operations struct {
	// Order is the one in force, or nil. A renewal of its lease replaces the pointer, and keeps the round.
	Order *Order
	// Fence is the verdict that has stopped the application for good, or nil. Nothing may be processed or committed after it.
	Fence *Verdict
	// Promotion is the verdict that has unmuted the application, or nil. It appears in the same reading in which Order goes.
	Promotion *Verdict

	// number and id are those of the latest operation, which may have ended.
	number int64
	id     string
	// verdicts holds the first for each operation.
	verdicts map[string]*Verdict
	// disposable holds the keys that can be deleted once a later operation has begun. The verdicts on a cut-over
	// are never among them: without its release, a fence that came too late would count.
	disposable map[string]struct{}
}

// NextNumber returns the number of an operation that begins now.
func (o *Operations) NextNumber() int64 { return o.number + 1 }

// VerdictOn returns the verdict that counts for an operation, or nil.
func (o *Operations) VerdictOn(id string) *Verdict { return o.verdicts[id] }

// SpentKeys returns the keys of earlier operations that no reader needs any more.
func (o *Operations) SpentKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.disposable)), func(key string) bool { return operationOf(key) == o.id })
}

func operationOf(key string) string {
	_, rest, _ := strings.Cut(key, "/")
	id, _, _ := strings.Cut(rest, "/")
	return id
}

func (o *Operations) clone() Operations {
	fresh := *o
	fresh.verdicts = maps.Clone(o.verdicts)
	fresh.disposable = maps.Clone(o.disposable)
	return fresh
}

func (o *Operations) applyOrder(key string, data []byte) error {
	order, err := decodeOptional[Order](data)
	if order == nil {
		delete(o.disposable, key)
		return err
	}
	order.ID = operationOf(key)
	o.noteDisposable(key)
	begins := order.Number > o.number
	continues := o.Order != nil && order.ID == o.id && order.Round >= o.Order.Round
	if !begins && !continues {
		return nil
	}
	o.number = order.Number
	o.id = order.ID
	o.Order = nil
	if o.Fence == nil && o.verdicts[order.ID] == nil {
		o.Order = order
	}
	return nil
}

func (o *Operations) applyVerdict(key string, data []byte) error {
	verdict, err := decodeOptional[Verdict](data)
	if verdict == nil {
		if _, known := o.disposable[key]; known && err == nil {
			delete(o.disposable, key)
			delete(o.verdicts, operationOf(key))
		}
		return err
	}
	verdict.ID = operationOf(key)
	if verdict.Purpose != ForCutover {
		o.noteDisposable(key)
	}
	if o.verdicts[verdict.ID] != nil {
		return nil
	}
	if o.verdicts == nil {
		o.verdicts = map[string]*Verdict{}
	}
	o.verdicts[verdict.ID] = verdict
	if verdict.ID == o.id {
		o.Order = nil
	}
	switch {
	case verdict.Outcome == Fenced && o.Fence == nil:
		o.Fence = verdict
		o.Order = nil
	case verdict.Outcome == Promoted && o.Promotion == nil:
		o.Promotion = verdict
	}
	return nil
}

func (o *Operations) noteDisposable(key string) {
	if o.disposable == nil {
		o.disposable = map[string]struct{}{}
	}
	o.disposable[key] = struct{}{}
}
