package runtime

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// global keeps one global table. It is a task that every instance runs, whose
// offsets are in its own store and not in the group.
type global struct {
	in     *instance
	spec   topology.Task
	logger *zap.Logger
	state  *bytestore.State
	desk   desk
	// targets are the inputs' ends at the start. loaded is closed on passing them.
	targets map[record.TopicPartition]logRange
	loaded  chan struct{}
}

// startGlobals returns once every global table has caught up, so that no task
// looks a key up in half a table.
func (in *instance) startGlobals() error {
	var all []*global
	in.globalDesks = map[*topology.Subtopology]*desk{}
	for _, group := range in.catalog.Layout.Subtopologies {
		if !group.Global {
			continue
		}
		g := &global{
			in:     in,
			spec:   in.catalog.Layout.Task(group, 0),
			logger: in.logger.With(zap.String("global_table", group.Name)),
			loaded: make(chan struct{}),
		}
		if err := g.open(); err != nil {
			return err
		}
		all = append(all, g)
		in.globalDesks[group] = &g.desk
	}
	for _, g := range all {
		in.background.Go(g.keep)
	}
	for _, g := range all {
		select {
		case <-g.loaded:
		case <-in.alive.Done():
			return in.alive.Err()
		}
	}
	return nil
}

func (g *global) open() (err error) {
	in, folder := g.in, g.in.dir.Global(g.spec.Subtopology.Name)
	g.state, err = in.openState(folder, g.spec, g.logger)
	if err != nil {
		return err
	}
	// Tasks read the store to their last, so it closes after them.
	in.closers = append(in.closers, func() {
		if err := g.state.Close(); damaged(err) || damaged(g.state.Err()) {
			_ = in.discard(folder)
		}
	})
	for i, store := range g.state.Stores() {
		in.globals[g.spec.Subtopology.Stores[i]] = store
	}
	now := time.Now().UnixMilli()
	g.targets, err = in.ranges(in.alive, inputPartitions(g.spec))
	if err != nil {
		return err
	}
	if err := g.checkProof(now); err != nil {
		return err
	}
	proof := map[string]bytestore.Position{}
	for tp, held := range g.targets {
		position := g.state.Checkpoint.Inputs[inputKey(tp)]
		if position.Offset == 0 {
			position = bytestore.Position{TopicID: held.topic.ID.String(), Offset: held.start, CaughtUp: now}
		}
		proof[inputKey(tp)] = position
	}
	g.state.Checkpoint.Inputs = proof
	return nil
}

func (g *global) checkProof(now int64) error {
	reason, known := "", 0
	for tp, held := range g.targets {
		if position, ok := g.state.Checkpoint.Inputs[inputKey(tp)]; ok {
			known++
			if reason == "" {
				reason = g.in.distrust(position, held, now)
			}
		}
	}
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

func (g *global) keep() {
	var replay *task.Replay
	for g.in.working.Err() == nil {
		err := g.follow(g.in.working, replay)
		failure, blamed := errors.AsType[*task.Failure](err)
		_, outOfRange := errors.AsType[*fetch.OutOfRangeError](err)
		switch {
		case blamed && failure.Replay != nil:
			replay = failure.Replay
			continue
		case blamed:
			g.in.fail(failure.RecordError)
		case outOfRange || damaged(err):
			g.in.fail(fmt.Errorf("%w: global table %q must be read again: %w", errRestart, g.spec.Subtopology.Name, err))
		case err != nil:
			g.in.fail(fmt.Errorf("global table %q: %w", g.spec.Subtopology.Name, err))
		}
		return
	}
}

func (g *global) follow(ctx context.Context, replay *task.Replay) error {
	offsets := make([]task.Offset, len(g.spec.Inputs))
	for i, input := range g.spec.Inputs {
		offsets[i].At = g.state.Checkpoint.Inputs[inputKey(input.TopicPartition)].Offset
	}
	config := g.in.taskConfig(ctx, g.spec, g.state, offsets)
	config.Replay = replay
	t, err := task.New(config)
	if err != nil {
		return err
	}
	defer t.Close()
	news := wake.New()
	feeder := g.in.newFeeder(t, news.Raise)
	defer feeder.close()
	// No query comes before the table has loaded, as the instance has yet to join.
	defer g.desk.open(g.state, 0, nil, news.Raise)()
	keys := make([]string, len(g.spec.Inputs))
	for i, input := range g.spec.Inputs {
		keys[i] = inputKey(input.TopicPartition)
	}
	tick := time.NewTicker(followerTick)
	defer tick.Stop()
	for committedAt := (time.Time{}); ctx.Err() == nil; {
		more, err := feeder.turn(turnRecords, new(atomic.Bool))
		if now := time.Now(); err == nil && (t.Changed() && (!more || t.UncommittedBytes() > restoreBatchBytes ||
			now.Sub(committedAt) > g.in.config.CommitInterval) || now.Sub(committedAt) > proofInterval) {
			err = g.commit(t, feeder)
			committedAt = now
		}
		err = errors.Join(err, g.state.Err(), g.state.FlushEvery(time.Now(), saveInterval))
		if err != nil {
			return err
		}
		g.desk.follow(len(keys), func(i int) (int64, fetch.Observation) {
			return g.state.Checkpoint.Inputs[keys[i]].Offset, feeder.inputs[i].cursor.Observed()
		})
		if !more {
			select {
			case <-news:
			case <-tick.C:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

func (g *global) commit(t *task.Task, feeder *feeder) error {
	if err := t.Flush(); err != nil {
		return err
	}
	t.Drain(func(*task.Output) {}) // It has no sink and no changelog.
	loaded := true
	for i, offset := range t.Seal() {
		tp, observed := g.spec.Inputs[i].TopicPartition, feeder.inputs[i].cursor.Observed()
		position := g.state.Checkpoint.Inputs[inputKey(tp)]
		position.Offset = offset.At
		if observed.End >= 0 && offset.At >= observed.End {
			position.CaughtUp = observed.At
		}
		g.state.Checkpoint.Inputs[inputKey(tp)] = position
		loaded = loaded && offset.At >= g.targets[tp].end
	}
	if err := t.Committed(); err != nil {
		return err
	}
	t.TrimCaches(0) // Lookups read the committed bytes.
	if loaded && g.targets != nil {
		g.targets = nil
		close(g.loaded)
	}
	return nil
}
