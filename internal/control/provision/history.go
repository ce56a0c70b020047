package provision

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// A partition with no offset is either new, or its offset has been lost. The group cannot tell
// which, so the meta topic has a [meta.Started] for each partition that has had one. That is
// written after the first offset is committed and before the first record is processed.

func startedName(tp record.TopicPartition) string {
	return fmt.Sprintf("%s/%d", tp.Topic, tp.Partition)
}

func (c *Catalog) startedEntry(epoch, topic string) meta.Started {
	return meta.Started{TopicID: c.Topics[topic].ID.String(), Epoch: epoch}
}

func (c *Catalog) hasStarted(record *meta.Meta, tp record.TopicPartition) bool {
	return record.Started[startedName(tp)] == c.startedEntry(record.Epoch, tp.Topic)
}

// StartedNews returns the writes that put on record the partitions which have offsets.
func (c *Catalog) StartedNews(record *meta.Meta, committed Offsets) map[string]any {
	news := map[string]any{}
	if !record.Tracked {
		news[meta.TrackedKey] = true
	}
	for tp, offset := range committed {
		if offset.At >= 0 && !c.hasStarted(record, tp) {
			news[meta.StartedPrefix+startedName(tp)] = c.startedEntry(record.Epoch, tp.Topic)
		}
	}
	return news
}

// forgetDroppedStarts takes off the record the partitions of a repartition topic that was dropped and is back, if
// their offsets have expired meanwhile. The review has refused the topic if any record in it could be read twice.
func (in *inspection) forgetDroppedStarts() {
	for tp, offset := range in.committed {
		if offset.At < 0 && in.catalog.hasStarted(in.record, tp) && in.catalog.retired(in.record, tp.Topic) {
			delete(in.record.Started, startedName(tp))
			in.review.news[meta.StartedPrefix+startedName(tp)] = nil
		}
	}
}

// History keeps the record of started partitions while an instance runs. It is safe for concurrent
// use, and tasks that start together share its reads and writes.
type History struct {
	cluster *cluster.Cluster
	catalog *Catalog
	// turn is held during a read or a write, and is a channel so that a wait for it can be given up.
	turn chan struct{}
	// record is from the read numbered recordRead. Whoever has the turn may use them.
	record     *meta.Meta
	recordRead int

	mu         sync.Mutex
	readsBegun int
	// noted is true for the partitions that are on record, and false for those that are yet to be written.
	noted map[record.TopicPartition]bool
}

// NewHistory takes a catalog from [Prepare].
func NewHistory(c *cluster.Cluster, catalog *Catalog) *History {
	h := &History{cluster: c, catalog: catalog, turn: make(chan struct{}, 1), noted: map[record.TopicPartition]bool{}}
	for _, tp := range catalog.onRecord {
		h.noted[tp] = true
	}
	return h
}

func (h *History) inTurn(ctx context.Context, work func() error) error {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CheckNeverStarted refuses partitions, which have no offset now, if any of them has had one.
func (h *History) CheckNeverStarted(ctx context.Context, missing []record.TopicPartition) error {
	if len(missing) == 0 {
		return nil
	}
	h.mu.Lock()
	outdated := h.readsBegun // Another instance may have started a partition since those began.
	h.mu.Unlock()
	return h.inTurn(ctx, func() error {
		if h.recordRead <= outdated {
			if err := h.read(ctx); err != nil {
				return err
			}
		}
		lost := slices.DeleteFunc(slices.Clone(missing), func(tp record.TopicPartition) bool { return !h.catalog.hasStarted(h.record, tp) })
		return h.catalog.offsetsLost(lost)
	})
}

func (h *History) read(ctx context.Context) error {
	h.mu.Lock()
	h.readsBegun++
	number := h.readsBegun
	h.mu.Unlock()
	fresh, err := h.catalog.Record(ctx, h.cluster)
	if err != nil {
		return err
	}
	h.record = fresh
	h.recordRead = number
	return nil
}

// NoteStarted returns once partitions, which have offsets, are on record.
func (h *History) NoteStarted(ctx context.Context, partitions []record.TopicPartition) error {
	h.mu.Lock()
	unwritten := slices.DeleteFunc(slices.Clone(partitions), func(tp record.TopicPartition) bool { return h.noted[tp] })
	for _, tp := range unwritten {
		h.noted[tp] = false
	}
	h.mu.Unlock()
	if len(unwritten) == 0 {
		return nil
	}
	return h.inTurn(ctx, func() error { return h.write(ctx) })
}

// write puts on record all that any task has noted so far.
func (h *History) write(ctx context.Context) error {
	h.mu.Lock()
	unwritten := maps.Clone(h.noted)
	h.mu.Unlock()
	maps.DeleteFunc(unwritten, func(_ record.TopicPartition, written bool) bool { return written })
	if len(unwritten) == 0 {
		return nil
	}
	news := map[string]any{}
	for tp := range unwritten {
		news[meta.StartedPrefix+startedName(tp)] = h.catalog.startedEntry(h.catalog.Epoch, tp.Topic)
	}
	err := meta.Write(ctx, h.cluster, topology.MetaTopic(h.catalog.Layout.App), news)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for tp := range unwritten {
		h.noted[tp] = true
	}
	return nil
}
