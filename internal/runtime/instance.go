package runtime

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/topology"
)

// instance is an application on one set of topics.
type instance struct {
	app    *App
	config *Config
	logger *zap.Logger
	dir    *statedir.Dir
	budget budget

	// alive ends when the instance must stop. working ends later, once the last
	// commits have had their time.
	alive, working context.Context
	end            context.CancelCauseFunc
	stopWorking    context.CancelFunc
	// closed is closed when every goroutine has ended and every store is closed.
	closed chan struct{}

	// start sets these, and they never change after.
	cluster      *cluster.Cluster
	catalog      *provision.Catalog
	destinations *destinations
	engine       *bytestore.Engine
	fetcher      *fetch.Fetcher
	member       *group.Member
	offsets      *txn.Offsets
	globals      map[*topology.Store]*bytestore.Store
	globalDesks  map[*topology.Subtopology]*desk
	restorers    chan struct{}
	closers      []func()

	slotsDone, background sync.WaitGroup
	memberDone            chan struct{}
	released              wake.Signal
	// caching counts the runs that share the budget for decoded values.
	caching atomic.Int64
	// checkingEra is a lock on checkedEra, the last era known to have begun after any reset.
	checkingEra chan struct{}
	checkedEra  group.MembershipEpoch
	directory   directory

	mu      sync.Mutex
	failure error
	workers []*worker
	slots   map[taskid.ID]*slot
	// idle describes the folders of tasks that have no slot.
	idle           map[taskid.ID]idleFolder
	era            group.MembershipEpoch // zero without an assignment
	stopping       bool
	pendingRelease *time.Timer
	purgeable      kadm.Offsets
	stalls         []Stall
}

func newInstance(app *App, dir *statedir.Dir) *instance {
	in := &instance{
		app: app, config: &app.config, logger: app.config.Logger, dir: dir, budget: splitBudget(app.config.MemoryBytes),
		closed: make(chan struct{}), released: wake.New(), restorers: make(chan struct{}, app.config.Workers),
		checkingEra: make(chan struct{}, 1),
		globals:     map[*topology.Store]*bytestore.Store{}, slots: map[taskid.ID]*slot{},
		idle: map[taskid.ID]idleFolder{}, purgeable: kadm.Offsets{},
	}
	for id, position := range dir.Positions() {
		in.idle[id] = idleFolder{position: position, since: time.Now()}
	}
	return in
}

// fail stops the instance. The first real failure is the one reported.
func (in *instance) fail(err error) {
	in.mu.Lock()
	if in.failure == nil || errors.Is(in.failure, errRestart) {
		in.failure = err
	}
	in.mu.Unlock()
	in.end(err)
}

func (in *instance) run(ctx context.Context) error {
	in.alive, in.end = context.WithCancelCause(ctx)
	in.working, in.stopWorking = context.WithCancel(context.WithoutCancel(ctx))
	if err := in.start(); err != nil && in.alive.Err() == nil {
		in.fail(err)
	}
	<-in.alive.Done()
	stopErr := in.stop(ctx.Err() != nil)
	in.mu.Lock()
	defer in.mu.Unlock()
	if errors.Is(in.failure, errRestart) && (stopErr != nil || ctx.Err() != nil) {
		return stopErr
	}
	return errors.Join(in.failure, stopErr)
}

// prepareTimeout bounds the checks at start, which may wait for a new cluster to
// make its own topics.
const prepareTimeout = time.Minute

func (in *instance) start() (err error) {
	in.cluster, err = in.app.Connect(in.alive)
	if err != nil {
		return err
	}
	in.closers = append(in.closers, in.cluster.Close)
	ctx, cancel := context.WithTimeout(in.alive, max(prepareTimeout, in.config.StartTimeout))
	defer cancel()
	in.catalog, err = provision.Prepare(ctx, in.cluster, in.config.Application)
	if err != nil {
		return err
	}
	in.destinations = newDestinations(in.alive, in.cluster, in.catalog)
	in.engine = bytestore.NewEngine(bytestore.Config{CacheBytes: int64(in.budget.pebble), Logger: in.logger, Tune: in.config.Pebble})
	in.fetcher = fetch.New(in.cluster, in.budget.fetched)
	in.closers = append(in.closers, in.engine.Close, in.fetcher.Close)
	// The last life of this process may have died in a transaction.
	in.fence(func(process string) bool { return process == in.dir.Process })
	in.background.Go(in.maintain)
	if err := in.startGlobals(); err != nil {
		return err
	}
	return in.join()
}

func (in *instance) fence(gone func(process string) bool) {
	if in.config.AtLeastOnce {
		return
	}
	if err := txn.Fence(in.alive, in.cluster, in.config.ID, in.config.TransactionTimeout, gone); err != nil && in.alive.Err() == nil {
		in.logger.Warn("cannot abort the transactions of processes that have gone; they will time out instead", zap.Error(err))
	}
}

func (in *instance) join() (err error) {
	in.member, err = group.NewMember(in.memberConfig())
	if err != nil {
		return err
	}
	in.closers = append(in.closers, in.member.Close)
	in.offsets, err = txn.NewOffsets(in.cluster, in.member)
	if err != nil {
		return err
	}
	in.closers = append(in.closers, in.offsets.Close)
	in.directory.opened.Store(true)
	in.background.Go(in.watchForStalls)
	in.memberDone = make(chan struct{})
	go func() {
		defer close(in.memberDone)
		if err := in.member.Run(in.working); err != nil {
			in.fail(err)
		}
	}()
	return nil
}

// stop commits what it can in most of the shutdown timeout, and spends the rest on
// leaving the group and closing the stores.
func (in *instance) stop(asked bool) error {
	timeout := in.config.ShutdownTimeout
	deadline, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	committing, cancel := context.WithTimeout(deadline, timeout*2/3)
	defer cancel()
	in.mu.Lock()
	in.stopping = true
	in.reassign(group.Assignment{})
	in.mu.Unlock()
	in.app.changed.Raise()
	for len(in.holdings().Active) > 0 && in.released.Wait(committing) {
	}
	unfinished := in.unfinished()
	in.stopWorking()
	go func() {
		defer close(in.closed)
		in.leave(asked, timeout/6)
		in.slotsDone.Wait()
		in.background.Wait()
		for i := len(in.closers) - 1; i >= 0; i-- {
			in.closers[i]()
		}
	}()
	select {
	case <-in.closed:
	case <-deadline.Done():
		if unfinished == "" {
			unfinished = "the stores are still closing"
		}
	}
	if unfinished == "" {
		return nil
	}
	return fmt.Errorf("the shutdown did not finish in %v: %s; nothing is lost, as uncommitted work is done again at the next start",
		timeout, unfinished)
}

// unfinished says which tasks have not made their last commit.
func (in *instance) unfinished() string {
	var reasons []string
	for _, stall := range in.busyWorkers() {
		reasons = append(reasons, stall.String())
	}
	if active := in.holdings().Active; len(active) > 0 {
		return strings.Join(append(reasons, fmt.Sprintf("tasks %v could not commit", active)), "; ")
	}
	return ""
}

// leave stays in the group only to come straight back: in the next instance, or
// under a name that the user chose for that purpose.
func (in *instance) leave(asked bool, timeout time.Duration) {
	if in.memberDone == nil {
		return
	}
	<-in.memberDone
	in.mu.Lock()
	failure := in.failure
	in.mu.Unlock()
	if failure == nil && in.config.Instance != "" || errors.Is(failure, errRestart) && !asked {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := in.member.Leave(ctx); err != nil {
		in.logger.Warn("cannot leave the group; others take over at the session timeout", zap.Error(err))
	}
}
