// Package audit feeds the chaos application, and compares what it wrote with what package batch computes. It shares
// no code with the library, so that no mistake can cancel itself out.
//
// Only the fault harnesses call it.
package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/chaos/retry"
	"github.com/millrace/millrace/internal/test/replay/batch"
)

// Auditor works on one cluster. Feed, Conclude and Check must not overlap; the other methods may be called at any time.
type Auditor struct {
	subject Subject
	options []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client

	feed *feed
	// sent is the input that the brokers have acknowledged, without the sentinels, and written counts those too.
	sent    []batch.Input
	written int64
	// expected is worked out at the first check, by when the input has ended.
	expected *batch.Expected
	results  *reader
}

// New creates the input and output topics, and fills the global tables.
func New(ctx context.Context, subject Subject, seed uint64, options ...kgo.Opt) (*Auditor, error) {
	a := &Auditor{subject: subject, feed: newFeed(subject, seed, time.Now())}
	a.options = append(options, kgo.MetadataMinAge(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))
	var err error
	a.client, err = a.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	a.admin = kadm.NewClient(a.client)
	topics := append(subject.inputTopics(), results, addedResults)
	created, err := a.admin.CreateTopics(ctx, int32(subject.Partitions), -1, map[string]*string{"retention.ms": new("-1")}, topics...)
	err = errors.Join(err, created.Error())
	if err == nil {
		_, err = a.ends(ctx, topics...)
	}
	if err == nil {
		err = a.send(ctx, append(a.feed.globalRows(), subject.Program.GlobalSentinels()...))
	}
	if err != nil {
		a.Close()
		return nil, fmt.Errorf("prepare the topics: %w", err)
	}
	return a, nil
}

func (a *Auditor) connect(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(a.options, options)...)
}

// Close ends the auditor's connections, and with them a write that is stuck.
func (a *Auditor) Close() {
	a.client.Close()
	if a.results != nil {
		a.results.client.Close()
	}
}

// ends returns the high watermarks.
func (a *Auditor) ends(ctx context.Context, topics ...string) (ends kadm.ListedOffsets, err error) {
	err = retry.Until(ctx, func() error {
		ends, err = a.admin.ListEndOffsets(ctx, topics...)
		for _, topic := range topics {
			if err == nil && len(ends[topic]) == 0 {
				err = fmt.Errorf("topic %s has no partitions", topic)
			}
		}
		return errors.Join(err, ends.Error())
	})
	return ends, err
}

func sum(ends kadm.ListedOffsets) (offsets int64) {
	ends.Each(func(end kadm.ListedOffset) { offsets += end.Offset })
	return offsets
}
