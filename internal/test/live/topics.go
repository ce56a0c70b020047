package live

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/chaos/retry"
	"github.com/millrace/millrace/internal/test/live/audit"
	"github.com/millrace/millrace/internal/test/live/release"
)

const (
	accounts = 48
	shops    = 12
	// tick is the time between two payments of one partition, in event time and at least on the wall clock.
	tick = 100 * time.Millisecond
)

// topics writes the input and reads the outputs, on connections that no fault but a broker's death can reach.
type topics struct {
	options []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
}

func newTopics(network *proxy.Network) (*topics, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(network.Brokers...), kgo.Dialer(network.Dial),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, err
	}
	return &topics{options: options, client: client, admin: kadm.NewClient(client)}, nil
}

func (t *topics) create(ctx context.Context, name string, partitions int32) error {
	return retry.Until(ctx, func() error {
		_, err := t.admin.CreateTopic(ctx, partitions, -1, nil, name)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil
		}
		return err
	})
}

// deleteOf deletes an application's internal topics, on which its successor must not depend. The meta topic is the fence, and stays.
func (t *topics) deleteOf(ctx context.Context, app string) error {
	return retry.Until(ctx, func() error {
		all, err := t.admin.ListTopics(ctx)
		own := slices.DeleteFunc(all.Names(), func(name string) bool {
			return !strings.HasPrefix(name, app+"-") || name == app+"-meta"
		})
		if err != nil || len(own) == 0 {
			return err
		}
		deleted, err := t.admin.DeleteTopics(ctx, own...)
		return errors.Join(err, deleted.Error())
	})
}

// feed writes payments until stop is closed, and then one more for every account and shop.
func (t *topics) feed(ctx context.Context, seed uint64, stop <-chan struct{}) error {
	random := rand.New(rand.NewPCG(seed, 0))
	now := time.Now().Truncate(time.Second)
	var id int64
	// One batch is written before the next begins, so no partition falls behind the others by more than a tick.
	write := func(size int, choose func(i int) (account, shop int)) error {
		now = now.Add(tick)
		var batch []*kgo.Record
		for i := range size {
			id++
			account, shop := choose(i)
			value, err := json.Marshal(release.Payment{
				ID: id, Account: fmt.Sprint("account-", account), Shop: fmt.Sprint("shop-", shop), Amount: 1 + random.Int64N(1_000_000),
			})
			if err != nil {
				return err
			}
			batch = append(batch, &kgo.Record{
				Topic: release.Input, Partition: int32(i % release.InputPartitions), Timestamp: now,
				Key: fmt.Append(nil, id), Value: value,
			})
		}
		return t.client.ProduceSync(ctx, batch...).FirstErr()
	}
	anyone := func(int) (int, int) { return random.IntN(accounts), random.IntN(shops) }
	everyone := func(i int) (int, int) { return i, i % shops }
	for {
		select {
		case <-stop:
			return write(accounts, everyone)
		case <-time.After(tick):
		}
		if err := write(release.InputPartitions, anyone); err != nil {
			return err
		}
	}
}

func (t *topics) ends(ctx context.Context, topic string) (ends map[int32]kadm.ListedOffset, err error) {
	err = retry.Until(ctx, func() error {
		listed, err := t.admin.ListEndOffsets(ctx, topic)
		ends = listed[topic]
		return errors.Join(err, listed.Error())
	})
	return ends, err
}

// awaitCommitted waits until an application has committed the input that exists now, and at least a record of each partition.
func (t *topics) awaitCommitted(ctx context.Context, app string) error {
	ends, err := t.ends(ctx, release.Input)
	if err != nil {
		return err
	}
	return retry.Until(ctx, func() error {
		offsets, err := t.admin.FetchOffsets(ctx, app)
		if err != nil {
			return err
		}
		for partition, end := range ends {
			if committed, _ := offsets.Lookup(release.Input, partition); committed.At < max(end.Offset, 1) {
				return fmt.Errorf("%s has committed %d of %d in partition %d", app, committed.At, end.Offset, partition)
			}
		}
		return nil
	})
}

// read returns a topic's committed records. It waits for the transactions that are open.
func (t *topics) read(ctx context.Context, topic string) (records []*kgo.Record, err error) {
	ends, err := t.ends(ctx, topic)
	if err != nil {
		return nil, err
	}
	consumer, err := kgo.NewClient(append([]kgo.Opt{
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
	}, t.options...)...)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	positions := map[int32]int64{}
	for partition, end := range ends {
		for positions[partition] < end.Offset {
			fetches := consumer.PollFetches(ctx)
			if ctx.Err() != nil {
				return nil, fmt.Errorf("read %s partition %d: %w", topic, partition, context.Cause(ctx))
			}
			for record := range fetches.RecordsAll() {
				positions[record.Partition] = record.Offset + 1
				if !record.Attrs.IsControl() {
					records = append(records, record)
				}
			}
		}
	}
	return records, nil
}

func (t *topics) readInput(ctx context.Context) (input []audit.Payment, end audit.Cut, err error) {
	records, err := t.read(ctx, release.Input)
	for _, r := range records {
		p := audit.Payment{Partition: r.Partition, Offset: r.Offset, Time: r.Timestamp}
		if err := json.Unmarshal(r.Value, &p.Payment); err != nil {
			return nil, end, err
		}
		input = append(input, p)
		end[r.Partition] = r.Offset + 1
	}
	return input, end, err
}

func (t *topics) readOutput(ctx context.Context, topic string) (output []audit.Output, err error) {
	records, err := t.read(ctx, topic)
	for _, r := range records {
		o := audit.Output{Key: string(r.Key)}
		if err := json.Unmarshal(r.Value, &o.Result); err != nil {
			return nil, fmt.Errorf("%s partition %d, offset %d: %w", topic, r.Partition, r.Offset, err)
		}
		output = append(output, o)
	}
	return output, err
}
