package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// maxHangingInterval keeps a long transaction timeout from delaying the search.
const maxHangingInterval = 10 * time.Second

const hangingMessage = "Kafka has left a transaction hanging"

// hangingTransactions holds what the last search found, and what commits have met since. It is safe for concurrent use.
type hangingTransactions struct {
	mu  sync.Mutex
	all []txn.HangingError
}

func (h *hangingTransactions) replace(all []txn.HangingError) (earlier []txn.HangingError) {
	h.mu.Lock()
	defer h.mu.Unlock()
	earlier = h.all
	h.all = all
	return earlier
}

// noteCommit keeps the transaction for which a commit was refused, if it was. The search then runs until that has ended.
func (h *hangingTransactions) noteCommit(err error, logger *zap.Logger) {
	hanging, refused := errors.AsType[txn.HangingError](err)
	if !refused {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Contains(h.all, hanging) {
		h.all = append(h.all, hanging)
		logger.Error(hangingMessage, zap.Error(hanging))
	}
}

func (h *hangingTransactions) err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch len(h.all) {
	case 0:
		return nil
	case 1:
		return h.all[0]
	}
	return fmt.Errorf("%w; the log names %d more", h.all[0], len(h.all)-1)
}

// hangingSearch is the goroutine that explains a wait for a transaction which no timeout will end. It asks the
// brokers only while something is stuck. It writes no marker, since no request tells the transaction's outcome.
type hangingSearch struct {
	config    *Config
	resources *resources
	tasks     *taskManager
	found     *hangingTransactions
}

// waits is what a hanging transaction would keep from changing.
type waits struct {
	// heldBack holds the last stable offsets of partitions that have been read up to an open transaction.
	heldBack map[record.TopicPartition]int64
	// recovering holds the restore lags of active tasks that are not running.
	recovering map[taskid.ID]int64
}

func (w waits) stuckSince(earlier waits) bool {
	return shareEntry(w.heldBack, earlier.heldBack) || shareEntry(w.recovering, earlier.recovering)
}

func shareEntry[K comparable](a, b map[K]int64) bool {
	for key, value := range a {
		if other, ok := b[key]; ok && other == value {
			return true
		}
	}
	return false
}

func (s *hangingSearch) run(ctx context.Context) {
	earlier := s.waits()
	for wake.Sleep(ctx, min(s.config.TransactionTimeout, maxHangingInterval)) {
		now := s.waits()
		if now.stuckSince(earlier) || s.found.err() != nil {
			s.search(ctx)
		}
		earlier = now
	}
}

func (s *hangingSearch) waits() waits {
	w := waits{heldBack: s.resources.logs.Fetcher.HeldBack(), recovering: map[taskid.ID]int64{}}
	_, tasks := s.tasks.snapshot()
	for _, t := range tasks {
		if t.role == Active && !t.onWorker {
			w.recovering[t.spec.ID] = t.restoreLag
		}
	}
	return w
}

// search looks in all of the application's partitions, as one transaction can hang in many, and each needs its marker.
func (s *hangingSearch) search(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maintenanceTimeout)
	defer cancel()
	c := s.resources.cluster
	var partitions []record.TopicPartition
	for _, topic := range s.resources.catalog.Topics {
		partitions = append(partitions, cluster.Partitions(topic)...)
	}
	// Few applications are allowed to see this one. A task that waits for its offsets says so itself.
	if offsets, err := txn.OffsetsPartition(ctx, c, s.config.ID); err == nil {
		partitions = append(partitions, offsets)
	}
	all, err := txn.FindHanging(ctx, c, partitions)
	if err != nil {
		s.config.Logger.Debug("cannot look for hanging transactions", zap.Error(err))
		return
	}
	earlier := s.found.replace(all)
	for _, hanging := range all {
		if !slices.Contains(earlier, hanging) {
			s.config.Logger.Error(hangingMessage, zap.Error(hanging))
		}
	}
}
