package meta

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
	// These are followed by an order's id. An order is written by [Append].
	RedrivePrefix       = "redrive/"
	RedriveClosedPrefix = "redriven/"
)

// Control is the keys at one moment. It never changes.
type Control struct {
	// The limits are in records per second for each instance: zero for none, and nil if not set.
	InputLimit, RestoreLimit *int
	// Reports go by member name, and may be of members that have gone.
	Reports map[string]ProgressReport
	// Redrive is the latest redrive, if there has been one. Closed says that it is over.
	Redrive       *RedriveRequest
	RedriveClosed bool
	// Takeover is the latest that has begun, if any has.
	Takeover *Takeover

	next int64
	// counted holds the tags of Order and of those that it follows.
	counted []RedriveTag
}

// ProgressReport is what an instance says of itself while it restores or replays.
type ProgressReport struct {
	// At is in Unix milliseconds, by the instance's clock.
	At      int64             `json:"at"`
	Input   throttle.Progress `json:"input"`
	Restore throttle.Progress `json:"restore"`
	Tasks   []RestoreProgress `json:"tasks,omitempty"`
}

// RestoreProgress is one task on its way through its changelogs, in offsets.
type RestoreProgress struct {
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

const controlReadBudget = 1 << 20

// ReadControl returns the board. The zero topic is one that does not exist.
func ReadControl(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Control, error) {
	return (&Control{Reports: map[string]ProgressReport{}}).Refresh(ctx, c, topic)
}

// Refresh returns the board with what has been written since, which is b if nothing has.
func (b *Control) Refresh(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Control, error) {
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

func (b *Control) readOn(ctx context.Context, c *cluster.Cluster, topic cluster.Topic) (*Control, error) {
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
	fresh.Reports = maps.Clone(b.Reports)
	fresh.counted = slices.Clip(b.counted)
	fresh.next = ends[partition]
	fetcher := fetch.New(c, controlReadBudget)
	defer fetcher.Close()
	return &fresh, fetcher.Read(ctx, topic, 0, max(b.next, starts[partition]), fresh.next, func(r *record.Raw) error {
		if err := fresh.apply(string(r.Key), r.Value); err != nil {
			return fmt.Errorf("%s offset %d: %w", partition, r.Offset, err)
		}
		return nil
	})
}

func (b *Control) apply(key string, data []byte) (err error) {
	_, name, _ := strings.Cut(key, "/")
	switch {
	case key == InputLimitKey:
		b.InputLimit, err = decodeOptional[int](data)
	case key == RestoreLimitKey:
		b.RestoreLimit, err = decodeOptional[int](data)
	case key == TakeoverKey:
		b.Takeover, err = decodeOptional[Takeover](data)
	case strings.HasPrefix(key, ReportPrefix):
		delete(b.Reports, name)
		// Nothing depends on a report, so one that cannot be read must not stop an instance.
		if report, _ := decodeOptional[ProgressReport](data); report != nil {
			b.Reports[name] = *report
		}
	case strings.HasPrefix(key, RedrivePrefix):
		var order *RedriveRequest
		// Of two orders that follow the same one, the first in the topic counts.
		order, err = decodeOptional[RedriveRequest](data)
		if order != nil && order.After == b.LastRedrive() {
			order.ID, _, _ = strings.Cut(name, "/")
			b.counted = append(b.counted, order.Tag())
			b.Redrive = order
			b.RedriveClosed = false
		}
	case strings.HasPrefix(key, RedriveClosedPrefix):
		b.RedriveClosed = b.RedriveClosed || name == b.LastRedrive()
	}
	return err
}

// LastRedrive returns the id of the latest redrive, or nothing.
func (b *Control) LastRedrive() string {
	if b.Redrive == nil {
		return ""
	}
	return b.Redrive.ID
}

// Lacks reports whether a tag is that of an order with this signature which does not
// count on the board. The letters that such an order covered are unknown.
func (b *Control) Lacks(tag RedriveTag, signature string) bool {
	return tag != 0 && tag.signedBy(signature) && !slices.Contains(b.counted, tag)
}

// decodeOptional reads what [Write] wrote. It returns nil for a tombstone.
func decodeOptional[T any](data []byte) (*T, error) {
	if data == nil {
		return nil, nil
	}
	var e struct {
		Version int `json:"version"`
		Value   T   `json:"value"`
	}
	switch err := json.Unmarshal(data, &e); {
	case e.Version > Version:
		return nil, fmt.Errorf("the value has version %d, and this release reads %d: upgrade this instance", e.Version, Version)
	case err != nil || e.Version < 1:
		return nil, errors.New("the value is not one that Millrace wrote: keep this topic for the application alone")
	}
	return &e.Value, nil
}
