package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Producer commits records that belong to no task. Only its transactional id fences it, so it never takes that id
// over a second time: that would fence its successor, and hide that there had been one. It is for one goroutine.
type Producer struct {
	client     *kgo.Client
	unanswered unanswered
	implicit   bool
	guard      *guard
}

// NewProducer takes a transactional id over, which settles any transaction that the id left open.
func NewProducer(ctx context.Context, c *cluster.Cluster, id string, timeout time.Duration, maxBatchBytes int32) (*Producer, error) {
	p := &Producer{}
	options := producerOptions(func(string) int32 { return maxBatchBytes }, &p.unanswered)
	var err error
	p.client, p.implicit, err = startTransactions(ctx, c, id, timeout, options)
	if err != nil {
		return nil, err
	}
	p.guard, err = newGuard(ctx, c, p.client, id, "", timeout)
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Commit writes records in one transaction, and sets their offsets. After an error the producer must be closed, and only
// the next one can tell whether they are committed. A [RejectedError] has only its topic and its cause.
func (p *Producer) Commit(ctx context.Context, records []*kgo.Record) error {
	if err := p.admit(ctx, records); err != nil {
		return err
	}
	if err := p.client.BeginTransaction(); err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	var mu sync.Mutex
	var failure error
	promise := func(r *kgo.Record, err error) {
		mu.Lock()
		defer mu.Unlock()
		code, _ := errors.AsType[*kerr.Error](err)
		if isRejection(code) {
			failure = &RejectedError{Topic: r.Topic, Err: err}
		} else if err != nil && failure == nil {
			failure = fmt.Errorf("write to topic %q partition %d: %w", r.Topic, r.Partition, err)
		}
	}
	for _, r := range records {
		// Closing the client, not a context, is what abandons a record.
		p.client.Produce(context.Background(), r, promise)
	}
	if err := p.client.Flush(ctx); err != nil {
		return fmt.Errorf("no broker took the records in time: %w", err)
	}
	mu.Lock()
	err := failure
	mu.Unlock()
	if err != nil {
		return err
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return fmt.Errorf("end the transaction: %w", err)
	}
	return nil
}

func (p *Producer) admit(ctx context.Context, records []*kgo.Record) error {
	var topics []string
	for _, r := range records {
		if !slices.Contains(topics, r.Topic) {
			topics = append(topics, r.Topic)
		}
	}
	return p.guard.admit(ctx, topics, func(yield func(record.TopicPartition) bool) {
		for _, r := range records {
			if !yield(record.TopicPartition{Topic: r.Topic, Partition: r.Partition}) {
				return
			}
		}
	})
}

// Doubtful reports whether a request may still arrive that would act on the next transaction. There must then be none.
func (p *Producer) Doubtful() bool { return !p.implicit && p.unanswered.mayStillArrive() }

// Close drops the connection, and with it whatever is unsent.
func (p *Producer) Close() { p.client.Close() }
