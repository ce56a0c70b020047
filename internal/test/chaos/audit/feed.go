package audit

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

const (
	// tick is the time between two batches, on the wall and in event time.
	tick = 100 * time.Millisecond
	// MostPerBatch gives each record of a batch a millisecond of its own.
	MostPerBatch = int(tick / time.Millisecond)

	// inputKeys is so many that a table's row often outlasts several faults.
	inputKeys = 3 * batch.Keys
	// One change of a table in so many is a tombstone.
	deleteOneIn = 6
)

// feed makes the input. A batch goes to one partition, and is acknowledged before the next is sent. So no record can be read before
// an older one, whichever broker is down, and every step must be exact with no grace period.
type feed struct {
	subject Subject
	random  *rand.Rand
	now     time.Time
	// keys holds those of each partition.
	keys [][]string
	// queue holds the places of the next batches.
	queue []place
}

type place struct{ source, partition int }

func newFeed(subject Subject, seed uint64, start time.Time) *feed {
	f := &feed{subject: subject, random: rand.New(rand.NewPCG(seed, 0)), now: start, keys: make([][]string, subject.Partitions)}
	for number := range inputKeys {
		key := fmt.Sprint("k", number)
		partition := f.partitionOf(key)
		f.keys[partition] = append(f.keys[partition], key)
	}
	return f
}

func (f *feed) partitionOf(key string) int {
	return kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: []byte(key)}, f.subject.Partitions)
}

func (f *feed) value() int64 { return 1 + f.random.Int64N(batch.Missing-1) }

func (f *feed) globalRows() (rows []batch.Input) {
	for _, source := range f.subject.sources(batch.Global) {
		for number := range int64(batch.Keys) {
			row := batch.Record{Key: batch.Key(number), Value: f.value(), Time: f.now.UnixMilli()}
			rows = append(rows, batch.Input{Source: source, Record: row})
		}
	}
	return rows
}

// round lists every partition of the streams, and one of each table.
func (f *feed) round() (places []place) {
	for _, source := range f.subject.sources(batch.Stream) {
		for partition := range f.subject.Partitions {
			places = append(places, place{source, partition})
		}
	}
	for _, source := range f.subject.sources(batch.Table) {
		places = append(places, place{source, f.random.IntN(f.subject.Partitions)})
	}
	return places
}

func (f *feed) nextBatch(size int) []batch.Input {
	if len(f.queue) == 0 {
		f.queue = f.round()
	}
	next := f.queue[0]
	f.queue = f.queue[1:]
	return f.batchFor(next, size)
}

func (f *feed) batchFor(p place, size int) (records []batch.Input) {
	f.now = f.now.Add(tick)
	keys := f.keys[p.partition]
	for i := range size {
		r := batch.Record{Key: keys[f.random.IntN(len(keys))], Value: f.value(), Time: f.now.UnixMilli() + int64(i)}
		if f.subject.Steps[p.source].Op == batch.Table && f.random.IntN(deleteOneIn) == 0 {
			r.Value = 0
			r.Deleted = true
		}
		records = append(records, batch.Input{Source: p.source, Record: r})
	}
	return records
}

// SampleInput returns so many batches of the input, of two records each.
func SampleInput(subject Subject, batches int) []batch.Input {
	f := newFeed(subject, 1, time.Now())
	input := f.globalRows()
	for range batches {
		input = append(input, f.nextBatch(2)...)
	}
	return input
}

func (a *Auditor) send(ctx context.Context, input []batch.Input) error {
	records := make([]*kgo.Record, len(input))
	for i, in := range input {
		records[i] = &kgo.Record{
			Topic:     a.subject.Program.InputTopic(in.Source),
			Partition: int32(a.feed.partitionOf(in.Key)),
			Key:       []byte(in.Key),
			Timestamp: time.UnixMilli(in.Time),
		}
		if !in.Deleted {
			records[i].Value = binary.BigEndian.AppendUint64(nil, uint64(in.Value))
		}
	}
	if err := a.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("write the input: %w", err)
	}
	a.written += int64(len(input))
	for _, in := range input {
		if !a.subject.Program.IsSentinel(in.Key) {
			a.sent = append(a.sent, in)
		}
	}
	return nil
}

// closingBatch is enough records to reach nearly every row of every aggregate.
const closingBatch = 50

// Feed writes batches of a size until stop is closed. It ends with larger ones, so that
// the last results come from the stores that the instances really hold.
func (a *Auditor) Feed(ctx context.Context, size int, stop <-chan struct{}) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			// Records much older than the transactions' markers would have brokers roll a segment for each.
			if behind := time.Since(a.feed.now); behind > time.Second {
				a.feed.now = a.feed.now.Add(behind)
			}
			if err := a.send(ctx, a.feed.nextBatch(size)); err != nil {
				return err
			}
		case <-stop:
			for _, p := range a.feed.round() {
				if err := a.send(ctx, a.feed.batchFor(p, closingBatch)); err != nil {
					return err
				}
			}
			return nil
		}
	}
}
