package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

const (
	// BatchBytes is how much of a log is read at a time, before other work gets its turn.
	BatchBytes = 2 << 20
	// FollowerTick is how often a follower with nothing new to read looks at its logs' ends.
	FollowerTick     = 500 * time.Millisecond
	progressInterval = 250 * time.Millisecond
)

// restoreRole says where a restore ends.
type restoreRole int

const (
	// active ends at the high watermark, which an earlier owner's open transaction makes it wait for.
	active restoreRole = iota
	// standby follows until its context ends.
	standby
)

// restore applies a task's changelogs to its stores, on the supervisor's goroutine.
// Rows and the positions that they reflect are always committed together.
type restore struct {
	config *Config
	id     taskid.ID
	logger *zap.Logger
	role   restoreRole
	files  *files
	gate   *queryserver.Gate
	// ends holds, by changelog entry, the least that each changelog must reach.
	ends offsetmeta.Numbers

	// loader holds what has been read since committedAt.
	loader      *bytestore.Loader
	committedAt time.Time
}

// changelog is one store on its way to a changelog's end.
type changelog struct {
	record.TopicPartition
	store *bytestore.Store
	// read is the position after the records that the loader has been given. The store's catches up at each commit.
	read bytestore.Position
	// source is nil if an active task has nothing to read.
	source fetch.Source
	// reader is the source under the limit on restores, until following is set: a
	// standby that has caught up must keep up with the owner.
	reader    *throttle.Reader
	following bool
	// from and target are the offsets at which the restore began and may end.
	from, target    int64
	tombstoneMillis int64
	records         int64
	// rebuilt says that the store was empty, and has not caught up since.
	rebuilt      bool
	reportedAt   time.Time
	reportedDone bool
}

// errRecheck makes a restore look at its changelogs' ranges again.
var errRecheck = errors.New("the changelog has changed under the restore")

func (r *restore) run(ctx context.Context) error {
	var backoff cluster.Backoff
	since := time.Now()
	for {
		err := r.attempt(ctx)
		_, outOfRange := errors.AsType[*fetch.OutOfRangeError](err)
		mayPass := errors.Is(err, provision.ErrShortChangelog) && time.Since(since) <= provision.Patience(r.config.SessionTimeout)
		if !outOfRange && !errors.Is(err, errRecheck) && !mayPass {
			return err
		}
		if err := backoff.Wait(ctx, r.logger, "restore", err); err != nil {
			return err
		}
	}
}

func (r *restore) attempt(ctx context.Context) error {
	logs, err := r.checkChangelogs(ctx)
	if err != nil {
		return err
	}
	state := r.files.state
	fetched := wake.New()
	defer r.config.Limits.EndRestore(r.id)
	for _, log := range logs {
		if r.role == standby || log.from < log.target {
			log.source = r.config.Logs.Open(log.TopicPartition, readPosition(log.store.Position), fetched.Raise)
			defer log.source.Close()
			log.reader = r.config.Limits.Restore.Reader(log.source, fetched.Raise)
		}
	}
	r.loader = state.NewLoader()
	defer r.loader.Close()
	if r.role == standby {
		r.gate.OpenFollower(state, fetched.Raise)
		defer r.gate.Close()
	}
	return r.follow(ctx, logs, fetched)
}

func (r *restore) follow(ctx context.Context, logs []*changelog, fetched wake.Signal) error {
	tick := time.NewTicker(FollowerTick)
	defer tick.Stop()
	r.committedAt = time.Now()
	for ctx.Err() == nil {
		if r.role == standby {
			r.gate.Followed(len(logs), func(i int) (int64, fetch.Observation) {
				return logs[i].store.Position.Offset, logs[i].source.Observed()
			})
		}
		lag := r.reportLag(logs)
		if r.role == active && lag == 0 {
			return nil
		}
		moved, err := r.applyFetched(ctx, logs)
		if err != nil {
			return err
		}
		if err := r.commitIfDue(logs); err != nil {
			return err
		}
		if err := r.files.saveIfDue(time.Now()); err != nil {
			return err
		}
		if !moved {
			select {
			case <-fetched:
			case <-tick.C:
			case <-ctx.Done():
			}
		}
	}
	if slices.ContainsFunc(logs, (*changelog).uncommitted) { // A standby that becomes active goes on from here.
		return cmp.Or(r.commit(logs), ctx.Err())
	}
	return ctx.Err()
}

// checkChangelogs empties each store whose checkpoint does not show it to be a prefix of its changelog.
func (r *restore) checkChangelogs(ctx context.Context) ([]*changelog, error) {
	var logs []*changelog
	var partitions []record.TopicPartition
	positions := map[record.TopicPartition]bytestore.Position{}
	for _, store := range r.files.state.Stores() {
		if store.Changelog != "" {
			tp := record.TopicPartition{Topic: store.Changelog, Partition: r.id.Partition}
			logs = append(logs, &changelog{TopicPartition: tp, store: store})
			partitions = append(partitions, tp)
			positions[tp] = store.Position
		}
	}
	now := time.Now().UnixMilli()
	ranges, err := r.config.Logs.Ranges(ctx, partitions)
	if err == nil {
		err = FindTruncations(ctx, r.config.Logs, positions, ranges)
	}
	if err != nil {
		return nil, err
	}
	for _, log := range logs {
		held := ranges[log.TopicPartition]
		position := &log.store.Position
		if err := checkChangelog(log.TopicPartition, held, r.ends.Value(r.config.changelogEntry(log.store))); err != nil {
			return nil, err
		}
		if held.endsAt(*position, r.config.AtLeastOnce) {
			position.CaughtUp = now
		}
		if reason := held.StaleReason(*position, now); reason != "" {
			r.logger.Warn("local state cannot be used; rebuilding from the changelog", zap.String("store", log.store.Name),
				zap.String("reason", reason))
			if err := r.files.state.Clear(log.store); err != nil {
				return nil, err
			}
		}
		log.rebuilt = position.Offset == 0
		if log.rebuilt {
			*position = held.FirstPosition(now)
		}
		log.read = *position
		log.from = position.Offset
		log.target = held.End
		log.tombstoneMillis = held.TombstoneMillis
	}
	return logs, nil
}

