package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/runtime/worker"
	"github.com/millrace/millrace/internal/topology"
)

// instance is an application on one set of topics. It builds the parts, starts them and
// stops them, on the goroutine that called Run. No part points back to it.
type instance struct {
	config  *Config
	process *process
	local   *localState
	// first is false once the application has started, and so must wait out any outage.
	first bool

	// Any goroutine may use these.
	life     *lifetime
	tasks    *taskManager
	watchdog *watchdog
	hanging  hangingTransactions
	// fetcher is nil until the instance has its topics.
	fetcher atomic.Pointer[fetch.Fetcher]
	// queries is nil until the global tables have loaded.
	queries atomic.Pointer[queryserver.Server]
	// closed is closed when every goroutine has ended and every store is closed.
	closed chan struct{}

	// These are nil if the start did not get so far.
	member     *group.Member
	memberDone chan struct{}
	workers    *worker.Pool
	// bound is also nil unless the run is bounded.
	bound *boundKeeper

	background sync.WaitGroup
	// closers run in reverse, after the last goroutine.
	closers []func()
}

// resources is what an instance has before it joins the group. It never changes, and each part is safe for concurrent use.
type resources struct {
	cluster      *cluster.Cluster
	catalog      *provision.Catalog
	control      *meta.Follower
	destinations *destinations
	logs         *recovery.KafkaLogs
	disk         *recovery.Disk
	redrives     *redrives
	purger       *purger
	globals      *globalTables
	watermarks   *watermark.Exchange
	orders       *orders.Board
}

func newInstance(ctx context.Context, config *Config, p *process, local *localState, first bool) *instance {
	return &instance{
		config: config, process: p, local: local, first: first, life: newLifetime(ctx), closed: make(chan struct{}),
		tasks:    newTaskManager(local.dir, config.Assignment.AcceptableLag, p.stateChanged, config.Logger),
		watchdog: &watchdog{timeout: config.StallTimeout, logger: config.Logger},
	}
}

// run takes the context that the instance was made with.
func (in *instance) run(ctx context.Context) error {
	if err := in.start(); err != nil && in.life.alive.Err() == nil {
		in.life.fail(err)
	}
	<-in.life.alive.Done()
	stopErr := in.stop(ctx.Err() != nil)
	failure := in.life.err()
	if errors.Is(failure, errRestart) && (ctx.Err() != nil || !in.hasClosed()) {
		return stopErr
	}
	// A last commit that an outage has held up is no reason not to start again.
	return errors.Join(failure, stopErr)
}

func (in *instance) hasClosed() bool {
	select {
	case <-in.closed:
		return true
	default:
		return false
	}
}

// snapshot returns the application's state, and its tasks in no order.
func (in *instance) snapshot() (State, []taskSnapshot) {
	state, tasks := in.tasks.snapshot()
	if state == Stopping && in.life.restarting() {
		state = Starting
	}
	return state, tasks
}

// unreadable says which partition has a hanging transaction or has given nothing for too long, if any has.
func (in *instance) unreadable() error {
	if err := in.hanging.err(); err != nil {
		return err
	}
	fetcher := in.fetcher.Load()
	if fetcher == nil {
		return nil
	}
	return fetcher.Unreadable(fetch.UnreadableAfter)
}

// Starting.

func (in *instance) start() error {
	r, err := in.prepare()
	if err != nil {
		return err
	}
	in.process.shadow.follow(r, in.config.Logger)
	// The last life of this process may have died in a transaction.
	in.fence(r.cluster, func(process string) bool { return process == in.local.dir.Process })
	in.startMaintenance(r)
	in.startRelays(r)
	if err := in.resolveBound(r); err != nil {
		return err
	}
	if err := in.startGlobalTables(r); err != nil {
		return err
	}
	return in.join(r)
}

// prepareTimeout bounds the checks at start, which may wait for a new cluster to
// make its own topics.
const prepareTimeout = time.Minute

// startup returns the bounds of the start. Only the first gives up, since a wrong address then looks like an outage.
func (in *instance) startup() (connectTimeout time.Duration, startup provision.Startup) {
	startup.Waiting = func(reason error) { in.process.waiting.Store(&reason) }
	if !in.config.AtLeastOnce {
		startup.TransactionalID = txn.TransactionalID(in.config.ID, in.local.dir.Process, 0)
	}
	startup.Timeout = max(prepareTimeout, in.config.StartTimeout)
	startup.Patient = !in.first
	if startup.Patient {
		return math.MaxInt64, startup
	}
	return in.config.StartTimeout, startup
}

