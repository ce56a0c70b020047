// Package redrive reads back the records that an application's error policies set
// aside, for people and for a redrive. streams/admin plans and posts a request, and
// the runtime's tasks follow it.
package redrive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/serde"
)

// Place is where a record is in Kafka.
type Place struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Letter is a record of a dead-letter topic. It shares no memory with the next.
type Letter struct {
	At, Origin Place
	Key, Value []byte
	Time       time.Time
	// Headers are those that the record had before it failed.
	Headers      []serde.Header
	Error, Trace string
	// Signature says who wrote the letter, and is empty if Millrace did not.
	Signature string
}

const readBudget = 4 << 20

// Read visits the committed letters of the topics up to their present ends. It
// fails if the brokers are silent for as long as stallTimeout.
func Read(ctx context.Context, c *cluster.Cluster, topics []string, stallTimeout time.Duration, visit func(Letter) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("the brokers have not answered for %v", stallTimeout)) })
	defer silence.Stop()
	for _, name := range topics {
		err := readTopic(ctx, c, name, math.MaxInt64, func(letter Letter) error {
			silence.Stop()
			defer silence.Reset(stallTimeout)
			return visit(letter)
		})
		if err != nil {
			return fmt.Errorf("dead-letter topic %q: %w", name, err)
		}
	}
	return nil
}

// ReadLast is [Read] for only the last so many offsets of each partition. It waits for the brokers until ctx ends.
func ReadLast(ctx context.Context, c *cluster.Cluster, topics []string, offsets int64, visit func(Letter) error) error {
	for _, name := range topics {
		if err := readTopic(ctx, c, name, offsets, visit); err != nil {
			return fmt.Errorf("dead-letter topic %q: %w", name, err)
		}
	}
	return nil
}

func readTopic(ctx context.Context, c *cluster.Cluster, name string, last int64, visit func(Letter) error) error {
	found, err := c.Topics(ctx, []string{name})
	if err != nil {
		return err
	}
	partitions := cluster.Partitions(found[name])
	if len(partitions) == 0 {
		return errMissing
	}
	starts, err := c.Offsets(ctx, cluster.Start, partitions)
	if err != nil {
		return err
	}
	ends, err := c.Offsets(ctx, cluster.StableEnd, partitions)
	if err != nil {
		return err
	}
	fetcher := fetch.New(c, readBudget)
	defer fetcher.Close()
	for _, tp := range partitions {
		from := max(starts[tp], ends[tp]-last)
		if err := fetcher.Read(ctx, found[name], tp.Partition, from, ends[tp], func(r *record.Raw) error {
			return visit(open(tp, r))
		}); err != nil {
			return err
		}
	}
	return nil
}

var errMissing = errors.New("it does not exist: create it, or correct the name")

// errorHeaders is how many a failure adds.
const errorHeaders = 6

// open takes the last of each error header. Any other came with the record, and stays on it.
func open(tp record.TopicPartition, r *record.Raw) Letter {
	letter := Letter{
		At:    Place{tp.Topic, tp.Partition, r.Offset},
		Key:   bytes.Clone(r.Key),
		Value: bytes.Clone(r.Value),
		Time:  time.UnixMilli(r.Time).UTC(),
	}
	facts := map[string]string{}
	for i, header := range slices.Backward(r.Headers) {
		name, prefixed := strings.CutPrefix(header.Key, task.ErrorHeaderPrefix)
		switch _, taken := facts[name]; {
		case header.Key == task.SignatureHeader && i == len(r.Headers)-1:
			letter.Signature = string(header.Value)
		case prefixed && !taken && len(facts) < errorHeaders:
			facts[name] = string(header.Value)
		default:
			letter.Headers = append(letter.Headers, serde.Header{Key: strings.Clone(header.Key), Value: bytes.Clone(header.Value)})
		}
	}
	slices.Reverse(letter.Headers)
	letter.Error = facts["message"]
	letter.Trace = facts["stacktrace"]
	partition, partitionErr := strconv.ParseInt(facts["partition"], 10, 32)
	offset, offsetErr := strconv.ParseInt(facts["offset"], 10, 64)
	if partitionErr == nil && offsetErr == nil {
		letter.Origin = Place{facts["topic"], int32(partition), offset}
	}
	return letter
}
