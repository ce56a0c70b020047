package orders

import (
	"sync"
	"sync/atomic"
)

// Board holds the order in force in one instance. It has two sources: what a command has posted, and the
// bound of the instance's own run. Any goroutine may use it, and the zero value says to run freely.
type Board struct {
	current atomic.Pointer[Order]

	mu          sync.Mutex
	posted, own *Order
	watchers    []func()
}

// free is the order of a board on which there is none.
var free Order

// Current returns the order in force, which is never nil. The pointer changes only when a source has.
func (b *Board) Current() *Order {
	if order := b.current.Load(); order != nil {
		return order
	}
	return &free
}

// Watch has changed called after each change. It must not block, or call the board's other methods but Current.
func (b *Board) Watch(changed func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchers = append(b.watchers, changed)
}

// Post replaces the commands' order. Nil withdraws it.
func (b *Board) Post(order *Order) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.posted = order
	b.publish()
}

// SetOwn replaces the bound of the instance's own run, which is an order to drain.
func (b *Board) SetOwn(order *Order) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.own = order
	b.publish()
}

func (b *Board) publish() {
	b.current.Store(combine(b.posted, b.own))
	for _, changed := range b.watchers {
		changed()
	}
}

// combine lets a command's order go before the instance's own, but never takes a task past its own bound.
func combine(posted, own *Order) *Order {
	if posted == nil {
		return own
	}
	order := *posted
	switch {
	case own == nil:
	case order.Mode == Run:
		order = *own
		order.Muted = posted.Muted
	case order.Mode == Drain:
		order.Bound = Bound{}
		for tp, offset := range posted.Bound {
			order.Bound[tp] = min(offset, own.Bound[tp])
		}
	}
	return &order
}
