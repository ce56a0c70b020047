package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

const (
	restoreBatchBytes = 2 << 20
	progressInterval  = 250 * time.Millisecond
	// followerTick is how often a follower with no news looks around.
	followerTick = 500 * time.Millisecond
	// proofInterval paces writes that say only that a store is still up to date.
	proofInterval = time.Minute
)

// changelog is one store on its way to a changelog's end.
type changelog struct {
	store  *bytestore.Store
	cursor *fetch.Cursor
	// reader is the cursor under the limit on restores, until following is set: a
	// standby that has caught up must keep up with the owner.
	reader    *throttle.Reader
	following bool
	// from and target are the offsets at which the restore began and may end.
	from, target int64
	records      int64
	// rebuilt says that the store was empty, and has not caught up since.
	rebuilt    bool
	reportedAt time.Time
	reported   bool // as finished
}

// errRecheck makes a restore look at its changelogs' ranges again.
var errRecheck = errors.New("the changelog has changed under the restore")

// errShort may come from a deposed leader, which soon finds out, or mean a loss.
var errShort = errors.New("the changelog lacks records that were committed")

// writtenKey names a changelog in offset metadata.
func (s *slot) writtenKey(store *bytestore.Store) string {
	return offsetmeta.ChangelogEntry(s.in.cluster.ID, store.Name, s.in.catalog.Topics[store.Changelog].ID)
}

// restore applies changelogs to the stores. For an owner it returns at the high
// watermark, which an earlier owner's open transaction makes it wait for. A
// standby follows until ctx ends.
func (s *slot) restore(ctx context.Context, owner bool) error {
	var backoff cluster.Backoff
	for since := time.Now(); ; {
		err := s.restoreOnce(ctx, owner)
		_, gone := errors.AsType[*fetch.OutOfRangeError](err)
		if !gone && !errors.Is(err, errRecheck) && (!errors.Is(err, errShort) || time.Since(since) > 3*s.in.config.SessionTimeout) {
			return err
		}
		if err := backoff.Wait(ctx, s.logger, "restore", err); err != nil {
			return err
		}
	}
}

