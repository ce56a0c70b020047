package runtime

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// desk is where queries meet a task's state. It is open only while the state is
// whole, so a restore is never mistaken for a missing key.
//
// A get reads committed rows from its own goroutine. A scan waits for the goroutine
// that has the state, which serves it between records and between commits.
type desk struct {
	// mu is held for reading during a get, so that the state outlasts it.
	mu sync.RWMutex
	// shift is nil while the desk is closed. Whoever has the state may read it without mu.
	shift *shift
}

// shift is one spell for which a desk is open.
type shift struct {
	stores []*bytestore.Store
	// era is zero for a copy that follows: a standby or a global table.
	era    group.MembershipEpoch
	wake   func()
	visits chan visit
	closed chan struct{}
	// metadata holds an owner's committed clocks.
	metadata atomic.Pointer[string]
	// currentAt is when a follower last lacked nothing, in Unix milliseconds.
	currentAt atomic.Int64
	chases    []chase
}

// visit is a scan that waits its turn.
type visit struct {
	ctx  context.Context
	read func()
}

const (
	maxVisits = 64
	// serveFor is how long scans may keep a worker from its records at a stretch.
	serveFor = time.Millisecond
	// visitTimeout gives up on a worker that is stuck in a function.
	visitTimeout = 3 * time.Second
)

// open starts a shift, and returns the function that ends it. Wake must lead to a call of serve.
func (d *desk) open(state *bytestore.State, era group.MembershipEpoch, offsets []task.Offset, wake func()) (closeDesk func()) {
	s := &shift{stores: state.Stores(), era: era, wake: wake, visits: make(chan visit, maxVisits), closed: make(chan struct{})}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shift = s
	d.committed(offsets)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.shift = nil
		close(s.closed)
	}
}

// committed takes the offsets of a commit that has been applied. Each has all the clocks.
func (d *desk) committed(offsets []task.Offset) {
	var metadata string
	for i := 0; i < len(offsets) && metadata == ""; i++ {
		metadata = offsets[i].Metadata
	}
	d.shift.metadata.Store(&metadata)
}

// serve runs the scans that are waiting.
func (d *desk) serve() {
	s := d.shift
	if s == nil || len(s.visits) == 0 {
		return
	}
	for start := time.Now(); len(s.visits) > 0; {
		if time.Since(start) > serveFor {
			s.wake()
			return
		}
		if v := <-s.visits; v.ctx.Err() == nil {
			v.read()
		}
	}
}

// chase follows the end of one log. Under load the end never stands still, so it
// keeps an end that was seen until the copy has passed it.
type chase struct {
	goal      fetch.Observation
	currentAt int64
}

func (c *chase) advance(position int64, latest fetch.Observation) {
	if c.goal.At != 0 && position < c.goal.End {
		return
	}
	c.currentAt = max(c.currentAt, c.goal.At)
	if latest.End < 0 {
		return
	}
	c.goal = latest
	if position >= latest.End {
		c.currentAt = max(c.currentAt, latest.At)
	}
}

// follow notes how far a follower has applied each of its logs, and serves.
func (d *desk) follow(logs int, log func(i int) (position int64, end fetch.Observation)) {
	s := d.shift
	if s == nil || logs == 0 {
		return
	}
	if s.chases == nil {
		s.chases = make([]chase, logs)
	}
	currentAt := time.Now().UnixMilli()
	for i := range s.chases {
		s.chases[i].advance(log(i))
		currentAt = min(currentAt, s.chases[i].currentAt)
	}
	s.currentAt.Store(currentAt)
	d.serve()
}

// followChangelogs is follow for a standby. In an owner's restore the desk is closed.
func (d *desk) followChangelogs(logs []*changelog) {
	d.follow(len(logs), func(i int) (int64, fetch.Observation) {
		return logs[i].store.Position.Offset, logs[i].cursor.Observed()
	})
}

// read answers a request, if admit has nothing against the shift.
func (d *desk) read(
	ctx context.Context, store *storequery.Store, r *storequery.Request, admit func(*shift) error,
) (result storequery.Result, err error) {
	d.mu.RLock()
	s := d.shift
	if s == nil {
		d.mu.RUnlock()
		return result, r.Unavailable("its task is being restored or moved")
	}
	scans := store.Scans(r)
	err = admit(s)
	if err == nil && !scans {
		result, err = s.read(store, r)
	}
	d.mu.RUnlock()
	if err == nil && scans {
		result, err = s.visit(ctx, store, r)
	}
	if err != nil {
		return result, err
	}
	// Again, because the process may have stood still for any time before it read.
	return result, admit(s)
}

func (s *shift) read(store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	return store.Read(storequery.Copy{Stores: s.stores, Metadata: *s.metadata.Load(), Now: time.Now().UnixMilli()}, r)
}

func (s *shift) visit(ctx context.Context, store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	type answer struct {
		result storequery.Result
		err    error
	}
	waiting, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	answered := make(chan answer, 1)
	v := visit{waiting, func() {
		result, err := s.read(store, r)
		answered <- answer{result, err}
	}}
	for queue := s.visits; ; {
		select {
		case queue <- v:
			queue = nil
			s.wake()
		case a := <-answered:
			return a.result, a.err
		case <-s.closed:
			return storequery.Result{}, r.Unavailable("its task is being restored or moved")
		case <-waiting.Done():
			if ctx.Err() != nil {
				return storequery.Result{}, ctx.Err()
			}
			return storequery.Result{}, r.Unavailable("its task has been too busy to answer for %v", visitTimeout)
		}
	}
}