// prepare connects, and makes sure of the topics.
func (in *instance) prepare() (*resources, error) {
	config := in.config
	connectTimeout, startup := in.startup()
	kafka := &in.process.kafka
	kafka.expectAnswer(time.Now())
	options := append(slices.Clip(config.Client), kgo.WithHooks(kafka))
	c, err := cluster.Connect(in.life.alive, options, connectTimeout, config.Logger)
	if err != nil {
		return nil, err
	}
	in.closers = append(in.closers, c.Close)
	in.background.Go(func() { kafka.probe(in.life.alive, c.Client) })
	catalog, err := provision.Prepare(in.life.alive, c, config.Application, startup)
	if err != nil {
		return nil, err
	}
	for _, warning := range catalog.Layout.TimeWarnings() {
		config.Logger.Warn("results may depend on timing", zap.String("cause", warning))
	}
	in.process.limits.Restart(catalog.Control)
	budget := splitBudget(config.MemoryBytes)
	fetcher := fetch.New(c, budget.fetched)
	in.fetcher.Store(fetcher)
	in.closers = append(in.closers, fetcher.Close)
	globals := newGlobalTables(catalog.Layout, config.Logger)
	writeBytes := func() int { return budget.writeBytes(in.tasks.databases() + len(globals.tables)) }
	return &resources{
		cluster:      c,
		catalog:      catalog,
		control:      meta.NewFollower(c, catalog.Topics[topology.MetaTopic(config.ID)], catalog.Control),
		destinations: newDestinations(in.life.alive, c, catalog),
		logs:         &recovery.KafkaLogs{Cluster: c, Catalog: catalog, Fetcher: fetcher},
		disk: &recovery.Disk{
			Engine: in.local.engine, Dir: in.local.dir, ClusterID: c.ID, ResetEpoch: catalog.Epoch, WriteBytes: writeBytes,
			Kept: &in.local.kept, Restarting: in.life.restarting,
		},
		redrives:   newRedrives(c, fetcher, catalog),
		purger:     newPurger(c),
		globals:    globals,
		watermarks: watermark.NewExchange(),
		orders:     &orders.Board{},
	}, nil
}

// fence aborts the open transactions of the processes that gone selects.
func (in *instance) fence(c *cluster.Cluster, gone func(process string) bool) {
	if in.config.AtLeastOnce {
		return
	}
	err := txn.Fence(in.life.alive, c, in.config.ID, in.config.TransactionTimeout, gone)
	if err != nil && in.life.alive.Err() == nil {
		in.config.Logger.Warn("cannot abort the transactions of processes that have gone; they will time out instead", zap.Error(err))
	}
}

func (in *instance) startMaintenance(r *resources) {
	m := &maintenance{config: in.config, resources: r, tasks: in.tasks, fail: in.life.fail}
	c := &controlLoop{config: in.config, resources: r, limits: in.process.limits, member: in.memberName(), fail: in.life.fail}
	h := &hangingSearch{config: in.config, resources: r, tasks: in.tasks, found: &in.hanging}
	in.background.Go(func() { m.run(in.life.alive) })
	in.background.Go(func() { h.run(in.life.alive) })
	c.start(in.life.alive, &in.background)
}

// startGlobalTables returns once every global table has caught up, so that no task
// looks a key up in half a table.
func (in *instance) startGlobalTables(r *resources) error {
	config := &globalConfig{
		disk: r.disk, logs: r.logs, limits: in.process.limits, task: in.taskConfig(r), commitInterval: in.config.CommitInterval,
	}
	working := task.WithMuted(in.life.working, in.process.shadow.muted)
	// Tasks read the stores to their last, so those close after them.
	in.closers = append(in.closers, r.globals.close)
	if err := r.globals.open(in.life.alive, config); err != nil {
		return err
	}
	for _, table := range r.globals.tables {
		in.background.Go(func() {
			if err := table.run(working); err != nil {
				in.life.fail(err)
			}
		})
	}
	return r.globals.awaitLoaded(in.life.alive)
}

// taskConfig returns what the configurations of all tasks have in common.
func (in *instance) taskConfig(r *resources) task.Config {
	return task.Config{
		Layout: r.catalog.Layout, Topic: r.destinations.get, Global: r.globals.store,
		Now: time.Now, Stats: in.process.stats, Tracing: in.config.Tracing,
		Watermarks: r.watermarks, Waits: in.config.Waits,
		Signature: []byte(r.redrives.signature), AtLeastOnce: in.config.AtLeastOnce,
		SinkTopics: newSinkTopics(r),
	}
}

