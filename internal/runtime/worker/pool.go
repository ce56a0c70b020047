// Package worker runs active tasks, and commits their work.
//
// A [Pool] spreads tasks over a few workers. Each worker gives its tasks turns on one
// goroutine. At each commit interval it seals their work into one batch, and carries on
// while another goroutine commits that. It decides nothing about a task's fate: it
// reports each event to the task's [Owner], and does what package lifecycle answers.
//
// Only package runtime calls it. It reaches Kafka through [Committer], [Inputs] and [Redrives].
package worker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/runtime/ratelimit"
	"github.com/millrace/millrace/internal/topology"
)

// Committer is what a worker needs of a [txn.Writer]. Its calls never overlap.
type Committer interface {
	Connect(context.Context) error
	Commit(context.Context, txn.Batch) ([]txn.TaskResult, error)
	RoundTrip() time.Duration
	Close()
}

// Config sets up a [Pool].
type Config struct {
	// Workers is the most that are started.
	Workers        int
	CommitInterval time.Duration
	// CommitBytes is what one worker's tasks may hold for one commit.
	CommitBytes int
	// CommitTimeout is how long a commit may take. If it is set, commits are also sized to the rate at which Kafka takes them.
	CommitTimeout time.Duration
	// ThrottledAt returns when a broker last throttled a commit. It goes with CommitTimeout.
	ThrottledAt func() time.Time
	// CacheBytes is shared by the caches of all tasks.
	CacheBytes int
	// SpillDir takes the output that one call makes beyond CommitBytes, until it is committed. If it is empty, all stays in memory.
	SpillDir string
	// RevokeGrace is how long a function may take to return, once its task is revoked,
	// before its context ends.
	RevokeGrace time.Duration

	// NewCommitter is called once for each worker. They are numbered from zero.
	NewCommitter func(worker int) Committer
	Inputs       Inputs
	Redrives     Redrives
	// ConfirmedAt is [group.Member.ConfirmedAt].
	ConfirmedAt func(group.MembershipEpoch) time.Time

	// Orders holds the order that tasks obey. Whoever changes it must call [Pool.Wake]. Nil is a board that never has one.
	Orders *orders.Board
	// RefreshOrders, if set, brings Orders up to date before a task starts. It may fail only when its context ends.
	RefreshOrders func(context.Context) error
	// WriteOut, if set, returns the tables that a cut-over has asked a task to write out.
	WriteOut func(topology.Task) *task.WriteOut

	Limits *ratelimit.Limits
	Paused *atomic.Bool
	Stats  *taskstats.Stats
	Logger *zap.Logger
	// OnCommit hears of each commit's result, and of the time since its seal.
	OnCommit func(took time.Duration, err error)
	// Fail stops the instance, for an error that is no one task's.
	Fail func(error)
}

// shared is what a pool's workers and tasks have in common. It is safe for concurrent use.
type shared struct {
	Config
	// ctx ends the workers, and abandons their commits.
	ctx        context.Context
	goroutines sync.WaitGroup
	// caching counts the running tasks that share CacheBytes.
	caching atomic.Int64
}

// Pool is an instance's workers. It is safe for concurrent use.
type Pool struct {
	shared shared

	mu      sync.Mutex
	workers []*worker
	// placed keeps a task on one worker, and so on one transactional id, until it is released.
	placed map[taskid.ID]*worker
}

// NewPool returns a pool whose workers start when they are first needed, and end with ctx.
func NewPool(ctx context.Context, config Config) *Pool {
	config.Orders = cmp.Or(config.Orders, &orders.Board{})
	return &Pool{shared: shared{Config: config, ctx: ctx}, placed: map[taskid.ID]*worker{}}
}

// place picks the worker with the fewest tasks of the same sub-topology, and then with the fewest in all.
func (p *Pool) place(id taskid.ID) *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.placed[id]; w != nil {
		return w
	}
	same := map[*worker]int{}
	all := map[*worker]int{}
	for other, w := range p.placed {
		all[w]++
		if other.Subtopology == id.Subtopology {
			same[w]++
		}
	}
	someIdle := slices.ContainsFunc(p.workers, func(w *worker) bool { return all[w] == 0 })
	if len(p.workers) < p.shared.Workers && !someIdle {
		p.workers = append(p.workers, startWorker(&p.shared, len(p.workers)))
	}
	p.placed[id] = slices.MinFunc(p.workers, func(a, b *worker) int {
		return cmp.Or(cmp.Compare(same[a], same[b]), cmp.Compare(all[a], all[b]))
	})
	return p.placed[id]
}

// Release forgets the worker of a task that the instance no longer owns.
func (p *Pool) Release(id taskid.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.placed, id)
}

// Wake has every worker give its tasks a turn.
func (p *Pool) Wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workers {
		w.wakeUp.Raise()
	}
}

// Activity is what one worker is doing. Two that are equal are of the same call.
type Activity struct {
	Task   taskid.ID
	Step   string
	Offset int64
	// Turn counts the times that the Worker has taken a task up.
	Worker int
	Turn   uint64
}

// Busy returns the activity of each worker that is inside a task.
func (p *Pool) Busy() (busy []Activity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for number, w := range p.workers {
		turn := w.turns.Load()
		if t := w.current.Load(); t != nil {
			step, offset := t.task.Activity()
			busy = append(busy, Activity{Task: t.task.Spec().ID, Step: step, Offset: offset, Worker: number, Turn: turn})
		}
	}
	return busy
}

// Wait returns when the pool's context has ended, and every goroutine with it.
// No call of Start may be under way or follow.
func (p *Pool) Wait() { p.shared.goroutines.Wait() }
