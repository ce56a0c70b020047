package subject

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// runBare copies with franz-go's own exactly-once loop.
func (j Job) runBare() (time.Duration, error) {
	began := time.Now()
	s, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(j.Brokers), kgo.TransactionalID(j.ID),
		kgo.ConsumerGroup(j.ID), kgo.ConsumeTopics(j.In),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.FetchMaxWait(CommitInterval))
	if err != nil {
		return 0, err
	}
	defer s.Close()
	ctx := context.Background()
	for copied := int64(0); copied < j.Records && !j.outOfTime(began); {
		if err := s.Begin(); err != nil {
			return 0, err
		}
		written := kgo.AbortingFirstErrPromise(s.Client())
		for since := time.Now(); copied < j.Records && time.Since(since) < CommitInterval; {
			fetches := s.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return 0, err
			}
			fetches.EachRecord(func(r *kgo.Record) {
				r.Topic = j.Out
				s.Produce(ctx, r, written.Promise())
				copied++
			})
		}
		if err := s.Client().Flush(ctx); err != nil {
			return 0, err
		}
		if committed, err := s.End(ctx, written.Err() == nil); !committed {
			return 0, fmt.Errorf("the bare loop did not commit: %w", err)
		}
	}
	return time.Since(began), nil
}
