package async

import (
	"container/heap"
	"errors"
	"math"

	"github.com/millrace/millrace/internal/engine/operator"
)

// pending is a record that has reached the step, and whose result has yet to leave it.
type pending[V any] struct {
	input
	place
	number int64
	// arrivedAt is a wall time.
	arrivedAt int64
	// behind is the next record of the same key.
	behind *pending[V]

	// outcome is that of the record's last call.
	outcome  Outcome[V]
	failures int
	// batchLimit is the most records that its next call may have.
	batchLimit int
}

func (p *pending[V]) failed() bool {
	return p.outcome.Err != nil && !errors.Is(p.outcome.Err, operator.ErrTombstone)
}

// place is a pending record's entry in a [pendingSet].
type place struct {
	time int64
	// inherited says that the task's last owner left the record.
	inherited bool
	member    bool
	index     int
}

// pendingSet knows the oldest of the pending records. Adding or removing one twice does no harm.
type pendingSet struct {
	byTime    placeHeap
	inherited int
}

func (s *pendingSet) add(p *place) {
	if p.member {
		return
	}
	p.member = true
	heap.Push(&s.byTime, p)
	if p.inherited {
		s.inherited++
	}
}

func (s *pendingSet) remove(p *place) {
	if !p.member {
		return
	}
	p.member = false
	heap.Remove(&s.byTime, p.index)
	if p.inherited {
		s.inherited--
	}
}

// oldest returns the least timestamp, or [math.MaxInt64] if the set is empty.
func (s *pendingSet) oldest() int64 {
	if len(s.byTime) == 0 {
		return math.MaxInt64
	}
	return s.byTime[0].time
}

// placeHeap implements [heap.Interface].
type placeHeap []*place

func (h placeHeap) Len() int { return len(h) }

func (h placeHeap) Less(i, j int) bool { return h[i].time < h[j].time }

func (h placeHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index = i
	h[j].index = j
}

func (h *placeHeap) Push(item any) {
	p := item.(*place)
	p.index = len(*h)
	*h = append(*h, p)
}

func (h *placeHeap) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return p
}
