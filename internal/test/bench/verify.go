package bench

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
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

// output gathers what a run wrote.
type output struct {
	want, got digest
	records   int
	// rows, for a table, has the hash of each key's last record, by the hash of the key.
	rows map[uint64]uint64
}

func newOutput(want digest, table bool) *output {
	o := &output{want: want, got: digest{seed: want.seed}}
	if table {
		o.rows = make(map[uint64]uint64, want.count)
	}
	return o
}

func (o *output) add(r *kgo.Record) {
	o.records++
	switch {
	case o.rows == nil:
		o.got.add(r.Key, r.Value)
	case r.Value == nil:
		delete(o.rows, maphash.Bytes(o.got.seed, r.Key))
	default:
		o.rows[maphash.Bytes(o.got.seed, r.Key)] = o.got.hash(r.Key, r.Value)
	}
}

var errWrongOutput = errors.New("wrong output")

// check fails unless the output is exactly the wanted records, or as a table, ends with them.
func (o *output) check() error {
	got := o.got
	for _, hash := range o.rows {
		got.count += 1
		got.sum += hash
	}
	switch {
	case got.count != o.want.count:
		return fmt.Errorf("%w: %d results, not %d", errWrongOutput, got.count, o.want.count)
	case got.sum != o.want.sum:
		return fmt.Errorf("%w: %d results, but not the wanted ones", errWrongOutput, got.count)
	}
	return nil
}

// verify checks a run's output topic, and returns the number of its records.
func (h *Harness) verify(ctx context.Context, topic string, in *input) (records int, err error) {
	o := newOutput(in.want, in.workload.Table)
	if err := h.readAll(ctx, topic, o.add); err != nil {
		return 0, err
	}
	return o.records, o.check()
}

// readAll passes on the committed records of a topic that is no longer written to.
func (h *Harness) readAll(ctx context.Context, topic string, visit func(*kgo.Record)) error {
	ends, err := h.ends(ctx, topic)
	if err != nil {
		return err
	}
	open := 0
	for _, end := range ends[topic] {
		open += int(min(end.Offset, 1))
	}
	if open == 0 {
		return nil
	}
	return h.read(ctx, topic, func(r *kgo.Record) bool {
		if !r.Attrs.IsControl() {
			visit(r)
		}
		if r.Offset+1 == ends[topic][r.Partition].Offset {
			open--
		}
		return open > 0
	})
}

func (h *Harness) ends(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
	ends, err := kadm.NewClient(h.client).ListEndOffsets(ctx, topics...)
	return ends, errors.Join(err, ends.Error())
}

// read passes on a topic's committed records until visit returns false.
func (h *Harness) read(ctx context.Context, topic string, visit func(*kgo.Record) bool) error {
	ctx, cancel := context.WithTimeout(ctx, h.Limit)
	defer cancel()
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
