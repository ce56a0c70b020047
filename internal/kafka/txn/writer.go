// Package txn writes a worker's records and offsets to Kafka, atomically.
//
// A transaction is open only while a sealed batch is being written, never while
// user code runs, so a slow function cannot time one out. Only the offset commit
// checks who owns a task, so every batch carries the offsets of each task in it.
//
// The runtime's workers commit through it. A reset only calls [Fence], and an outbox's relay has a [Producer].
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
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
)

// Config sets up a [Writer].
type Config struct {
	Cluster *cluster.Cluster
	Offsets *Offsets
	// TransactionalID is empty for at-least-once.
	TransactionalID string
	// Group is the one whose offsets are committed.
	Group string
	// Timeout bounds a transaction, and an at-least-once write.
	Timeout time.Duration
	// MaxBatchBytes returns the largest batch that a topic accepts.
	MaxBatchBytes func(topic string) int32
	// ChunkBytes bounds how much of a batch the client holds at a time.
	ChunkBytes int
	// Stages orders writes that no transaction makes atomic. A topic is written
	// only after those of lower stages, and one that is left out has stage zero.
	// The later stages are for changelogs.
	Stages map[string]int
	// OnThrottle, if set, hears from any goroutine of each wait that a broker's quota imposes.
	OnThrottle func(wait time.Duration)
}

// Writer commits one batch at a time, for one goroutine at a time.
type Writer struct {
	config Config
	client *kgo.Client
	chunk  *produceChunk
	limits batchLimits
	// throttle outlasts the client, as the broker's count does.
	throttle throttle
	// unanswered belongs to the client.
	unanswered *unanswered
	// guard belongs to the client too. It is nil for at-least-once.
	guard *guard
	// doubtfulGeneration is one in which a TxnOffsetCommit of an earlier client may still arrive, or zero.
	doubtfulGeneration int32
	// implicit says that the broker speaks the second transaction protocol. It then adds partitions to a
	// transaction by itself, and gives each transaction an epoch of its own.
	implicit  bool
	lastStage int
	// roundTrip is what RoundTrip returns, and widest the highest partition number written.
	roundTrip time.Duration
	widest    int32
}

// NewWriter returns a writer, which connects when it is first needed.
func NewWriter(config Config) *Writer {
	w := &Writer{config: config, chunk: &produceChunk{}}
	w.throttle = throttle{logger: config.Cluster.Logger, report: config.OnThrottle}
	for _, stage := range config.Stages {
		w.lastStage = max(w.lastStage, stage)
	}
	return w
}

// Commit writes a batch. After an error the batch may or may not be committed, but
// unless ctx has ended that is settled, and Kafka's offsets tell which. Records
// that were passed to a failed commit must not be reused.
//
// There is a result for each of the batch's tasks, after an error too.
func (w *Writer) Commit(ctx context.Context, b Batch) ([]TaskResult, error) {
	results := make([]TaskResult, len(b.Tasks))
	err := w.commit(ctx, b, results)
	return results, err
}

func (w *Writer) commit(ctx context.Context, b Batch, results []TaskResult) error {
	if !slices.ContainsFunc(b.Tasks, func(part TaskBatch) bool { return part.Records.Len() > 0 }) {
		// The client ends no transaction that has only offsets in it.
		return w.config.Offsets.Commit(ctx, b.Epoch, b.offsetsToSend(results))
	}
	if err := w.throttle.await(ctx); err != nil {
		return err
	}
	if err := w.awaitSafeGeneration(ctx, b.Epoch); err != nil {
		return err
	}
	// Each round halves a topic's limit, so there are few of them.
	for {
		if err := w.Connect(ctx); err != nil {
			return err
		}
		if w.guard != nil {
			if err := w.guard.admit(ctx, b.topics(), b.partitions); err != nil {
				return err
			}
		}
		began := time.Now()
		err := w.throttle.explain(w.write(ctx, b, results), began)
		if err == nil {
			w.retireDoubtfulEpoch()
			return nil
		}
		// A new client under the same id aborts the transaction, or waits for its
		// commit. That is the one way out of every state that the old may be in.
		w.Close()
		if refused, ok := errors.AsType[*batchTooLargeError](err); ok {
			w.splitBatches(refused)
			continue
		}
		if w.config.TransactionalID != "" {
			err = errors.Join(err, w.Connect(ctx))
		}
		return err
	}
}