func (s *slot) restoreOnce(ctx context.Context, owner bool) error {
	logs, err := s.checkChangelogs(ctx)
	if err != nil {
		return err
	}
	news, pace := wake.New(), s.in.pacing()
	defer pace.noteRestore(meta.RestoreProgress{Task: s.spec.ID})
	for _, log := range logs {
		if !owner || log.from < log.target {
			log.cursor = s.in.fetcher.Open(s.in.catalog.Topics[log.store.Changelog], s.spec.ID.Partition, log.from, news.Raise)
			defer log.cursor.Close()
			log.reader = throttle.NewReader(log.cursor, &pace.restore.limiter, news.Raise)
		}
	}
	defer s.state.Discard()
	s.state.SetLoading(owner)
	defer s.state.SetLoading(false)
	if !owner {
		defer s.desk.open(s.state, 0, nil, news.Raise)()
	}
	tick := time.NewTicker(followerTick)
	defer tick.Stop()
	for committedAt := time.Now(); ctx.Err() == nil; {
		s.desk.followChangelogs(logs)
		lag := s.noteLag(logs, owner)
		if owner && lag == 0 {
			return nil
		}
		moved, err := s.applyChangelogs(ctx, logs)
		if now := time.Now(); err == nil && now.Sub(committedAt) > proofInterval {
			err = s.state.Commit()
			committedAt = now
		}
		if err == nil {
			err = s.saveIfDue(time.Now())
		}
		if err != nil {
			return err
		}
		if !moved {
			select {
			case <-news:
			case <-tick.C:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// ranges returns what each partition holds. The end is the high watermark.
func (in *instance) ranges(ctx context.Context, partitions []record.TopicPartition) (map[record.TopicPartition]logRange, error) {
	starts, err := in.cluster.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := in.cluster.Offsets(ctx, cluster.End, partitions)
	if err == nil {
		err = in.checkSameTopics(ctx, partitions)
	}
	ranges := map[record.TopicPartition]logRange{}
	for _, tp := range partitions {
		ranges[tp] = logRange{topic: in.catalog.Topics[tp.Topic], start: starts[tp], end: ends[tp]}
	}
	return ranges, err
}

// checkSameTopics makes sure that offsets which were listed by name are of the
// topics that the instance knows.
func (in *instance) checkSameTopics(ctx context.Context, partitions []record.TopicPartition) error {
	names := []string{}
	for _, tp := range partitions {
		names = append(names, tp.Topic)
	}
	names = slices.Compact(names)
	if len(names) == 0 {
		return nil
	}
	return in.cluster.Retry(ctx, "check the topics' ids", func() error {
		found, err := in.cluster.Topics(ctx, names)
		for _, name := range names {
			if err == nil && found[name].ID != in.catalog.Topics[name].ID {
				// The watch on the topics ends the instance, if this lasts.
				return fmt.Errorf("topic %q has been deleted", name)
			}
		}
		return err
	})
}

// checkChangelogs empties each store that cannot prove that it is a prefix of its changelog.
func (s *slot) checkChangelogs(ctx context.Context) ([]*changelog, error) {
	var logs []*changelog
	var partitions []record.TopicPartition
	for _, store := range s.state.Stores() {
		if store.Changelog != "" {
			logs = append(logs, &changelog{store: store})
			partitions = append(partitions, record.TopicPartition{Topic: store.Changelog, Partition: s.spec.ID.Partition})
		}
	}
	now := time.Now().UnixMilli()
	ranges, err := s.in.ranges(ctx, partitions)
	if err != nil {
		return nil, err
	}
	for i, log := range logs {
		held, position := ranges[partitions[i]], &log.store.Position
		if written := s.written[s.writtenKey(log.store)]; held.end < written {
			return nil, fmt.Errorf("%w: %s ends at offset %d, and the group's last commit reached %d: "+
				"bring back the broker that has them, or reset the application",
				errShort, partitions[i], held.end, written)
		}
		if position.Offset == held.end || position.Offset+1 == held.end && !s.in.config.AtLeastOnce {
			position.CaughtUp = now // At most a commit marker follows, so no tombstone was missed.
		}
		if reason := s.in.distrust(*position, held, now); reason != "" {
			s.logger.Warn("local state cannot be used; rebuilding from the changelog", zap.String("store", log.store.Name),
				zap.String("reason", reason))
			if err := s.state.Clear(log.store); err != nil {
				return nil, err
			}
		}
		log.rebuilt = position.Offset == 0
		if log.rebuilt {
			*position = bytestore.Position{TopicID: held.topic.ID.String(), Offset: held.start, CaughtUp: now}
		}
		log.from = position.Offset
		log.target = held.end
	}
	return logs, nil
}

// applyChangelogs writes what has been fetched, and reports whether there was any.
func (s *slot) applyChangelogs(ctx context.Context, logs []*changelog) (moved bool, err error) {
	// So many restores at a time as there are workers, to leave the workers their share.
	select {
	case s.in.restorers <- struct{}{}:
		defer func() { <-s.in.restorers }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	for _, log := range logs {
		if log.cursor == nil {
			continue
		}
		position, err := s.readChangelog(log)
		if err != nil {
			return moved, err
		}
		advanced := position.Offset > log.store.Position.Offset
		if !log.following {
			s.in.app.pace.restore.done.Add(position.Offset - log.store.Position.Offset)
		}
		log.store.Position = position
		if advanced {
			moved = true
			if s.state.Commit() != nil {
				return moved, s.state.Err()
			}
		}
	}
	return moved, nil
}

// readChangelog logs a batch of records in the store, and returns the position after them.
func (s *slot) readChangelog(log *changelog) (bytestore.Position, error) {
	position, observed := log.store.Position, log.cursor.Observed()
	if limit := s.in.catalog.TombstoneMillis(log.store.Changelog); position.Offset < observed.End && observed.At-position.CaughtUp > limit {
		if !log.rebuilt {
			return position, errRecheck
		}
		return position, fmt.Errorf("restoring %s takes longer than the %d ms for which it keeps tombstones, "+
			"so deleted keys could come back: raise its delete.retention.ms", log.cursor.TopicPartition, limit)
	}
	for s.state.LogBytes() < restoreBatchBytes {
		records, ok, err := log.reader.Next()
		if err != nil {
			return position, err
		} else if !ok {
			break
		}
		for i := range records {
			if err := log.store.Restore(&records[i]); err != nil {
				return position, fmt.Errorf("restore from %s: %w: only this application may write to its changelogs",
					log.cursor.TopicPartition, err)
			}
		}
		log.records += int64(len(records))
	}
	position.Offset = log.reader.Position()
	if observed.End >= 0 && position.Offset >= observed.End {
		position.CaughtUp = max(position.CaughtUp, observed.At)
		log.rebuilt = false
	}
	return position, nil
}

// noteLag publishes the progress of a restore, and returns the offsets left.
func (s *slot) noteLag(logs []*changelog, owner bool) (lag int64) {
	progress := meta.RestoreProgress{Task: s.spec.ID, Standby: !owner}
	for _, log := range logs {
		end := log.target
		if !owner {
			end = max(end, log.cursor.Observed().End)
		}
		left := max(0, end-log.store.Position.Offset)
		if !owner && left == 0 {
			log.following = true
			log.reader.Unlimit()
		}
		lag += left
		progress.Done += log.store.Position.Offset - log.from
		if !log.following {
			progress.Left += left
		}
		s.reportProgress(log, owner)
	}
	in := s.in
	in.app.pace.noteRestore(progress)
	in.mu.Lock()
	defer in.mu.Unlock()
	s.lag = lag
	if lag > in.config.Assignment.AcceptableLag {
		return lag
	}
	s.nearAt = time.Now()
	if s.wish.role == Warmup && !s.announced {
		s.announced = true
		in.member.Rejoin()
	}
	return lag
}

func (s *slot) reportProgress(log *changelog, owner bool) {
	done := log.store.Position.Offset >= log.target
	if log.from >= log.target || log.reported || !done && time.Since(log.reportedAt) < progressInterval {
		return
	}
	log.reportedAt = time.Now()
	log.reported = done
	if done && log.records > 0 {
		s.savedAt = time.Time{} // Saved at once, or a crash loop would restore it every time.
		s.logger.Info("restored", zap.String("store", log.store.Name), zap.Int64("from", log.from),
			zap.Int64("to", log.target), zap.Int64("records", log.records))
	}
	s.in.app.reportRestore(RestoreProgress{
		Task: s.spec.ID, Store: log.store.Name, Standby: !owner,
		From: log.from, Position: min(log.store.Position.Offset, log.target), Target: log.target, Records: log.records, Done: done,
	})
}
