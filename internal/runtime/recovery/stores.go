package recovery

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/topology"
)

// Stores is one task's stores, from its assignment to an instance until it leaves. One
// goroutine at a time has it: the task's supervisor, or the worker that runs the task.
// What it holds on disk is always a prefix of the committed changelogs.
type Stores struct {
	config *Config
	spec   topology.Task
	logger *zap.Logger
	gate   *queryserver.Gate

	files   files
	offsets offsetReader
	// snapshots is nil if the task has none.
	snapshots *taskSnapshots
	// committedEnds holds, by changelog entry, how far each changelog went at the commit last recovered from.
	committedEnds offsetmeta.Numbers
}

// NewStores returns a task's stores, closed. A standby answers queries through the gate.
func NewStores(config *Config, spec topology.Task, gate *queryserver.Gate, observer Observer, logger *zap.Logger) *Stores {
	s := &Stores{
		config: config, spec: spec, logger: logger, gate: gate,
		files:     files{observer: observer, saveEvery: SaveInterval},
		snapshots: newTaskSnapshots(config, spec, logger),
		offsets:   offsetReader{group: config.Group, inputs: InputPartitions(spec), timeout: config.TransactionTimeout, logger: logger},
	}
	if s.snapshots != nil {
		s.files.saveEvery = min(SaveInterval, config.Snapshots.config.Interval)
	}
	return s
}

// Opening and closing.

// Open opens the stores, unless they are open. It comes before Follow and Recover.
func (s *Stores) Open() (err error) {
	if s.files.state != nil {
		return nil
	}
	if statedir.Unsynced(s.directory()) {
		s.logger.Warn("local state cannot be used: it is a download that may not have reached the disk")
		if err := s.config.Disk.Delete(s.directory()); err != nil {
			return err
		}
	}
	s.files.state, err = s.config.Disk.Open(s.directory(), s.spec, s.logger)
	return err
}

// State returns the open stores.
func (s *Stores) State() *bytestore.State { return s.files.state }

// Close closes the stores, if they are open, and keeps their files.
func (s *Stores) Close() {
	if s.snapshots != nil {
		s.snapshots.close()
	}
	if err := s.files.close(s.config.Disk, s.directory()); err != nil {
		s.logger.Warn("cannot write the task's latest state to disk; the next start restores it", zap.Error(err))
	}
}

// Delete removes the damaged files of the closed stores.
func (s *Stores) Delete() error {
	if s.snapshots != nil {
		s.snapshots.damaged = true
	}
	return s.config.Disk.Delete(s.directory())
}

func (s *Stores) directory() string { return s.config.Disk.Dir.Task(s.spec.ID) }

// Following and recovering.

// Follow applies the changelogs as a standby. It returns only an error, at the latest when ctx ends.
func (s *Stores) Follow(ctx context.Context) error {
	if s.snapshots != nil {
		s.snapshots.uploads.forgetNewest()
	}
	if err := s.startFromSnapshot(ctx); err != nil {
		return err
	}
	return s.newRestore(standby).run(ctx)
}

func (s *Stores) newRestore(role restoreRole) *restore {
	return &restore{config: s.config, id: s.spec.ID, logger: s.logger, role: role, files: &s.files, gate: s.gate, ends: s.committedEnds}
}