// awaitSafeGeneration waits until the member is in a generation, and one that voids any TxnOffsetCommit still on its way.
//
// A new producer epoch is not enough for that. Kafka 3's group coordinator refuses the late request, but also forgets the
// offsets that its producer id has pending. The next transaction would then commit its records without them.
func (w *Writer) awaitSafeGeneration(ctx context.Context, epoch group.MembershipEpoch) error {
	member := w.config.Offsets.member
	metadata, err := member.Metadata(ctx, epoch, -1)
	if err == nil && metadata.Generation == w.doubtfulGeneration {
		member.RejoinIfCurrent(metadata)
		_, err = member.Metadata(ctx, epoch, metadata.Generation)
	}
	if err == nil {
		w.doubtfulGeneration = 0
	}
	return err
}

// retireDoubtfulEpoch makes the next transaction begin under a new producer epoch, if a request of this one may still arrive.
func (w *Writer) retireDoubtfulEpoch() {
	if !w.implicit && w.unanswered.mayStillArrive() {
		w.Close()
	}
}

func (w *Writer) splitBatches(refused *batchTooLargeError) {
	refused.bytes = min(refused.bytes, int(w.config.MaxBatchBytes(refused.topic)))
	limit := w.limits.halve(refused)
	w.config.Cluster.Logger.Warn("a topic refused a batch as too large, so it gets smaller ones from now on; check its max.message.bytes",
		zap.String("topic", refused.topic), zap.Int("batch_bytes", limit), zap.Error(refused.err))
}

func (w *Writer) write(ctx context.Context, b Batch, results []TaskResult) error {
	bounded, cancel := context.WithTimeout(ctx, w.config.Timeout)
	defer cancel()
	if w.config.TransactionalID == "" {
		for stage := 0; stage <= w.lastStage; stage++ {
			records := ofTopics(func(topic string) bool { return w.config.Stages[topic] == stage })
			if stage > 0 {
				records = tombstonesLast(records)
			}
			if err := w.produce(bounded, b, records); err != nil {
				return err
			}
		}
		return w.timeRoundTrip(func() error { return w.config.Offsets.Commit(ctx, b.Epoch, b.offsetsToSend(results)) })
	}
	if err := w.client.BeginTransaction(); err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	if err := w.produce(bounded, b, everything); err != nil {
		return err
	}
	offsets := b.offsetsToSend(results)
	if err := w.config.Offsets.inTransaction(bounded, b.Epoch, offsets, w.client, w.config.TransactionalID, w.implicit); err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	if err := w.timeRoundTrip(func() error { return w.client.EndTransaction(bounded, kgo.TryCommit) }); err != nil {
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
	w.unanswered = &unanswered{}
	options := producerOptions(w.config.MaxBatchBytes, w.unanswered, &w.throttle)
	var err error
	if w.config.TransactionalID == "" {
		w.client, err = startProducer(ctx, c, "", options)
		return err
	}
	w.client, w.implicit, err = startTransactions(ctx, c, w.config.TransactionalID, w.config.Timeout, options)
	if err != nil {
		return err
	}
	w.guard, err = newGuard(ctx, c, w.client, w.config.TransactionalID, w.config.Group, w.config.Timeout)
	if err != nil {
		w.Close()
	}
	return err
}

func producerOptions(maxBatchBytes func(topic string) int32, hooks ...kgo.Hook) []kgo.Opt {
	return []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RequiredAcks(kgo.AllISRAcks()), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchMaxBytesFn(maxBatchBytes),
		kgo.MaxBufferedRecords(math.MaxInt32), // A batch is bounded already.
		kgo.RecordDeliveryTimeout(0),          // It would count from the event's time.
		kgo.WithHooks(append(hooks, dialPause{})...),
	}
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
		if !w.implicit && w.unanswered.offsetsMayStillArrive() {
			w.doubtfulGeneration = w.config.Offsets.member.Generation()
		}
		w.client = nil
		w.chunk = &produceChunk{}
		w.limits.startChunk()
	}
}
