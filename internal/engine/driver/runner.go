package driver

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

const memtableBytes = 256 << 10

// runner is one task, through all its incarnations.
type runner struct {
	driver    *Driver
	spec      topology.Task
	state     *bytestore.State
	task      *task.Task
	committed []task.Offset
	fed       []int64
	// uncommitted counts the records taken since the last commit.
	uncommitted int
}

// dir keeps a global table apart from the tasks of a topic of the same name.
func (r *runner) dir() string {
	if r.spec.Subtopology.Global {
		return "global/" + r.spec.ID.Subtopology
	}
	return "tasks/" + r.spec.ID.String()
}

func (r *runner) close() error {
	if r.task != nil {
		r.task.Close()
	}
	state := r.state
	r.task = nil
	r.state = nil
	if state == nil {
		return nil
	}
	return errors.Join(state.Close(), r.driver.engine.Remove(r.dir()))
}

// rebuild makes the stores from nothing but their changelogs.
func (r *runner) rebuild() (err error) {
	r.state, err = r.driver.engine.Open(r.dir(), r.spec.Stores, memtableBytes)
	if err != nil {
		return err
	}
	for _, store := range r.state.Stores() {
		if store.Changelog == "" {
			continue
		}
		for _, logged := range r.driver.topic(store.Changelog).partitions[r.spec.ID.Partition] {
			if err := store.Restore(&logged); err != nil {
				return err
			}
		}
	}
	if err := r.state.Commit(); err != nil {
		return err
	}
	if r.spec.Subtopology.Global {
		clear(r.committed)
	}
	return r.start(nil)
}

func (r *runner) start(replay *task.Replay) (err error) {
	d := r.driver
	r.fed = nil
	r.uncommitted = 0
	for _, offset := range r.committed {
		r.fed = append(r.fed, offset.At)
	}
	r.task, err = task.New(task.Config{
		Context: task.WithMuted(context.Background(), d.muted), Layout: d.layout, Spec: r.spec, State: r.state, Offsets: r.committed,
		Topic:  func(name string) (*task.Destination, error) { return &d.topic(name).Destination, nil },
		Global: d.globalStore, Now: d.Now, Stats: d.stats, Replay: replay, SinkTopics: d.sinkTopics,
		Watermarks: d.watermarks, Waits: watermark.Config{IdleAfter: idleAfter},
		Muted: d.config.Muted, WriteOut: r.writeOut(),
		Wake: func() {
			select {
			case d.woken <- struct{}{}:
			default:
			}
		},
	})
	return err
}

func (r *runner) feed() {
	for i, in := range r.spec.Inputs {
		log := r.driver.topic(in.Topic).partitions[in.Partition]
		end := int64(len(log))
		if r.fed[i] < end {
			r.task.Enqueue(i, task.Batch{Records: log[r.fed[i]:], Next: end})
			r.fed[i] = end
		}
		if topic := in.Repartition(); topic != nil && topic.ForSink {
			r.driver.sinkTopics.noteEnd(in.TopicPartition, end)
		}
		r.task.ObserveEnd(i, task.End{Stable: end, HighWatermark: end, At: r.driver.now.UnixMilli()})
	}
}

// step handles at most one record, and reports whether anything happened.
func (r *runner) step() (bool, error) {
	r.feed()
	done, err := r.task.Process(1, new(atomic.Bool))
	if err != nil {
		return true, r.failed(err)
	}
	r.uncommitted += done
	if r.uncommitted < r.commitEvery() {
		return done > 0, nil
	}
	_, err = r.commit()
	return true, err
}

func (r *runner) commitEvery() int {
	if r.spec.Subtopology.Global {
		return 1
	}
	return r.driver.config.CommitEvery
}

func (r *runner) activeCalls() int {
	if _, retrying := r.task.RetryAt(); retrying {
		return 0
	}
	return r.task.ActiveCalls()
}

func (r *runner) tick() error { return r.between((*task.Task).Tick) }

func (r *runner) followWatermarks() error { return r.between((*task.Task).FollowWatermarks) }

// between runs work that no record causes.
func (r *runner) between(work func(*task.Task) error) error {
	r.feed()
	if err := work(r.task); err != nil {
		return r.failed(err)
	}
	if r.commitEvery() > 1 {
		return nil
	}
	_, err := r.commit()
	return err
}

// commit reports whether there was anything to commit, or to do again.
func (r *runner) commit() (bool, error) {
	if err := r.task.Flush(); err != nil {
		return true, r.failed(err)
	}
	r.uncommitted = 0
	if !r.task.Changed() {
		return false, nil
	}
	r.task.Drain(func(o *task.Output) {
		r.driver.topic(o.To.Topic).append(o.Partition, record.Raw{
			Key:     bytes.Clone(o.Key),
			Value:   bytes.Clone(o.Value),
			Headers: record.CloneHeaders(o.Headers),
			Time:    o.Time,
		})
	})
	r.committed = r.task.Seal()
	r.driver.changed = true
	err := r.task.ApplyCommit(task.Commit{})
	r.task.TrimCaches(r.driver.config.CacheBytes)
	return true, err
}

func (r *runner) failed(err error) error {
	failure, ok := errors.AsType[*task.Failure](err)
	switch {
	case !ok:
		return err
	case failure.Replay != nil:
		r.task.Close()
		return r.start(failure.Replay)
	case failure.Clean:
		if _, err := r.commit(); err != nil {
			return err
		}
	}
	return failure.RecordError
}
