package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/ratelimit"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/runtime/worker"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// globalConfig is what an instance's global tables have in common.
type globalConfig struct {
	disk           *recovery.Disk
	logs           recovery.Logs
	limits         *ratelimit.Limits
	task           task.Config
	commitInterval time.Duration
}

// globalTables is all of an instance's. Nothing in it changes after open, which comes before any task.
type globalTables struct {
	tables []*globalTable
	stores map[*topology.Store]*bytestore.Store
}

func newGlobalTables(layout *topology.Layout, logger *zap.Logger) *globalTables {
	all := &globalTables{stores: map[*topology.Store]*bytestore.Store{}}
	for _, sub := range layout.Subtopologies {
		if sub.Global {
			table := &globalTable{
				spec: layout.Task(sub, 0), logger: logger.With(zap.String("global_table", sub.Name)), loaded: make(chan struct{}),
			}
			all.tables = append(all.tables, table)
		}
	}
	return all
}

func (all *globalTables) open(ctx context.Context, config *globalConfig) error {
	for _, g := range all.tables {
		g.config = config
		if err := g.open(ctx); err != nil {
			return err
		}
		for i, store := range g.state.Stores() {
			all.stores[g.spec.Subtopology.Stores[i]] = store
		}
	}
	return nil
}

func (all *globalTables) awaitLoaded(ctx context.Context) error {
	for _, g := range all.tables {
		select {
		case <-g.loaded:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (all *globalTables) store(def *topology.Store) *bytestore.Store { return all.stores[def] }

func (all *globalTables) gates() map[*topology.Subtopology]*queryserver.Gate {
	gates := map[*topology.Subtopology]*queryserver.Gate{}
	for _, g := range all.tables {
		gates[g.spec.Subtopology] = &g.gate
	}
	return gates
}

// close closes the stores that were opened, and deletes those that are damaged.
func (all *globalTables) close() {
	for _, g := range slices.Backward(all.tables) {
		if g.state == nil {
			continue
		}
		err := g.config.disk.Close(g.directory(), g.state)
		if lifecycle.Damaged(err) || lifecycle.Damaged(g.state.Err()) {
			_ = g.config.disk.Delete(g.directory())
		}
	}
}

// globalTable is a task that every instance runs, whose offsets are in its own checkpoint
// and not in the group. One goroutine writes it, and the workers read its committed rows.
type globalTable struct {
	config *globalConfig
	spec   topology.Task
	logger *zap.Logger
	state  *bytestore.State
	gate   queryserver.Gate
	// targets are the inputs' ranges at the start. On passing their ends, it becomes nil and loaded is closed.
	targets map[record.TopicPartition]recovery.Range
	loaded  chan struct{}
}

func (g *globalTable) directory() string { return g.config.disk.Dir.Global(g.spec.Subtopology.Name) }

func (g *globalTable) open(ctx context.Context) (err error) {
	g.state, err = g.config.disk.Open(g.directory(), g.spec, g.logger)
	if err != nil {
		return err
	}
	now := time.Now().UnixMilli()
	g.targets, err = g.config.logs.Ranges(ctx, recovery.InputPartitions(g.spec))
	if err != nil {
		return err
	}
	if err := g.clearIfStale(ctx, now); err != nil {
		return err
	}
	positions := map[string]bytestore.Position{}
	for tp, held := range g.targets {
		position := g.state.Checkpoint.Inputs[recovery.InputKey(tp)]
		if position.Offset == 0 {
			position = held.FirstPosition(now)
		}
		positions[recovery.InputKey(tp)] = position
	}
	g.state.Checkpoint.Inputs = positions
	return nil
}

// clearIfStale empties the stores, unless their checkpoint shows them to be a prefix of the topic.
func (g *globalTable) clearIfStale(ctx context.Context, now int64) error {
	positions := map[record.TopicPartition]bytestore.Position{}
	for tp := range g.targets {
		if position, ok := g.state.Checkpoint.Inputs[recovery.InputKey(tp)]; ok {
			positions[tp] = position
		}
	}
	if err := recovery.FindTruncations(ctx, g.config.logs, positions, g.targets); err != nil {
		return err
	}
	reason := ""
	for tp, position := range positions {
		reason = cmp.Or(reason, g.targets[tp].StaleReason(position, now))
	}
	known := len(positions)
	if known < len(g.state.Checkpoint.Inputs) {
		reason = "it was read from another topic"
	}
	if reason == "" && known > 0 {
		return nil
	} else if reason != "" {
		g.logger.Warn("local state cannot be used; reading the topic again", zap.String("reason", reason))
	}
	for _, store := range g.state.Stores() {
		if err := g.state.Clear(store); err != nil {
			return err
		}
	}
	g.state.Checkpoint.Inputs = nil
	return nil
}

// run keeps the table up to date until ctx ends. An error must stop the instance.
func (g *globalTable) run(ctx context.Context) error {
	var replay *task.Replay
	for ctx.Err() == nil {
		err := g.follow(ctx, replay)
		failure, classified := errors.AsType[*task.Failure](err)
		_, outOfRange := errors.AsType[*fetch.OutOfRangeError](err)
		switch {
		case classified && failure.Replay != nil:
			replay = failure.Replay
		case classified:
			return failure.RecordError
		case outOfRange || lifecycle.Damaged(err):
			return fmt.Errorf("%w: global table %q must be read again: %w", errRestart, g.spec.Subtopology.Name, err)
		case err != nil:
			return fmt.Errorf("global table %q: %w", g.spec.Subtopology.Name, err)
		}
	}
	return nil
}

// follow runs the table's task from its checkpoint. It returns nil when ctx has ended.
func (g *globalTable) follow(ctx context.Context, replay *task.Replay) error {
	config := g.config.task
	config.Context = ctx
	config.Spec = g.spec
	config.State = g.state
	config.Replay = replay
	config.Wake = func() {}
	keys := make([]string, len(g.spec.Inputs))
	for i, input := range g.spec.Inputs {
		keys[i] = recovery.InputKey(input.TopicPartition)
		position := g.state.Checkpoint.Inputs[keys[i]]
		config.Offsets = append(config.Offsets, task.Offset{At: position.Offset, LeaderEpoch: position.LeaderEpoch})
	}
	t, err := task.New(config)
	if err != nil {
		return err
	}
	defer t.Close()
	fetched := wake.New()
	feeder := worker.NewFeeder(t, config.Offsets, g.config.logs, g.config.limits, fetched.Raise)
	defer feeder.Close()
	// No query comes before the table has loaded, as the instance has yet to join.
	g.gate.OpenFollower(g.state, fetched.Raise)
	defer g.gate.Close()
	tick := time.NewTicker(recovery.FollowerTick)
	defer tick.Stop()
	var committedAt time.Time
	var neverInterrupted atomic.Bool
	for ctx.Err() == nil {
		more, err := feeder.Turn(worker.TurnRecords, &neverInterrupted)
		if now := time.Now(); err == nil && g.commitDue(t, more, now.Sub(committedAt)) {
			err = g.commit(t, feeder)
			committedAt = now
		}
		err = errors.Join(err, g.state.Err(), g.state.FlushEvery(time.Now(), recovery.SaveInterval))
		if err != nil {
			return err
		}
		g.gate.Followed(len(keys), func(i int) (int64, fetch.Observation) {
			return g.state.Checkpoint.Inputs[keys[i]].Offset, feeder.Observed(i)
		})
		if !more {
			select {
			case <-fetched:
			case <-tick.C:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

func (g *globalTable) commitDue(t *task.Task, more bool, sinceLast time.Duration) bool {
	if sinceLast > recovery.CheckpointInterval {
		return true
	}
	return t.Changed() && (!more || t.UncommittedBytes() > recovery.BatchBytes || sinceLast > g.config.commitInterval)
}

func (g *globalTable) commit(t *task.Task, feeder *worker.Feeder) error {
	if err := t.Flush(); err != nil {
		return err
	}
	t.Drain(func(*task.Output) {}) // It has no sink and no changelog.
	positions := g.state.Checkpoint.Inputs
	loaded := true
	for i, offset := range feeder.Seal() {
		tp := g.spec.Inputs[i].TopicPartition
		position := positions[recovery.InputKey(tp)]
		position.Offset = offset.At
		position.LeaderEpoch = offset.LeaderEpoch
		if observed := feeder.Observed(i); observed.End >= 0 && offset.At >= observed.End {
			position.CaughtUp = observed.At
		}
		positions[recovery.InputKey(tp)] = position
		loaded = loaded && offset.At >= g.targets[tp].End
	}
	if err := t.ApplyCommit(task.Commit{Inputs: positions}); err != nil {
		return err
	}
	t.TrimCaches(0) // Lookups read the committed bytes.
	if loaded && g.targets != nil {
		g.targets = nil
		close(g.loaded)
	}
	return nil
}