// join builds all that needs the group's member, and then runs that.
func (in *instance) join(r *resources) error {
	polls := in.newPoller(r)
	member, err := group.NewMember(in.memberConfig(r, polls))
	if err != nil {
		return err
	}
	in.member = member
	in.closers = append(in.closers, member.Close)
	offsets, err := txn.NewOffsets(r.cluster, member)
	if err != nil {
		return err
	}
	in.closers = append(in.closers, offsets.Close)
	workers := worker.NewPool(in.life.working, in.workerConfig(r, offsets, polls))
	in.workers = workers
	r.orders.Watch(workers.Wake)
	in.startPoller(polls, workers)
	stats := in.process.stats
	in.tasks.hooks = managerHooks{
		spec:      func(id taskid.ID) topology.Task { return taskSpec(r.catalog.Layout, id) },
		supervise: in.taskServices(r, offsets).supervise,
		release: func(id taskid.ID) {
			workers.Release(id)
			stats.Forget(id)
		},
		rejoin: member.Rejoin,
		fail:   in.life.fail,
	}
	in.queries.Store(queryserver.New(in.life.working, queryserver.Config{
		Layout: r.catalog.Layout, Process: in.local.dir.Process, SessionTimeout: in.config.SessionTimeout,
		Group: member, Tasks: in.tasks, Globals: r.globals.gates(),
	}))
	in.background.Go(func() { in.watchdog.run(in.life.alive, workers, in.tasks) })
	in.memberDone = make(chan struct{})
	go func() {
		defer close(in.memberDone)
		if err := member.Run(in.life.working); err != nil {
			in.life.fail(err)
		}
	}()
	return nil
}

func (in *instance) newPoller(r *resources) *poller {
	config := in.config
	return &poller{
		cluster: r.cluster, group: config.ID, commitInterval: config.CommitInterval, logger: config.Logger,
		resolver: watermark.NewResolver(r.catalog.Layout, config.Waits), exchange: r.watermarks,
		layout: r.catalog.Layout, inputs: r.catalog.AllInputs(), board: r.orders, bound: in.bound,
		nudge: wake.New(), membersChanged: wake.New(),
	}
}

func (in *instance) startPoller(polls *poller, workers *worker.Pool) {
	polls.published = workers.Wake
	in.background.Go(func() {
		if err := polls.run(in.life.working); err != nil {
			in.life.fail(fmt.Errorf("poll the group's progress: %w", err))
		}
	})
}

func (in *instance) memberName() string { return cmp.Or(in.config.Instance, in.local.dir.Process) }

func (in *instance) memberConfig(r *resources, polls *poller) group.Config {
	config := in.config
	return group.Config{
		Cluster: r.cluster, Group: config.ID, Instance: in.memberName(), SessionTimeout: config.SessionTimeout,
		Settings: config.Assignment, Assign: config.Assign,
		Profile: group.Profile{
			Process: in.local.dir.Process, Workers: config.Workers, Tags: config.Tags, Address: in.process.advertised(),
			Revision: r.catalog.Revision, Subtopologies: describeSubtopologies(r.catalog.Layout), PollsWatermarks: true,
			ObeysOrders: true, BoundedRun: in.bound.profile(), WindowLifetimes: r.catalog.Layout.WindowLifetimes(),
			HoldingStores: r.catalog.Layout.HoldingStores(), FeedbackTopics: r.catalog.Layout.FeedbackTopics(),
		},
		OwnedTasks: in.tasks.subscribe,
		Assigned: func(epoch group.MembershipEpoch, a group.Assignment) {
			in.queries.Load().Rebalanced()
			polls.rebalanced()
			in.tasks.assigned(epoch, a)
		},
		Evicted: in.tasks.evicted,
		Led: func(live []string) {
			gone := func(process string) bool { return !slices.Contains(live, process) }
			in.background.Go(func() { in.fence(r.cluster, gone) })
		},
	}
}

// smallestChunk keeps a commit on a small budget from taking many round trips.
const smallestChunk = 512 << 10

// revokeGrace is how long a function may take to return, once its task is wanted
// elsewhere, before its context ends.
const revokeGrace = time.Second

