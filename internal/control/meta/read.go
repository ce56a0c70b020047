package meta

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

const readBudget = 1 << 20

// view is what one kind of reader makes of the topic. It skips the keys of the others,
// so that a value which it cannot read stops only those who need it.
type view interface {
	apply(key string, data []byte) error
}

// readFrom applies the records from a position up to the topic's end, and returns the
// view with the position to go on from. Each try takes a view of its own from begin.
func readFrom[V view](
	ctx context.Context, c *cluster.Cluster, topic cluster.Topic, from cluster.Position, begin func() V,
) (_ V, next cluster.Position, err error) {
	if topic.Partitions == 0 {
		return begin(), from, nil
	}
	var none V
	var backoff cluster.Backoff
	for {
		into := begin()
		next, err := readOnce(ctx, c, topic, from, into)
		if err == nil {
			return into, next, nil
		}
		// Compaction can move the topic's start while it is being read. A truncation spoils what earlier reads gave too.
		_, moved := errors.AsType[*fetch.OutOfRangeError](err)
		_, truncated := errors.AsType[*fetch.TruncatedError](err)
		if !moved || truncated && from.Offset > 0 {
			return none, from, err
		}
		if err := backoff.Wait(ctx, c.Logger, fmt.Sprintf("read topic %q", topic.Name), err); err != nil {
			return none, from, err
		}
	}
}

func readOnce(ctx context.Context, c *cluster.Cluster, topic cluster.Topic, from cluster.Position, into view) (cluster.Position, error) {
	partition := record.TopicPartition{Topic: topic.Name}
	ends, err := c.Offsets(ctx, cluster.End, []record.TopicPartition{partition})
	if err != nil || ends[partition] <= from.Offset {
		return from, err
	}
	starts, err := c.Offsets(ctx, cluster.Start, []record.TopicPartition{partition})
	if err != nil {
		return from, err
	}
	if from.Offset < starts[partition] {
		from = cluster.Position{Offset: starts[partition]}
	}
	fetcher := fetch.New(c, readBudget)
	defer fetcher.Close()
	return fetcher.ReadOn(ctx, topic, 0, from, ends[partition], func(r *record.Raw) error {
		if err := into.apply(string(r.Key), r.Value); err != nil {
			return fmt.Errorf("%s offset %d: %w", partition, r.Offset, err)
		}
		return nil
	})
}

// envelope is the stored form of every value.
type envelope[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

// decodeOptional reads what [Write] wrote. It returns nil for a tombstone.
func decodeOptional[T any](data []byte) (*T, error) {
	if data == nil {
		return nil, nil
	}
	var e envelope[T]
	switch err := json.Unmarshal(data, &e); {
	case e.Version > Version:
		return nil, fmt.Errorf("the value has version %d, and this release reads %d: upgrade this instance", e.Version, Version)
	case err != nil || e.Version < 1:
		return nil, errors.New("the value is not one that Millrace wrote: " +
			"keep this topic for the application alone, or choose another application id")
	}
	return &e.Value, nil
}

// decode returns the zero value for a tombstone.
func decode[T any](data []byte) (value T, err error) {
	decoded, err := decodeOptional[T](data)
	if decoded != nil {
		value = *decoded
	}
	return value, err
}
