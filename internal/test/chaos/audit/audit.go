// Package audit feeds the ledger application and checks what it wrote. It shares
// no code with the library, so that no mistake can cancel itself out.
//
// Every key and value is text:
//
//	Entries     "pay ID ACCOUNT AMOUNT" or "approve ID", in any partition
//	Postings    ID: "ACCOUNT AMOUNT", once for each approved payment
//	Balances    ACCOUNT: "COUNT SUM" of its postings so far
//	Statements  "ACCOUNT START": "COUNT SUM" of its postings in a period, once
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
)

// The application's id and topics.
const (
	App        = "ledger"
	Entries    = "entries"
	Postings   = "postings"
	Balances   = "balances"
	Statements = "statements"

	balanceChangelog = App + "-balances-changelog"
	partitions       = 3
)

// The application's windows, in event time.
const (
	// ApprovalWithin is how long after its payment an approval may come.
	ApprovalWithin = 2 * time.Second
	// Period is the length of a statement. A posting is dated by its approval.
	Period = 2 * time.Second
	// Grace is far shorter than a fault, so a replay must not make records late.
	Grace = 250 * time.Millisecond
)

const pollInterval = 200 * time.Millisecond

// Auditor works on one cluster.
type Auditor struct {
	options []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
}

// New creates the input and output topics.
func New(ctx context.Context, options ...kgo.Opt) (*Auditor, error) {
	a := &Auditor{options: append(options, kgo.MetadataMinAge(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))}
	var err error
	a.client, err = a.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	a.admin = kadm.NewClient(a.client)
	topics := []string{Entries, Postings, Balances, Statements}
	created, err := a.admin.CreateTopics(ctx, partitions, -1, map[string]*string{"retention.ms": new("-1")}, topics...)
	err = errors.Join(err, created.Error())
	if err == nil {
		_, err = a.ends(ctx, topics...)
	}
	if err != nil {
		a.Close()
		return nil, fmt.Errorf("create the topics: %w", err)
	}
	return a, nil
}

func (a *Auditor) connect(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(a.options, options)...)
}

// Close ends the auditor's connections, and with them a write that is stuck.
func (a *Auditor) Close() { a.client.Close() }

// until repeats try until it passes. If ctx ends first, it returns the last real error.
func until(ctx context.Context, try func() error) error {
	for last := error(nil); ; {
		err := try()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		}
	}
}

// ends returns the high watermarks.
func (a *Auditor) ends(ctx context.Context, topics ...string) (ends kadm.ListedOffsets, err error) {
	err = until(ctx, func() error {
		ends, err = a.admin.ListEndOffsets(ctx, topics...)
		for _, topic := range topics {
			if err == nil && len(ends[topic]) != partitions {
				err = fmt.Errorf("topic %s has %d partitions", topic, len(ends[topic]))
			}
		}
		return errors.Join(err, ends.Error())
	})
	return ends, err
}

// CatchUp waits until all the entries so far have passed every stage.
func (a *Auditor) CatchUp(ctx context.Context) error {
	stages := [][]string{
		{Entries}, {App + "-approved-left-repartition", App + "-approved-right-repartition"}, {App + "-accounts-repartition"},
	}
	for _, topics := range stages {
		ends, err := a.ends(ctx, topics...)
		if err != nil {
			return err
		}
		err = until(ctx, func() error {
			committed, err := a.admin.FetchOffsets(ctx, App)
			ends.Each(func(end kadm.ListedOffset) {
				if at, _ := committed.Lookup(end.Topic, end.Partition); at.At < end.Offset {
					err = errors.Join(err,
						fmt.Errorf("%s partition %d is committed up to %d of %d", end.Topic, end.Partition, at.At, end.Offset))
				}
			})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// AwaitMember waits until a client id is in the group, or is not.
func (a *Auditor) AwaitMember(ctx context.Context, clientID string, present bool) error {
	return until(ctx, func() error {
		groups, err := a.admin.DescribeGroups(ctx, App)
		err = errors.Join(err, groups.Error())
		if err != nil {
			return err
		}
		if slices.ContainsFunc(groups[App].Members, func(m kadm.DescribedGroupMember) bool { return m.ClientID == clientID }) != present {
			return fmt.Errorf("that %s is in the group is still %t", clientID, !present)
		}
		return nil
	})
}

// read returns a topic's records up to its present end, transaction markers included.
func (a *Auditor) read(ctx context.Context, topic string, level kgo.IsolationLevel) (records []*kgo.Record, offsets int64, err error) {
	ends, err := a.ends(ctx, topic)
	if err != nil {
		return nil, 0, err
	}
	client, err := a.connect(kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().
		AtStart()), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	if err != nil {
		return nil, 0, err
	}
	defer client.Close()
	positions := map[int32]int64{}
	for partition, end := range ends[topic] {
		for offsets += end.Offset; positions[partition] < end.Offset; {
			fetches := client.PollFetches(ctx)
			if ctx.Err() != nil {
				return nil, 0, fmt.Errorf("read %s partition %d, at %d of %d: %w", topic,
					partition, positions[partition], end.Offset, context.Cause(ctx))
			}
			for r := range fetches.RecordsAll() {
				records = append(records, r)
				positions[r.Partition] = r.Offset + 1
			}
		}
	}
	return records, offsets, nil
}

func (a *Auditor) committed(ctx context.Context, topic string) ([]*kgo.Record, error) {
	records, _, err := a.read(ctx, topic, kgo.ReadCommitted())
	return slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Attrs.IsControl() }), err
}

// Compacted returns how many offsets of the balances' changelog no longer have a
// record, and how many it has in all.
func (a *Auditor) Compacted(ctx context.Context) (removed, offsets int64, err error) {
	records, offsets, err := a.read(ctx, balanceChangelog, kgo.ReadUncommitted())
	return offsets - int64(len(records)), offsets, err
}

// Check compares the committed output and state with the input, as Kafka holds it.
func (a *Auditor) Check(ctx context.Context) (Report, error) {
	topics := map[string][]*kgo.Record{}
	for _, topic := range []string{Entries, Postings, Balances, Statements, balanceChangelog} {
		var err error
		topics[topic], err = a.committed(ctx, topic)
		if err != nil {
			return Report{}, err
		}
	}
	return compare(topics)
}
