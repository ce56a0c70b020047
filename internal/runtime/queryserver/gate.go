package queryserver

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

// Gate lets queries reach one task's stores. It is open only while they are whole, so
// a restore is never mistaken for a missing key. The zero value is closed.
//
// Only the goroutine that has the stores calls its exported methods. A get reads
// committed rows on the query's own goroutine. A scan waits for [Gate.Serve], which is
// called between records and between commits.
type Gate struct {
	// mu is held for reading during a get, so that the stores outlast it.
	mu sync.RWMutex
	// view is nil while the gate is closed. Whoever has the stores may read it without mu.
	view *readView
	// commits is also raised when the gate closes.
	commits commitSignal
}

// readView is what queries see from one opening of a gate to its closing.
type readView struct {
	stores []*bytestore.Store
	// epoch is zero for a follower: a standby or a global table.
	epoch  group.MembershipEpoch
	wake   func()
	scans  chan scanRequest
	closed chan struct{}
	// metadata is an active task's committed offset metadata, which holds its clocks.
	metadata atomic.Pointer[string]
	// currentAt is when a follower last lacked nothing, in Unix milliseconds.
	currentAt atomic.Int64
	catchUps  []catchUpTracker
}

// scanRequest is a scan that waits its turn.
type scanRequest struct {
	ctx  context.Context
	read func()
}

const (
	maxWaitingScans = 64
	// serveFor is how long scans may keep a worker from its records at a stretch.
	serveFor = time.Millisecond
	// scanTimeout gives up on a worker that is stuck in a function.
	scanTimeout = 3 * time.Second
)

// OpenActive opens the gate of a task that is owned in an epoch. Wake must lead to a call of Serve.
func (g *Gate) OpenActive(state *bytestore.State, epoch group.MembershipEpoch, offsets []task.Offset, wake func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.view = &readView{
		stores: state.Stores(), epoch: epoch, wake: wake, scans: make(chan scanRequest, maxWaitingScans), closed: make(chan struct{}),
	}
	g.Committed(offsets)
}

// OpenFollower opens the gate of a standby or a global table. Wake must lead to a call of Followed.
func (g *Gate) OpenFollower(state *bytestore.State, wake func()) { g.OpenActive(state, 0, nil, wake) }

// Close waits for the gets under way, and refuses the scans that are waiting.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.view.closed)
	g.view = nil
	g.commits.raise()
}

// Committed takes the offsets of a commit that has been applied. Each has all the clocks.
func (g *Gate) Committed(offsets []task.Offset) {
	var metadata string
	for i := 0; i < len(offsets) && metadata == ""; i++ {
		metadata = offsets[i].Metadata
	}
	g.view.metadata.Store(&metadata)
	g.commits.raise()
}

// Serve runs the scans that are waiting.
func (g *Gate) Serve() {
	v := g.view
	if v == nil || len(v.scans) == 0 {
		return
	}
	for start := time.Now(); len(v.scans) > 0; {
		if time.Since(start) > serveFor {
			v.wake()
			return
		}
		scan := <-v.scans
		if scan.ctx.Err() == nil {
			scan.read()
		}
	}
}

// Followed notes how far a follower has applied each of its logs, and then serves.
func (g *Gate) Followed(logs int, log func(i int) (position int64, end fetch.Observation)) {
	v := g.view
	if v == nil || logs == 0 {
		return
	}
	if v.catchUps == nil {
		v.catchUps = make([]catchUpTracker, logs)
	}
	currentAt := time.Now().UnixMilli()
	for i := range v.catchUps {
		v.catchUps[i].advance(log(i))
		currentAt = min(currentAt, v.catchUps[i].currentAt)
	}
	v.currentAt.Store(currentAt)
	g.Serve()
}

// catchUpTracker finds when a follower last had all of one log. Under load the end never
// stands still, so it keeps an end that was seen until the follower has passed it.
type catchUpTracker struct {
	goal      fetch.Observation
	currentAt int64
}

func (c *catchUpTracker) advance(position int64, latest fetch.Observation) {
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

// read answers a request, if admit has nothing against the view.
func (g *Gate) read(
	ctx context.Context, store *storequery.Store, r *storequery.Request, admit func(*readView) error,
) (result storequery.Result, err error) {
	g.mu.RLock()
	v := g.view
	if v == nil {
		g.mu.RUnlock()
		return result, r.Unavailable("its task is being restored or moved")
	}
	scans := store.Scans(r)
	err = admit(v)
	if err == nil && !scans {
		result, err = v.read(store, r)
	}
	g.mu.RUnlock()
	if err == nil && scans {
		result, err = v.scan(ctx, store, r)
	}
	if err != nil {
		return result, err
	}
	// Again, because the process may have stood still for any time before it read.
	return result, admit(v)
}

func (v *readView) read(store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	return store.Read(storequery.Copy{Stores: v.stores, Metadata: *v.metadata.Load(), Now: time.Now().UnixMilli()}, r)
}

// scan has the goroutine that has the stores read them, and waits for its answer.
func (v *readView) scan(ctx context.Context, store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	type answer struct {
		result storequery.Result
		err    error
	}
	waiting, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	answered := make(chan answer, 1)
	request := scanRequest{waiting, func() {
		result, err := v.read(store, r)
		answered <- answer{result, err}
	}}
	for queue := v.scans; ; {
		select {
		case queue <- request:
			queue = nil
			v.wake()
		case a := <-answered:
			return a.result, a.err
		case <-v.closed:
			return storequery.Result{}, r.Unavailable("its task is being restored or moved")
		case <-waiting.Done():
			if ctx.Err() != nil {
				return storequery.Result{}, ctx.Err()
			}
			return storequery.Result{}, r.Unavailable("its task has been too busy to answer for %v", scanTimeout)
		}
	}
}
