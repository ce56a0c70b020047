package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/outbox"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// idHeader carries a row's id, in decimal.
const idHeader = "__millrace.outbox.id"

// session is the work under one lease and one producer. It ends at the first error.
type session struct {
	*relay
	table outbox.Table
	lease outbox.Lease

	topic, positions cluster.Topic
	maxRowBytes      int
	producer         *txn.Producer
	// cleared is the last batch, which Kafka has and the table no longer does.
	cleared outbox.Position
}

// run returns nil, between two batches, when stop is closed or the instance is suspended.
func (s *session) run(ctx context.Context, stop <-chan struct{}) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	defer s.producer.Close()
	if err := s.settle(ctx); err != nil {
		return err
	}
	for !s.Suspended() {
		began := time.Now()
		emptied, err := s.relayBatch(ctx)
		if err != nil {
			return err
		}
		var pause time.Duration
		if emptied {
			pause = min(s.CommitInterval, longestPoll) - time.Since(began)
		}
		s.status.update(func(status *Status) {
			status.Err = nil
			if emptied {
				status.CaughtUp = began
			}
		})
		wake.Sleep(ctx, pause)
		select {
		case <-stop:
			return nil
		default:
		}
	}
	return nil
}

// connect looks the topics up, and takes the transactional id over.
func (s *session) connect(ctx context.Context) error {
	// A new cluster may have to make its own topics first.
	ctx, cancel := context.WithTimeout(ctx, 3*s.TransactionTimeout)
	defer cancel()
	name, spec := s.source.Topic, PositionSpec(s.Template, s.source)
	found, err := s.Cluster.Topics(ctx, []string{name, spec.Name})
	if err != nil {
		return err
	}
	s.topic, s.positions = found[name], found[spec.Name]
	if s.topic.Partitions == 0 {
		return fmt.Errorf("topic %q does not exist", name)
	}
	if s.positions.Partitions == 0 {
		s.positions, err = s.Cluster.Create(ctx, spec)
		if err != nil {
			return err
		}
	}
	configs, err := s.Cluster.Configs(ctx, []string{name})
	if err != nil {
		return err
	}
	s.maxRowBytes = configs[name].MaxMessageBytes()
	s.producer, err = txn.NewProducer(ctx, s.Cluster, spec.Name, s.TransactionTimeout, int32(configs[name].MaxBatchBytes()))
	return err
}

func (s *session) commit(ctx context.Context, records ...*kgo.Record) error {
	if s.producer.Doubtful() {
		return errNewSession
	}
	ctx, cancel := context.WithTimeout(ctx, s.TransactionTimeout)
	defer cancel()
	return s.producer.Commit(ctx, records)
}

// settle finishes or drops the last session's claim, as Kafka's position says.
func (s *session) settle(ctx context.Context) error {
	inKafka, err := s.readPosition(ctx)
	if err != nil {
		return err
	}
	// The database's progress is current only if the lease has lasted until now.
	if err := tell(ctx, s.lease.Renew); err != nil {
		return err
	}
	progress := s.lease.Progress()
	s.cleared = progress.Cleared
	switch compare(progress, inKafka) {
	case agreed:
		return nil
	case claimCommitted:
		return s.clear(ctx, *inKafka)
	case unrecorded:
		// From now on, a topic with no position has lost it.
		return s.commit(ctx, positionRecord(s.positions.Name, s.cleared))
	case claimInDoubt:
		return fatal.Mark(fmt.Errorf("topic %q has lost the relay's position, so the rows in claimed_ids may or may not have been sent: "+
			"if a committed record has the header %s=%d, delete them all from the outbox; in either case then run `%s`",
			s.positions.Name, idHeader, progress.FirstClaimed, s.lease.Realign(s.cleared)))
	case kafkaBehind:
		return fatal.Mark(fmt.Errorf("the database has cleared batch %d, and Kafka has only batch %d, so Kafka has lost records or is "+
			"another cluster: insert the missing rows again if you can, and then run `%s`",
			s.cleared.Batch, inKafka.Batch, s.lease.Realign(*inKafka)))
	default:
		return fatal.Mark(fmt.Errorf("the database has cleared batch %d, and Kafka has a batch %d that it does not know, so the database "+
			"was restored from a backup, has failed over, or is not the one that feeds this topic. Its rows may have been sent already: "+
			"delete those that were (see the header %s), and then run `%s`",
			s.cleared.Batch, inKafka.Batch, idHeader, s.lease.Realign(*inKafka)))
	}
}

// relayBatch moves one batch, if there are rows. It reports whether that was all of them.
func (s *session) relayBatch(ctx context.Context) (emptied bool, err error) {
	limits := outbox.Limits{Rows: s.size.rows(), Bytes: batchBytes, RowBytes: s.maxRowBytes}
	rows, err := ask(ctx, func(ctx context.Context) ([]outbox.Row, error) { return s.table.Read(ctx, limits) })
	if err != nil || len(rows) == 0 {
		return true, err
	}
	emptied = s.size.noteRead(rows)
	// The rows before a bad one go first, and no row overtakes it.
	if bad := slices.IndexFunc(rows, func(row outbox.Row) bool { return row.Problem != nil }); bad == 0 {
		return false, refusal(rows[0].ID, rows[0].Problem)
	} else if bad > 0 {
		rows = rows[:bad]
		emptied = false
	}
	next := outbox.Position{Batch: s.cleared.Batch + 1, Token: rand.Text()}
	ids := make([]int64, len(rows))
	records := make([]*kgo.Record, len(rows))
	for i := range rows {
		ids[i] = rows[i].ID
		records[i] = recordOf(&rows[i], s.topic)
	}
	if err := tell(ctx, func(ctx context.Context) error { return s.lease.Claim(ctx, s.cleared, next, ids) }); err != nil {
		return false, err
	}
	err = s.commit(ctx, append(records, positionRecord(s.positions.Name, next))...)
	if rejected, ok := errors.AsType[*txn.RejectedError](err); ok {
		if len(rows) == 1 {
			return false, refusal(rows[0].ID, rejected)
		}
		s.size.noteRejected(len(rows))
		return false, errNewSession
	}
	if err != nil {
		return false, err
	}
	s.status.update(func(status *Status) { status.Relayed += int64(len(rows)) })
	return emptied, s.clear(ctx, next)
}

func (s *session) clear(ctx context.Context, committed outbox.Position) error {
	s.cleared = committed
	return tell(ctx, func(ctx context.Context) error { return s.lease.Clear(ctx, committed) })
}

func refusal(id int64, problem error) error {
	return fatal.Mark(fmt.Errorf("the row with id %d cannot be sent, and those after it wait: %w: "+
		"correct the row or the topic's settings, or delete the row, and start again", id, problem))
}

// recordOf places a row as Java's producer would, or by its id if it has no key.
func recordOf(row *outbox.Row, topic cluster.Topic) *kgo.Record {
	r := &kgo.Record{Topic: topic.Name, Key: row.Key, Value: row.Value, Timestamp: time.UnixMilli(row.Time)}
	if row.Key == nil {
		r.Partition = int32(uint64(row.ID) % uint64(topic.Partitions))
	} else {
		r.Partition = record.Partition(row.Key, topic.Partitions)
	}
	for _, h := range row.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Key, Value: h.Value})
	}
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: idHeader, Value: strconv.AppendInt(nil, row.ID, 10)})
	return r
}