// Recover brings the stores to the committed offsets, and returns those. The order
// matters: once the offsets are stable, no earlier owner can commit any more, so
// the changelogs' ends read after that include all that it did.
func (s *Stores) Recover(ctx context.Context, epoch group.MembershipEpoch) ([]task.Offset, error) {
	if err := s.startFromSnapshot(ctx); err != nil {
		return nil, err
	}
	if err := s.checkSentEnds(); err != nil {
		return nil, err
	}
	committed, err := s.offsets.read(ctx, epoch)
	if err != nil {
		return nil, err
	}
	s.committedEnds = offsetmeta.Numbers{}
	for _, offset := range committed {
		s.committedEnds.Merge(offset.Metadata)
	}
	if err := s.newRestore(active).run(ctx); err != nil {
		return nil, err
	}
	if err := s.checkOffsetsExist(ctx, committed); err != nil {
		return nil, cmp.Or(s.offsets.checkNotOvertaken(ctx, epoch, committed), err)
	}
	if err := s.checkUnloggedStores(committed); err != nil {
		return nil, err
	}
	truncations, err := s.config.Logs.Truncations(ctx, provision.Positions(committed))
	if err != nil {
		return nil, err
	}
	ranges, err := s.config.Logs.Ranges(ctx, InputPartitions(s.spec))
	if err == nil && (len(truncations) > 0 || somePurged(committed, ranges)) {
		err = s.offsets.checkNotOvertaken(ctx, epoch, committed)
	}
	if err != nil {
		return nil, err
	}
	offsets := make([]task.Offset, len(s.spec.Inputs))
	moved := false
	for i, input := range s.spec.Inputs {
		saved := committed[input.TopicPartition]
		from, err := s.rewindIfTruncated(input, saved.At, truncations)
		if err != nil {
			return nil, err
		}
		start, err := s.startOffset(ctx, input, from, ranges[input.TopicPartition])
		if err != nil {
			return nil, err
		}
		offsets[i] = task.Offset(saved)
		if start != saved.At {
			offsets[i] = task.Offset{At: start, Metadata: saved.Metadata}
			moved = true
		}
	}
	if moved {
		if err := s.commitStart(ctx, epoch, offsets); err != nil {
			return nil, err
		}
	}
	// This comes before any record is processed, so that no output can outlive the knowledge of it.
	return offsets, s.config.History.NoteStarted(ctx, InputPartitions(s.spec))
}

// AheadOfCommit reports whether the recovered stores have changelog records of a commit that did not finish.
func (s *Stores) AheadOfCommit() bool {
	return s.config.AtLeastOnce && slices.ContainsFunc(s.State().Stores(), func(store *bytestore.Store) bool {
		return store.Changelog != "" && store.Position.Offset > s.committedEnds.Value(s.config.changelogEntry(store))
	})
}

// commitStart commits the offsets at which a task begins. So "latest" means the same
// after a crash, and no changelog ever has records while the group has no offsets.
func (s *Stores) commitStart(ctx context.Context, epoch group.MembershipEpoch, offsets []task.Offset) error {
	const what = "commit the first offsets"
	sent := s.config.offsetsToCommit(s.spec, offsets)
	s.offsets.noteSent(sent)
	err := s.config.Offsets.Commit(ctx, epoch, sent)
	s.offsets.commitsEnded(epoch)
	if err != nil {
		return cmp.Or(cluster.Permanent(what, err), fmt.Errorf("%s: %w", what, err))
	}
	s.State().Checkpoint.Inputs = s.InputPositions(offsets)
	return nil
}

// somePurged reports whether any input now begins after its committed offset.
func somePurged(committed committedOffsets, ranges map[record.TopicPartition]Range) bool {
	for tp, offset := range committed {
		if offset.At >= 0 && offset.At < ranges[tp].Start {
			return true
		}
	}
	return false
}

// checkOffsetsExist refuses a task whose offsets have been lost since the instance started.
func (s *Stores) checkOffsetsExist(ctx context.Context, committed committedOffsets) error {
	missing := slices.DeleteFunc(InputPartitions(s.spec), func(tp record.TopicPartition) bool { return committed[tp].At >= 0 })
	if len(missing) == len(s.spec.Inputs) {
		if err := s.checkEmpty(); err != nil {
			return err
		}
	}
	return s.config.History.CheckNeverStarted(ctx, missing)
}

func (s *Stores) checkEmpty() error {
	for _, store := range s.State().Stores() {
		if store.Changelog == "" {
			continue
		}
		for _, err := range store.Scan(bytestore.Span{}) {
			if err != nil {
				return err
			}
			changelog := record.TopicPartition{Topic: store.Changelog, Partition: s.spec.ID.Partition}
			return s.config.Catalog.StateWithoutOffsets(changelog, s.spec.Inputs[0].TopicPartition)
		}
	}
	return nil
}

