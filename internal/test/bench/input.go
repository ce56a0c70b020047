package bench

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/bench/subject"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

// digest stands for a set of records, in any order.
type digest struct {
	seed       maphash.Seed
	count, sum uint64
}

func (d *digest) hash(key, value []byte) uint64 {
	return maphash.Comparable(d.seed, [2]uint64{maphash.Bytes(d.seed, key), maphash.Bytes(d.seed, value)})
}

func (d *digest) add(key, value []byte) {
	d.sum += d.hash(key, value)
	d.count += 1
}

// input is a workload's topics, and the output that they must give.
type input struct {
	ctx     context.Context
	client  *kgo.Client
	written kgo.FirstErrPromise
	// name starts those of all the workload's topics and applications.
	name, main, other string
	epoch             time.Time
	random            *rand.Rand
	records           int64
	want              digest
	// look adds look-ups to the input of a table join.
	look func(count int)
}

func (h *Harness) load(ctx context.Context, w Workload) (*input, error) {
	name := kafkatest.Name(w.Name)
	in := &input{
		ctx: ctx, client: h.client, name: name, main: name + ".in", other: name + ".other", random: rand.New(rand.NewPCG(1, 2)),
		epoch: time.Now().Add(-subject.Grace).Truncate(subject.Window), want: digest{seed: maphash.MakeSeed()},
	}
	if err := h.create(ctx, w.Partitions, in.main, in.other); err != nil {
		return nil, err
	}
	w.Fill(in)
	return in, in.written.Err()
}

func (in *input) send(topic, key, value string, at time.Duration) {
	in.records++
	in.client.Produce(in.ctx, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Timestamp: in.epoch.Add(at)},
		in.written.Promise())
}

// create returns once the broker serves the topics, which is a moment after it has made them.
func (h *Harness) create(ctx context.Context, partitions int32, topics ...string) error {
	admin := kadm.NewClient(h.client)
	created, err := admin.CreateTopics(ctx, partitions, 1, nil, topics...)
	if err := errors.Join(err, created.Error()); err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if ends, err := admin.ListEndOffsets(ctx, topics...); err == nil && ends.Error() == nil && len(ends) == len(topics) {
			break
		}
	}
	return ctx.Err()
}

// remove deletes the topics that start with prefix.
func (h *Harness) remove(ctx context.Context, prefix string) error {
	admin := kadm.NewClient(h.client)
	topics, err := admin.ListTopics(ctx)
	for _, name := range topics.Names() {
		if strings.HasPrefix(name, prefix) {
			// The list may be a cached one.
			if _, deleteErr := admin.DeleteTopic(ctx, name); !errors.Is(deleteErr, kerr.UnknownTopicOrPartition) {
				err = errors.Join(err, deleteErr)
			}
			h.client.PurgeTopicsFromClient(name)
		}
	}
	return err
}

// read passes on a topic's committed records until visit returns false.
func (h *Harness) read(ctx context.Context, topic string, visit func(*kgo.Record) bool) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(h.broker), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			if !visit(r) {
				return nil
			}
		}
	}
}

// verify reports whether a topic holds exactly the wanted records, or as a table, ends with them.
func (h *Harness) verify(ctx context.Context, topic string, want digest, table bool) (correct bool, records int, err error) {
	ends, err := kadm.NewClient(h.client).ListEndOffsets(ctx, topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return false, 0, err
	}
	open := 0
	for _, end := range ends[topic] {
		open += int(min(end.Offset, 1))
	}
	if open == 0 {
		return want.count == 0, 0, nil
	}
	got, latest := digest{seed: want.seed}, map[uint64]uint64{}
	err = h.read(ctx, topic, func(r *kgo.Record) bool {
		switch {
		case r.Attrs.IsControl():
		case table:
			records++
			latest[maphash.Bytes(got.seed, r.Key)] = got.hash(r.Key, r.Value)
		default:
			records++
			got.add(r.Key, r.Value)
		}
		if r.Offset+1 == ends[topic][r.Partition].Offset {
			open--
		}
		return open > 0
	})
	for _, hash := range latest {
		got.count += 1
		got.sum += hash
	}
	return got == want, records, err
}
