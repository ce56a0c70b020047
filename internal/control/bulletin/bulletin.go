// Package bulletin reads the keys of the meta topic by which commands and running
// instances talk to each other. Package meta skips them, and a reset leaves them.
// docs/replay.md has their formats.
package bulletin

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

// The keys.
const (
	InputLimitKey   = "limit/input"
	RestoreLimitKey = "limit/restore"
	TakeoverKey     = "takeover"
	// ReportPrefix is followed by a member's name.
	ReportPrefix = "progress/"
	// These are followed by an order's id. An order is written by [meta.Append].
	OrderPrefix  = "redrive/"
	ClosedPrefix = "redriven/"
)

// Board is the keys at one moment. It never changes.
type Board struct {
	// The limits are in records per second for each instance: zero for none, and nil if not set.
	InputLimit, RestoreLimit *int
	// Reports go by member name, and may be of members that have gone.
	Reports map[string]Report
	// Order is the latest redrive, if there has been one. Closed says that it is over.
	Order  *Order
	Closed bool
	// Takeover is the latest that has begun, if any has.
	Takeover *Takeover

	next int64
	// counted holds the tags of Order and of those that it follows.
	counted []Tag
}

// Report is what an instance says of itself while it restores or replays.
type Report struct {
	// At is in Unix milliseconds, by the instance's clock.
	At      int64             `json:"at"`
	Input   throttle.Progress `json:"input"`
	Restore throttle.Progress `json:"restore"`
	Tasks   []Restore         `json:"tasks,omitempty"`
}

// Restore is one task on its way through its changelogs, in offsets.
type Restore struct {
	Task    taskid.ID `json:"task"`
	Standby bool      `json:"standby,omitzero"`
	Done    int64     `json:"done"`
	Left    int64     `json:"left"`
}

// Takeover records that the application came from Kafka Streams.
type Takeover struct {
	// Copied names the stores whose changelogs are copies, and so were never Java's.
	Copied []string `json:"copied"`
	// Epoch is the one that it gave the application, on this Cluster.
	Epoch   string `json:"epoch"`
	Cluster string `json:"cluster"`
}

const readBudget = 1 << 20

// Read returns the board. The zero topic is one that does not exist.
func Read(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Board, error) {
	return (&Board{Reports: map[string]Report{}}).Refresh(ctx, c, topic)
}

// Refresh returns the board with what has been written since, which is b if nothing has.
func (b *Board) Refresh(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Board, error) {
	if topic.Partitions == 0 {
		return b, nil
	}
	for backoff := new(cluster.Backoff); ; {
		fresh, err := b.readOn(ctx, c, topic)
		// Compaction can move the topic's start while it is being read.
		if _, moved := errors.AsType[*fetch.OutOfRangeError](err); !moved {
			return fresh, err
		}
		if err := backoff.Wait(ctx, c.Logger, fmt.Sprintf("read topic %q", topic.Name), err); err != nil {
			return nil, err
		}
	}
}

func (b *Board) readOn(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Board, error) {
	partition := record.TopicPartition{Topic: topic.Name}
	ends, err := c.Offsets(ctx, cluster.End, []record.TopicPartition{partition})
	if err != nil || ends[partition] <= b.next {
		return b, err
	}
	starts, err := c.Offsets(ctx, cluster.Start, []record.TopicPartition{partition})
	if err != nil {
		return nil, err
	}
	fresh := *b
	fresh.Reports, fresh.counted, fresh.next = maps.Clone(b.Reports), slices.Clip(b.counted), ends[partition]
	fetcher := fetch.New(c, readBudget)
	defer fetcher.Close()
	return &fresh, fetcher.Read(ctx, topic, 0, max(b.next, starts[partition]), fresh.next, func(r *record.Raw) error {
		if err := fresh.apply(string(r.Key), r.Value); err != nil {
			return fmt.Errorf("%s offset %d: %w", partition, r.Offset, err)
		}
		return nil
	})
}

func (b *Board) apply(key string, data []byte) (err error) {
	_, name, _ := strings.Cut(key, "/")
	switch {
	case key == InputLimitKey:
		b.InputLimit, err = decode[int](data)
	case key == RestoreLimitKey:
		b.RestoreLimit, err = decode[int](data)
	case key == TakeoverKey:
		b.Takeover, err = decode[Takeover](data)
	case strings.HasPrefix(key, ReportPrefix):
		delete(b.Reports, name)
		// Nothing depends on a report, so one that cannot be read must not stop an instance.
		if report, _ := decode[Report](data); report != nil {
			b.Reports[name] = *report
		}
	case strings.HasPrefix(key, OrderPrefix):
		var order *Order
		// Of two orders that follow the same one, the first in the topic counts.
		if order, err = decode[Order](data); order != nil && order.After == b.LastOrder() {
			order.ID, _, _ = strings.Cut(name, "/")
			b.Order, b.Closed, b.counted = order, false, append(b.counted, order.Tag())
		}
	case strings.HasPrefix(key, ClosedPrefix):
		b.Closed = b.Closed || name == b.LastOrder()
	}
	return err
}

// LastOrder returns the id of the latest redrive, or nothing.
func (b *Board) LastOrder() string {
	if b.Order == nil {
		return ""
	}
	return b.Order.ID
}

// Lacks reports whether a tag is that of an order with this signature which does not
// count on the board. The letters that such an order covered are unknown.
func (b *Board) Lacks(tag Tag, signature string) bool {
	return tag != 0 && tag.signedBy(signature) && !slices.Contains(b.counted, tag)
}

// decode reads what [meta.Write] wrote. It returns nil for a tombstone.
func decode[T any](data []byte) (*T, error) {
	if data == nil {
		return nil, nil
	}
	var e struct {
		Version int `json:"version"`
		Value   T   `json:"value"`
	}
	switch err := json.Unmarshal(data, &e); {
	case e.Version > meta.Version:
		return nil, fmt.Errorf("the value has version %d, and this release reads %d: upgrade this instance", e.Version, meta.Version)
	case err != nil || e.Version < 1:
		return nil, errors.New("the value is not one that Millrace wrote: keep this topic for the application alone")
	}
	return &e.Value, nil
}