// checkUnloggedStores empties the stores with no changelog, unless they reflect exactly the committed offsets.
func (s *Stores) checkUnloggedStores(committed committedOffsets) error {
	state := s.State()
	offsets := make([]task.Offset, len(s.spec.Inputs))
	started := false
	for i, input := range s.spec.Inputs {
		offsets[i] = task.Offset(committed[input.TopicPartition])
		started = started || offsets[i].At > 0
	}
	positions := s.InputPositions(offsets)
	for _, store := range state.Stores() {
		if store.Changelog != "" || maps.Equal(positions, state.Checkpoint.Inputs) {
			continue
		}
		if started {
			s.logger.Warn("a store with no changelog does not match the committed offsets, and starts empty",
				zap.String("store", store.Name))
		}
		if err := state.Clear(store); err != nil {
			return err
		}
	}
	state.Checkpoint.Inputs = positions
	return nil
}

// startOffset returns where to read an input, given its committed offset or -1.
func (s *Stores) startOffset(ctx context.Context, input topology.Input, committed int64, held Range) (int64, error) {
	source := input.Sources[0]
	start := source.Source.Start
	if err := s.config.Catalog.CheckInRange(input, committed, held.Start, held.End); err != nil {
		return 0, err
	}
	switch {
	case committed >= held.Start:
		return committed, nil
	case committed >= 0:
		s.logger.Warn("input was deleted before it was processed; carrying on without it",
			zap.Stringer("input", input.TopicPartition), zap.Int64("first", committed), zap.Int64("last", held.Start-1))
		s.config.Stats.Add(taskstats.Drop{Step: source.Label(), Reason: "deleted before it was read", Count: held.Start - committed})
		return held.Start, nil
	case start.Latest && s.config.Catalog.SawAtFirstStart(source.Source, input.TopicPartition):
		return s.config.Logs.OffsetAt(ctx, input.TopicPartition, time.Time{})
	case !start.At.IsZero():
		return s.config.Logs.OffsetAt(ctx, input.TopicPartition, start.At)
	}
	return held.Start, nil
}

// What an active task must write down for its next recovery.

// NewBatch returns the task's share of a commit, with what a recovery checks the changelogs against.
func (s *Stores) NewBatch(records *txn.Records, offsets []task.Offset) txn.TaskBatch {
	batch := txn.TaskBatch{Records: records, Offsets: s.config.offsetsToCommit(s.spec, offsets)}
	for _, store := range s.State().Stores() {
		if store.Changelog != "" {
			changelog := txn.Changelog{Topic: store.Changelog, Entry: s.config.changelogEntry(store), End: store.Position.Offset}
			batch.Changelogs = append(batch.Changelogs, changelog)
		}
	}
	return batch
}

// NoteSent takes offsets that have gone to the coordinator, whether their commit passed or not.
func (s *Stores) NoteSent(offsets []txn.Offset) { s.offsets.noteSent(offsets) }

// CommitsEnded says that the task has left its worker, so no commit of it is in flight.
func (s *Stores) CommitsEnded(epoch group.MembershipEpoch) { s.offsets.commitsEnded(epoch) }

// InputPositions returns the inputs' part of the checkpoint of a commit.
func (s *Stores) InputPositions(offsets []task.Offset) map[string]bytestore.Position {
	return s.config.inputPositions(s.spec, offsets)
}

// CheckpointCaughtUp records that nobody else had written to the changelogs by a time.
// It applies none of the task's writes.
func (s *Stores) CheckpointCaughtUp(at time.Time) error {
	for _, store := range s.State().Stores() {
		store.Position.CaughtUp = max(store.Position.CaughtUp, at.UnixMilli())
	}
	return s.State().CommitFirst(0)
}

// SaveIfDue starts writing committed state to disk, once in each [SaveInterval].
func (s *Stores) SaveIfDue(now time.Time) error { return s.files.saveIfDue(now) }
