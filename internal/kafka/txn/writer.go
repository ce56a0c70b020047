// Package txn writes a worker's records and offsets to Kafka, atomically.
//
// A transaction is open only while a sealed batch is being written, never while
// user code runs, so a slow function cannot time one out. Only the offset commit
// checks who owns a task, so every batch carries the offsets of each task in it.
package txn

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
)

// Config sets up a [Writer].
type Config struct {
	Cluster *cluster.Cluster
	Offsets *Offsets
	// TransactionalID is empty for at-least-once.
	TransactionalID string
	// Timeout bounds a transaction, and an at-least-once write.
	Timeout time.Duration
	// MaxBatchBytes returns the largest batch that a topic accepts.
	MaxBatchBytes func(topic string) int32
	// ChunkBytes bounds how much of a batch the client holds at a time.
	ChunkBytes int
	// Stages orders writes that no transaction makes atomic. A topic is written
	// only after those of lower stages, and one that is left out has stage zero.
	Stages map[string]int
}

// Writer commits one batch at a time.
type Writer struct {
	config Config
	client *kgo.Client
	chunk  *produceChunk
	// implicit says that the broker adds partitions to a transaction by itself.
	implicit  bool
	lastStage int
}

// NewWriter returns a writer, which connects when it is first needed.
func NewWriter(config Config) *Writer {
	w := &Writer{config: config, chunk: &produceChunk{}}
	for _, stage := range config.Stages {
		w.lastStage = max(w.lastStage, stage)
	}
	return w
}

// Batch is what some tasks have done since their last commit.
type Batch struct {
	Epoch group.MembershipEpoch
	Tasks []TaskBatch
}

// TaskBatch is one task's share of a batch.
type TaskBatch struct {
	Records *Records
	// Offsets is called once the records are written, and know their ends.
	Offsets func() []Offset
	// Suspect lists topics whose records go one at a time, to find the one that
	// the broker refuses.
	Suspect []string
}

func (b Batch) offsets() (all []Offset) {
	for _, part := range b.Tasks {
		all = append(all, part.Offsets()...)
	}
	return all
}

// RejectedError says that the broker will never take some record.
type RejectedError struct {
	// Task and Index place the record in the batch. If its topic was not a
	// suspect, it may only have shared a request with the real cause.
	Task, Index int
	Topic       string
	Err         error
}

func (e *RejectedError) Error() string {
	return fmt.Sprintf("topic %q refused a record: %v", e.Topic, e.Err)
}

func (e *RejectedError) Unwrap() error { return e.Err }

// Commit writes a batch. After an error the batch may or may not be committed, but
// unless ctx has ended that is settled, and Kafka's offsets tell which. Records
// that were passed to a failed commit must not be reused.
func (w *Writer) Commit(ctx context.Context, b Batch) error {
	if !slices.ContainsFunc(b.Tasks, func(part TaskBatch) bool { return part.Records.Len() > 0 }) {
		// The client ends no transaction that has only offsets in it.
		return w.config.Offsets.Commit(ctx, b.Epoch, b.offsets())
	}
	if _, err := w.config.Offsets.member.Metadata(ctx, b.Epoch, -1); err != nil {
		return err
	}
	if err := w.Connect(ctx); err != nil {
		return err
	}
	err := w.write(ctx, b)
	if err != nil {
		// A new client under the same id aborts the transaction, or waits for its
		// commit. That is the one way out of every state that the old may be in.
		w.Close()
		if w.config.TransactionalID != "" {
			err = errors.Join(err, w.Connect(ctx))
		}
	}
	return err
}

func (w *Writer) write(ctx context.Context, b Batch) error {
	bounded, cancel := context.WithTimeout(ctx, w.config.Timeout)
	defer cancel()
	if w.config.TransactionalID == "" {
		for stage := 0; stage <= w.lastStage; stage++ {
			if err := w.produce(bounded, b, func(topic string) bool { return w.config.Stages[topic] == stage }); err != nil {
				return err
			}
		}
		return w.config.Offsets.Commit(ctx, b.Epoch, b.offsets())
	}
	if err := w.client.BeginTransaction(); err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	if err := w.produce(bounded, b, func(string) bool { return true }); err != nil {
		return err
	}
	if err := w.config.Offsets.inTransaction(bounded, b.Epoch, b.offsets(), w.client, w.config.TransactionalID, w.implicit); err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	if err := w.client.EndTransaction(bounded, kgo.TryCommit); err != nil {
		return fmt.Errorf("end the transaction: %w", err)
	}
	return nil
}

// Connect readies the writer, and settles any transaction that its id left open.
func (w *Writer) Connect(ctx context.Context) error {
	if w.client != nil {
		return nil
	}
	c := w.config.Cluster
	options := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RequiredAcks(kgo.AllISRAcks()), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchMaxBytesFn(w.config.MaxBatchBytes),
		kgo.MaxBufferedRecords(math.MaxInt32), // A batch is bounded already.
		kgo.RecordDeliveryTimeout(0),          // It would count from the event's time.
		kgo.WithHooks(dialPause{}),
	}
	if w.config.TransactionalID == "" {
		var err error
		w.client, err = startProducer(ctx, c, "", options)
		return err
	}
	versions, err := transactionVersions(ctx, c)
	if err != nil {
		return err
	}
	options = append(options, kgo.TransactionalID(w.config.TransactionalID), kgo.TransactionTimeout(w.config.Timeout))
	w.implicit = versions == nil
	if !w.implicit {
		options = append(options, kgo.MaxVersions(versions))
	}
	w.client, err = startProducer(ctx, c, w.config.TransactionalID, options)
	return err
}

// dialPause slows the client after a failed dial. Under the first transaction
// protocol it would dial a dead coordinator, and log that, as fast as it can.
type dialPause struct{}

const pauseAfterFailedDial = 100 * time.Millisecond

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (dialPause) OnBrokerConnect(_ kgo.BrokerMetadata, took time.Duration, _ net.Conn, err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		time.Sleep(pauseAfterFailedDial - took)
	}
}

// Close drops the connection, and with it whatever is unsent.
func (w *Writer) Close() {
	if w.client != nil {
		w.client.Close()
		w.client = nil
		w.chunk = &produceChunk{}
	}
}
