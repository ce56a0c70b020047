package driver

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

const memtableBytes = 256 << 10

// slot is one task, through all its incarnations.
type slot struct {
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
func (s *slot) dir() string {
	if s.spec.Subtopology.Global {
		return "global/" + s.spec.ID.Subtopology
	}
	return "tasks/" + s.spec.ID.String()
}

func (s *slot) close() error {
	if s.task != nil {
		s.task.Close()
	}
	state := s.state
	s.task = nil
	s.state = nil
	if state == nil {
		return nil
	}
	return errors.Join(state.Close(), s.driver.engine.Remove(s.dir()))
}

// rebuild makes the stores from nothing but their changelogs.
func (s *slot) rebuild() (err error) {
	s.state, err = s.driver.engine.Open(s.dir(), s.spec.Stores, memtableBytes)
	if err != nil {
		return err
	}
	for _, store := range s.state.Stores() {
		if store.Changelog == "" {
			continue
		}
		for _, r := range s.driver.topic(store.Changelog).partitions[s.spec.ID.Partition] {
			if err := store.Restore(&r); err != nil {
				return err
			}
		}
	}
	if err := s.state.Commit(); err != nil {
		return err
	}
	if s.spec.Subtopology.Global {
		clear(s.committed)
	}
	return s.start(nil)
}

func (s *slot) start(replay *task.Replay) (err error) {
	d := s.driver
	s.fed = nil
	s.uncommitted = 0
	for _, offset := range s.committed {
		s.fed = append(s.fed, offset.At)
	}
	s.task, err = task.New(task.Config{
		Context: context.Background(), Layout: d.layout, Spec: s.spec, State: s.state, Offsets: s.committed,
		Topic:  func(name string) (*task.Destination, error) { return &d.topic(name).Destination, nil },
		Global: d.globalStore, Now: d.Now, Stats: d.stats, Replay: replay,
		Wake: func() {
			select {
			case d.woken <- struct{}{}:
			default:
			}
		},
	})
	return err
}

func (s *slot) feed() {
	for i, in := range s.spec.Inputs {
		log := s.driver.topic(in.Topic).partitions[in.Partition]
		end := int64(len(log))
		if s.fed[i] < end {
			s.task.Enqueue(i, task.Batch{Records: log[s.fed[i]:], Next: end})
			s.fed[i] = end
		}
		s.task.ObserveEnd(i, end, s.driver.now.UnixMilli())
	}
}

// step handles at most one record, and reports whether anything happened.
func (s *slot) step() (bool, error) {
	s.feed()
	done, err := s.task.Process(1, new(atomic.Bool))
	if err != nil {
		return true, s.failed(err)
	}
	s.uncommitted += done
	if s.uncommitted < s.commitEvery() {
		return done > 0, nil
	}
	_, err = s.commit()
	return true, err
}

func (s *slot) commitEvery() int {
	if s.spec.Subtopology.Global {
		return 1
	}
	return s.driver.config.CommitEvery
}

func (s *slot) activeCalls() int {
	if _, retrying := s.task.RetryAt(); retrying {
		return 0
	}
	return s.task.ActiveCalls()
}

func (s *slot) tick() error {
	s.feed()
	if err := s.task.Tick(); err != nil {
		return s.failed(err)
	}
	if s.commitEvery() > 1 {
		return nil
	}
	_, err := s.commit()
	return err
}

// commit reports whether there was anything to commit, or to do again.
func (s *slot) commit() (bool, error) {
	if err := s.task.Flush(); err != nil {
		return true, s.failed(err)
	}
	s.uncommitted = 0
	if !s.task.Changed() {
		return false, nil
	}
	s.task.Drain(func(o *task.Output) {
		s.driver.topic(o.To.Topic).append(o.Partition, record.Raw{
			Key:     bytes.Clone(o.Key),
			Value:   bytes.Clone(o.Value),
			Headers: record.CloneHeaders(o.Headers),
			Time:    o.Time,
		})
	})
	s.committed = s.task.Seal()
	err := s.task.Committed()
	s.task.TrimCaches(s.driver.config.CacheBytes)
	return true, err
}

func (s *slot) failed(err error) error {
	failure, ok := errors.AsType[*task.Failure](err)
	switch {
	case !ok:
		return err
	case failure.Replay != nil:
		s.task.Close()
		return s.start(failure.Replay)
	case failure.Clean:
		if _, err := s.commit(); err != nil {
			return err
		}
	}
	return failure.RecordError
}