// applyFetched gives the loader what has been fetched, and reports whether there was any.
func (r *restore) applyFetched(ctx context.Context, logs []*changelog) (moved bool, err error) {
	// So many restores at a time as there are workers, to leave the workers their share.
	select {
	case r.config.Permits <- struct{}{}:
		defer func() { <-r.config.Permits }()
	case <-ctx.Done():
		return false, nil
	}
	for _, log := range logs {
		if log.source == nil {
			continue
		}
		from := log.read.Offset
		if err := log.readBatch(r.loader); err != nil {
			return moved, err
		}
		if !log.following {
			r.config.Limits.Restore.Count(log.read.Offset - from)
		}
		if log.read.Offset > from {
			moved = true
		}
		if r.loader.Full() || from < log.target && log.read.Offset >= log.target {
			if err := r.commit(logs); err != nil {
				return moved, err
			}
		}
	}
	return moved, nil
}

// commitIfDue commits a loader that is not full, once there is nothing to wait for or it has waited long enough.
func (r *restore) commitIfDue(logs []*changelog) error {
	age := time.Since(r.committedAt)
	due := age > CheckpointInterval
	if slices.ContainsFunc(logs, (*changelog).uncommitted) {
		due = age > SaveInterval || !r.loader.InBulk() || !slices.ContainsFunc(logs, (*changelog).behind)
	}
	if due {
		if err := r.commit(logs); err != nil {
			return err
		}
	}
	for _, log := range logs {
		if !log.uncommitted() {
			log.store.Position = log.read // It may have been caught up at a later time.
		}
	}
	if !slices.ContainsFunc(logs, func(log *changelog) bool { return log.uncommitted() || log.read.Offset < log.target }) {
		r.loader.EndBulk()
	}
	return nil
}

func (r *restore) commit(logs []*changelog) error {
	for _, log := range logs {
		log.store.Position = log.read
	}
	r.committedAt = time.Now()
	if err := r.loader.Commit(); err != nil {
		return cmp.Or(r.files.state.Err(), err)
	}
	return nil
}

func (log *changelog) uncommitted() bool { return log.read.Offset > log.store.Position.Offset }

// behind reports whether more records are on their way. Those behind an open transaction are not.
func (log *changelog) behind() bool {
	if log.read.Offset >= log.target {
		return false
	}
	end := log.source.Observed().End
	return end < 0 || log.read.Offset < end
}

// readBatch gives the loader fetched records, and moves the read position past them.
func (log *changelog) readBatch(loader *bytestore.Loader) error {
	observed := log.source.Observed()
	if log.read.Offset < observed.End && observed.At-log.read.CaughtUp > log.tombstoneMillis {
		if !log.rebuilt {
			return errRecheck
		}
		return fmt.Errorf("restoring %s takes longer than the %d ms for which it keeps tombstones, "+
			"so deleted keys could come back: raise its delete.retention.ms", log.TopicPartition, log.tombstoneMillis)
	}
	for size := 0; size < BatchBytes && !loader.Full(); {
		records, ok, err := log.reader.Next()
		if err != nil {
			return err
		} else if !ok {
			break
		}
		if err := loader.Add(log.store, records); err != nil {
			return fmt.Errorf("restore from %s: %w: only this application may write to its changelogs", log.TopicPartition, err)
		}
		for i := range records {
			size += len(records[i].Key) + len(records[i].Value)
		}
		log.records += int64(len(records))
	}
	log.read.Offset = log.reader.Position()
	log.read.LeaderEpoch = log.source.EpochAt(log.read.Offset)
	if observed.End >= 0 && log.read.Offset >= observed.End {
		log.read.CaughtUp = max(log.read.CaughtUp, observed.At)
		log.rebuilt = false
	}
	return nil
}

// reportLag publishes the progress of the restore, and returns the offsets left.
func (r *restore) reportLag(logs []*changelog) (lag int64) {
	progress := meta.RestoreProgress{Task: r.id, Standby: r.role == standby}
	for _, log := range logs {
		end := log.target
		if r.role == standby {
			end = max(end, log.source.Observed().End)
		}
		left := max(0, end-log.read.Offset)
		if r.role == standby && left == 0 {
			log.following = true
			log.reader.Unlimit()
		}
		lag += left
		progress.Done += log.read.Offset - log.from
		if !log.following {
			progress.Left += left
		}
		r.reportStore(log)
	}
	r.config.Limits.NoteRestore(progress)
	r.files.observer.NoteLag(lag)
	return lag
}

func (r *restore) reportStore(log *changelog) {
	done := log.store.Position.Offset >= log.target
	if log.from >= log.target || log.reportedDone || !done && time.Since(log.reportedAt) < progressInterval {
		return
	}
	log.reportedAt = time.Now()
	log.reportedDone = done
	if done && log.records > 0 {
		r.files.saveSoon() // Or a crash loop would restore it every time.
		r.logger.Info("restored", zap.String("store", log.store.Name), zap.Int64("from", log.from),
			zap.Int64("to", log.target), zap.Int64("records", log.records))
	}
	r.files.observer.NoteRestore(Progress{
		Task: r.id, Store: log.store.Name, Standby: r.role == standby,
		From: log.from, Position: min(log.read.Offset, log.target), Target: log.target, Records: log.records, Done: done,
	})
}