func (in *instance) workerConfig(r *resources, offsets *txn.Offsets, polls *poller) worker.Config {
	config := in.config
	budget := splitBudget(config.MemoryBytes)
	commitBytes := budget.uncommitted / config.Workers
	process := in.local.dir.Process
	newWriter := func(number int) worker.Committer {
		writer := txn.Config{
			Cluster: r.cluster, Offsets: offsets, Group: config.ID, Timeout: config.TransactionTimeout,
			MaxBatchBytes: r.destinations.maxBatchBytes, ChunkBytes: max(commitBytes/4, smallestChunk),
			OnThrottle: in.process.metrics.noteThrottle,
		}
		if config.AtLeastOnce {
			writer.Stages = changelogStages(r.catalog.Layout)
		} else {
			writer.TransactionalID = txn.TransactionalID(config.ID, process, number)
		}
		return txn.NewWriter(writer)
	}
	return worker.Config{
		Workers: config.Workers, CommitInterval: config.CommitInterval, CommitBytes: commitBytes, CacheBytes: budget.decoded,
		CommitTimeout: config.TransactionTimeout, ThrottledAt: in.process.metrics.throttledAt, SpillDir: in.local.dir.Scratch(),
		RevokeGrace:  min(revokeGrace, config.ShutdownTimeout/4),
		NewCommitter: newWriter, Inputs: r.logs, Redrives: r.redrives, ConfirmedAt: in.member.ConfirmedAt,
		Limits: in.process.limits, Paused: &in.process.paused, Stats: in.process.stats, Logger: config.Logger,
		WriteOut: r.writeOutOf,
		OnCommit: func(took time.Duration, err error) {
			in.process.metrics.noteCommit(took, err)
			in.hanging.noteCommit(err, config.Logger)
			polls.committed()
		},
		Fail: in.life.fail, Orders: r.orders, RefreshOrders: r.refreshOrders,
	}
}

func (in *instance) taskServices(r *resources, offsets *txn.Offsets) *taskServices {
	config := in.config
	return &taskServices{
		manager: in.tasks, workers: in.workers, resets: newResetCheck(r.cluster, r.catalog), purger: r.purger,
		metrics: &in.process.metrics, taskConfig: in.taskConfig(r), onRestore: in.process.onRestore, logger: config.Logger,
		recovery: &recovery.Config{
			Catalog: r.catalog, Disk: r.disk, Group: in.member, Offsets: offsets, Logs: r.logs, Snapshots: in.process.snapshots,
			History: provision.NewHistory(r.cluster, r.catalog),
			Limits:  in.process.limits, Stats: in.process.stats, Permits: make(chan struct{}, config.Workers),
			StampOffsets: r.catalog.Stamps(r.cluster), AtLeastOnce: config.AtLeastOnce,
			SessionTimeout: config.SessionTimeout, TransactionTimeout: config.TransactionTimeout,
		},
	}
}

// Stopping.

// stop commits what it can in most of the shutdown timeout, and spends the rest on
// leaving the group and closing the stores.
func (in *instance) stop(asked bool) error {
	timeout := in.config.ShutdownTimeout
	deadline, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	committing, cancel := context.WithTimeout(deadline, timeout*2/3)
	defer cancel()
	in.tasks.revokeAll(committing)
	unfinished := in.unfinished()
	in.life.stopWorking()
	go func() {
		defer close(in.closed)
		in.leave(asked, timeout/6)
		in.tasks.wait()
		if in.workers != nil {
			in.workers.Wait()
		}
		in.background.Wait()
		for _, closer := range slices.Backward(in.closers) {
			closer()
		}
	}()
	select {
	case <-in.closed:
	case <-deadline.Done():
		unfinished = cmp.Or(unfinished, "the stores are still closing")
	}
	if unfinished == "" {
		return nil
	}
	return fmt.Errorf("the shutdown did not finish in %v: %s; nothing is lost, as uncommitted work is done again at the next start",
		timeout, unfinished)
}

// unfinished says which tasks have not made their last commit.
func (in *instance) unfinished() string {
	owned := in.tasks.owned()
	if len(owned) == 0 {
		return ""
	}
	var reasons []string
	for _, activity := range in.workers.Busy() {
		reasons = append(reasons, stallOf(activity, time.Now()).String())
	}
	return strings.Join(append(reasons, fmt.Sprintf("tasks %v could not commit", owned)), "; ")
}

// leave stays in the group only to come straight back: in the next instance, or
// under a name that the user chose for that purpose, unless its run is complete.
func (in *instance) leave(asked bool, timeout time.Duration) {
	if in.memberDone == nil {
		return
	}
	<-in.memberDone
	failure := in.life.err()
	if failure == nil && in.config.Instance != "" && !in.process.bounded.drained() || errors.Is(failure, errRestart) && !asked {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := in.member.Leave(ctx); err != nil {
		in.config.Logger.Warn("cannot leave the group; others take over at the session timeout", zap.Error(err))
	}
}
