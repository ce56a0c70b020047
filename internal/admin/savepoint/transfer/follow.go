package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

// offsets has an offset for each of some partitions.
type offsets = map[record.TopicPartition]int64

// follower copies the committed records of internal topics to a spool while the application writes them. By the
// time of a cut it has them all, so neither compaction nor purging afterwards can take anything that the cut needs.
type follower struct {
	// open starts reading a partition.
	open func(topic cluster.Topic, partition int32, from int64, notify func()) fetch.Source
	// oldest returns the first offset that a partition still has.
	oldest func(context.Context, record.TopicPartition) (int64, error)
	spool  *savepoint.Spool
	meter  *operation.Meter
	now    func() time.Time
	news   wake.Signal
	logs   map[record.TopicPartition]*followed
	// skips counts the times that a purge has overtaken the reading.
	skips int
}

// followed is one partition. The spool has all that it held from start up to the cursor's position.
type followed struct {
	topic  cluster.Topic
	cursor fetch.Source
	start  int64
	// purged says that the application deletes the records that it has processed, as of a repartition topic.
	purged bool
	// last is the offset after the last record in the spool that is no watermark record.
	last int64
	// tombstoneMillis is how long compaction keeps one. By caughtUp, every tombstone then written had been read, or no row had.
	tombstoneMillis int64
	caughtUp        time.Time
}

func (f *follower) addChangelog(topic cluster.Topic, partition int32, from, tombstoneMillis int64) {
	f.add(&followed{topic: topic, start: from, tombstoneMillis: tombstoneMillis}, partition)
}

func (f *follower) addRepartition(topic cluster.Topic, partition int32, from int64) {
	f.add(&followed{topic: topic, start: from, purged: true, tombstoneMillis: cluster.Unlimited}, partition)
}

func (f *follower) add(log *followed, partition int32) {
	log.cursor = f.open(log.topic, partition, log.start, f.news.Raise)
	log.caughtUp = f.now()
	f.logs[record.TopicPartition{Topic: log.topic.Name, Partition: partition}] = log
}

// skipPurged goes on after the records that have been deleted. The group has passed them, so no later cut needs them.
func (f *follower) skipPurged(ctx context.Context, tp record.TopicPartition, log *followed, cause error) error {
	oldest, err := f.oldest(ctx, tp)
	if err != nil {
		return passing{errors.Join(cause, err)}
	}
	if oldest <= log.cursor.Position() {
		return cmp.Or(f.drop(tp), error(passing{cause}))
	}
	f.skips++
	log.cursor.Close()
	log.start = oldest
	log.last = 0
	f.add(log, tp.Partition)
	return f.spool.Drop(tp)
}

// drop forgets a partition, and all that has been read of it.
func (f *follower) drop(tp record.TopicPartition) error {
	f.logs[tp].cursor.Close()
	delete(f.logs, tp)
	return f.spool.Drop(tp)
}

// missing drops the partitions of any other topics than these, and returns those of them that are not followed.
func (f *follower) missing(topics ...cluster.Topic) ([]record.TopicPartition, error) {
	for tp, log := range f.logs {
		if slices.Contains(topics, log.topic) {
			continue
		}
		if err := f.drop(tp); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(cluster.Partitions(topics...), func(tp record.TopicPartition) bool { return f.logs[tp] != nil }), nil
}

func (f *follower) partitions() []record.TopicPartition { return slices.Collect(maps.Keys(f.logs)) }

// left counts the offsets that are yet to be read before the ends.
func (f *follower) left(ends offsets) (total int64) {
	for tp, log := range f.logs {
		total += max(0, ends[tp]-log.cursor.Position())
	}
	return total
}

// readTo reads each partition at least up to an end that was listed after a moment. It waits for
// open transactions on the way, but gives up when no partition has moved for patience.
func (f *follower) readTo(ctx context.Context, ends offsets, listedAfter time.Time, patience time.Duration) error {
	behind, movedAt := f.partitions(), f.now()
	for {
		moved := false
		var still []record.TopicPartition
		for _, tp := range behind {
			log := f.logs[tp]
			before := log.cursor.Position()
			if err := f.readSome(ctx, tp, log, ends[tp]); err != nil {
				return err
			}
			moved = moved || log.cursor.Position() > before
			if log.cursor.Position() < ends[tp] {
				still = append(still, tp)
			} else {
				log.caughtUp = listedAfter
			}
		}
		behind = still
		if len(behind) == 0 {
			return nil
		}
		if moved {
			movedAt = f.now()
		} else {
			f.awaitNews(ctx, patience-f.now().Sub(movedAt))
		}
		if ctx.Err() != nil || f.now().Sub(movedAt) >= patience {
			return passing{unread{behind[0], ends[behind[0]]}}
		}
	}
}

// unread says that a partition could not be read up to an end in the time given.
type unread struct {
	partition record.TopicPartition
	end       int64
}

func (e unread) Error() string {
	return fmt.Sprintf("%s could not be read up to offset %d in time: a transaction is open there, "+
		"its broker is away, or the application writes faster than this command reads", e.partition, e.end)
}

func (f *follower) awaitNews(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	f.news.Wait(ctx)
}

// readSome spools one read's records, if the partition is short of an end. It drops a partition whose
// spool can no longer be brought up to date, so that the next try reads that from its start.
func (f *follower) readSome(ctx context.Context, tp record.TopicPartition, log *followed, end int64) error {
	before := log.cursor.Position()
	if before >= end {
		return nil
	}
	records, _, err := log.cursor.Next()
	switch _, gone := errors.AsType[*fetch.OutOfRangeError](err); {
	case gone && log.purged:
		return f.skipPurged(ctx, tp, log, err)
	case gone:
		return cmp.Or(f.drop(tp), error(passing{err}))
	case err != nil:
		return err
	}
	if f.now().Sub(log.caughtUp).Milliseconds() > log.tombstoneMillis {
		return cmp.Or(f.drop(tp), error(passing{fmt.Errorf("reading %s takes longer than the %d ms for which it keeps tombstones, "+
			"so deleted keys could come back: raise its delete.retention.ms", tp, log.tombstoneMillis)}))
	}
	for i := range records {
		if !watermark.IsRecord(&records[i]) {
			log.last = records[i].Offset + 1
		}
	}
	return cmp.Or(f.spool.Append(tp, records), f.meter.Add(log.cursor.Position()-before))
}

// stop ends the reading. The spool stays.
func (f *follower) stop() {
	for _, log := range f.logs {
		log.cursor.Close()
	}
}

// replay is a capture's read. Each partition can be replayed once.
func (f *follower) replay(topic cluster.Topic, partition int32, span span, visit func(*record.Raw) error) error {
	at := span.from
	err := f.spool.Take(record.TopicPartition{Topic: topic.Name, Partition: partition}, func(r *record.Raw) error {
		if r.Offset < span.from || r.Offset >= span.to {
			return f.meter.Add(0)
		}
		passed := r.Offset - at
		at = r.Offset
		return cmp.Or(visit(r), f.meter.Add(passed))
	})
	return cmp.Or(err, f.meter.Add(span.to-at))
}
