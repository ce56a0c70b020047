package nexmark

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// drained reports whether a job has processed all its input, and has no transaction open on its results.
// If so, it returns the ends of the results. They are read last, so that they cover whatever that input led to.
func (b *broker) drained(ctx context.Context, job Job) (resultEnds kadm.ListedOffsets, _ bool, _ error) {
	if done, err := b.processedAll(ctx, job); !done {
		return nil, false, err
	}
	stable, err := listed(b.admin.ListCommittedOffsets(ctx, job.Results))
	if err != nil {
		return nil, false, err
	}
	ends, err := listed(b.admin.ListEndOffsets(ctx, job.Results))
	if err != nil {
		return nil, false, err
	}
	for partition, end := range ends[job.Results] {
		if stable[job.Results][partition].Offset < end.Offset {
			return nil, false, nil
		}
	}
	return ends, true, nil
}

// processedAll takes Flink's word. For Millrace, the committed offsets must be at the ends of the input and of every
// repartition topic. It commits offsets with their output, so no record can then be on its way from one task to another.
func (b *broker) processedAll(ctx context.Context, job Job) (bool, error) {
	if job.DrainedFile != "" {
		_, err := os.Stat(job.DrainedFile)
		return err == nil, nil
	}
	committed, err := b.admin.FetchOffsets(ctx, job.ID)
	if errors.Is(err, kerr.GroupIDNotFound) || kerr.IsRetriable(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("read the offsets of %s: %w", job.ID, err)
	}
	if done, err := b.atEnds(ctx, committed, job.Events); !done {
		return false, err
	}
	internal, err := b.topics(ctx, job.ID+"-")
	if err != nil {
		return false, err
	}
	internal = slices.DeleteFunc(internal, func(topic string) bool {
		return strings.HasSuffix(topic, "-changelog") || topic == job.ID+"-meta"
	})
	return b.atEnds(ctx, committed, internal...)
}

func (b *broker) atEnds(ctx context.Context, committed kadm.OffsetResponses, topics ...string) (bool, error) {
	if len(topics) == 0 {
		return true, nil
	}
	ends, err := listed(b.admin.ListEndOffsets(ctx, topics...))
	if err != nil {
		return false, err
	}
	for topic, partitions := range ends {
		for partition, end := range partitions {
			if max(committed[topic][partition].At, 0) < end.Offset {
				return false, nil
			}
		}
	}
	return true, nil
}

// verifier is what the harness needs of the oracle's.
type verifier interface {
	Add(key, value []byte)
	Err() error
}

// output passes the committed results of one run to a verifier.
type output struct {
	broker   *broker
	topic    string
	verifier verifier
	records  int
	// positions holds the next offset to read in each partition.
	positions map[int32]int64
}

// readTo reads up to the given ends and no further, and reports whether there was anything to read.
func (o *output) readTo(ctx context.Context, ends kadm.ListedOffsets) (moved bool, _ error) {
	behind := map[int32]kgo.Offset{}
	for partition, end := range ends[o.topic] {
		if o.positions[partition] < end.Offset {
			behind[partition] = kgo.NewOffset().At(o.positions[partition])
		}
	}
	open := len(behind)
	if open == 0 {
		return false, nil
	}
	// Without the transaction markers, a position would never reach its end.
	client, err := kgo.NewClient(kgo.SeedBrokers(o.broker.address), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{o.topic: behind}))
	if err != nil {
		return false, err
	}
	defer client.Close()
	for open > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return false, fmt.Errorf("read %s: %w", o.topic, err)
		}
		for r := range fetches.RecordsAll() {
			end := ends[o.topic][r.Partition].Offset
			if r.Offset >= end {
				continue
			}
			if !r.Attrs.IsControl() {
				o.verifier.Add(r.Key, r.Value)
				o.records++
			}
			o.positions[r.Partition] = r.Offset + 1
			if r.Offset+1 == end {
				open--
			}
		}
	}
	return true, nil
}
